from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forebandit as fb
from forebandit import state
from forebandit.forecast import LastValue, Seasonal, SeasonalNaive, warm
from tests.agent.worlds import daily_load
from tests.forecast.series import cycle


@pytest.mark.parametrize("forecaster", [None, SeasonalNaive(288)], ids=["default", "naive"])
def test_contexts_that_come_hundreds_of_rounds_late_are_still_forecast_from(forecaster):
    loads, errors = cycle(1100, 288), []
    agent = fb.Agent(2, forecaster=forecaster, period=timedelta(minutes=5))
    for step, load in enumerate(loads):
        errors.append(abs((agent.decide().forecast or 0) - load))
        if step >= 288:
            agent.observe(step - 288, context=loads[step - 288])
    assert np.mean(errors[900:]) < 10


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 0, 1, 2, 7, 30, 999]), min_size=50, max_size=50), st.booleans())
def test_the_forecast_uses_every_context_that_has_come_in_whatever_order(delays, with_covariates):
    loads, agent = np.column_stack([daily_load(50), daily_load(50, 1)]), fb.Agent(2)
    flags = np.arange(50.0) % 3 if with_covariates else None
    for step in range(50):
        if step == 25:
            agent = state.loads(state.dumps(agent))
        forecast = agent.decide(covariates=None if flags is None else flags[step]).forecast
        come = [loads[past] if past + delays[past] < step else None for past in range(step)]
        if step % 7 == 0 and any(row is not None for row in come):
            warm(direct := Seasonal(), come, None if flags is None else flags[:step])
            expected = direct.samples(1, None if flags is None else flags[step]).mean(axis=0)
            assert forecast == pytest.approx(expected)
        for past in range(step + 1):
            if past + delays[past] == step:
                agent.observe(past, context=loads[past])


@pytest.mark.parametrize("known", [False, True])
def test_lost_contexts_leave_the_saved_agent_bounded(known):
    agent, sizes = fb.Agent(2, policy=fb.LinearThompson(2), memory=5, seed=0), []
    for step, load in enumerate(daily_load(2700)):
        decision = agent.decide(context=load if known else None, covariates=[step % 2])
        if step % 5:
            agent.observe(decision.id, context=load, cost=1.0)
        if step in (1350, 2694):
            sizes.append(len(state.dumps(agent)) - len(state.dumps(agent.policy)))
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.parametrize(
    ("forecaster", "covariates"),
    [(LastValue(), [1.0]), (None, np.ones(65)), (None, {"day": "Monday"}), (None, [])],
)
def test_covariates_that_could_never_be_used_are_refused_at_once(forecaster, covariates):
    agent = fb.Agent(2, forecaster=forecaster)
    with pytest.raises(fb.InputError, match="covariates"):
        agent.decide(context=1.0, covariates=covariates)
    with pytest.raises(fb.InputError):
        agent.warm([None, 5.0], covariates=[covariates] * 2)
    assert (agent.decide(context=2.0).step, agent.decide().forecast) == (0, pytest.approx(2, 0.1))
