"""What known-ahead covariates add to the default forecaster."""

import numpy as np

from forebandit.arrays import Floats
from forebandit.forecast.seasonal.memory import DAYS, Records
from forebandit.state import saved

MAX_COVARIATES = 64
_LAGS = np.arange(3)


@saved("forecast.Covariates")
class Covariates:
    """Favours earlier days with like covariates, and regresses on how today's differ from theirs.

    Both effects are learned for each covariate and dimension, so a useless covariate fades out.
    NaN stands for unknown, and has no effect.
    """

    def __init__(self, count: int, width: int, length: int) -> None:
        self.count = count
        self.past = np.full((length, count), np.nan)
        self._seen = 0
        self._mean, self._variance = np.zeros(count), np.zeros(count)
        self._attention = np.full((width, count), 0.5 / count)
        self._prior = np.diag(np.repeat([0.005, 0.001, 0.001], count))
        self._weights = np.zeros((width, len(self._prior)))
        self._covariance = np.tile(self._prior, (width, 1, 1))
        self._evidence, self._chance = np.zeros((2, *self._weights.shape))
        self._distances, self._contrasts, self._guess = np.empty((3, 0))

    def weigh_days(self, states: Records, now: int, period: int) -> None:
        """Set each earlier day's affinity, from the covariates at `now`."""
        earlier = self.past[now - period * np.arange(1, DAYS + 1)]
        distances = np.minimum(np.abs(self._standardised(self.past[now] - earlier)), 3)
        self._distances = np.where(np.isnan(distances), 1, distances)
        states["affinity"] = np.maximum(-self._attention @ self._distances.T, -50)

    def shift(self, states: Records, now: int, period: int) -> None:
        """Move the centre of a forecast that has just been made."""
        recent = self.past[now - _LAGS]
        earlier = self.past[now - period * np.arange(1, DAYS + 1)[:, None] - _LAGS]
        differences = self._standardised(recent - earlier).reshape(DAYS, -1)
        differences = np.clip(np.where(np.isnan(differences), 0, differences), -6, 6)
        self._contrasts = states["shares"] @ differences
        # The last value already carries most of the last covariates' effect.
        self._contrasts[:, : self.count] -= 0.7 * self._contrasts[:, self.count : 2 * self.count]
        shift = states["usual_offset"] * (self._weights * self._contrasts).sum(axis=1)
        self._guess = states["guesses"][:, 0] + shift
        unusual = np.nan_to_num(self._standardised(self.past[now] - self._mean))
        effect = np.abs(states["usual_offset"] * (self._weights[:, : self.count] @ unusual))
        states["announced"] = 10 * effect
        states["guesses"][:, :2] += shift[:, None]
        centre = states["centre"] + shift * states["votes"][:, :2].sum(axis=1)
        states["centre"] = np.where(states["signed"], centre, np.maximum(centre, 0))

    def learn(self, states: Records, values: Floats, known: Floats) -> None:
        """Learn how far the forecast that `states` still hold was from `values`."""
        spread, errors = states["spread"], values - self._guess
        signals = states["usual_offset"][:, None] * self._contrasts
        self._widen(errors / np.hypot(errors, spread))
        gains = (self._covariance @ signals[:, :, None])[:, :, 0]
        variance = 2 * spread**2 + errors**2 / 2 + np.abs((gains * signals).sum(axis=1))
        shares = gains / variance[:, None]
        self._weights += shares * errors[:, None]
        self._covariance -= shares[:, :, None] * gains[:, None, :]
        self._covariance += 0.002 * (self._prior - self._covariance)
        slopes = (states["shock"] / spread)[:, None] * (states["pulls"] @ self._distances)
        self._attention = np.clip(self._attention - 0.1 * np.clip(slopes, -1, 1), 0, 5)
        self._seen += 1
        rate, departure = max(1 / self._seen, 0.001), known - self._mean
        self._mean += rate * departure
        self._variance = (1 - rate) * (self._variance + rate * departure**2)

    def _widen(self, shocks: Floats) -> None:
        """Loosen a weight while errors follow its covariate beyond chance.

        Otherwise a rare event with a large effect would pass for a spike each time.
        """
        agreement, information = shocks[:, None] * self._contrasts, self._contrasts**2
        kept = 1 - 0.01 * np.minimum(information, 10)
        self._evidence = kept * self._evidence + agreement
        self._chance = kept**2 * self._chance + agreement**2
        persistent = (self._evidence**2 > 6 * self._chance) & (agreement * self._evidence > 0)
        diagonal = np.einsum("dii->di", self._covariance)
        diagonal += persistent * 0.3 * np.minimum(information, 10) * np.clip(diagonal, 0, 1e4)

    def _standardised(self, differences: Floats) -> Floats:
        return differences / np.sqrt(np.where(self._variance > 0, self._variance, np.inf))
