"""Centres and scales that outliers cannot move."""

import numpy as np

from forebandit.arrays import Floats, Mask

GAP = 10.0  # a reward this many times farther out than the rest is a suspect


def _median(values: Floats) -> Floats:
    """The upper median: a value that occurs, so that repeats of it deviate by exactly zero."""
    return np.asarray(np.partition(values, len(values) // 2, axis=0)[len(values) // 2])


def feature_scales(contexts: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the inverse of its typical distance from it (0 if constant).

    Only values that differ from the median count, so a rare flag is not blown up.
    """
    centre = _median(contexts)
    distance = np.sort(np.abs(contexts - centre), axis=0)
    moved = np.count_nonzero(distance, axis=0)
    top_tenth = np.where(moved > 2, moved // 10 + 2, 1)
    usual = distance[-top_tenth, np.arange(len(moved))]
    capped = np.minimum(distance, 3.0 * usual)
    scale = np.sqrt((capped**2).sum(axis=0) / np.maximum(moved, 1))
    return centre, np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > 1e-100)


def believable(arms: Floats, rewards: Floats) -> Mask:
    """Which rewards to learn from.

    Rewards beyond a tenfold gap in distance from the median wait until they recur: three times,
    as a jackpot does (and in 3% of rounds if the gap is over 300-fold), or in a run on one arm.
    That arm stays uncertain meanwhile, so it is tried again.
    """
    distance = np.abs(rewards - _median(rewards))
    ranked = np.sort(distance)[::-1]
    ranked = ranked[: min(np.count_nonzero(ranked), len(ranked) // 4 + 1)]
    keep = np.ones(len(rewards), bool)
    for count in np.flatnonzero(ranked[:-1] > GAP * ranked[1:]) + 1:
        suspects = keep & (distance > ranked[count])
        modest = ranked[count - 1] < 300.0 * ranked[count]
        recurs = suspects.sum() >= (3 if modest else max(3, 0.03 * len(rewards)))
        if recurs or any(_has_run(suspects[arms == arm]) for arm in np.unique(arms[suspects])):
            break
        keep &= ~suspects
    return keep


def _has_run(flags: Mask) -> bool:
    length = min(4, max(2, len(flags) // 2))
    return bytes([1] * length) in flags.tobytes()


def fences(rewards: Floats) -> tuple[float, float]:
    """The range outside which a new reward is a suspect."""
    centre = float(_median(rewards))
    reach = GAP * float(np.abs(rewards - centre).max())
    return centre - reach, centre + reach
