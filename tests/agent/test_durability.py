import copy
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import forebandit as fb
from forebandit import state
from forebandit.vm import C4, CostModel
from tests.agent.worlds import NAMES, daily_load, play, vm_agent

LOADS = daily_load(160)
KINDS = {
    "default": lambda: {},
    "everything": lambda: {
        "prior": CostModel(C4, 1.3),
        "expert": fb.SimulatedExpert(LOADS, noise=2.0, seed=0),
        "guards": fb.Guards(NAMES[1:], 0.1, 2, baseline=NAMES[3], exploration_cap=1.0),
        "budget": fb.Budget(5, every=24),
    },
    "window": lambda: {"paper": True, "budget": fb.Budget(40, rounds=160)},
    "threshold": lambda: {"query": "threshold"},
    "exp3": lambda: {"policy": fb.Exp3(NAMES, reward_range=(-30, 0), seed=0)},
}
COPIES = {
    "saved": lambda agent: state.loads(state.dumps(agent)),
    "pickled": lambda agent: pickle.loads(pickle.dumps(agent)),
    "copied": copy.deepcopy,
}


def told(decisions):
    return [decision.explain().to_dict() for decision in decisions]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", COPIES)
def test_a_copy_continues_exactly(kind, how):
    agent = vm_agent(LOADS, **KINDS[kind]())
    play(agent, LOADS[:62])
    late = agent.decide()
    agent.observe(late.id, cost=3.0)
    both = agent, COPIES[how](agent)
    for each in both:
        each.observe(late.id, context=LOADS[62])
        each.observe(late.id, cost=3.0)
    assert told(play(both[0], LOADS, start=63)) == told(play(both[1], LOADS, start=63))


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_saved_by_the_first_release_loads_and_goes_on(kind):
    agent = fb.load(Path(__file__).parent / "saved" / f"{kind}.fb")
    spent = agent.spent
    assert agent.pending == [40]
    agent.observe(40, context=LOADS[40], cost=3.0)
    assert [d.step for d in play(agent, LOADS, start=41)] == list(range(41, 160))
    assert agent.spent > spent


def test_a_users_functions_are_handed_over_again(tmp_path):
    def ask(request):
        return 3.0

    def formula(x, arm):
        return x * arm

    fb.save(fb.Agent(2, expert=ask, query="always", prior=formula), tmp_path / "agent")
    with pytest.raises(fb.InputError, match=r"(expert|formula)=\.\.\."):
        fb.load(tmp_path / "agent")
    decision = fb.load(tmp_path / "agent", expert=ask, formula=formula).decide()
    assert (decision.context, decision.arm) == (3.0, 0)


def test_open_plans_survive_saving_and_finish_in_any_order():
    agent = vm_agent(LOADS, query="value", budget=None)
    play(agent, LOADS[:50])
    plans = [agent.begin(id=id, ask=id == "x") for id in "xyz"]
    assert agent.state("x") == "begun"
    with pytest.raises(fb.InputError, match="finish"):
        agent.observe("x", cost=1.0)
    restored = COPIES["saved"](agent), [COPIES["saved"](plan) for plan in plans]
    results = []
    for each, (x, y, _) in ((agent, plans), restored):
        each.observe(each.finish(y).id, context=12.0, cost=9.0)
        results.append(told([each.finish(x, None, failure="down")]))
        with pytest.raises(fb.InputError, match="finished already"):
            each.finish(x)
    assert results[0] == results[1]


def test_a_recorded_choice_replaces_the_draw():
    agent = fb.Agent(NAMES, seed=0)
    for arm in NAMES:
        decision = agent.finish(agent.begin(), recorded=(arm, 0.125))
        assert (decision.arm, decision.probability, agent.current) == (arm, 0.125, arm)


def test_threads_share_an_agent_and_its_budget():
    calls = []
    agent = vm_agent(
        LOADS, expert=lambda r: calls.append(r) or 9.0, budget=fb.Budget(25), query="always"
    )

    def work(number):
        decision = agent.decide()
        agent.observe(decision.id, cost=2.0 + number % 3)
        agent.observe(decision.id, context=LOADS[number % 160])
        return decision.id

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(work, range(800)))
    finally:
        sys.setswitchinterval(interval)
    assert (len(set(ids)), agent.policy.observations, len(calls)) == (800, 800, 25)


def test_a_slow_expert_holds_up_only_its_own_decision():
    asked, release = threading.Event(), threading.Event()
    agent = fb.Agent(2, query="always", expert=lambda r: asked.set() or float(release.wait(30)))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(agent.decide)
        assert asked.wait(30)
        agent.observe(agent.decide(context=2.0).id, cost=1.0)
        release.set()
    assert slow.result().context == 1.0


def test_a_decision_loads_no_heavy_library():
    code = (
        "import sys, forebandit as fb; fb.Agent(2).decide();"
        "print(*{'polars', 'matplotlib', 'typer', 'sqlalchemy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_every_state_of_a_decision_survives_saving():
    agent = fb.Agent(["a", 7], memory=6, seed=0)
    for id in (0, "one", 2, "three", 4, 5):
        agent.decide(id=id, eligible=["a"])
    agent.observe("one", context=1.0, cost=0.1, applied=7)
    agent.observe(2, cost=0.2)
    agent.observe(4, context=4.0, cost=0.4)
    agent.begin()
    loaded = COPIES["saved"](agent)
    states = [None, "learned", "pending", "pending", "learned", "pending", "begun"]
    assert [loaded.state(id) for id in (0, "one", 2, "three", 4, 5, 6)] == states
    loaded.observe("one", context=1.0, cost=0.1, applied=7)
    for conflict in ({"context": 2.0}, {"cost": 0.4}, {"applied": "a"}):
        with pytest.raises(fb.InputError, match="already has a different"):
            loaded.observe("one", **conflict)
    assert (loaded.decide().id, loaded.state("one")) == (7, None)
