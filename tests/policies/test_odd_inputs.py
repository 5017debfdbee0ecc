import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import forebandit as fb
from forebandit import state
from forebandit.contexts import Encoder
from forebandit.models import kernel_ridge
from tests.policies.test_real_use import each_model


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "read-only": read_only,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "float32": lambda array: array.astype("f4"),
    "big-endian": lambda array: array.astype(">f8"),
    "masked": np.ma.array,
}


@each_model
@pytest.mark.parametrize("features", [None, [[1, 0], [2, 5]]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_an_array_gives_the_same(kind, features, layout):
    rng = np.random.default_rng(0)
    contexts, rewards = rng.integers(9, size=(40, 3)) / 4, rng.integers(9, size=40) / 4
    found = []
    for form in (np.array, LAYOUTS[layout]):
        described = None if features is None else form(np.array(features, float))
        policy, table = kind(2, seed=0, arm_features=described), form(contexts)
        policy.learn_many(table, form(np.arange(40.0) % 2), form(rewards))
        policy.learn(policy.choose(table[0]), 1.0, table[1])
        policy = state.loads(state.dumps(policy))
        slope = policy.gradient(table[2]).mean.ravel()
        found.append([*policy.choose_many(table).probability, *policy.outlook(table).std, *slope])
    np.testing.assert_allclose(*found)


@each_model
@pytest.mark.filterwarnings("ignore:.*converting a masked element")
def test_a_masked_value_is_missing(kind):
    policy, hidden = kind(2), np.ma.array([1.0, -999.0], mask=[False, True])
    with pytest.raises(fb.InputError, match="fill in or drop"):
        policy.choose(hidden)
    with pytest.raises(fb.InputError, match="reward"):
        policy.learn_many([1, 2], [0, 1], hidden)


@each_model
def test_an_infinite_float32_reward_is_refused(kind):
    with pytest.raises(fb.InputError, match="reward"):
        kind(2).learn_many([1, 2], [0, 1], np.array([1, np.inf], "f4"))


@pytest.mark.parametrize("values", [[3, 4], [0.5, 2.0], [True, False], pd.cut([1, 5], 2)])
def test_a_pandas_category_of_any_type_has_levels(values):
    frame, encoder = pd.DataFrame({"n": [1.5, 2], "c": pd.Categorical(values)}), Encoder()
    assert encoder.learn_many(frame).tolist() == [[1.5, 1, 0], [2, 0, 1]]
    for row in (frame.iloc[1:], frame.iloc[1], frame.to_dict("records")[1]):
        assert encoder.encode(row).tolist() == [2, 0, 1]


def test_contextual_exp3_matches_a_category_with_its_plain_value():
    policy = fb.ContextualExp3(2)
    policy.learn_many(pd.DataFrame({"zone": pd.Categorical([7] * 50)}), [0] * 50, [0] * 50)
    assert policy.weights({"zone": 7})[0] < 0.1


def test_wide_integers_and_lazy_frames():
    frame = pl.DataFrame({"n": pl.Series([1, 2], dtype=pl.Int128)})
    assert Encoder().learn_many(frame).tolist() == [[1], [2]]
    with pytest.warns(match="LazyFrame"), pytest.raises(fb.InputError, match="collect"):
        Encoder().learn_many(frame.lazy())


@each_model
def test_bad_samples_and_beliefs_are_refused(kind):
    policy = kind(2)
    policy.choose(1.0)
    with pytest.raises(fb.InputError, match="finite"):
        policy.outlook(np.array([[1.0], [np.nan]]))
    with pytest.raises(fb.InputError, match="not negative"):
        policy.choose_from([0, 0], [1, -1])


MAKERS = {
    "linear": lambda: fb.LinearUCB(2),
    "exp3": lambda: fb.Exp3(2),
    "contextual": lambda: fb.ContextualExp3(2),
    "one expert": lambda: fb.Exp4(2, [lambda x: 0]),
    "two experts": lambda: fb.Exp4(2, [lambda x: 0, lambda x: 1]),
}


@pytest.mark.parametrize(("chooser", "learner"), list(itertools.permutations(MAKERS, 2)))
def test_a_choice_from_another_kind_of_policy_is_refused(chooser, learner):
    choice, policy = MAKERS[chooser]().choose(1.0), MAKERS[learner]()
    before = state.dumps(policy)
    if (chooser, learner) == ("exp3", "contextual"):  # it reads as a choice with no context
        policy.learn(choice, 0.0)
        assert policy.weights()[choice.index] < 0.5
        return
    with pytest.raises(fb.InputError, match=r"(?i)choice"):
        policy.learn(choice, 0.0)
    assert state.dumps(policy) == before


def test_a_log_that_would_fail_midway_teaches_nothing(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MAX_POINTS", 20)
    exact = fb.KernelUCB(1, kernel=fb.kernels.RBF(), ridge=1, points=None)
    with pytest.raises(fb.InputError, match="at most 20"):
        exact.learn_many(range(21), [0] * 21, [1] * 21)
    assert exact.observations == 0

    policy = fb.Exp4(2, [fb.Exp3(2)], reward_range=(0, 9))
    before = state.dumps(policy)
    with pytest.raises(fb.InputError, match="outside"):
        policy.learn_many([None, None], [0, 1], [0.5, 5])
    assert state.dumps(policy) == before


def test_a_given_kernel_gains_no_trend_from_huge_contexts():
    found = []
    for scale in (1.0, 1e18):
        policy, x = fb.KernelUCB(1, kernel=fb.kernels.RBF(scale)), np.linspace(0, 9, 50)
        policy.learn_many(scale * x, [0] * 50, np.sin(x))
        found.append(policy.estimate(30 * scale).mean)
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("kind", [fb.LinearUCB, fb.KernelUCB, fb.Exp3])
def test_a_log_may_have_no_contexts_and_arms_in_any_integer_array(kind):
    policy, arms = kind([7, 2, 30], seed=0), np.tile(np.uint8([2, 30, 7, 2]), 60)
    policy.learn_many(None, arms, 1.0 * (arms == 30))
    assert policy.estimate(None).mean.argmax() == 2
    with pytest.raises(fb.InputError, match="there is no arm 3;"):
        policy.learn_many(None, np.r_[arms, 3], np.zeros(241))
