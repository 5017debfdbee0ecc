"""The reward model behind the direct method and doubly robust estimates."""

import math
from collections.abc import Iterator
from itertools import pairwise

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

    def __call__(self, rows: slice | Ints) -> Floats:
        """A column for each of `rows`, which starts with a 1 for the intercept."""
        numbers = self._fields.numbers
        numbers = numbers[rows] if isinstance(rows, slice) else numbers.take(rows, axis=0)
        count, at = len(numbers), 1 + numbers.shape[1]
        design = np.empty((1 + self._fields.width, count))
        design[0], design[1:at], design[at:] = 1.0, numbers.T, 0.0
        design[1:at] -= self._centre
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
    """Cross-fitted ridge regression: each fifth of the log is predicted from the other four."""

    def __init__(self, log: Log) -> None:
        arms = len(log.arms)
        limit = min(_MAX_WIDTH, math.isqrt(int(_MAX_GRAM_CELLS / (FOLDS * arms))))
        self._design = _Design(log.fields, limit)
        self._edges = [len(log) * fold // FOLDS for fold in range(FOLDS + 1)]
        self._range = log.rewards.min(), log.rewards.max()
        self._offset = log.rewards[:_SAMPLE].mean()  # only to keep the sums well conditioned

        width = self._design.width
        grams, moments = np.zeros((FOLDS, arms, width, width)), np.zeros((FOLDS, arms, width))
        for fold, (start, stop) in enumerate(pairwise(self._edges)):
            chosen = log.chosen[start:stop]
            order = start + np.argsort(chosen.astype(np.int16), kind="stable")
            ends = np.cumsum(np.bincount(chosen, minlength=arms))
            for arm, own in enumerate(np.split(order, ends[:-1])):
                for first in range(0, len(own), self._design.chunk):
                    design = self._design(rows := own[first : first + self._design.chunk])
                    grams[fold, arm] += design @ design.T
                    moments[fold, arm] += design @ (log.rewards[rows] - self._offset)

        all_grams, all_moments = grams.sum(axis=0), moments.sum(axis=0)
        weights = np.empty((FOLDS, len(_PENALTIES), arms, width))
        for fold in range(FOLDS):
            others = all_grams - grams[fold], all_moments - moments[fold]
            weights[fold] = [_ridge(*others, penalty) for penalty in _PENALTIES]
        fitted = (grams[:, None] @ weights[..., None])[..., 0]
        errors = (weights * (fitted - 2 * moments[:, None])).sum(axis=(2, 3))
        best = (errors.sum(axis=0) - errors).argmin(axis=1)  # as judged on the other folds
        self._weights = weights[np.arange(FOLDS), best]

    def predictions(self, start: int, stop: int) -> Iterator[tuple[slice, Floats]]:
        """Runs of rows from `start` to `stop`, each with its (arms, rows) expected rewards."""
        for weights, (low, high) in zip(self._weights, pairwise(self._edges), strict=True):
            for first in range(max(low, start), min(high, stop), self._design.chunk):
                rows = slice(first, min(first + self._design.chunk, high, stop))
                predicted = weights @ self._design(rows)
                predicted += self._offset
                yield rows, predicted.clip(*self._range, out=predicted)
