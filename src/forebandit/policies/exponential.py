"""Exponential weights: the one implementation behind EXP3, its contextual form and EXP4.

An expert's weight is exp(−η · its estimated loss). That is the usual product of exp(η · reward
estimates) up to a constant, kept in log space so that it can never overflow.
"""

import math
import struct
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from forebandit.arrays import Floats, Mask
from forebandit.contexts import MAX_MAGNITUDE, named_fields
from forebandit.errors import InputError, finite, whole
from forebandit.jit import lean
from forebandit.models import Estimate
from forebandit.policies.base import Policy, not_a_choice
from forebandit.policies.choice import Arm, Choice, Choices
from forebandit.state import saved

LEAST_CHANCE = 1e-100
_chance_at = struct.Struct("d").unpack_from


def exp4_bound(rounds: int, arms: int, experts: int) -> float:
    """√(2TK ln M): EXP4's expected regret against its best expert, given the horizon."""
    size = whole(rounds, "rounds") * whole(arms, "arms", 1)
    return math.sqrt(2.0 * size * math.log(whole(experts, "experts", 1)))


def exp3_bound(rounds: int, arms: int) -> float:
    """√(2TK ln K): EXP3's expected regret against the best arm, given the horizon."""
    return exp4_bound(rounds, arms, arms)


def contextual_exp3_bound(rounds: int, arms: int, contexts: int) -> float:
    """√(2TK|C| ln K): ContextualExp3's expected regret against each context's best arm."""
    return math.sqrt(whole(contexts, "contexts", 1)) * exp3_bound(rounds, arms)


@lean
def weigh(losses: Floats, rate: float, out: Floats, uniform: float) -> int:
    """Fill `out` with the normalised weights, and return the one that `uniform` falls in."""
    least, total = math.inf, 0.0
    for i in range(len(losses)):
        least = min(least, losses[i])
    for i in range(len(losses)):
        out[i] = math.exp(rate * (least - losses[i])) if losses[i] < math.inf else 0.0
        total += out[i]
    drawn = 0
    for i in range(len(losses)):
        out[i] /= total
        if uniform >= 0.0 and out[i] > 0.0:
            drawn, uniform = i, uniform - out[i]
    return drawn


@saved("policies.Recorded")
class Recorded:
    """The odds of a choice whose evidence is the probabilities themselves."""

    def one(self, evidence: bytes) -> Floats:
        return np.frombuffer(evidence).copy()

    def many(self, evidence: Floats) -> Floats:
        return evidence.copy()


_RECORDED = Recorded()


@saved("policies.Ledger")
class Ledger:
    """The experts' estimated losses, and each arm's plays and total loss."""

    __slots__ = ("arm_losses", "losses", "plays", "rounds")

    def __init__(self, experts: int, arms: int) -> None:
        self.losses = np.zeros(experts)
        self.plays, self.arm_losses = [0.0] * arms, [0.0] * arms
        self.rounds = 0.0

    def fade(self, kept: float) -> None:
        self.losses *= kept
        self.plays = [kept * plays for plays in self.plays]
        self.arm_losses = [kept * loss for loss in self.arm_losses]
        self.rounds *= kept


