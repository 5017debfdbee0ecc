"""From a belief (means, then stds) to an arm, and to each arm's chance of being picked.

An arm that is not eligible has a mean of −∞.
"""

import math

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.jit import inner, lean
from forebandit.models.intrinsics import floats
from forebandit.models.linalg import decay
from forebandit.state import saved

_REACH = 6.0  # standard deviations that the quadrature covers
_NODES = 512
_NEGLIGIBLE = 1e-12


@lean
def pick(belief: Floats, normals: Floats, start: int, exploration: float, sampling: bool) -> int:
    """The arm with the best draw, or the best upper bound. The normals also break ties."""
    best, best_score, best_draw = 0, -math.inf, -math.inf
    draws = normals[start:]
    for a in range(belief.shape[1]):
        score = belief[0, a] + exploration * belief[1, a] * (draws[a] if sampling else 1.0)
        if score > best_score or (score == best_score and draws[a] > best_draw):
            best, best_score, best_draw = a, score, draws[a]
    return best


@lean
def pick_rows(
    beliefs: Floats, normals: Floats, exploration: float, sampling: bool, out: Ints
) -> None:
    for i in range(len(beliefs)):
        out[i] = pick(beliefs[i], normals, i * beliefs.shape[2], exploration, sampling)


@inner
def _normal(z: float) -> tuple[float, float]:
    """The standard normal density and distribution (Abramowitz and Stegun 26.2.17)."""
    density, t = 0.3989422804014327 * decay(0.5 * z * z), 1.0 / (1.0 + 0.2316419 * abs(z))
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    )
    tail = density * t * series
    return density, tail if z < 0.0 else 1.0 - tail


@inner
def _integrate(mean: Floats, std: Floats, exploration: float, work: Floats, out: Floats) -> None:
    """out[a] = ∫ pdf_a(t) Π_{b≠a} cdf_b(t) dt, by the trapezoid rule.

    The largest draw is above `low`, and every arm that matters reaches down to there. So nodes
    that start as fine as the narrowest arm, and widen as sinh does, resolve them all.
    """
    low = high = -math.inf
    for a in range(len(mean)):
        low = max(low, mean[a] - _REACH * exploration * std[a])
        high = max(high, mean[a] + _REACH * exploration * std[a])
    least, narrowest, rivals = 1e-6 * (high - low), math.inf, 0
    for a in range(len(mean)):
        out[a] = mean[a] + _REACH * exploration * std[a] >= low
        if out[a]:
            narrowest = min(narrowest, max(exploration * std[a], least))
            rivals += 1
    if rivals == 1 or least == 0.0:
        return
    step, stretch = 0.07 if rivals < 30 else 0.035, _REACH * narrowest
    growth = math.exp(step)
    count = min(_NODES, 8 + 8 * int(math.log(2.0 * (high - low) / stretch + 1.0) / step / 8.0))
    nodes, weights, rising = work[0], work[1], 1.0 / growth**2
    for j in range(count):
        nodes[j], weights[j] = 0.5 * stretch * (rising - 1.0 / rising), rising + 1.0 / rising
        rising *= growth
    for a in range(len(mean)):
        if out[a]:
            centre, sharpness = mean[a] - low, 1.0 / max(exploration * std[a], least)
            for j in range(count):
                weights[j] *= _normal((nodes[j] - centre) * sharpness)[1]
    for a in range(len(mean)):
        if out[a]:
            centre, sharpness, total = mean[a] - low, 1.0 / max(exploration * std[a], least), 0.0
            for j in range(count):
                density, below = _normal((nodes[j] - centre) * sharpness)
                total += weights[j] * density / below
            out[a] = total * sharpness * narrowest


@lean
def _chances(raw: bytes, exploration: float, sampling: bool, work: Floats, out: Floats) -> None:
    beliefs, arms = floats(raw), out.shape[1]
    for i in range(len(out)):
        mean, std, chance = beliefs[2 * i * arms :][:arms], beliefs[(2 * i + 1) * arms :], out[i]
        if sampling:
            _integrate(mean, std, exploration, work, chance)
        else:
            best = -math.inf
            for a in range(arms):
                chance[a] = mean[a] + exploration * std[a]
                best = max(best, chance[a])
            for a in range(arms):
                chance[a] = chance[a] == best
        total = 0.0
        for a in range(arms):
            total += chance[a]
        for a in range(arms):
            chance[a] /= total
            if sampling and exploration * std[a] > 0.0 and mean[a] > -math.inf:
                chance[a] = max(chance[a], _NEGLIGIBLE)


@saved("policies.Rule")
class Rule:
    """Thompson sampling or an upper confidence bound, at `exploration` times the std."""

    def __init__(self, exploration: float, sampling: bool) -> None:
        self.exploration, self.sampling = exploration, sampling

    def one(self, evidence: bytes) -> Floats:
        out = np.empty((1, len(evidence) // 16))
        _chances(evidence, self.exploration, self.sampling, np.empty((2, _NODES)), out)
        return out.ravel()

    def many(self, evidence: Floats) -> Floats:
        out = np.empty(evidence.shape[::2])
        _chances(evidence.tobytes(), self.exploration, self.sampling, np.empty((2, _NODES)), out)
        return out
