"""Centres and scales that outliers cannot move."""

import math
from dataclasses import dataclass

import numpy as np

from forebandit.arrays import Floats, Ints, Mask

_TINY = 1e-100


def _median(values: Floats) -> Floats:
    """The upper median: a value that occurs, so that repeats of it deviate by exactly zero."""
    middle = values.shape[-1] // 2
    return np.partition(values, middle)[..., middle]


def _large(distances: Floats) -> tuple[Floats, Ints]:
    """For each row, about the 90th percentile of the distances that are not zero, and their count.

    It reorders the rows.
    """
    moved = np.array([np.count_nonzero(row > 0.0) for row in distances], np.int64)
    places = distances.shape[1] - np.where(moved > 2, moved // 10 + 2, 1)
    for row, place in zip(distances, places.tolist(), strict=True):
        row.partition(place)
    return distances[np.arange(len(moved)), places], moved


def feature_scales(contexts: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the inverse of its typical distance from it (0 if constant).

    Only values that differ from the median count, so a rare flag is not blown up.
    """
    features = contexts.T.copy()
    centre = _median(features)
    features -= centre[:, None]
    distances = np.abs(features, out=features)
    large, moved = _large(distances)
    capped = np.minimum(distances, 3.0 * large[:, None], out=distances)
    scale = np.sqrt(np.vecdot(capped, capped) / moved.clip(1))
    return centre, np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > _TINY)


@dataclass(frozen=True)
class Screening:
    """Recent rewards made safe to learn from, and what is usual for each arm."""

    keep: Mask
    rewards: Floats  # those out of reach are drawn in
    centre: Floats
    reach: Floats  # a reward farther than this from its arm's centre is a suspect
    level: Floats  # the mean and the scale of an arm that is apart
    unit: Floats
    apart: Floats  # the gap, for an arm whose rewards are nowhere near the others', and else 0


def screen(arms: Ints, rewards: Floats, count: int) -> Screening:
    """Deal with outliers among these rewards of arms 0..count−1.

    A suspect is drawn in, to less than twice its reach. It is left out if it is ten times as far,
    or if its arm is hardly known: that arm stays uncertain, so it is tried again. An arm whose
    rewards are mostly far away gets a scale of its own, so that it does not blur the rest.
    """
    middle = float(_median(rewards))
    offsets, plays = rewards - middle, np.bincount(arms, minlength=count)
    centre, apart = np.full(count, middle), np.zeros(count)
    moved = np.abs(offsets[offsets != 0.0])
    far = 10.0 * float(-_median(-moved)) if len(moved) else math.inf
    for side in (offsets > far, offsets < -far):
        for arm in np.flatnonzero(np.bincount(arms[side], minlength=count) > plays.clip(2) / 2):
            centre[arm] = _median(rewards[arms == arm])
            apart[arm] = abs(centre[arm] - middle)
    offsets, together = rewards - centre[arms], apart[arms] == 0.0
    distances = np.abs(offsets)
    reach = np.maximum(_reach(arms[together], distances[together]), 10.0 * apart)
    for arm in np.flatnonzero(apart):  # its own far rewards are real once they recur
        own = np.sort(distances[arms == arm])
        reach[arm] = max(reach[arm], 2.0 * own[-max(2, math.ceil(0.03 * len(own)))])
    excess = distances / np.maximum(reach[arms], _TINY)
    known = np.bincount(arms[excess <= 1.0], minlength=count)[arms] >= 16
    drawn_in = centre[arms] + np.sign(offsets) * reach[arms] * (2.0 - 1.0 / excess.clip(1.0))
    keep = (excess <= 1.0) | (known & (excess < 10.0))
    rewards, level, unit = np.where(excess > 1.0, drawn_in, rewards), centre.copy(), apart / 2.0
    for arm in np.flatnonzero(apart):
        own = rewards[keep & (arms == arm)]
        level[arm], unit[arm] = own.mean(), max(unit[arm], own.std())
    return Screening(keep, rewards, centre, reach, level, unit, apart)


def _reach(arms: Ints, distances: Floats) -> float:
    """Four times a large distance, and more for as long as the rewards beyond it prove real.

    They do when they are 3% of the rounds, or favour one arm beyond chance, as a jackpot does.
    """
    reach = 4.0 * float(_large(distances[None].copy())[0][0])
    while (suspects := distances > reach).sum() >= 3:
        hits = np.bincount(arms[suspects])
        arm, total = hits.argmax(), int(hits.sum())
        seen, share = hits[arm] / total, np.mean(arms == arm)
        surprise = seen * math.log(seen / share)  # Chernoff's bound on the binomial tail
        surprise += (1.0 - seen) * math.log((1.0 - seen) / (1.0 - share)) if seen < 1.0 else 0.0
        if total < 0.03 * len(arms) and (seen <= share or total * surprise < 6.0):
            break
        reach = 2.0 * float(_median(distances[suspects]))
    return reach
