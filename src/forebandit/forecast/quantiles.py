"""Samples are evenly spaced quantiles: how they pair up across dimensions, and their band."""

import numpy as np

from forebandit.arrays import Floats
from forebandit.errors import finite
from forebandit.state import saved

SAMPLES = 32
LEVELS = (np.arange(SAMPLES) + 0.5) / SAMPLES


@saved("forecast.Dependence")
class Dependence:
    """Pairs up the dimensions' quantiles as their latest errors were paired: a Schaake shuffle."""

    def __init__(self, width: int) -> None:
        self._errors = np.random.default_rng(0).normal(0, 0.5, (SAMPLES, width))  # independent
        self._next = 0

    def add(self, errors: Floats) -> None:
        """Remember one period's errors, each over its predicted size."""
        self._errors[self._next] = errors
        self._next = (self._next + 1) % SAMPLES

    def arrange(self, quantiles: Floats) -> Floats:
        """`quantiles`, of shape (S, d) and rising, with each column reordered."""
        samples = np.empty_like(quantiles)
        samples[self._errors.argsort(axis=0, kind="stable"), np.arange(samples.shape[1])] = (
            quantiles
        )
        return samples


def band(samples: Floats, share: float = 0.9) -> tuple[Floats, Floats]:
    """The low and high ends, each (d,), of the central interval that holds `share` of outcomes.

    Sample i of S stands for the quantile (i + ½)/S. NumPy's default rule assumes otherwise, and
    would give too narrow a band.
    """
    ordered, tail = np.sort(samples, axis=0), (1 - finite(share, "share", 0, 1)) / 2
    position = max(tail * len(ordered) - 0.5, 0.0)
    inner = min(int(position) + 1, len(ordered) - 1)
    outer, part = int(position), position % 1
    return (
        ordered[outer] + part * (ordered[inner] - ordered[outer]),
        ordered[-1 - outer] + part * (ordered[-1 - inner] - ordered[-1 - outer]),
    )
