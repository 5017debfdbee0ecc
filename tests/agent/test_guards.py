import copy
import itertools
import json

import numpy as np
import pytest

import forebandit as fb
from forebandit.vm import C4, CostModel
from tests.agent.worlds import NAMES, daily_load, play, trained, vm_agent

LOADS = daily_load(240)
Guards = fb.Guards


def stays(guards):
    decisions = play(vm_agent(LOADS, guards=guards), LOADS)
    return [len(list(run)) for _, run in itertools.groupby(d.arm for d in decisions)]


def test_only_allowed_and_eligible_arms_have_a_chance():
    agent = fb.Agent(NAMES, guards=Guards(allowed=NAMES[:3]))
    decision = agent.decide(eligible=NAMES[1:])
    assert decision.probabilities == pytest.approx([0, 0.5, 0.5, 0, 0])
    assert decision.explain().guards == ["allowed"]
    with pytest.raises(fb.InputError, match="no eligible arm is allowed"):
        agent.decide(eligible=NAMES[3:])


def test_a_pin_is_certain_spends_nothing_and_still_learns():
    agent = vm_agent(LOADS, guards=Guards(pinned="c4.large"), query="always")
    decisions = play(agent, LOADS[:30])
    assert {(d.arm, d.probability) for d in decisions} == {("c4.large", 1.0)}
    assert (agent.spent, agent.policy.observations) == (0, 30)
    agent.guards = None
    assert agent.decide().explain().guards == []


def test_a_pin_set_while_the_expert_is_asked_is_obeyed():
    agent = fb.Agent(NAMES, expert=lambda request: 1.0, query="always")
    plan = agent.begin()
    agent.guards = Guards(pinned="c4.xlarge")
    assert agent.finish(plan, 1.0).arm == "c4.xlarge"


def test_dwell_keeps_each_arm_long_enough():
    assert min(stays(None)) == 1
    assert min(stays(Guards(dwell=5))[:-1]) == 5


def test_dwell_holds_the_arm_that_really_ran_unless_it_is_ineligible():
    agent = fb.Agent(["a", "b", "c"], guards=Guards(dwell=9))
    agent.observe(agent.decide(eligible=["a"]).id, applied="b")
    held = agent.decide()
    assert (held.arm, held.probability, held.explain().guards) == ("b", 1.0, ["dwell"])
    assert agent.decide(eligible=["c"]).arm == "c"


def test_a_switching_cost_cuts_switches():
    assert len(stays(Guards(switching_cost=1.0))) < 0.6 * len(stays(None))


def test_a_gap_below_the_switching_cost_is_not_paid_for_ever():
    agent = trained([1.0, 0.85], guards=Guards(switching_cost=1.0, baseline="a"))
    arms = [agent.decide(context=1.0).arm for _ in range(30)]
    assert arms == ["a"] * 13 + ["b"] * 17  # the 14th round would bring the loss to 2.1
    agent = trained([3.0, 1.0], guards=Guards(switching_cost=1.0, baseline="a"))
    assert agent.decide(context=1.0).arm == "b"


def test_the_cap_bounds_the_expected_loss_against_the_baseline():
    def worst(guards):
        told = [d.explain() for d in play(vm_agent(LOADS, guards=guards), LOADS)[1:]]
        costs = [({row.arm: row.expected for row in each.arms}, each.arm) for each in told]
        return max(cost[arm] - cost["c4.4xlarge"] for cost, arm in costs)

    guards = Guards(baseline="c4.4xlarge", exploration_cap=0.05)
    assert worst(guards) <= 0.05 < worst(None)
    assert fb.Agent(NAMES, guards=guards).decide().arm == "c4.4xlarge"


@pytest.mark.parametrize(
    "guards",
    [Guards(), Guards(["a", "b"], switching_cost=0.02), Guards(baseline="a", exploration_cap=0.3)],
)
def test_the_probability_is_the_frequency_under_a_forecast_and_guards(guards):
    policy = fb.KernelThompson(["a", "b", "c", "d"], exploration=2.0, seed=0)
    agent, rng = fb.Agent(policy.arms, policy=policy), np.random.default_rng(0)
    for arm in "abcd" * 6:
        cost = rng.normal("abcd".index(arm) / 8, 0.3)
        agent.observe(agent.decide(eligible=[arm]).id, context=rng.normal(), cost=cost)
    agent.guards = guards
    counts, chances = np.zeros(4), np.zeros(4)
    for _ in range(2500):
        decision = agent.decide()
        counts["abcd".index(decision.arm)] += 1
        chances += decision.probabilities
    assert np.sort(counts)[-2] > 100
    assert counts / 2500 == pytest.approx(chances / 2500, abs=0.025)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Guards(allowed=[]),
        lambda: Guards(allowed="ab"),
        lambda: Guards(allowed=["a"], pinned="b"),
        lambda: Guards(exploration_cap=1),
        lambda: Guards(switching_cost=-1),
        lambda: Guards(dwell=1.5),
        lambda: fb.Agent(2, guards=Guards(pinned=2)),
        lambda: fb.Agent(2, guards=Guards(pinned=0)).remove_arm(0),
        lambda: fb.Agent(2, guards=Guards(pinned=0)).decide(eligible=[1]),
        lambda: fb.Agent(2, policy=fb.Exp3(2), guards=Guards(switching_cost=1)),
    ],
)
def test_bad_guards_are_refused(build):
    with pytest.raises(fb.InputError):
        build()


def test_an_explanation_is_complete_and_stays_as_it_was():
    agent = vm_agent(LOADS, prior=CostModel(C4))
    decision = next(d for d in reversed(play(agent, LOADS[:100])) if d.queried)
    told = decision.explain()
    before = copy.deepcopy(told.to_dict())
    play(agent, LOADS, start=100)
    assert decision.explain().to_dict() == json.loads(json.dumps(before, allow_nan=False))
    assert told.low < told.forecast < told.high
    assert told.answer == told.context == LOADS[decision.step]
    assert told.runner_up in set(NAMES) - {told.arm}
    assert told.measure == "cost"
    assert all(row.expected > 0 for row in told.arms)
    assert "Asked the expert: knowing the context is worth" in str(told)


def test_an_explanation_shows_control_characters_as_text():
    assert "\x1b" not in str(fb.Agent(["\x1b[2J", "{b}"]).decide().explain())
