"""Bayesian linear regression for each arm, with an intercept."""

from typing import Any

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.errors import InputError
from forebandit.models import frame as slot
from forebandit.models import linear_rounds as rounds
from forebandit.models.base import BAD_SAMPLES, Gradient, Outlook, TunedModel
from forebandit.models.linear_rounds import INTERCEPT_PRIOR
from forebandit.state import saved, shaped

_RATIOS = np.geomspace(0.1, 1e4, 21)[:, None]  # of the variance that slopes explain to the noise
_ROWS_AT_ONCE = 136  # with a power of two, the rows would collide in the cache


@saved("models.Linear")
class LinearModel(TunedModel):
    def __init__(self, arms: int, half_life: float | None) -> None:
        super().__init__(arms, half_life, raw_contexts=False, fixed=False)
        self._arms = self._untried(arms)
        self._work = np.zeros(3)

    def _is_sound(self) -> bool:
        size = (self.width + 1) * (self.width + 4) // 2
        return (
            super()._is_sound()
            and shaped(self._arms, len(self.tallies), size)
            and shaped(self._work, size + 1)
        )

    def _untried(self, count: int) -> Floats:
        prior = np.diag([INTERCEPT_PRIOR, *[self._frame[slot.SLOPE_PRIOR]] * self.width])
        start = np.zeros(len(prior))
        return np.tile(np.append(start, prior[np.tril_indices(len(prior))]), (count, 1))

    def score(self, x: bytes) -> bool:
        return rounds.score(self._frame, self.tallies, self._arms, self._work, self.belief, x)

    def learn(self, x: bytes, arm: int, reward: float) -> None:
        if not rounds.learn(
            self._frame, self.tallies, self._arms, self._work, self._history, x, arm, reward
        ):
            self._review()

    def score_many(self, contexts: Floats) -> Floats:
        beliefs = np.empty((len(contexts), *self.belief.shape))
        space = np.zeros((self.width + 8) * _ROWS_AT_ONCE)
        start = -space.ctypes.data % 64 // 8  # vector loads are twice as fast within a cache line
        rows = space[start : start - _ROWS_AT_ONCE].reshape(-1, _ROWS_AT_ONCE)
        sums, phi = rows[:3], rows[3:]
        contexts = np.require(contexts, requirements=["C", "W"])
        rounds.score_rows(
            self._frame, self.tallies, self._arms, self._work, contexts, phi, sums, beliefs
        )
        return beliefs

    def learn_many(self, contexts: Floats, arms: Ints, rewards: Floats) -> None:
        contexts, done = np.require(contexts, requirements=["C", "W"]), 0
        self._skip_tunings(len(arms))
        while done < len(arms):
            state = self._frame, self.tallies, self._arms, self._work, self._history
            done += rounds.learn_rows(*state, contexts[done:], arms[done:], rewards[done:]) + 1
            if done <= len(arms):
                self._review()

    def outlook(self, samples: Floats) -> Outlook:
        means = self.score_many(samples)[:, 0]
        if not self.score(samples.mean(axis=0).tobytes()):
            raise InputError(BAD_SAMPLES)
        return Outlook(means.mean(axis=0), self.belief[1].copy(), means, self.scales.item(0))

    def gradient(self, x: Floats) -> Gradient:
        frame, n = self._frame, self.width + 1
        kept = np.exp(frame[slot.FADING] * (self.tallies[:, slot.STAMP, None] - frame[slot.SEEN]))
        blend = kept**2 * self._arms + (1.0 - kept**2) * self._untried(1)
        covariance, (i, j) = np.empty((len(blend), n, n)), np.tril_indices(n)
        covariance[:, i, j] = covariance[:, j, i] = blend[:, n:]
        chain = self.tallies[:, slot.UNIT, None] * slot.rescale_slopes(frame, x)
        slopes = kept * self._arms[:, 1:n]
        return Gradient(slopes * chain, covariance[:, 1:, 1:] * chain[:, None] * chain[:, :, None])

    def widen(self, width: int) -> None:
        old, split = self._arms, self.width + 1
        super().widen(width)
        self._arms = self._untried(len(old))
        self._arms[:, :split] = old[:, :split]
        self._arms[:, width + 1 :][:, : old.shape[1] - split] = old[:, split:]
        self._work = np.zeros(self._arms.shape[1] + 1)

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
        ratios = _RATIOS / max(self.width, 1)
        stretch = ratios * np.concatenate([[], *spectra])
        explained = (stretch / (1.0 + stretch)) @ np.concatenate([[], *loads])
        # Three imagined rounds of pure noise keep a few lucky fits from ending exploration.
        freedom = len(values) - len(means) + 3.0
        noise = (np.maximum(within - explained, 0.0) + 3.0) / freedom
        doubt = 0.25 * np.log(ratios[:, 0] * max(self.width, 1)) ** 2
        best = np.argmin(freedom * np.log(noise) + np.log1p(stretch).sum(axis=1) + doubt)
        self._frame[[slot.RIDGE, slot.SLOPE_PRIOR]] = noise[best], noise[best] * ratios[best, 0]
        return float(np.mean(means))

    def _reset(self, arms: slice) -> None:
        self._arms[arms] = self._untried(1)

    def _replay(self, contexts: Floats, arms: Ints, rewards: Floats, stamps: Floats) -> None:
        rounds.replay(
            self._frame, self.tallies, self._arms, self._work, contexts, arms, rewards, stamps
        )
