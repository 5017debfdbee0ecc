"""Generated series, and forecasters that skip when their extra is missing."""

import numpy as np
import pytest

from forebandit.forecast import make_forecaster, with_samples

NOISE = 3.0
BEST_ERROR = NOISE * np.sqrt(2 / np.pi)  # of a forecaster that knows the cycle


def cycle(count, period=24, seed=0, noise=NOISE):
    wave = 100 + 40 * np.sin(2 * np.pi * np.arange(count) / period)
    return wave + np.random.default_rng(seed).normal(0, noise, count)


def build(name, period=24, seed=0):
    if module := {"arima": "statsmodels", "lstm": "torch"}.get(name):
        pytest.importorskip(module)
    return with_samples(make_forecaster(name, period, seed))


def with_campaigns():
    """Two dimensions, one signed and one with a loud spike, and two covariates. The period is 4."""
    known = np.random.default_rng(1).normal(size=(300, 2))
    series = np.column_stack([cycle(300, 4) + 9 * known[:, 0], cycle(300, 4, seed=1) - 100])
    series[186:192, 0] = 1e9
    return series, known
