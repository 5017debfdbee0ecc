"""The config that `forebandit init` writes."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forebandit import state
from forebandit.errors import InputError
from forebandit.live import building
from forebandit.live.config import default_database, parse_config
from forebandit.live.database import parse_location
from forebandit.sources.trace import Trace

_REMARKS = {
    "period": "the length of a round",
    "budget": 'how often the expert may be asked: "10%", "72" or "10/day"',
    "history": "warms the forecaster before the first decision",
    "running": 'what runs until --apply changes it; or "as advised"',
    "per_vcpu": "the load that one busy vCPU serves",
    "types": "hourly prices",
}
_UNSET = {
    "period": '"1h"  # the length of a round; without it, each served decision is one',
    "running": '"as advised"  # or the arm that runs until --apply changes it',
}
_EXAMPLES = {
    "context": (
        "Where tick reads the load: Prometheus, cloudwatch:NAMESPACE/METRIC or a file.",
        'source = "http://localhost:9090"',
        'promql = "sum(rate(http_requests_total[1h]))"',
    ),
    "cost": (
        "Where tick reads each period's cost. Set running too.",
        'source = "bills.csv"',
        'delay = "1d"  # until a figure is final',
    ),
    "expert": (
        "A better forecast that costs something: a command, or a url.",
        'command = ["./forecast.sh"]',
    ),
    "apply": ("What tick --apply runs. No shell is used.", 'command = ["./switch.sh", "{arm}"]'),
}


def write_starter(
    path: Path, database: str | None, agent: Mapping[str, Any], history: Trace | None, force: bool
) -> list[Path]:
    """Check a config with the one `agent`, and write it and its history. Returns the files."""
    database = database or default_database(path)
    history_path = path.parent / f"{path.stem}-history.csv"
    paths = [path] if history is None else [path, history_path]
    if not force and (taken := next(filter(Path.exists, paths), None)):
        raise InputError(f"{taken} exists; edit it, or replace it with --force")
    text = _text(database, {**agent, **({} if history is None else {"history": history_path.name})})
    settings = parse_config(text, path).agents["default"]
    found = building.read_files(settings.model_copy(update={"history": None}), path.parent)
    building.adjust(building.build(settings, found["policies"]), settings, settings.guards.pinned)
    parse_location(database, path.parent)
    if history is not None:
        state.write_atomically(history_path, history.to_csv().encode())
    private = "@" in text or "password" in text  # a URL may hold a password
    if private and path.is_file():
        path.chmod(0o600)
    mask = os.umask(0o077) if private else None
    try:
        state.write_atomically(path, text.encode())
    finally:
        if mask is not None:
            os.umask(mask)
    return paths


def _text(database: str, agent: Mapping[str, Any]) -> str:
    tables = {key: value for key, value in agent.items() if isinstance(value, dict)}
    lines = [
        "# An SQLite file or a postgresql:// URL. The variable FOREBANDIT_DATABASE overrides it.",
        f"database = {_value(database)}",
        "",
        "[agents.default]",
        *_pairs({key: value for key, value in agent.items() if key not in tables}),
        *(f"# {key} = {hint}" for key, hint in _UNSET.items() if agent.get(key) is None),
    ]
    for name, table in tables.items():
        lines += ["", f"[agents.default.{name}]", *_pairs(table)] if table else []
    for name, (purpose, *example) in _EXAMPLES.items():
        if not tables.get(name):
            lines += ["", f"## {purpose}", f"# [agents.default.{name}]"]
            lines += [f"# {line}" for line in example]
    return "\n".join(lines) + "\n"


def _pairs(table: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} = {_value(value)}" + (f"  # {_REMARKS[key]}" if key in _REMARKS else "")
        for key, value in table.items()
        if value is not None
    ]


def _value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {_value(item)}" for key, item in value.items() if item is not None)
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {_value(item)},\n" for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's too
