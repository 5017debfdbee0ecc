import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forebandit as fb
from forebandit.models import frame as slot
from forebandit.models.linear_rounds import INTERCEPT_PRIOR


@given(st.integers(5, 300), st.integers(1, 11), st.integers(0, 1000))
def test_agrees_with_bayesian_regression_at_its_learned_settings(rounds, width, seed):
    rng = np.random.default_rng(seed)
    contexts, probes = rng.uniform(size=(rounds + 20, width)), rng.uniform(size=(300, width))
    rewards = contexts @ rng.normal(size=width) + rng.uniform(-1, 1, len(contexts))
    policy = fb.LinearUCB(1)
    policy.learn_many(contexts, [0] * len(contexts), rewards)
    model = policy._model
    ridge, slope_prior = model._frame[[slot.RIDGE, slot.SLOPE_PRIOR]]
    level, unit = model.tallies[0, [slot.LEVEL, slot.UNIT]]
    design, at = (np.c_[np.ones(len(x)), model._rescaled(x)] for x in (contexts, probes))
    prior = np.diag([INTERCEPT_PRIOR] + [slope_prior] * width)
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design / ridge)
    mean = level + at @ covariance @ design.T @ (rewards - level) / ridge
    std = unit * np.sqrt(np.einsum("ni,ij,nj->n", at, covariance, at))
    many, one = policy.estimate_many(probes), policy.estimate(probes[-1])
    np.testing.assert_allclose([many.mean[:, 0], many.std[:, 0]], [mean, std], atol=1e-8)
    np.testing.assert_allclose([one.mean[0], one.std[0]], [mean[-1], std[-1]], atol=1e-8)
    gain = np.linalg.slogdet(np.eye(width + 1) + prior @ design.T @ design / ridge)[1]
    assert policy.information_gain[0] == pytest.approx(gain)


def test_intervals_cover_the_truth():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        contexts, weights = rng.normal(size=(260, 3)), rng.normal(size=3)
        policy = fb.LinearThompson(1)
        policy.learn_many(contexts, [0] * 260, 7 + contexts @ weights + rng.normal(0, 2, 260))
        found = policy.estimate_many(contexts[:20])
        covered.append(
            np.abs(found.mean[:, 0] - 7 - contexts[:20] @ weights) < 1.96 * found.std[:, 0]
        )
    assert 0.91 < np.mean(covered) < 0.99
