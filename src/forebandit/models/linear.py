"""Bayesian linear regression for each arm, with an intercept."""

import math
from typing import Any

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.jit import inner, lean
from forebandit.models import frame as slot
from forebandit.models.base import Gradient, Outlook, TunedModel
from forebandit.models.frame import in_range, record, rescale, retained
from forebandit.models.intrinsics import floats, row
from forebandit.models.linalg import add_outer, add_scaled, dot, multiply, scale
from forebandit.state import saved

# An arm's row holds these, its n weights, and the packed triangle of their covariance.
_STAMP, _GAIN, _WEIGHTS = range(3)
_INTERCEPT_PRIOR = 4.0


@inner
def _design(frame: Floats, x: Floats, phi: Floats) -> None:
    phi[0] = 1.0
    rescale(frame, x, phi[1:])


@inner
def _believe(frame: Floats, arms: Floats, work: Floats, n: int, belief: Floats) -> None:
    """The belief at φ = work[:n]. With φφᵀ laid out once, each variance is one long dot product."""
    products, size = work[n:], n * (n + 1) // 2
    for i in range(n):
        target, twice = row(products, i), 2.0 * work[i]
        for j in range(i):
            target[j] = twice * work[j]
        target[i] = work[i] * work[i]
    prior = _INTERCEPT_PRIOR + frame[slot.SLOPE_PRIOR] * (dot(work, work, n) - 1.0)
    for a in range(len(arms)):
        arm = arms[a]
        kept = retained(frame, arm[_STAMP])
        variance = kept**2 * dot(arm[_WEIGHTS + n :], products, size) + (1.0 - kept**2) * prior
        belief[0, a] = frame[slot.LEVEL] + frame[slot.UNIT] * kept * dot(arm[_WEIGHTS:], work, n)
        belief[1, a] = frame[slot.SPREAD] * math.sqrt(max(variance, 0.0))


@lean
def _score(frame: Floats, arms: Floats, work: Floats, belief: Floats, raw: bytes) -> bool:
    x = floats(raw)
    if slot.SLOTS + slot.FEATURE_SLOTS * len(x) != len(frame) or not in_range(x):
        return False
    _design(frame, x, work)
    _believe(frame, arms, work, len(x) + 1, belief)
    return True


@inner
def _absorb(frame: Floats, arm: Floats, work: Floats, x: Floats, reward: float) -> None:
    n = len(x) + 1
    weights, covariance, direction = arm[_WEIGHTS:], arm[_WEIGHTS + n :], work[n:]
    kept = retained(frame, arm[_STAMP])
    if kept < 1.0:
        scale(weights, kept, n)
        scale(covariance, kept**2, len(covariance))
        for i in range(n):
            prior = frame[slot.SLOPE_PRIOR] if i else _INTERCEPT_PRIOR
            row(covariance, i)[i] += (1.0 - kept**2) * prior
    _design(frame, x, work)
    multiply(covariance, work, direction, n)
    total = frame[slot.RIDGE] + max(dot(direction, work, n), 0.0)
    error = (reward - frame[slot.LEVEL]) / frame[slot.UNIT] - dot(weights, work, n)
    add_scaled(weights, error / total, direction, n)
    add_outer(covariance, -1.0 / total, direction, n)
    arm[_STAMP] = frame[slot.SEEN]
    arm[_GAIN] += math.log(total / frame[slot.RIDGE])


@lean
def _learn(
    frame: Floats, arms: Floats, work: Floats, history: Floats, raw: bytes, arm: int, reward: float
) -> bool:
    x = floats(raw)
    if not record(frame, history, x, arm, reward):
        return False
    _absorb(frame, arms[arm], work, x, reward)
    return True


