"""Logs that invite a confident wrong number."""

import numpy as np
import pytest

import forebandit as fb

RATES, CHANCES = np.array([0.1, 0.5, 0.3]), np.array([0.6, 0.2, 0.2])


def clicks(count=20_000, seed=0):
    rng = np.random.default_rng(seed)
    arm = rng.choice(3, count, p=CHANCES)
    click = (rng.random(count) < RATES[arm]).astype(int)
    return {"age": rng.normal(size=count), "arm": arm, "click": click, "p": CHANCES[arm]}


def sorted_by(name, given):
    order = np.argsort(given[name], kind="stable")
    return {key: values[order] for key, values in given.items()}


def assert_right(result):
    for name, truth in (("uniform", RATES.mean()), ("always:1", RATES[1])):
        for estimate in result[name].estimates.values():
            assert estimate.low < truth < estimate.high


@pytest.mark.parametrize("name", ["arm", "click"])
def test_the_order_of_rows_does_not_matter_to_a_fixed_policy(name):
    assert_right(fb.evaluate(fb.read_log(sorted_by(name, clicks())), "always:1"))


def test_replay_does_not_reuse_the_draws_of_a_log_with_its_seed():
    found = fb.evaluate(fb.read_log(clicks(5000, seed=0)), "linear-ucb", seed=0)["linear-ucb"]
    assert found.learned_rows == pytest.approx(5000 * CHANCES.min(), rel=0.1)
    assert found["replay"].value > 0.4
