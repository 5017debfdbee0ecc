"""The reward model behind the direct method and doubly robust estimates."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.sources.logs.fields import Fields
from forebandit.sources.logs.log import Log

FOLDS = 5
_PENALTIES = (1.0, 30.0, 1e3, 1e5)
_MAX_WIDTH = 128
_MAX_GRAM_CELLS = 2e7
_SAMPLE = 10_000
_CHUNK_CELLS = 1 << 16  # fits in the cache
_FOLD_SEED = 0x5EED_F01D  # not one that a simulated log is likely to share


class _Design:
    """Standardised numbers and one-hot levels, folded into at most `limit` columns."""

    def __init__(self, fields: Fields, limit: int) -> None:
        sample = fields.numbers[:: max(1, len(fields.numbers) // _SAMPLE)]
        spread = sample.std(axis=0)
        self._centre = sample.mean(axis=0)[:, None]
        varies = spread > 1e-12 * np.abs(self._centre[:, 0])
        self._scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)[:, None]
        self._fields, self._fold = fields, None
        self.chunk = max(256, _CHUNK_CELLS // (fields.width + 1))
        self.width = min(fields.width, limit) + 1
        if fields.width > limit:
            columns = np.arange(fields.width)
            self._fold = np.zeros((self.width, fields.width + 1))
            signs = np.random.default_rng(0).choice([-1.0, 1.0], fields.width)
            self._fold[1 + columns % limit, 1 + columns], self._fold[0, 0] = signs, 1.0

    def __call__(self, rows: Ints) -> Floats:
        """A column for each of `rows`, which starts with a 1 for the intercept."""
        numbers = self._fields.numbers.take(rows, axis=0)
        count, at = len(numbers), 1 + numbers.shape[1]
        design = np.empty((1 + self._fields.width, count))
        design[0], design[at:] = 1.0, 0.0
        np.subtract(numbers.T, self._centre, out=design[1:at])
        design[1:at] *= self._scale
        for codes, levels in self._fields.categories.values():
            design[at + codes[rows], np.arange(count)] = 1.0
            at += len(levels)
        return design if self._fold is None else self._fold @ design


def _ridge(grams: Floats, moments: Floats, penalty: float) -> Floats:
    """Each arm's weights: a regression shared by all arms, plus one on the arm's own residuals."""
    penalties = np.full(grams.shape[-1], penalty)
    penalties[0] = 1e-9
    shared = np.linalg.solve(grams.sum(axis=0) + np.diag(penalties), moments.sum(axis=0))
    penalties[0] = 1.0
    own = np.linalg.solve(grams + np.diag(penalties), (moments - grams @ shared)[..., None])
    weights: Floats = shared + own[..., 0]
    return weights


class RewardModel:
    """Cross-fitted ridge regression: each fifth of the log is predicted from the other four.

    The fifths are random. In a log sorted by arm or by reward, a row's place would give away what
    happened in it.
    """

    def __init__(self, log: Log) -> None:
        arms = len(log.arms)
        limit = min(_MAX_WIDTH, math.isqrt(int(_MAX_GRAM_CELLS / (FOLDS * arms))))
        self._design = _Design(log.fields, limit)
        self.folds = np.random.default_rng(_FOLD_SEED).integers(FOLDS, size=len(log), dtype="u2")
        self._range = log.rewards.min(), log.rewards.max()
        self._offset = log.rewards[:_SAMPLE].mean()  # only to keep the sums well conditioned

        width = self._design.width
        grams, moments = np.zeros((FOLDS, arms, width, width)), np.zeros((FOLDS, arms, width))
        cells = self.folds * arms + log.chosen.astype(np.uint16)
        for cell, rows in self._groups(cells, 0):
            design, place = self._design(rows), divmod(cell, arms)
            grams[place] += design @ design.T
            moments[place] += design @ (log.rewards[rows] - self._offset)

        all_grams, all_moments = grams.sum(axis=0), moments.sum(axis=0)
        weights = np.empty((FOLDS, len(_PENALTIES), arms, width))
        for fold in range(FOLDS):
            others = all_grams - grams[fold], all_moments - moments[fold]
            weights[fold] = [_ridge(*others, penalty) for penalty in _PENALTIES]
        fitted = (grams[:, None] @ weights[..., None])[..., 0]
        errors = (weights * (fitted - 2 * moments[:, None])).sum(axis=(2, 3))
        best = (errors.sum(axis=0) - errors).argmin(axis=1)  # as judged on the other folds
        self._weights = weights[np.arange(FOLDS), best]

    def _groups(self, labels: Any, start: int) -> Iterator[tuple[int, Ints]]:
        """Each label with its rows, counted from `start`, a chunk at a time."""
        order = np.argsort(labels, kind="stable")
        order += start
        for label, rows in enumerate(np.split(order, np.cumsum(np.bincount(labels)))):
            for first in range(0, len(rows), self._design.chunk):
                yield label, rows[first : first + self._design.chunk]

    def predictions(self, start: int, stop: int) -> Iterator[tuple[Ints, Floats]]:
        """The rows from `start` to `stop` in groups, each with its (rows, arms) rewards."""
        for fold, rows in self._groups(self.folds[start:stop], start):
            predicted = self._design(rows).T @ self._weights[fold].T
            predicted += self._offset
            yield rows, predicted.clip(*self._range, out=predicted)
