"""How good the expert has been, and so what to make of its next answer."""

import math

import numpy as np

from forebandit.agent.reading import Reading
from forebandit.arrays import Floats
from forebandit.jit import lean
from forebandit.state import saved

_LONGEST_REST = 32
_TRIAL = 5  # checked answers for which an expert who is not exact is a newcomer
_RETRIAL = 168  # rounds without a query, after which a poor record no longer stops a priced one


@lean
def _lies_outside(samples: Floats, answer: Floats) -> bool:
    outside = False
    for column in range(min(len(answer), samples.shape[1])):
        low, high = math.inf, -math.inf
        for row in range(len(samples)):
            low, high = min(low, samples[row, column]), max(high, samples[row, column])
        outside |= abs(2 * answer[column] - low - high) > 2 * (high - low)
    return outside


def is_startling(samples: Floats, answer: Floats) -> bool:
    """Whether `answer` lies well outside the forecast."""
    return _lies_outside(np.ascontiguousarray(samples, np.float64), answer)


@saved("agent.Reputation")
class Reputation:
    """Judges startling answers apart from the rest.

    A good expert who sometimes says 0 or 9999 for "no idea" is then ignored only when it does.
    """

    def __init__(self) -> None:
        self.checked = 0
        self.skill = 1.0  # the share of the forecast's squared error that an answer removes
        self.failures = 0  # in a row
        self.rest_until = 0
        self._reliability = 1.0
        self._readings = Reading(), Reading()  # of ordinary answers, and of startling ones
        self._startling = 0.0  # their recent share

    def worth(self, step: int) -> float:
        """Skill times the chance of an answer. A newcomer, or one long ignored, gets a chance."""
        if self.checked < _TRIAL or step > self.rest_until + _RETRIAL:
            return 1.0
        return self.skill * self._reliability

    def attended(self, step: int, answered: bool) -> None:
        self._reliability += 0.1 * (answered - self._reliability)
        self.failures = 0 if answered else self.failures + 1
        rest = min(2 ** min(self.failures, 10), _LONGEST_REST) if self.failures > 1 else 0
        self.rest_until = step + rest

    def combine(self, samples: Floats, answer: Floats, startling: bool) -> Floats:
        """The forecast's samples, moved and narrowed by as much as `answer` deserves."""
        own, other = self._readings[startling], self._readings[not startling]
        moved = (own if own.checked else other).moved(samples, answer)
        if self.checked >= _TRIAL or (self.checked and own.exact and other.exact):
            return moved
        # A newcomer is heard only within what the forecast holds possible.
        return np.asarray(np.clip(moved, samples.min(axis=0), samples.max(axis=0)))

    def check(self, forecast: Floats, answer: Floats, startling: bool, truth: Floats) -> None:
        """Learn from an answer whose truth has come."""
        self.checked += 1
        self._readings[startling].check(forecast, answer, truth)
        self._startling += max(1 / self.checked, 0.02) * (startling - self._startling)
        usual, unusual = (reading.skill for reading in self._readings)
        self.skill = usual + self._startling * (unusual - usual)
