import threading

import numpy as np
import pytest

import forebandit as fb
from forebandit.agent import Request
from forebandit.vm import C4, CostModel, Fleet
from tests.agent.worlds import daily_load, play, regret, vm_agent

LOADS = daily_load(500)
COSTS = Fleet(C4).cost(LOADS)
NOISE = np.random.default_rng(1).normal(size=500)


def run(expert, **options):
    return play(vm_agent(LOADS, expert=expert, prior=CostModel(C4), **options), LOADS)


def error(decisions, of="context"):
    return np.sqrt(np.mean([(getattr(d, of) - LOADS[d.step]) ** 2 for d in decisions[100:]]))


def test_an_exact_expert_is_taken_at_its_word():
    assert [d.context for d in run(fb.SimulatedExpert(LOADS), query="always", budget=None)] == list(
        LOADS
    )


@pytest.mark.parametrize(("scale", "bias"), [(1, 6), (1.5, 0), (1000, -40), (-1, 0)])
def test_bias_and_scale_are_learned(scale, bias):
    assert error(run(lambda r: scale * LOADS[r.step] + bias, query="always", budget=None)) < 0.01


def test_a_noisy_answer_and_the_forecast_beat_either_alone():
    decisions = run(lambda r: LOADS[r.step] + 3.5 * NOISE[r.step], query="always", budget=None)
    assert error(decisions) < 0.85 * min(3.5, error(decisions, "forecast"))
    assert 0.3 < decisions[-1].explain().expert_skill < 0.8


def test_each_dimension_is_judged_apart():
    contexts = np.column_stack([LOADS, LOADS[::-1]])[:150]
    agent = fb.Agent(2, query="always", expert=lambda r: [LOADS[r.step], 50 * NOISE[r.step]])
    for context in contexts:
        decision = agent.decide()
        agent.observe(decision.id, context=context, cost=1.0)
    assert decision.context[0] == pytest.approx(context[0])
    assert decision.context[1] == pytest.approx(decision.forecast[1], abs=3)


USELESS = {
    "random": lambda r: 20 + 15 * NOISE[r.step],
    "constant": lambda r: 0.0,
    "wild": lambda r: 1e60 * NOISE[r.step],
    "stale": lambda r: LOADS[r.step - 1],
    "echo": lambda r: r.forecast,
}


@pytest.mark.parametrize("kind", USELESS)
def test_a_useless_expert_leaves_us_no_worse_off(kind):
    assert regret(run(USELESS[kind]), COSTS) < 1.05 * regret(run(None), COSTS)


def test_one_wild_answer_is_forgiven():
    decisions = run(lambda r: 1e9 if r.step == 30 else LOADS[r.step], query="always", budget=None)
    assert decisions[300].explain().expert_skill > 0.95


def test_a_useless_expert_is_soon_not_paid_for():
    def bought(expert):
        return sum(d.queried for d in run(expert, budget=fb.Budget(price=0.05)))

    assert bought(USELESS["random"]) < 0.2 * bought(fb.SimulatedExpert(LOADS))


@pytest.mark.parametrize(
    ("expert", "why"),
    [
        (lambda r: 1 / 0, "ZeroDivisionError"),
        (lambda r: None, "no answer"),
        (lambda r: np.nan, "not a context"),
        (lambda r: [1.0, 2.0], "not a context"),
        (lambda r: "busy", "not a context"),
    ],
)
def test_a_failure_falls_back_on_the_forecast_and_spares_the_budget(expert, why):
    decisions = run(expert)
    assert [d.arm for d in decisions] == [d.arm for d in run(None)]
    failed = [d for d in decisions if d.queried]
    assert 3 < len(failed) < 25
    assert why in failed[0].explain().expert_failure


def test_an_expert_that_comes_back_is_asked_again():
    decisions = run(lambda r: LOADS[r.step] if r.step > 200 else None)
    assert sum(d.queried for d in decisions[250:]) > 20


def test_a_slow_expert_is_given_up_on(caplog):
    release = threading.Event()
    agent = fb.Agent(2, query="always", expert=lambda r: release.wait(30), timeout=0.01)
    decision = agent.decide()
    release.set()
    assert "no answer within 0.01 s" in str(decision.explain())
    assert "the expert failed" in caplog.text
    assert agent.spent == 1


def test_a_timeout_passes_on_answers_and_errors():
    agent = fb.Agent(2, query="always", expert=lambda r: 4.0 / (1 - r.step), timeout=30)
    assert agent.decide().context == 4.0
    assert "ZeroDivisionError" in agent.decide().explain().expert_failure


def test_a_simulated_experts_noise_belongs_to_the_round():
    expert = fb.SimulatedExpert(LOADS, noise=2.0, seed=0)
    answers = np.array([expert(Request(step, step)) for step in range(500)])
    assert np.std(answers - LOADS) == pytest.approx(2.0, rel=0.1)
    assert expert(Request(7, "again")) == answers[7]


def errors_when_asked(answer, rounds=300):
    """The mean error of what was acted on, and of the free forecast."""
    loads, rng = daily_load(rounds), np.random.default_rng(1)
    agent = vm_agent(
        loads, expert=lambda r: answer(loads[r.step], rng), budget=None, query="always"
    )
    decisions = play(agent, loads)[50:]
    return np.abs(
        [[d.context - loads[d.step], d.forecast - loads[d.step]] for d in decisions]
    ).mean(0)


@pytest.mark.parametrize("sentinel", [-1e3, 1e6])
def test_a_good_expert_who_sometimes_sends_a_sentinel_is_still_heard(sentinel):
    acted, free = errors_when_asked(lambda load, rng: load if rng.random() < 0.8 else sentinel)
    assert acted < 0.4 * free


def test_huge_junk_is_ignored():
    acted, free = errors_when_asked(lambda load, rng: 1e9 * rng.random())
    assert acted < 1.03 * free


@pytest.mark.parametrize("junk", ["busy", {"error": "busy"}, {"status": 503}, [1, 2, 3], []])
@pytest.mark.parametrize(
    "policy",
    [fb.KernelThompson, fb.ContextualExp3, lambda arms: fb.Exp4(arms, [lambda x: [x > 0, x <= 0]])],
)
def test_a_junk_first_answer_does_not_bar_the_true_contexts(policy, junk):
    agent = fb.Agent(2, policy=policy(2), expert=lambda request: junk, query="always")
    for _ in range(3):
        agent.observe(agent.decide().id, context=3.0, reward=0.5)
    assert (agent.pending, agent.decide(context=4.0).context) == ([], 4.0)
