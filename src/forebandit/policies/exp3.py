"""EXP3: exponential weights with one expert for each arm."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from forebandit.arrays import Floats, Mask
from forebandit.contexts import MAX_WIDTH, named_fields
from forebandit.errors import InputError, finite
from forebandit.policies.choice import Arm
from forebandit.policies.exponential import ExponentialWeights, Ledger, weigh
from forebandit.state import saved

MAX_CONTEXTS = 100_000


@saved("policies.Exp3")
class Exp3(ExponentialWeights):
    """Does almost as well as the best single arm, whatever the rewards. It ignores the context.

    >>> policy = Exp3(["a", "b"], horizon=200, seed=0)
    >>> for _ in range(200):
    ...     choice = policy.choose()
    ...     policy.learn(choice, choice.arm == "b")
    >>> policy.weights().round(2).tolist()
    [0.0, 1.0]
    """

    def weights(self, x: Any = None) -> Floats:
        """Each arm's share of the weight."""
        return self.probabilities([x]).ravel()

    def _set_arms(self, names: tuple[Arm, ...]) -> None:
        super()._set_arms(names)
        self._log_experts = math.log(len(names))
        self._blank = Ledger(len(names), len(names))

    def _read(self, x: Any) -> Hashable:
        return None

    def _ledger(self, reading: Hashable) -> Ledger:
        return self._ledgers.get(reading, self._blank)

    def _sample(self, reading: Hashable, excluded: Mask | None, uniform: float) -> int:
        ledger = self._ledgers.get(reading, self._blank)
        losses = ledger.losses if excluded is None else np.where(excluded, np.inf, ledger.losses)
        return weigh(losses, self._rate(ledger), self._chances, uniform)

    def _charge(self, reading: Hashable, index: int, reward: float, chance: float) -> None:
        if (ledger := self._ledgers.get(reading)) is None:
            self._check_room([reading])
            ledger = self._ledgers[reading] = Ledger(len(self.arms), len(self.arms))
        loss = self._tally(ledger, index, reward, chance)
        ledger.losses[index] += loss

    def _check_room(self, readings: list[Hashable]) -> None:
        if len(self._ledgers) + len({r for r in readings if r not in self._ledgers}) > MAX_CONTEXTS:
            raise InputError(
                f"ContextualExp3 keeps at most {MAX_CONTEXTS:,} distinct contexts; "
                "round them into groups, or use a kernel or linear policy"
            )

    def _arm_added(self, features: Any) -> None:
        super()._arm_added(features)
        for ledger in self._ledgers.values():
            # Level with the leader, because an arm that starts far behind is never tried.
            ledger.losses = np.append(ledger.losses, ledger.losses.min())

    def _arm_removed(self, index: int) -> None:
        super()._arm_removed(index)
        for ledger in self._ledgers.values():
            ledger.losses = np.delete(ledger.losses, index)


@saved("policies.ContextualExp3")
class ContextualExp3(Exp3):
    """One EXP3 for each distinct context: text, a number, or a sequence or dict of those.

    >>> policy = ContextualExp3(["tea", "ice"], seed=0)
    >>> for day in ["cold", "hot"] * 200:
    ...     choice = policy.choose(day)
    ...     policy.learn(choice, (choice.arm == "tea") == (day == "cold"))
    >>> policy.choose_many(["cold", "hot"]).arms
    ['tea', 'ice']
    """

    def _read(self, x: Any) -> Hashable:
        if x is None or type(x) is str or type(x) is int:
            return x
        if (fields := named_fields(x)) is not None:
            return tuple(sorted((str(name), _level(value)) for name, value in fields.items()))
        values = np.array(x, object).ravel()
        if len(values) > MAX_WIDTH:
            raise InputError(f"the context has {len(values):,} values; reduce it to {MAX_WIDTH:,}")
        return _level(values[0]) if len(values) == 1 else tuple(map(_level, values))


def _level(value: Any) -> str | float:
    if isinstance(value, int | np.integer):
        return int(value)
    return (
        str(value) if isinstance(value, str) else finite(value, "a context value that is not text")
    )
