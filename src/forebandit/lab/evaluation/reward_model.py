"""The reward model behind the direct method and doubly robust estimates."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.sources.logs.fields import Fields
from forebandit.sources.logs.log import Log
from forebandit.sources.threads import in_threads

FOLDS = 5
_PENALTIES = (1.0, 30.0, 1e3, 1e5)
_MAX_WIDTH = 128
_MAX_GRAM_CELLS = 2e7
_SAMPLE = 10_000
_CHUNK_CELLS = 1 << 16  # fits in the cache
_PARTS = 8  # of a large log, for as many cores
_FOLD_SEED = 0x5EED_F01D  # not one that a simulated log is likely to share


class _Design:
    """Standardised numbers and one-hot levels, folded with random signs into `limit` columns."""

    def __init__(self, fields: Fields, limit: int) -> None:
        sample = fields.numbers[:: max(1, len(fields.numbers) // _SAMPLE)]
        centre = sample.mean(axis=0)
        deviations = sample - centre
        spread = np.sqrt(np.einsum("rc,rc->c", deviations, deviations) / len(sample))
        varies = spread > 1e-12 * np.abs(centre)
        self._numbers = np.ascontiguousarray(fields.numbers)  # or each `take` would copy it all
        self._fields, self._limit, self._signs = fields, limit, np.ones(fields.width)
        if fields.width > limit:
            self._signs = np.random.default_rng(0).choice([-1.0, 1.0], fields.width)
        scale = np.divide(self._signs[: len(centre)], spread, np.zeros_like(spread), where=varies)
        self.width = min(fields.width, limit) + 1
        self.chunk = max(256, _CHUNK_CELLS // (fields.width + 1))
        # NumPy is several times slower at spreading one short row over many.
        rows = min(self.chunk, len(fields.numbers))
        self._centre, self._scale = np.tile(centre, (rows, 1)), np.tile(scale, (rows, 1))

    def __call__(self, rows: Ints) -> Floats:
        """A row for each of `rows`, which starts with a 1 for the intercept."""
        numbers, limit = self._numbers.take(rows, axis=0), self._limit
        count, at = numbers.shape
        numbers -= self._centre[:count]
        numbers *= self._scale[:count]
        design = np.empty((count, self.width))
        design[:, 0], design[:, 1 + at :] = 1.0, 0.0
        design[:, 1 : 1 + at] = numbers[:, :limit]
        for first in range(limit, at, limit):
            design[:, 1 : 1 + at - first] += numbers[:, first : first + limit]
        for codes, levels in self._fields.categories.values():
            columns = at + codes[rows]
            design[np.arange(count), 1 + columns % limit] += self._signs[columns]
            at += len(levels)
        return design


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
        groups = list(self._groups(cells, 0))
        parts = _PARTS if len(log) * width > _PARTS * _CHUNK_CELLS else 1

        def add_up(part: int) -> None:
            for cell, rows in groups:
                if cell % parts == part:
                    design, place = self._design(rows), divmod(cell, arms)
                    grams[place] += design.T @ design
                    moments[place] += (log.rewards[rows] - self._offset) @ design

        list(in_threads(add_up, range(parts)))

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
            predicted = self._design(rows) @ self._weights[fold].T
            predicted += self._offset
            yield rows, predicted.clip(*self._range, out=predicted)
