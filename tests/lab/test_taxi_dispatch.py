from functools import partial

import numpy as np
import pytest

import forebandit as fb
from tests.lab.taxis import dispatch_of_uber_pickups


def test_the_cost_is_the_riders_whose_taxi_is_elsewhere():
    scenario = fb.lab.taxi_dispatch([[60, 40], [0, 0]], {"even": [1, 1], "north": [9, 1]})
    assert scenario.costs == pytest.approx(np.array([[10, 30], [0, 0]]))


def test_dispatch_on_real_pickups(data):
    scenario = dispatch_of_uber_pickups(data)
    agent = partial(fb.Agent, scenario.arms, budget=fb.Budget(share=0.1))
    rules = {rule: partial(agent, query=rule) for rule in ("value", "random", "never")}
    value, random, never = fb.lab.compare(scenario, rules, seeds=2).strategies.values()
    best_fixed = scenario.costs.sum(axis=0).min() - scenario.costs.min(axis=1).sum()
    assert value.regret.value < never.regret.value < 0.3 * best_fixed
    assert value.forecast_regret.value < 0.9 * random.forecast_regret.value
    assert value.queries <= 0.1 * len(scenario.played)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fb.lab.taxi_dispatch([[1, 2]], {"a": [1, 1, 1]}), "2 weights"),
        (lambda: fb.lab.taxi_dispatch([[1, 2]], {"a": [0, 0]}), "not all 0"),
        (lambda: fb.lab.taxi_dispatch([[1, -2]], {"a": [1, 1]}), "negative"),
        (lambda: fb.lab.Scenario("ab", [1, 2], lambda x: x), r"shape \(2, 2\)"),
        (lambda: fb.lab.compare(fb.lab.smooth(9), {"a": partial(fb.Agent, 4)}), "lacks"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(fb.InputError, match=message):
        make()
