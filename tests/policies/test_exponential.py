import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import forebandit as fb
from forebandit.policies import contextual_exp3_bound, exp3, exp3_bound, exp4_bound


@pytest.mark.parametrize("implicit", [False, True])
def test_exp4_is_a_literal_transcription(implicit):
    rounds, arms, experts, rng = 500, 4, 6, np.random.default_rng(0)
    policy = fb.Exp4(arms, experts, horizon=rounds, implicit_exploration=implicit, seed=0)
    eta, q = np.sqrt(2 * np.log(experts) / (rounds * arms)), np.full(experts, 1 / experts)
    for _ in range(rounds):
        advice, reward = rng.dirichlet(np.full(arms, 0.3), experts), rng.random()
        choice, p = policy.choose(advice), q @ advice
        np.testing.assert_allclose(choice.probabilities, p, atol=1e-12)
        policy.learn(choice, reward)
        estimates = 1 - (np.arange(arms) == choice.arm) * (1 - reward) / (p + implicit * eta / 2)
        q = q * np.exp(eta * advice @ estimates)
        q /= q.sum()
        np.testing.assert_allclose(policy.weights(), q, atol=1e-12)


@pytest.mark.parametrize("horizon", [None, 300])
def test_exp3_is_exp4_with_an_expert_for_each_arm(horizon):
    three, four = fb.Exp3(5, horizon=horizon, seed=1), fb.Exp4(5, 5, horizon=horizon, seed=1)
    for rewards in np.random.default_rng(0).random((300, 5)):
        a, b = three.choose(), four.choose(np.eye(5))
        assert (a.arm, a.probability) == (b.arm, pytest.approx(b.probability))
        three.learn(a, rewards[a.arm])
        four.learn(b, rewards[b.arm])


def test_the_anytime_rate():
    policy = fb.Exp3(2)
    policy.learn_many([None] * 3, [0, 0, 1], [0.0, 0.5, 1.0], [0.5] * 3)
    assert policy.weights()[0] == pytest.approx(1 / (1 + np.exp(3 * np.sqrt(np.log(2) / (2 * 4)))))


def test_a_million_rounds_stay_finite():
    policy = fb.Exp3(3, horizon=100, seed=0)
    for _ in range(1_000_000):
        choice = policy.choose()
        policy.learn(choice, 0.9 if choice.arm == 2 else 0.1)
    assert np.isfinite(policy.weights()).all()
    assert policy.weights().sum() == pytest.approx(1)


def test_the_bounds():
    assert exp4_bound(1000, 5, 20) == pytest.approx((2 * 1000 * 5 * np.log(20)) ** 0.5)
    assert exp3_bound(1000, 5) == pytest.approx((2 * 1000 * 5 * np.log(5)) ** 0.5)
    assert contextual_exp3_bound(1000, 5, 3) == pytest.approx((2 * 1000 * 15 * np.log(5)) ** 0.5)


def test_a_reward_outside_the_range_is_refused():
    policy = fb.Exp3(2, reward_range=(-5, 5))
    with pytest.raises(fb.InputError, match="reward_range"):
        policy.learn(policy.choose(), 5.5)
    assert policy.weights().tolist() == [0.5, 0.5]


@pytest.mark.parametrize("named", [False, True])
def test_classifiers_and_policies_as_experts(named):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    labels, table = np.where(frame.a > 0, "up", "down"), frame if named else frame.to_numpy()
    learner, wrong = fb.LinearThompson(["down", "up"], seed=0), np.where(frame.a > 0, "down", "up")
    experts = [LogisticRegression().fit(table, wrong), LinearSVC().fit(table, labels), learner]
    policy = fb.Exp4(["up", "down"], experts, seed=0)
    for x, label in zip(frame.to_dict("records") if named else table, labels, strict=True):
        choice = policy.choose(x)
        policy.learn(choice, choice.arm == label)
    assert policy.weights()[0] < 0.02
    assert learner.observations == 300


@pytest.mark.parametrize(
    "advice", [[0.5, 0.6], [1.5, -0.5], [np.nan, 1], [1.0], "z", None, ["a", "b"]]
)
def test_bad_advice_is_refused(advice):
    with pytest.raises(fb.InputError):
        fb.Exp4(["a", "b"], [lambda x: advice]).choose(1)


def test_experts_keep_their_meaning_when_arms_change():
    policy = fb.Exp4(["a", "b", "c"], [lambda x: [0.5, 0.1, 0.4]], seed=0)
    late = policy.choose(0, eligible=["c"])
    policy.remove_arm("a")
    policy.add_arm("d")
    policy.learn(late, 1.0)
    np.testing.assert_allclose(policy.choose(0).probabilities, [0.2, 0.8, 0.0])
    assert policy.estimate(0).mean.tolist() == [0.5, 0.75, 0.5]


def test_contexts_are_the_same_whatever_their_form_and_are_limited(monkeypatch):
    policy = fb.ContextualExp3(2)
    policy.learn_one({"day": "mon", "tier": 1}, 0, 0.0, 0.5)
    policy.learn_one(np.array([1.0, 2.0]), 1, 0.0, 0.5)
    assert policy.weights({"tier": 1.0, "day": "mon"})[0] < 0.5 < policy.weights((1, 2))[0]
    assert policy.weights("new").tolist() == [0.5, 0.5]
    monkeypatch.setattr(exp3, "MAX_CONTEXTS", 3)
    with pytest.raises(fb.InputError, match="distinct contexts"):
        policy.learn_many(["x", "y"], [0, 0], [0, 0])
    assert policy.weights("x").tolist() == [0.5, 0.5]
