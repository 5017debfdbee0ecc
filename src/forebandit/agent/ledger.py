"""Decisions that await their outcome, and a short memory of those that have it."""

import zlib
from collections import deque
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from forebandit.arrays import Floats
from forebandit.errors import InputError
from forebandit.policies import Arm
from forebandit.state import saved

Id: TypeAlias = str | int
State: TypeAlias = Literal["begun", "pending", "learned", "expired"]

_MINUS_ZERO = np.float64(-0.0).tobytes()
_CLOSED = np.dtype(
    [("step", "i8"), ("arm", "i4"), ("applied", "i4"), ("digest", "u4"), ("reward", "f8")]
)


@saved("agent.Entry")
@dataclass(slots=True)
class Entry:
    """One decision, and the parts of its outcome that have come."""

    step: int
    arm: Arm | None = None  # None until the decision is finished
    probability: float | None = None  # kept only for policies that learn from it
    context: Floats | None = None  # dropped once learned
    given: Any = None  # the context as it came, for a policy with no model
    digest: int | None = None  # of the context, once it is beyond correction
    reward: float | None = None
    applied: Arm | None = None
    query: tuple[Floats, Floats, bool] | None = None  # as Reputation.check takes them
    learned: bool = False

    @property
    def ran(self) -> Any:
        return self.arm if self.applied is None else self.applied

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name in self.__slots__ if (value := getattr(self, name)) is not None
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name in self.__slots__:
            setattr(self, name, state.get(name))

    def check(
        self, id: Id, context: Floats | None, reward: float | None, applied: Arm | None
    ) -> None:
        """Refuse a part that differs from one already recorded."""
        if self.digest is not None and context is not None and digest(context) != self.digest:
            part = "context"
        elif self.reward is not None and reward not in (None, self.reward):
            part = "cost or reward"
        elif self.applied is not None and applied not in (None, self.applied):
            part = "applied arm"
        else:
            return
        raise InputError(
            f"decision {id!r} already has a different {part}, which cannot be changed; "
            "send each part once, and `applied` no later than the last of the others"
        )


def digest(context: Floats) -> int:
    """A checksum that ignores trailing zeros, as new category levels add those."""
    data = context.tobytes()
    return zlib.crc32(((context + 0.0).tobytes() if _MINUS_ZERO in data else data).rstrip(b"\0"))


@saved("agent.Ledger")
class Ledger:
    """The latest `memory` decisions. One expires when it drops out, or after `expiry` steps."""

    def __init__(self, memory: int, expiry: float | None) -> None:
        self.memory = memory
        self.expiry = expiry
        self.entries: dict[Id, Entry] = {}
        self._order: deque[Id] = deque()
        self._next_number = 0

    def new_id(self, id: Id | None) -> Id:
        if id is None:
            number = self._next_number
            while number in self.entries:
                number += 1
            return number
        if isinstance(id, bool) or not isinstance(id, str | int | np.integer):
            raise InputError(f"an id must be a string or an integer; got {id!r:.60}")
        id = str(id) if isinstance(id, str) else int(id)
        if id in self.entries:
            raise InputError(f"the id {id!r:.60} is taken by an earlier decision; use a new one")
        return id

    def open(self, id: Id, entry: Entry) -> None:
        self.entries[id] = entry
        self._order.append(id)
        if isinstance(id, int) and id >= self._next_number:
            self._next_number = id + 1
        while len(self._order) > self.memory:
            del self.entries[self._order.popleft()]

    def state(self, id: Id, step: int) -> State | None:
        try:
            entry = self.entries.get(id)
        except TypeError:
            return None
        if entry is None:
            return None
        if entry.learned:
            return "learned"
        if self.expiry is not None and step - entry.step > self.expiry:
            return "expired"
        return "begun" if entry.arm is None else "pending"

    def find(self, id: Id, step: int) -> Entry:
        """The entry that an outcome may be recorded against."""
        state = self.state(id, step)
        if state is None:
            raise InputError(
                f"no decision has the id {id!r:.60}; pass decision.id, and raise memory= "
                f"if outcomes come over {self.memory:,} decisions late"
            )
        if state == "expired":
            raise InputError(f"decision {id!r} has expired; raise expiry= to wait longer")
        if state == "begun":
            raise InputError(f"decision {id!r} has no arm yet; call finish with its plan first")
        return self.entries[id]

    def __getstate__(self) -> dict[str, Any]:
        """Closed entries, which are nearly all, go in one table: it saves far faster."""
        arms: dict[Arm | None, int] = {}
        rows, unclosed = [], {}
        for place, entry in enumerate(self.entries.values()):
            if entry.learned and entry.digest is not None:
                arm = arms.setdefault(entry.arm, len(arms))
                applied = arms.setdefault(entry.applied, len(arms))
                rows.append((entry.step, arm, applied, entry.digest, entry.reward))
            else:
                unclosed[place] = entry
        return {
            "memory": self.memory, "expiry": self.expiry, "next_number": self._next_number,
            "ids": list(self.entries), "arms": list(arms), "closed": np.array(rows, _CLOSED),
            "unclosed": unclosed,
        }  # fmt: skip

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.memory, self.expiry = state["memory"], state["expiry"]
        self._next_number, self._order = state["next_number"], deque(state["ids"])
        arms, unclosed = state["arms"], state["unclosed"]
        closed = (
            Entry(step, arms[arm], digest=mark, reward=reward, applied=arms[applied], learned=True)
            for step, arm, applied, mark, reward in state["closed"].tolist()
        )
        self.entries = {id: unclosed.get(at) or next(closed) for at, id in enumerate(self._order)}