class ExponentialWeights(Policy):
    """Exponential weights on importance-weighted losses. They assume nothing about rewards.

    Args:
        arms: A list of names, or a count for arms 0..n−1.
        horizon: The number of rounds, for the optimal rate. Without it the rate falls with time.
        reward_range: The least and the greatest reward. One outside it is refused.
        implicit_exploration: Divide losses by p + η/2, which makes regret vary less.
        half_life: Forget toward equal weights, by half over this many rewards.
        seed: Makes the choices repeatable.
    """

    _ledgers: dict[Any, Ledger]
    _log_experts: float

    def __init__(
        self,
        arms: int | Iterable[Arm],
        *,
        horizon: int | None = None,
        reward_range: tuple[float, float] = (0.0, 1.0),
        implicit_exploration: bool = False,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        self._horizon = None if horizon is None else whole(horizon, "horizon", 1)
        self._ledgers = {}
        super().__init__(arms, seed=seed)
        if np.shape(reward_range) != (2,):
            raise InputError(f"reward_range must be (low, high); got {reward_range!r:.60}")
        low = finite(reward_range[0], "reward_range's low end", -MAX_MAGNITUDE)
        high = finite(reward_range[1], "reward_range's high end", low, MAX_MAGNITUDE, above=True)
        self._reward_range = low, high
        self._implicit = 0.5 * bool(implicit_exploration)
        self._kept = 1.0 if half_life is None else 0.5 ** (1.0 / finite(half_life, "half_life", 1))

    @abstractmethod
    def _read(self, x: Any) -> Any:
        """All that choosing and learning need from a context, checked. Changes nothing."""

    @abstractmethod
    def _ledger(self, reading: Any) -> Ledger: ...

    @abstractmethod
    def _sample(self, reading: Any, excluded: Mask | None, uniform: float) -> int:
        """Fill `_chances`, and return the arm that `uniform` falls in."""

    @abstractmethod
    def _charge(self, reading: Any, index: int, reward: float, chance: float) -> None: ...

    def _set_arms(self, names: tuple[Arm, ...]) -> None:
        super()._set_arms(names)
        self._chances = np.zeros(len(names))

    def _rate(self, ledger: Ledger) -> float:
        if self._horizon is None:
            return math.sqrt(self._log_experts / (len(self.arms) * (ledger.rounds + 1.0)))
        size = 2.0 * (len(self._ledgers) or 1) * self._log_experts
        return math.sqrt(size / (len(self.arms) * self._horizon))

    def _tally(self, ledger: Ledger, index: int, reward: float, chance: float) -> float:
        """Count a round, and return the importance-weighted loss of the arm played."""
        low, high = self._reward_range
        loss = (high - reward) / (high - low)
        if self._implicit:
            chance += self._implicit * self._rate(ledger)
        if self._kept < 1.0:
            ledger.fade(self._kept)
        ledger.rounds += 1.0
        ledger.plays[index] += 1.0
        ledger.arm_losses[index] += loss
        return loss / chance

    def check_reward(self, reward: object) -> float:
        value, (low, high) = finite(reward, "the reward"), self._reward_range
        if not low <= value <= high:
            raise InputError(
                f"the reward {value:g} is outside this policy's range of {low:g} to {high:g}; "
                "declare the true one with reward_range=(low, high). A cost counts as its negative"
            )
        return value

    def choose(self, x: Any = None, eligible: Iterable[Arm] | None = None) -> Choice:
        excluded = None if eligible is None else self._excluded(eligible)
        reading = self._read(x)
        if self._drawn == len(self._draws):
            self._refill(1)
        index = self._sample(reading, excluded, self._draws.item(self._drawn))
        self._drawn += 1
        return Choice(self.arms[index], index, reading, self._chances.tobytes(), _RECORDED)

    def _readings(self, contexts: Any) -> list[Any]:
        if hasattr(contexts, "columns"):
            contexts = [named_fields(contexts[i : i + 1]) for i in range(len(contexts))]
        if isinstance(contexts, str | dict) or not hasattr(contexts, "__len__"):
            raise InputError("pass many contexts as a list, a 2-D array or a data frame")
        return [self._read(x) for x in contexts]

    def _sample_many(self, contexts: Any, eligible: Iterable[Arm] | None, draw: bool) -> Choices:
        excluded = None if eligible is None else self._excluded(eligible)
        readings = self._readings(contexts)
        uniforms = self._take(len(readings)) if draw else np.zeros(len(readings))
        indices = np.empty(len(readings), np.int64)
        chances = np.empty((len(readings), len(self.arms)))
        for row, (reading, uniform) in enumerate(zip(readings, uniforms.tolist(), strict=True)):
            indices[row] = self._sample(reading, excluded, uniform)
            chances[row] = self._chances
        return Choices(self.arms, indices, readings, chances, _RECORDED)

    def choose_many(self, contexts: Any, eligible: Iterable[Arm] | None = None) -> Choices:
        return self._sample_many(contexts, eligible, draw=True)

    def probabilities(self, contexts: Any, eligible: Iterable[Arm] | None = None) -> Floats:
        return self._sample_many(contexts, eligible, draw=False).probabilities

    def estimate(self, x: Any = None) -> Estimate:
        """Each arm's mean reward when played, and the largest standard error that can have."""
        ledger, (low, high) = self._ledger(self._read(x)), self._reward_range
        plays = np.array(ledger.plays) + 1.0  # one imagined play in the middle of the range
        losses = (np.array(ledger.arm_losses) + 0.5) / plays
        return Estimate(high - (high - low) * losses, 0.5 * (high - low) / np.sqrt(plays))

    def learn(self, choice: Choice, reward: float, context: Any = None) -> None:
        if type(choice) is not Choice or type(choice._odds) is not Recorded:
            raise not_a_choice(choice)
        low, high = self._reward_range
        if type(reward) is not float or not low <= reward <= high:
            reward = self.check_reward(reward)
        reading = choice._context if context is None else self._read(context)
        if (index := self._indices.get(choice.arm)) is not None:
            self._charge(reading, index, reward, _chance_at(choice._evidence, 8 * choice.index)[0])

    def learn_one(self, x: Any, arm: Arm, reward: float, probability: float | None = None) -> None:
        self.learn_many([x], [arm], [reward], None if probability is None else [probability])

    def learn_many(self, contexts: Any, arms: Any, rewards: Any, probabilities: Any = None) -> None:
        """Without `probabilities`, an arm's share of the plays so far stands in for them."""
        indices, values = self._log(contexts, arms, rewards, probabilities)
        readings = self._readings(contexts)
        given = () if probabilities is None else probabilities
        chances = [finite(chance, "a probability", LEAST_CHANCE, 1.0) for chance in given]
        self._check_room(readings)
        for row, (index, reward) in enumerate(zip(indices.tolist(), values.tolist(), strict=True)):
            ledger = self._ledger(readings[row])
            share = (ledger.plays[index] + 1.0) / (ledger.rounds + len(self.arms))
            self._charge(readings[row], index, reward, chances[row] if chances else share)

    def _check_room(self, readings: list[Any]) -> None:
        """Raise if learning from all of these would pass a limit."""

    def _arm_added(self, features: Any) -> None:
        if features is not None:
            raise InputError(
                "exponential weights use no arm features; use a kernel or linear policy"
            )
        for ledger in self._ledgers.values():
            ledger.plays.append(0.0)
            ledger.arm_losses.append(0.0)

    def _arm_removed(self, index: int) -> None:
        for ledger in self._ledgers.values():
            del ledger.plays[index], ledger.arm_losses[index]
