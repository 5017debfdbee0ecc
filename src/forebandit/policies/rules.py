"""From a belief (means, then stds) to an arm. An arm that is not eligible has a mean of −∞."""

import math

from forebandit.arrays import Floats, Ints
from forebandit.jit import lean


@lean
def pick(
    belief: Floats, normals: Floats, start: int, optimism: float, spread: float, noise: float
) -> int:
    """Turn the belief into each draw's centre and std, and return the arm with the best draw.

    An arm known less well than the best-known one is widened, up to the noise of one reward, so
    that bad luck early cannot bury it. The normals also break ties.
    """
    mean, std, draws, narrowest = belief[0], belief[1], normals[start:], math.inf
    for a in range(len(mean)):
        if mean[a] > -math.inf and std[a] < narrowest:
            narrowest = std[a]
    for a in range(len(mean)):
        widened = std[a] * math.sqrt(std[a] / (narrowest + 1e-300))
        widened = noise if widened > noise else widened
        width = widened if widened > std[a] else std[a]
        mean[a] += optimism * width
        std[a] = spread * width
    best, best_score = 0, -math.inf
    for a in range(len(mean)):
        score = mean[a] + std[a] * draws[a]
        if score > best_score or (score == best_score and draws[a] > draws[best]):
            best, best_score = a, score
    return best


@lean
def pick_rows(
    beliefs: Floats, normals: Floats, optimism: float, spread: float, noise: float, out: Ints
) -> None:
    for i in range(len(beliefs)):
        out[i] = pick(beliefs[i], normals, i * beliefs.shape[2], optimism, spread, noise)