@saved("models.Linear")
class LinearModel(TunedModel):
    def __init__(self, arms: int, half_life: float | None) -> None:
        super().__init__(arms, half_life, raw_contexts=False, fixed=False)
        self._arms = self._untried(arms)
        self._work = np.zeros(2)

    def _untried(self, count: int) -> Floats:
        prior = np.diag([_INTERCEPT_PRIOR, *[self._frame[slot.SLOPE_PRIOR]] * self.width])
        start = np.zeros(_WEIGHTS + len(prior))
        return np.tile(np.append(start, prior[np.tril_indices(len(prior))]), (count, 1))

    def score(self, x: bytes) -> bool:
        return _score(self._frame, self._arms, self._work, self.belief, x)

    def learn(self, x: bytes, arm: int, reward: float) -> None:
        if not _learn(self._frame, self._arms, self._work, self._history, x, arm, reward):
            self._review()

    def outlook(self, samples: Floats) -> Outlook:
        means = self.score_many(samples)[:, 0]
        self.score(samples.mean(axis=0).tobytes())
        return Outlook(means.mean(axis=0), self.belief[1].copy(), means, self.noise)

    def gradient(self, x: Floats) -> Gradient:
        frame, n = self._frame, self.width + 1
        kept = np.exp(frame[slot.FADING] * (self._arms[:, _STAMP, None] - frame[slot.SEEN]))
        blend = kept**2 * self._arms + (1.0 - kept**2) * self._untried(1)
        covariance, (i, j) = np.empty((len(blend), n, n)), np.tril_indices(n)
        covariance[:, i, j] = covariance[:, j, i] = blend[:, _WEIGHTS + n :]
        chain = frame[slot.UNIT] * slot.rescale_slopes(frame, x)
        slopes = kept * self._arms[:, _WEIGHTS + 1 : _WEIGHTS + n]
        return Gradient(slopes * chain, covariance[:, 1:, 1:] * np.outer(chain, chain))

    def information_gain(self) -> Floats:
        return self._arms[:, _GAIN].copy()

    def widen(self, width: int) -> None:
        old, split = self._arms, _WEIGHTS + self.width + 1
        super().widen(width)
        self._arms = self._untried(len(old))
        self._arms[:, :split] = old[:, :split]
        self._arms[:, _WEIGHTS + width + 1 :][:, : old.shape[1] - split] = old[:, split:]
        self._work = np.zeros(self._arms.shape[1])

    def add_arm(self, features: Any) -> None:
        super().add_arm(features)
        self._arms = np.vstack([self._arms, self._untried(1)])

    def remove_arm(self, arm: int) -> None:
        super().remove_arm(arm)
        self._arms = np.delete(self._arms, arm, axis=0)

    def _tune(self, contexts: Floats, arms: Ints, values: Floats) -> float:
        """Pick the noise and the slopes' prior by evidence, each arm's mean set aside."""
        z = self._rescaled(contexts)
        spectra, loads, means = [], [], []
        within = 0.0
        for arm in np.unique(arms):
            design, y = z[arms == arm], values[arms == arm]
            means.append(y.mean())
            if len(y) > 1:
                design, y = design - design.mean(axis=0), y - y.mean()
                wide = len(y) <= self.width
                spectrum, basis = np.linalg.eigh(design @ design.T if wide else design.T @ design)
                spectra.append(spectrum.clip(1e-9))
                loads.append((y @ basis) ** 2 if wide else (y @ design @ basis) ** 2 / spectra[-1])
                within += y @ y
        ratios = np.geomspace(0.1, 1e4, 21)[:, None] / max(self.width, 1)
        stretch = ratios * np.concatenate([[], *spectra])
        explained = (stretch / (1.0 + stretch)) @ np.concatenate([[], *loads])
        # Three imagined rounds of pure noise keep a few lucky fits from ending exploration.
        freedom = len(values) - len(means) + 3.0
        noise = (np.maximum(within - explained, 0.0) + 3.0) / freedom
        doubt = 0.25 * np.log(ratios[:, 0] * max(self.width, 1)) ** 2
        best = np.argmin(freedom * np.log(noise) + np.log1p(stretch).sum(axis=1) + doubt)
        self._frame[[slot.RIDGE, slot.SLOPE_PRIOR]] = noise[best], noise[best] * ratios[best, 0]
        return float(np.mean(means))

    def _rebuild(self, contexts: Floats, arms: Ints, rewards: Floats, stamps: Floats) -> None:
        self._arms = self._untried(len(self._arms))
        _replay(self._frame, self._arms, self._work, contexts, arms, rewards, stamps)


@lean
def _replay(
    frame: Floats,
    arms: Floats,
    work: Floats,
    contexts: Floats,
    played: Ints,
    rewards: Floats,
    stamps: Floats,
) -> None:
    for i in range(len(played)):
        frame[slot.SEEN] = stamps[i]
        _absorb(frame, arms[played[i]], work, contexts[i], rewards[i])
