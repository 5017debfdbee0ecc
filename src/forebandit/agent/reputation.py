"""How good the expert has been, and so what to make of its next answer."""

from collections import deque

import numpy as np

from forebandit.arrays import Floats
from forebandit.state import saved

_KEEP = 0.98  # per checked answer, so that an expert who changes is noticed
_UNWEIGHED = 50
_LONGEST_REST = 32
_TRIAL = 5  # checked answers for which an expert who is not exact is a newcomer
_RETRIAL = 168  # rounds without a query, after which a poor record no longer stops a priced one
_WILD = 5.0  # news of this many typical forecast errors counts half
# The terms that may predict the forecast's error, and the sets of them that are fitted.
_NEWS, _ONE, _LEVEL, _ERROR = range(4)
_FITTED = ([_NEWS], [_NEWS, _ONE], [_NEWS, _ONE, _LEVEL])


@saved("agent.Reputation")
class Reputation:
    """Regresses the forecast's error on the expert's news, which is answer − forecast.

    For each dimension it keeps the best of five readings, by an information criterion: take the
    answer at its word, ignore it, discount it, remove a bias too, or remove a wrong scale too.
    An expert who is random, stale or merely repeats the forecast is therefore ignored.
    """

    def __init__(self) -> None:
        self.checked = 0
        self.skill = 1.0  # the share of the forecast's squared error that an answer removes
        self.failures = 0  # in a row
        self.rest_until = 0
        self._reliability = 1.0
        # An expert who is always exact needs no regression, so the sums wait for a first miss.
        self._unweighed: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_UNWEIGHED)
        self._count = 0.0
        self._origin = np.zeros(0)
        self._moments = np.zeros((0, 4, 4))
        self._typical = np.zeros(0)  # the forecast's mean squared error
        self._weights: Floats | None = None  # (d, 3); None while every answer has been exact
        self._unexplained = np.zeros(0)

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

    def combine(self, samples: Floats, answer: Floats) -> Floats:
        """The forecast's samples, moved and narrowed by as much as `answer` deserves."""
        if self._weights is None and self.checked:
            return answer[None]
        moved = (
            answer[None] if self._weights is None else self._moved(samples, answer, self._weights)
        )
        if self.checked >= _TRIAL:
            return moved
        # A newcomer is heard only within what the forecast holds possible.
        return np.asarray(np.clip(moved, samples.min(axis=0), samples.max(axis=0)))

    def _moved(self, samples: Floats, answer: Floats, weights: Floats) -> Floats:
        centre = samples.mean(axis=0)
        news, bias, scale = weights.T
        shift = news * (answer - centre) + bias + scale * (centre - self._origin)
        return np.asarray(centre + shift + np.sqrt(self._unexplained) * (samples - centre))

    def check(self, forecast: Floats, answer: Floats, truth: Floats) -> None:
        """Learn from an answer whose truth has come."""
        self.checked += 1
        self._unweighed.append((forecast, answer, truth))
        if self._weights is not None or answer.tolist() != truth.tolist():
            while self._unweighed:
                self._weigh(*self._unweighed.popleft())
            self._fit()

    def _weigh(self, forecast: Floats, answer: Floats, truth: Floats) -> None:
        if not self._count:
            self._origin, self._moments = forecast, np.zeros((len(truth), 4, 4))
            self._typical = np.zeros(len(truth))
        terms = np.ones((len(truth), 4))
        terms[:, _NEWS], terms[:, _ERROR] = answer - forecast, truth - forecast
        terms[:, _LEVEL] = forecast - self._origin
        self._count = _KEEP * self._count + 1
        self._typical += (terms[:, _ERROR] ** 2 - self._typical) / self._count
        # One wild answer must not outweigh every good one that follows.
        bound = _WILD**2 * self._typical + 1e-100
        terms *= np.sqrt(bound / (bound + terms[:, _NEWS] ** 2))[:, None]
        self._moments = _KEEP * self._moments + terms[:, :, None] * terms[:, None, :]

    def _fit(self) -> None:
        moments, count, width = self._moments, self._count, len(self._moments)
        total = moments[:, _ERROR, _ERROR] + 1e-300
        readings = [(np.tile([1.0, 0, 0], (width, 1)), 0), (np.zeros((width, 3)), 0)]
        for terms in _FITTED:
            if count > len(terms) + 1.5:
                gram = moments[:, terms][:, :, terms]
                gram = gram + np.eye(len(terms)) * (1e-9 * gram + 1e-300)
                weights = np.zeros((width, 3))
                weights[:, terms] = np.linalg.solve(gram, moments[:, terms, _ERROR:])[..., 0]
                readings.append((weights, len(terms)))
        options = np.array([weights for weights, _ in readings])
        sizes = np.array([[size] for _, size in readings])
        residual = np.concatenate([options, -np.ones((len(options), width, 1))], axis=2)
        left = np.maximum(np.einsum("rdi,dij,rdj->rd", residual, moments, residual), 0) / total
        left *= (count + sizes) / (count - sizes)  # the error on new answers, not on these
        best = np.argmin(left * count ** (sizes / count), axis=0), np.arange(width)
        self._weights, self._unexplained = options[best], np.minimum(left[best], 1)
        self.skill = 1 - float(self._unexplained.mean())
