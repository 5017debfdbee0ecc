import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import forebandit as fb
from forebandit import state
from forebandit.forecast import FORECASTERS, make_forecaster, score, warm
from tests.forecast.series import build, cycle

every = pytest.mark.parametrize("name", FORECASTERS)
PAIRS = np.column_stack([cycle(40, 4), cycle(40, 4, seed=1) - 100])


@every
@pytest.mark.parametrize("ahead", [1, 3])
def test_changing_the_future_changes_no_earlier_forecast(name, ahead):
    series = cycle(60, 4)
    changed = np.concatenate([series[:40], -5 * series[40:]])
    one, other = (score(build(name, 4), x, ahead=ahead) for x in (series, changed))
    for part in ("forecasts", "low", "high"):
        ours, theirs = getattr(one, part), getattr(other, part)
        np.testing.assert_array_equal(ours[: 40 + ahead], theirs[: 40 + ahead])
        assert not np.array_equal(ours[40 + ahead :], theirs[40 + ahead :])


@every
def test_forecasts_from_the_first_value_and_through_gaps(name):
    forecaster = build(name, 4)
    forecaster.update(None)
    with pytest.raises(fb.InputError, match="call update"):
        forecaster.samples()
    forecaster.update([5.0, -2.0])
    np.testing.assert_allclose(forecaster.predict(), [[5, -2]], rtol=0.01)
    warm(forecaster, [None, *PAIRS[:20], None, None])
    path, samples = forecaster.predict(9), forecaster.samples(9)
    assert (path.shape, samples.shape) == ((9, 2), (32, 2))
    assert np.isfinite([*path, *samples]).all()
    np.testing.assert_allclose(forecaster.predict(2), path[:2])


@every
def test_a_constant_is_forecast_as_itself(name):
    forecaster = build(name, 4)
    warm(forecaster, [[7.0, 0.0, -3.0]] * 40)
    np.testing.assert_allclose(forecaster.samples(5), [[7, 0, -3]] * 32, atol=1e-6)


@every
def test_looking_and_bad_input_change_nothing(name):
    forecaster = build(name, 4)
    warm(forecaster, PAIRS)
    before, samples = state.dumps(forecaster), forecaster.samples(3).copy()
    forecaster.samples(3)[:] = forecaster.predict()[:] = 0
    for bad in ([1, np.nan], [1, np.inf], [1, 1e200], 1.0, [1, 2, 3], [[1, 2]], "ab", {}, [1, 2j]):
        with pytest.raises(fb.InputError):
            forecaster.update(bad)
    for steps in (0, -1, 1.5, True, 10**9):
        with pytest.raises(fb.InputError, match="steps"):
            forecaster.predict(steps)
    with pytest.raises(fb.InputError, match="row 1"):
        warm(forecaster, [[1, 2], [1, np.inf]])
    with pytest.raises(fb.InputError, match="covariates"):
        forecaster.update([1, 2], covariates=[np.nan])
    assert state.dumps(forecaster) == before
    np.testing.assert_array_equal(forecaster.samples(3), samples)


@every
def test_the_callers_array_is_not_kept(name):
    reused, fresh, buffer = build(name, 4), build(name, 4), np.empty(2)
    for row in PAIRS[:10]:
        buffer[:] = row
        reused.update(buffer)
        fresh.update(row)
    buffer[:] = 0
    np.testing.assert_array_equal(reused.samples(), fresh.samples())


@every
def test_a_copy_continues_as_the_original(name):
    forecaster = build(name, 4)
    warm(forecaster, PAIRS[:20])
    copies = [
        state.loads(state.dumps(forecaster)),
        pickle.loads(pickle.dumps(forecaster)),
        copy.deepcopy(forecaster),
    ]
    for each in [forecaster, *copies]:
        warm(each, PAIRS[20:])
    for each in copies:
        np.testing.assert_array_equal(each.samples(2), forecaster.samples(2))


@every
def test_a_file_from_the_first_release_opens_and_learns(name):
    fresh = build(name, 4)
    stored = fb.load(Path(__file__).parent / "stored" / f"{name}.fb")
    warm(stored, PAIRS[20:])
    warm(fresh, PAIRS)
    np.testing.assert_allclose(stored.predict(2), fresh.predict(2), atol=8)


@every
def test_intervals_cover_nine_in_ten(name):
    assert 0.86 < score(build(name, 6), cycle(600, 6), skip=100).coverage < 0.95


def test_an_unknown_name_lists_the_known():
    with pytest.raises(fb.InputError, match="seasonal-naive"):
        make_forecaster("prophet")


@pytest.mark.parametrize(("name", "module"), [("arima", "statsmodels"), ("lstm", "torch")])
def test_a_missing_extra_gives_the_install_command(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fb.MissingExtraError, match=rf"pip install '\.\[{name}\]'"):
        make_forecaster(name)


def test_importing_loads_no_extra():
    code = "import sys, forebandit.forecast; print({'torch', 'statsmodels'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@every
def test_a_history_that_goes_wrong_after_some_gaps_changes_nothing(name):
    for forecaster in (build(name, 4), make_forecaster(name, 4)):
        warm(forecaster, PAIRS[:7])
        before = pickle.dumps(forecaster)
        with pytest.raises(fb.InputError, match="width 2"):
            warm(forecaster, [None, None, [1.0, 2.0, 3.0]])
        with pytest.raises(fb.InputError, match="covariates"):
            warm(forecaster, PAIRS[:2], covariates=[None, np.ones(65)])
        assert pickle.dumps(forecaster) == before
