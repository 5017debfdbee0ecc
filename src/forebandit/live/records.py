"""Journal entries, and the record of one decision that its entries add up to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "configured", "warmed", "pinned", "asked", "decided", "observed", "applying", "applied"
]


class Entry(NamedTuple):
    seq: int
    time: float  # Unix seconds, by the writer's clock
    kind: Kind
    decision: str | None
    body: dict[str, Any]


@dataclass
class Record:
    """One decision, and all that has been reported about it since."""

    id: str
    decided: Entry
    outcome: dict[str, Any] = field(default_factory=dict)  # context, cost or reward, applied
    applies: list[Entry] = field(default_factory=list)  # runs of the apply command, and claims

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.decided.body.get("at", self.decided.time), UTC)

    @property
    def context(self) -> Any:
        """As known at decision time: what the caller gave, or else the forecast."""
        return self.decided.body.get("context", self.decided.body.get("forecast"))

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(self.decided.body["probabilities"])

    @property
    def probabilities(self) -> tuple[float, ...]:
        return tuple(self.decided.body["probabilities"].values())

    @property
    def arm(self) -> str:
        return str(self.decided.body["arm"])

    @property
    def probability(self) -> float:
        return float(self.decided.body["probability"])

    @property
    def applied(self) -> str:
        """The arm that ran: the one chosen, unless another was reported."""
        return str(self.outcome.get("applied", self.arm))

    @property
    def reward(self) -> float | None:
        """The reward, or minus the cost. None until one is known."""
        return -self.outcome["cost"] if "cost" in self.outcome else self.outcome.get("reward")

    def answer(self) -> dict[str, Any]:
        """What the caller was told. It never changes."""
        body = self.decided.body
        return {
            "id": self.id,
            "arm": body["arm"],
            "probability": body["probability"],
            "probabilities": body["probabilities"],
            "forecast": body.get("forecast"),
            "queried": body["queried"],
            "time": self.time.isoformat(),
        }

    def to_dict(self) -> dict[str, Any]:
        body = self.decided.body
        runs = [entry.body for entry in self.applies if entry.kind == "applied"]
        return {
            **self.answer(),
            "context": body.get("context"),
            "held": body.get("held"),
            "explanation": body["explanation"],
            "apply": runs[-1] if runs else None,
            "outcome": self.outcome or None,
        }


def gather(entries: Iterable[Entry], records: dict[str, Record]) -> dict[str, Record]:
    """Add `entries`, which are in journal order for each decision, to `records`."""
    for entry in entries:
        id = str(entry.decision)
        if entry.kind == "decided":
            records[id] = Record(id, entry)
        elif entry.kind == "observed":
            records[id].outcome.update(entry.body)
        elif entry.kind in ("applying", "applied"):
            records[id].applies.append(entry)
    return records
