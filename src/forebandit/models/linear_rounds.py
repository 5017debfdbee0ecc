"""The compiled steps of a linear model's round."""

import math

from forebandit.arrays import Floats, Ints
from forebandit.jit import direct, inner, lean
from forebandit.models import frame as slot
from forebandit.models.frame import account, in_range, record, rescale, retained
from forebandit.models.intrinsics import floats, row
from forebandit.models.linalg import add_outer, add_quadratics, add_scaled, dot, multiply, scale

# An arm's row holds its n weights, then the packed triangle of their covariance.
INTERCEPT_PRIOR = 4.0
# A scaled feature past _WILD would tilt the whole line, so its round counts as very noisy.
_WILD, _WILD_NOISE = 7.0, 25.0


@inner
def _design(frame: Floats, x: Floats, phi: Floats) -> float:
    """Fill φ, the intercept and the scaled context. Returns the prior variance there."""
    phi[0] = 1.0
    rescale(frame, x, phi[1:])
    return INTERCEPT_PRIOR + float(frame[slot.SLOPE_PRIOR]) * dot(phi[1:], phi[1:], len(x))


@inner
def _reported(
    frame: Floats, tally: Floats, kept: float, mean: float, variance: float, prior: float
) -> tuple[float, float]:
    variance = kept**2 * variance + (1.0 - kept**2) * prior
    std = tally[slot.UNIT] * math.sqrt(max(variance, 0.0))
    return tally[slot.LEVEL] + tally[slot.UNIT] * kept * mean, std


@direct
def score(
    frame: Floats, tallies: Floats, arms: Floats, work: Floats, belief: Floats, raw: bytes
) -> bool:
    """With φφᵀ laid out once, each arm's variance is one long dot product."""
    x = floats(raw)
    if slot.SLOTS + slot.FEATURE_SLOTS * len(x) != len(frame) or not in_range(x):
        return False
    n, prior = len(x) + 1, _design(frame, x, work)
    products = work[n:]
    for i in range(n):
        target, twice = row(products, i), 2.0 * work[i]
        for j in range(i):
            target[j] = twice * work[j]
        target[i] = work[i] * work[i]
    for a in range(len(arms)):
        arm = arms[a]
        mean, variance = (
            dot(arm, work, n),
            dot(arm[n:], products, n * (n + 1) // 2),
        )
        kept = retained(frame, tallies[a, slot.STAMP])
        belief[0, a], belief[1, a] = _reported(frame, tallies[a], kept, mean, variance, prior)
    return True


@lean
def score_rows(
    frame: Floats,
    tallies: Floats,
    arms: Floats,
    work: Floats,
    contexts: Floats,
    phi: Floats,
    sums: Floats,
    beliefs: Floats,
) -> None:
    """`score` for as many rows at a time as `phi` has columns."""
    n = contexts.shape[1] + 1
    for start in range(0, len(contexts), phi.shape[1]):
        count = min(phi.shape[1], len(contexts) - start)
        priors, means, variances, out = sums[0], sums[1][:count], sums[2][:count], beliefs[start:]
        for r in range(count):
            priors[r] = _design(frame, contexts[start + r], work)
            for i in range(n):
                phi[i, r] = work[i]
        for a in range(len(arms)):
            arm = arms[a]
            for r in range(count):
                means[r] = variances[r] = 0.0
            for i in range(0, n, 4):  # past the last weight, phi is zero
                p, q, s, t, four = (
                    arm[i],
                    arm[i + 1],
                    arm[min(i + 2, n)],
                    arm[min(i + 3, n)],
                    phi[i:],
                )
                for r in range(count):
                    means[r] += p * four[0, r] + q * four[1, r] + s * four[2, r] + t * four[3, r]
            add_quadratics(arm[n:], phi, n, variances)
            kept = retained(frame, tallies[a, slot.STAMP])
            for r in range(count):
                means[r], variances[r] = _reported(
                    frame, tallies[a], kept, means[r], variances[r], priors[r]
                )
            for r in range(count):
                out[r, 0, a], out[r, 1, a] = means[r], variances[r]


@inner
def _absorb(
    frame: Floats, tally: Floats, arm: Floats, work: Floats, x: Floats, reward: float
) -> None:
    n = len(x) + 1
    weights, covariance, direction = arm, arm[n:], work[n:]
    kept = retained(frame, tally[slot.STAMP])
    if kept < 1.0:
        scale(weights, kept, n)
        scale(covariance, kept**2, len(covariance))
        for i in range(n):
            prior = frame[slot.SLOPE_PRIOR] if i else INTERCEPT_PRIOR
            row(covariance, i)[i] += (1.0 - kept**2) * prior
    _design(frame, x, work)
    multiply(covariance, work, direction, n)
    noise = frame[slot.RIDGE]
    for i in range(n):
        noise += _WILD_NOISE * (abs(work[i]) > _WILD)
    total = noise + max(dot(direction, work, n), 0.0)
    error = (reward - tally[slot.LEVEL]) / tally[slot.UNIT] - dot(weights, work, n)
    add_scaled(weights, error / total, direction, n)
    add_outer(covariance, -1.0 / total, direction, n)
    account(frame, tally, error, total, noise)


@direct
def learn(
    frame: Floats,
    tallies: Floats,
    arms: Floats,
    work: Floats,
    history: Floats,
    raw: bytes,
    arm: int,
    reward: float,
) -> bool:
    x = floats(raw)
    if not record(frame, tallies, history, x, arm, reward):
        return False
    _absorb(frame, tallies[arm], arms[arm], work, x, reward)
    return True


@lean
def learn_rows(
    frame: Floats,
    tallies: Floats,
    arms: Floats,
    work: Floats,
    history: Floats,
    contexts: Floats,
    played: Ints,
    rewards: Floats,
) -> int:
    """`learn` from each row until one needs a review. Returns how many did not."""
    for i in range(len(played)):
        if not record(frame, tallies, history, contexts[i], played[i], rewards[i]):
            return i
        _absorb(frame, tallies[played[i]], arms[played[i]], work, contexts[i], rewards[i])
    return len(played)


@lean
def replay(
    frame: Floats,
    tallies: Floats,
    arms: Floats,
    work: Floats,
    contexts: Floats,
    played: Ints,
    rewards: Floats,
    stamps: Floats,
) -> None:
    for i in range(len(played)):
        frame[slot.SEEN] = stamps[i]
        _absorb(frame, tallies[played[i]], arms[played[i]], work, contexts[i], rewards[i])
