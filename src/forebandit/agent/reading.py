"""What an expert's answers have been found to mean."""

from collections import deque

import numpy as np

from forebandit.arrays import Floats
from forebandit.state import saved

_KEEP = 0.98  # per checked answer, so that an expert who changes is noticed
_UNWEIGHED = 50
_WILD = 5.0  # news of this many times the typical size counts half
# The terms that may predict the forecast's error, and the sets of them that are fitted.
_NEWS, _ONE, _LEVEL, _ERROR = range(4)
_FITTED = ([_NEWS], [_NEWS, _ONE], [_NEWS, _ONE, _LEVEL])


@saved("agent.Reading")
class Reading:
    """Regresses the forecast's error on the expert's news, which is answer − forecast.

    For each dimension it keeps the best of five readings, by an information criterion: take the
    answer at its word, ignore it, discount it, remove a bias too, or remove a wrong scale too.
    An expert who is random, stale or merely repeats the forecast is therefore ignored.
    """

    def __init__(self) -> None:
        self.checked = 0
        self.skill = 1.0  # the share of the forecast's squared error that an answer removes
        # An expert who is always exact needs no regression, so the sums wait for a first miss.
        self._unweighed: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_UNWEIGHED)
        self._count = 0.0
        self._origin = np.zeros(0)
        self._moments = np.zeros((0, 4, 4))
        self._typical = np.zeros(0)  # the forecast's mean squared error
        self._usual_news = np.zeros(0)  # the mean logarithm of its square
        self._weights: Floats | None = None  # (d, 3); None while every answer has been exact
        self._unexplained = np.zeros(0)

    @property
    def exact(self) -> bool:
        return self._weights is None

    def moved(self, samples: Floats, answer: Floats) -> Floats:
        """The forecast's samples, moved and narrowed by as much as `answer` deserves."""
        if self._weights is None:
            return answer[None]
        centre = samples.mean(axis=0)
        news, bias, scale = self._weights.T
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
            self._typical, self._usual_news = np.zeros((2, len(truth)))
        terms = np.ones((len(truth), 4))
        terms[:, _NEWS], terms[:, _ERROR] = answer - forecast, truth - forecast
        terms[:, _LEVEL] = forecast - self._origin
        self._count = _KEEP * self._count + 1
        self._typical += (terms[:, _ERROR] ** 2 - self._typical) / self._count
        # One wild answer must not outweigh every good one that follows.
        size = np.log(terms[:, _NEWS] ** 2 + self._typical + 1e-100)
        bound = _WILD**2 * (self._typical + (self._count > 1) * np.exp(self._usual_news)) + 1e-100
        self._usual_news += (size - self._usual_news) / self._count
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
