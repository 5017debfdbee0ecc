"""From a belief (means, then stds) to an arm. An arm that is not eligible has a mean of −∞."""

import math

from forebandit.arrays import Floats, Ints
from forebandit.jit import direct, inner, lean

# A rule's slots. Each arm draws from N(mean + OPTIMISM·std, (SPREAD·std)²).
OPTIMISM, SPREAD, WIDEN = range(3)


@inner
def _pick(belief: Floats, rule: Floats, scales: Floats, normals: Floats) -> int:
    """Turn the belief into each draw's centre and std, and return the arm with the best draw.

    An arm known less well than the best-known one is widened, so that bad luck early cannot
    bury it: to the noise of one reward, or further while the best reward seen leaves room.
    With no spread one normal is enough: it breaks ties.
    """
    mean, std, narrowest = belief[0], belief[1], math.inf
    optimism, spread, widen = rule[OPTIMISM], rule[SPREAD], rule[WIDEN]
    noise, unit, best_seen = scales[0], scales[1], scales[2]
    for a in range(len(mean)):
        if mean[a] > -math.inf and std[a] < narrowest:
            narrowest = std[a]
    for a in range(len(mean)):
        width = std[a]
        if widen * widen * width > narrowest:
            widest = max(noise, min(0.5 * (best_seen - mean[a]), 1.2 * unit))
            width = max(width, min(widest, widen * width * math.sqrt(width / (narrowest + 1e-300))))
        mean[a] += optimism * width
        std[a] = spread * width
    stride, best, best_score, ties = 1 * (spread > 0.0), 0, -math.inf, 0
    for a in range(len(mean)):
        score = mean[a] + std[a] * normals[a * stride]
        ties = 1 if score > best_score else ties + (score == best_score)
        if score > best_score:
            best, best_score = a, score
    if ties > 1:
        skip = min(int(ties * 0.5 * math.erfc(normals[0] / math.sqrt(2.0))), ties - 1)
        for a in range(best + 1, len(mean)):
            if skip and mean[a] + std[a] * normals[a * stride] == best_score:
                best, skip = a, skip - 1
    return best


@direct
def pick(belief: Floats, rule: Floats, scales: Floats, normals: Floats, start: int) -> int:
    return _pick(belief, rule, scales, normals[start:])


@lean
def pick_rows(beliefs: Floats, rule: Floats, scales: Floats, normals: Floats, out: Ints) -> None:
    for i in range(len(beliefs)):
        out[i] = _pick(beliefs[i], rule, scales, normals[i])
