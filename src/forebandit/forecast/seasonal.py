"""The default forecaster."""

import numpy as np
from numpy.typing import ArrayLike

from forebandit.arrays import Floats
from forebandit.errors import whole
from forebandit.forecast.calibrated import Calibrated
from forebandit.forecast.checks import MAX_PERIOD, as_row, check_steps
from forebandit.state import saved


@saved("forecast.Autoregression")
class _Autoregression:
    def __init__(self, period: int) -> None:
        self._lags = np.array([1, 2, 3, period - 1, period, period + 1, 7 * period, 7 * period + 1])
        self._lags = np.maximum(self._lags, 1)
        self._width: int | None = None
        self._past = self._gram = self._weights = np.empty(0)

    def _features(self, past: Floats) -> tuple[Floats, Floats]:
        level = past.mean(axis=0)
        return (past[-np.where(self._lags <= len(past), self._lags, 1)] - level).T, level

    def update(self, x: ArrayLike | None, covariates: ArrayLike | None = None) -> None:
        if x is None and self._width is None:
            return
        row = self.predict()[0] if x is None else as_row(x, self._width)
        if self._width is None:
            self._width, self._past = len(row), row[None].copy()
            self._gram = np.tile(np.eye(8), (len(row), 1, 1))
            self._weights = np.tile(np.eye(8)[0], (len(row), 1))
            return
        features, level = self._features(self._past)
        scale = np.abs(self._past).mean(axis=0) + np.abs(row) + 1e-300
        features, target = 3 * features / scale[:, None], 3 * (row - level) / scale
        self._gram += features[:, :, None] * features[:, None, :]
        gain = np.linalg.solve(self._gram, features[:, :, None])[:, :, 0]
        self._weights += gain * (target - (features * self._weights).sum(axis=1))[:, None]
        self._past = np.vstack([self._past[-self._lags[-1] :], row])

    def predict(self, steps: int = 1, covariates: ArrayLike | None = None) -> Floats:
        check_steps(steps, self._width)
        past = self._past
        for _ in range(steps):
            features, level = self._features(past)
            past = np.vstack([past, (features * self._weights).sum(axis=1) + level])
        return past[-steps:]


@saved("forecast.Seasonal")
class Seasonal(Calibrated):
    """An online autoregression on daily and weekly lags, with `period` steps a day."""

    def __init__(self, period: int = 24) -> None:
        self.period = whole(period, "period", 1, MAX_PERIOD)
        super().__init__(_Autoregression(self.period))
