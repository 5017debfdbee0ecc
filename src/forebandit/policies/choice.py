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

    def __init__(self, arm: Arm, index: int, context: Any, evidence: bytes, odds: Odds) -> None:
        self.arm = arm
        self.index = index
        self._context = context
        self._evidence = evidence
        self._odds = odds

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
        index, context = int(self.indices[row]), self._contexts[row]
        if isinstance(context, np.ndarray):
            context = context.tobytes()
        return Choice(self._names[index], index, context, self._evidence[row].tobytes(), self._odds)

    def __iter__(self) -> Iterator[Choice]:
        return (self[row] for row in range(len(self)))
