import subprocess
import sys
from textwrap import dedent

HEAVY = {"typer", "rich", "matplotlib", "polars", "fastapi", "sqlalchemy", "torch", "httpx"}


def python(code, **options):
    command = [sys.executable, "-c", dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def test_a_decision_loads_no_heavy_library():
    code = """
        import sys, forebandit as fb
        agent = fb.Agent(2)
        agent.observe(agent.decide().id, context=1.0, cost=1.0)
        agent.decide()
        print(*sys.modules)
    """
    assert not HEAVY & set(python(code).stdout.split())


def test_help_loads_no_numerical_library():
    loaded = python("import sys, forebandit.cli.main; print(*sys.modules)").stdout.split()
    assert not (HEAVY - {"typer"} | {"numpy", "numba", "pydantic"}) & set(loaded)


def test_compiling_is_announced_once_and_redone_when_a_callee_changes(tmp_path):
    callee = "from forebandit.jit import inner\n@inner\ndef value():\n    return {}\n"
    (tmp_path / "callee.py").write_text(callee.format(1))
    (tmp_path / "caller.py").write_text(
        "from forebandit.jit import lean\nfrom callee import value\n"
        "@lean\ndef twice():\n    return 2 * value()\n"
    )

    def run():
        done = python("import caller; print(caller.twice())", cwd=tmp_path)
        return done.stdout.strip(), done.stderr.count("compiling")

    assert [run(), run()] == [("2", 1), ("2", 0)]
    (tmp_path / "callee.py").write_text(callee.format(21))
    assert run() == ("42", 1)
