"""The policies to be judged, each as its probabilities on runs of a log's rows."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from forebandit.arrays import Floats, Ints, Mask
from forebandit.errors import InputError
from forebandit.sources.logs.log import Log
from forebandit.sources.logs.teaching import contexts_for, teach

if TYPE_CHECKING:
    from forebandit.policies import Policy

# The first row, and the (rows, arms of the log) probabilities. A row sums to less than 1 where
# the policy chooses arms that the log does not have.
Runs = Iterator[tuple[int, Floats]]

_RUN_ROWS, _RUN_CELLS = 1 << 15, 1 << 20
_DELAY = 0.01  # a learner is updated each time the rows behind it have grown by this share
_REPLAY_QUANTILE = 0.01
_LONG_STRETCH = 30
_REPLAY_STREAM = 0x5EED_D1CE  # a log simulated from the same seed must not share replay's draws


@dataclass(frozen=True)
class Learning:
    """Has `evaluate` judge a policy as it learns. A copy does the learning.

    By default it learns as it would have live, from the rows where replay has it choose the
    logged arm. With `warm` it learns from every row, each after being judged on it.
    """

    policy: "Policy"
    warm: bool = False


def _run_rows(log: Log) -> int:
    return max(1, min(_RUN_ROWS, _RUN_CELLS // len(log.arms)))


def _runs(log: Log) -> Iterator[slice]:
    size = _run_rows(log)
    return (slice(start, min(start + size, len(log))) for start in range(0, len(log), size))


def uniform(log: Log) -> Runs:
    arms = len(log.arms)
    even = np.full((min(len(log), _run_rows(log)), arms), 1 / arms)
    for rows in _runs(log):
        if log.offered is None:
            yield rows.start, even[: rows.stop - rows.start]
        else:
            yield rows.start, log.offered[rows] / log.offered[rows].sum(axis=1, keepdims=True)


def always(log: Log, arm: str) -> Runs:
    if arm not in (names := list(map(str, log.arms))):
        raise InputError(f"the log has no arm {arm!r}; its arms are {list(log.arms)!r:.200}")
    return choosing(log, np.full(len(log), names.index(arm)))


def _certain(places: Ints, log: Log) -> Floats:
    return np.asarray(places[:, None] == np.arange(len(log.arms)), np.float64)


def choosing(log: Log, places: Ints) -> Runs:
    """From a place in `log.arms` for each row."""
    return ((rows.start, _certain(places[rows], log)) for rows in _runs(log))


def _as_probabilities(answer: Any, count: int, log: Log) -> Floats:
    answer, arms = np.asarray(answer), len(log.arms)
    if answer.shape == (count,):
        places = {str(arm): place for place, arm in enumerate(log.arms)}
        if answer.dtype.kind == "f" and (answer == answer.round()).all():
            answer = answer.astype(np.int64)
        sortable = answer.astype(str) if answer.dtype == object else answer
        names, which = np.unique(sortable, return_inverse=True)
        return _certain(np.array([places.get(str(name), -1) for name in names])[which], log)
    if answer.shape != (count, arms) or answer.dtype.kind not in "fiub":
        raise InputError(
            f"expected an arm for each of {count:,} rows, or ({count}, {arms}) probabilities in "
            f"the order of log.arms; got the shape {answer.shape}"
        )
    totals = answer.sum(axis=1, keepdims=True)
    if not ((answer >= 0).all() and (np.abs(totals - 1) < 1e-4).all()):
        raise InputError("each row of probabilities must be at least 0 and sum to 1")
    probabilities: Floats = answer / totals.astype(np.float64)
    return probabilities


def given(log: Log, answers: Any) -> Runs:
    """From an arm or a distribution per row, or a function from contexts to either."""
    if not callable(answers):
        answers = np.asarray(answers)
        if answers.shape[:1] != (len(log),):
            raise InputError(
                "a policy is 'uniform', a name, a forebandit policy, a function of contexts, or an "
                f"array with a row for each of the log's {len(log):,}; got {answers!r:.60}"
            )
    for rows in _runs(log):
        answer = answers(log[rows].contexts) if callable(answers) else answers[rows]
        yield rows.start, _as_probabilities(answer, rows.stop - rows.start, log)


def _ask(policy: "Policy", log: Log) -> Floats:
    """The policy's probabilities for the log's arms, among those on offer in each row."""
    places = log.places_in(policy.arms)
    if log.offered is None:
        theirs = policy.probabilities(contexts_for(policy, log))
    else:
        theirs = np.zeros((len(log), len(policy.arms)))
        menus, which = np.unique(np.packbits(log.offered, axis=1), axis=0, return_inverse=True)
        for menu in range(len(menus)):
            rows = np.flatnonzero(which == menu)
            if eligible := [policy.arms[i] for i in places[log.offered[rows[0]]] if i >= 0]:
                theirs[rows] = policy.probabilities(contexts_for(policy, log[rows]), eligible)
    return np.where(places >= 0, theirs[:, places], 0.0)


def fixed(log: Log, policy: "Policy") -> Runs:
    for rows in _runs(log):
        yield rows.start, _ask(policy, log[rows])


def _is_grouped(values: Any) -> bool:
    """Whether each of a few values comes in one long stretch."""
    heads = values[np.r_[True, values[1:] != values[:-1]]]
    return 1 < len(heads) <= len(values) / _LONG_STRETCH and len(np.unique(heads)) == len(heads)


class Replay:
    """A learner's pass over a log, by rejection sampling (Li et al. 2011, Dudík et al. 2012).

    A row is accepted with the chance c·π/p, so accepted rows are distributed as the learner's own
    would be. c is a low quantile of p and not its minimum, as one tiny propensity would reject
    nearly everything; the rows for which that chance exceeds 1 count for more instead.
    """

    def __init__(self, log: Log, learning: Learning, seed: int) -> None:
        for name, values in (("arm", log.chosen), ("reward", log.rewards)):
            if _is_grouped(values):
                raise InputError(
                    f"its rows are grouped by {name}, and a learner needs them in the order of "
                    "time; sort the log by time, or shuffle it"
                )
        self._log, self._policy, self._warm = log, copy.deepcopy(learning.policy), learning.warm
        self._draws = np.random.default_rng([seed, _REPLAY_STREAM]).random(len(log))
        self.weights = np.zeros(len(log))  # 0 for a rejected row
        self.learned = 0

    def __iter__(self) -> Runs:
        log = self._log
        scale = np.quantile(log.probabilities, _REPLAY_QUANTILE, method="lower")
        known = log.places_in(self._policy.arms) >= 0
        for run in _runs(log):
            start, parts = run.start, []
            while start < run.stop:
                rows = slice(start, start := min(start + max(1, int(start * _DELAY)), run.stop))
                parts.append(self._play(rows, scale, known))
            yield run.start, np.concatenate(parts)

    def _play(self, rows: slice, scale: float, known: Mask) -> Floats:
        """The learner's probabilities on `rows`, from which it then learns."""
        part = self._log[rows]
        probabilities = _ask(self._policy, part)
        chance = probabilities[np.arange(len(part)), part.chosen] * scale / part.probabilities
        accepted = self._draws[rows] < chance
        self.weights[rows] = accepted * np.maximum(chance, 1.0)
        lessons = known[part.chosen] if self._warm else accepted
        if lessons.any():
            seen = part.probabilities * (1.0 if self._warm else np.minimum(chance, 1.0) / scale)
            teach(self._policy, part[lessons], np.minimum(seen[lessons], 1.0))
            self.learned += int(lessons.sum())
        return probabilities
