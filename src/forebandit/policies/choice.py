"""What a policy returns."""

from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.state import saved

Arm: TypeAlias = str | int


class Odds(Protocol):
    """Turns the evidence that a choice was made on into each arm's probability."""

    def one(self, evidence: bytes) -> Floats: ...

    def many(self, evidence: Floats) -> Floats: ...


@saved("policies.Recorded")
class Recorded:
    """The odds of a choice whose evidence is the probabilities themselves."""

    def one(self, evidence: bytes) -> Floats:
        return np.frombuffer(evidence).copy()

    def many(self, evidence: Floats) -> Floats:
        return evidence.copy()


RECORDED = Recorded()


@saved("policies.Choice")
class Choice:
    """A chosen arm. Hand it to `learn` with its reward, however much later that comes."""

    __slots__ = ("_context", "_evidence", "_odds", "arm", "index")

    # Policies fill these in one by one: an __init__ would be a twentieth of a small round.
    arm: Arm
    index: int
    _context: Any
    _evidence: bytes
    _odds: Odds

    @property
    def probabilities(self) -> Floats:
        """The chance that each arm had, in the order of the policy's arms at the time."""
        return self._odds.one(self._evidence)

    @property
    def probability(self) -> float:
        """The chance that this arm had."""
        return self._odds.one(self._evidence).item(self.index)

    def __repr__(self) -> str:
        return f"Choice(arm={self.arm!r}, probability={self.probability:.3g})"


class Choices:
    """A choice for each row of `choose_many`, as arrays, or one by one as `choices[i]`."""

    def __init__(
        self, arms: tuple[Arm, ...], indices: Ints, contexts: Any, evidence: Floats, odds: Odds
    ) -> None:
        self.indices = indices
        self._names, self._contexts, self._evidence, self._odds = arms, contexts, evidence, odds

    @property
    def arms(self) -> list[Arm]:
        return list(np.array(self._names, object)[self.indices].tolist())

    @property
    def probabilities(self) -> Floats:
        return self._odds.many(self._evidence)

    @property
    def probability(self) -> Floats:
        return self.probabilities[np.arange(len(self)), self.indices]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: int) -> Choice:
        choice, context = Choice(), self._contexts[row]
        choice.index = int(self.indices[row])
        choice.arm, choice._odds = self._names[choice.index], self._odds
        choice._context = context.tobytes() if isinstance(context, np.ndarray) else context
        choice._evidence = self._evidence[row].tobytes()
        return choice

    def __iter__(self) -> Iterator[Choice]:
        return (self[row] for row in range(len(self)))
