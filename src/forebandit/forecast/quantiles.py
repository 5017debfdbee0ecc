"""From remembered errors to equally likely samples, and from samples to a band."""

import numpy as np

from forebandit.arrays import Floats
from forebandit.errors import finite

SAMPLES = 32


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
