"""The compiled steps by which a linear model learns: a round, or many at once."""

import math

from forebandit.arrays import Floats, Ints
from forebandit.jit import direct, inner, lean
from forebandit.models import frame as slot
from forebandit.models.frame import account, record, rescale, retained
from forebandit.models.intrinsics import floats, row
from forebandit.models.linalg import add_outer, add_scaled, dot, multiply, scale
from forebandit.models.linear_scoring import INTERCEPT_PRIOR

# A scaled feature past _WILD would tilt the whole line, so its round counts as very noisy.
_WILD, _WILD_NOISE = 7.0, 25.0
_ROUNDING = 1e-12  # of a pivot, as a share of the sum of squares that it came from


@inner
def _design(frame: Floats, x: Floats, phi: Floats) -> float:
    """Fill φ, the intercept and the scaled context. Returns the noise's variance there."""
    phi[0], wild = 1.0, 0
    if rescale(frame, x, phi[1:]):
        for i in range(len(x) + 1):
            wild += abs(phi[i]) > _WILD
    return float(frame[slot.RIDGE]) + _WILD_NOISE * wild


@inner
def _update(
    frame: Floats, tally: Floats, arm: Floats, work: Floats, n: int, value: float, noise: float,
    rounds: int,
) -> None:  # fmt: skip
    """A Kalman step on the φ in `work`, which stands for so many rounds."""
    direction, draws = work[n:], arm[n * (n + 3) // 2 :]
    multiply(arm[n:], work, direction, n)
    total = noise + max(dot(direction, work, n), 0.0)
    error = value - dot(arm, work, n)
    add_scaled(arm, error / total, direction, n)
    add_outer(arm[n:], -1.0 / total, direction, n)
    while len(draws):  # Potter's step keeps each a draw from the posterior
        pull = dot(draws, work, n) / (total + math.sqrt(total * noise))
        add_scaled(draws, -pull, direction, n)
        draws = draws[n:]
    account(frame, tally, error, total, noise, rounds)


@inner
def _absorb(
    frame: Floats, tally: Floats, arm: Floats, work: Floats, x: Floats, reward: float
) -> None:
    n, kept = len(x) + 1, retained(frame, tally[slot.STAMP])
    if kept < 1.0:
        covariance = arm[n:]
        scale(arm, kept, n)
        scale(covariance, kept**2, len(covariance))
        for i in range(n):
            prior = frame[slot.SLOPE_PRIOR] if i else INTERCEPT_PRIOR
            row(covariance, i)[i] += (1.0 - kept**2) * prior
    value = (reward - tally[slot.LEVEL]) / tally[slot.UNIT]
    _update(frame, tally, arm, work, n, value, _design(frame, x, work), 1)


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
def replay(
    frame: Floats,
    tallies: Floats,
    arms: Floats,
    work: Floats,
    contexts: Floats,
    played: Ints,
    rewards: Floats,
    stamps: Floats,
    rows: Ints,
) -> None:
    for i in rows:
        frame[slot.SEEN] = stamps[i]
        _absorb(frame, tallies[played[i]], arms[played[i]], work, contexts[i], rewards[i])


@lean
def tabulate(
    frame: Floats, tally: Floats, contexts: Floats, rewards: Floats, rows: Ints, out: Floats
) -> None:
    """A row of the value and then φ for each of an arm's `rows`, scaled to the usual noise."""
    for r in range(len(rows)):
        out[r, 0] = (rewards[rows[r]] - tally[slot.LEVEL]) / tally[slot.UNIT]
        noise = _design(frame, contexts[rows[r]], out[r, 1:])
        if noise > frame[slot.RIDGE]:
            scale(out[r], math.sqrt(frame[slot.RIDGE] / noise), out.shape[1])


@lean
def absorb_sums(
    frame: Floats, tally: Floats, arm: Floats, work: Floats, sums: Floats, rounds: int
) -> None:
    """Learn rounds from the sums of products of their `tabulate` rows, which this uses up.

    The rows of the sums' Cholesky factor have the same sums, so they teach exactly the same.
    """
    n = len(sums) - 1
    for i in range(n):
        sums[i, i + 1] = sums[i + 1, i + 1] * _ROUNDING  # above the diagonal there is room
    for i in range(n, -1, -1):
        own = sums[i]
        if own[i] > (sums[i - 1, i] if i else 0.0):
            scale(own, 1.0 / math.sqrt(own[i]), i + 1)
            for j in range(i):
                add_scaled(sums[j], -own[j], own, j + 1)
            for j in range(n):
                work[j] = own[j + 1] if j < i else 0.0
            _update(frame, tally, arm, work, n, own[0], frame[slot.RIDGE], rounds)
            rounds = 0
