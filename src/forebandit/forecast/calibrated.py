"""Samples for a forecaster that gives only points."""

import numpy as np
from numpy.typing import ArrayLike

from forebandit.arrays import Floats
from forebandit.errors import InputError
from forebandit.forecast.checks import as_row, check_steps
from forebandit.forecast.protocol import Forecaster, SampleForecaster, given
from forebandit.forecast.quantiles import SAMPLES
from forebandit.state import saved


@saved("forecast.Calibrated")
class Calibrated:
    """A point forecaster plus the quantiles of its own recent errors."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._width: int | None = None
        self._errors: list[Floats] = []

    def update(self, x: ArrayLike | None, covariates: ArrayLike | None = None) -> None:
        row = None if x is None else as_row(x, self._width)
        if row is not None and self._width is not None:
            self._errors = [*self._errors[-167:], row - self.predict(1, covariates)[0]]
        self._forecaster.update(row, **given(covariates))
        if row is not None:
            self._width = len(row)

    def predict(self, steps: int = 1, covariates: ArrayLike | None = None) -> Floats:
        return np.asarray(self._forecaster.predict(steps, **given(covariates)), float).reshape(
            steps, -1
        )

    def samples(self, ahead: int = 1, covariates: ArrayLike | None = None) -> Floats:
        width = check_steps(ahead, self._width, "ahead")
        errors = np.sort(self._errors or np.zeros((1, width)), axis=0)
        picks = ((np.arange(SAMPLES) + 0.5) / SAMPLES * len(errors)).astype(int)
        return self.predict(ahead, covariates)[-1] + errors[picks] * ahead**0.5


def with_samples(forecaster: Forecaster) -> SampleForecaster:
    """`forecaster` if it gives samples, or else a wrapper that makes them from its errors."""
    if isinstance(forecaster, type) or not isinstance(forecaster, Forecaster):
        raise InputError(
            "a forecaster must be an object with update(x) and predict(steps), such as "
            f"fb.forecast.Seasonal(); got {forecaster!r:.60}"
        )
    return forecaster if isinstance(forecaster, SampleForecaster) else Calibrated(forecaster)
