import math

import numpy as np
import pytest

import forebandit as fb
from forebandit.vm import C4, CostModel, Fleet
from tests.agent.worlds import NAMES, daily_load, play, regret, vm_agent

LOADS = daily_load(400)
COSTS = Fleet(C4).cost(LOADS)


@pytest.mark.parametrize("guess", [0.3, 1.3, 3.5])
def test_capacity_is_found_and_tells_of_arms_never_tried(guess):
    agent = vm_agent(LOADS, prior=CostModel(C4, guess), guards=fb.Guards(pinned="c4.4xlarge"))
    play(agent, LOADS[:150])
    assert agent.prior_parameters["per_vcpu"] == pytest.approx(1, abs=0.01)
    assert -agent.estimate(31.5).mean == pytest.approx(Fleet(C4).cost(31.5)[0], rel=0.06)


def test_a_right_prior_cuts_regret():
    decisions = play(vm_agent(LOADS, prior=CostModel(C4, 1.3)), LOADS)
    assert regret(decisions, COSTS) < 0.7 * regret(play(vm_agent(LOADS), LOADS), COSTS)
    assert decisions[-1].explain().prior_trust > 0.9


WRONG = {
    "other autoscaler": (CostModel(C4), Fleet(C4, utilisation=0.85, delay_weight=0.05).cost(LOADS)),
    "one hidden bargain": (CostModel(C4), COSTS * [1, 1, 0.7, 1, 1]),
    "upside down": (
        lambda x, arm: -Fleet(C4).cost(np.abs(x))[:, NAMES.index(arm)].squeeze(),
        COSTS,
    ),
    "other units": (lambda x, arm: 1000 * x * (1 + NAMES.index(arm)), COSTS),
    "one false promise": (
        lambda x, arm: (
            Fleet(C4).cost(np.abs(x))[:, NAMES.index(arm)].squeeze() - 1e6 * (arm == NAMES[0])
        ),
        COSTS,
    ),
    "silent": (lambda x, arm: x * np.nan, COSTS),
}


@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_prior_costs_little(kind):
    prior, costs = WRONG[kind]

    def total(prior):
        agents = [vm_agent(LOADS, prior=prior, seed=seed) for seed in range(3)]
        return sum(regret(play(agent, LOADS, costs), costs) for agent in agents)

    assert total(prior) < 1.25 * total(None)


def fitted(formula, ranges, truth, contexts):
    agent, rng = (
        fb.Agent([1, 2, 3], prior=fb.Prior(formula, ranges), seed=0),
        np.random.default_rng(0),
    )
    for x in contexts:
        decision = agent.decide(context=x, eligible=[int(rng.integers(1, 4))])
        agent.observe(decision.id, cost=formula(x, decision.arm, **truth) + rng.normal(0, 0.01))
    return agent.prior_parameters


def test_several_parameters_of_named_fields_are_found():
    def formula(x, arm, fixed, slope, power):
        return fixed * arm + slope * x["load"] ** power / arm + x["fee"]

    rng, truth = np.random.default_rng(0), {"fixed": -0.4, "slope": 2.0, "power": 1.3}
    contexts = [{"load": a, "fee": b} for a, b in rng.uniform(0.2, 3, (300, 2)).tolist()]
    ranges = {"fixed": (-3, 3), "slope": (0.1, 20), "power": (0.5, 3)}
    assert fitted(formula, ranges, truth, contexts) == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize(
    ("formula", "contexts"),
    [
        (lambda x, arm, k: k * math.sqrt(x) if x > 1 else arm, [0.5, 2.0, 3.0]),
        (lambda x, arm, k: k * np.sum(x) * arm, [[1.0, 2.0], [0.5, 0.1]]),
        (lambda x, arm, k: k * x[0] - x[1] * arm, [[1.0, 2.0], [0.5, 0.1]]),
        (lambda x, arm, k: k * (x["day"] == "sun") + arm, [{"day": "sun"}, {"day": "mon"}]),
    ],
)
def test_a_formula_need_not_work_on_arrays(formula, contexts):
    found = fitted(formula, {"k": (0.1, 10)}, {"k": 2.0}, contexts * 7)
    assert found["k"] == pytest.approx(2, rel=0.02)


def test_a_wild_bill_and_a_change_of_capacity_are_survived():
    loads = daily_load(800)
    costs = np.vstack([Fleet(C4).cost(loads[:300]), Fleet(C4, 1.5).cost(loads[300:])])
    costs[40] = 1e9
    agent = vm_agent(loads, prior=CostModel(C4))
    assert play(agent, loads[:100], costs[:100])[-1].explain().prior_trust > 0.6
    assert agent.prior_parameters["per_vcpu"] == pytest.approx(1, abs=0.01)
    play(agent, loads, costs, start=100)
    assert agent.prior_parameters["per_vcpu"] == pytest.approx(1.5, abs=0.015)


def test_a_prior_set_later_is_fitted_to_past_outcomes_and_survives_changes_of_arms():
    agent = vm_agent(LOADS)
    play(agent, LOADS[:100])
    agent.prior = CostModel(C4, 2.0)
    assert agent.prior_parameters["per_vcpu"] == pytest.approx(1, abs=0.01)
    agent.remove_arm("c4.large")
    agent.add_arm("mystery")
    decision = agent.decide(context=10.0, eligible=["mystery"])
    agent.observe(decision.id, cost=2.0)
    assert agent.estimate(10.0).mean[-1] == agent.policy.estimate(10.0).mean[-1]
    assert -agent.estimate(31.5).mean[2] == pytest.approx(Fleet(C4).cost(31.5)[0, 3], rel=0.02)


def test_a_formula_that_cannot_be_called_is_reported_at_once():
    agent = fb.Agent(2, prior=lambda x, arm: x["lod"])
    with pytest.raises(fb.InputError, match=r"formula failed.*lod"):
        agent.decide(context={"load": 1.0})
    assert agent.pending == []


@pytest.mark.parametrize(
    "build",
    [
        lambda: fb.Agent(2, prior=3),
        lambda: fb.Agent(["c4.lrge"], prior=CostModel(C4)),
        lambda: fb.Agent(2, policy=fb.Exp3(2), prior=max),
        lambda: fb.Prior(max, {"k": (2, 1)}),
        lambda: fb.Prior(max, {"k": 2}),
        lambda: fb.Agent(NAMES, prior=CostModel(C4)).decide(context=-1.0),
        lambda: fb.Agent(NAMES, prior=CostModel(C4)).decide(context=[1.0, 2.0]),
    ],
)
def test_bad_priors_are_refused(build):
    with pytest.raises(fb.InputError):
        build()


def test_an_arm_that_the_formula_wrongly_rules_out_is_found():
    costs, rng, arms = {"a": 2.0, "b": 3.0, "c": 1.0}, np.random.default_rng(0), []
    agent = fb.Agent(list(costs), prior=lambda x, arm: x + costs[arm] + 9 * (arm == "c"), seed=0)
    for load in rng.uniform(0, 3, 300):
        arms.append((decision := agent.decide(context=load)).arm)
        agent.observe(decision.id, cost=load + costs[decision.arm] + rng.normal(0, 0.05))
    assert arms[200:].count("c") > 90


def test_a_right_formula_is_checked_on_few_of_many_bad_arms():
    agent, arms = fb.Agent(30, prior=lambda x, arm: x + 5.0 * arm, seed=0), []
    for load in np.random.default_rng(0).uniform(0, 3, 600):
        arms.append((decision := agent.decide(context=load)).arm)
        agent.observe(decision.id, cost=load + 5 * decision.arm)
    assert np.count_nonzero(arms[20:]) <= 4
