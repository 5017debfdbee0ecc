import numpy as np
import pytest

import forebandit as fb
from forebandit.forecast import ARIMA, LSTM, SES, LastValue, SeasonalNaive, score, warm
from tests.forecast.series import cycle


def test_seasonal_naive_repeats_the_last_cycle():
    series = cycle(100)
    forecasts = score(SeasonalNaive(), series).forecasts[:, 0]
    np.testing.assert_array_equal(forecasts[1:], [*series[:23], *series[:-24]])


def test_ses_agrees_with_pandas():
    pandas = pytest.importorskip("pandas")
    series = cycle(100)
    expected = pandas.Series(series).ewm(alpha=0.3, adjust=False).mean()
    np.testing.assert_allclose(score(SES(0.3), series).forecasts[1:, 0], expected[:-1])


def test_ses_finds_its_rate():
    noise = np.random.default_rng(0).normal(size=500)
    assert score(SES(), noise).error < 0.8 * score(LastValue(), noise).error
    assert score(SES(), noise.cumsum()).error < 1.03 * score(LastValue(), noise.cumsum()).error


@pytest.mark.filterwarnings("ignore")
def test_arima_between_fits_agrees_with_statsmodels():
    sarimax = pytest.importorskip("statsmodels.tsa.statespace.sarimax")
    series = cycle(130, 6)
    series[[100, 110, 111]] = np.nan
    forecaster = ARIMA(6)
    warm(forecaster, series)
    centre, scale = series[:96].mean(), series[:96].std()  # the last fit was at 96 values
    standard = (series - centre) / scale
    model = sarimax.SARIMAX(
        standard[:96], order=(2, 0, 1), seasonal_order=(0, 1, 1, 6), concentrate_scale=True
    )
    expected = centre + scale * model.fit(disp=False).append(standard[96:]).forecast(8)
    np.testing.assert_allclose(forecaster.predict(8)[:, 0], expected, rtol=1e-5)


def test_arima_with_no_parameters_is_a_random_walk():
    pytest.importorskip("statsmodels")
    forecaster, series = ARIMA(order=(0, 1, 0), seasonal=(0, 0, 0)), cycle(30)
    warm(forecaster, series)
    np.testing.assert_allclose(forecaster.predict(3), series[-1])


def test_the_lstm_learns_a_cycle():
    pytest.importorskip("torch")
    series = cycle(400)
    lstm, naive = (score(each, series, skip=300).error for each in (LSTM(), SeasonalNaive()))
    assert lstm < naive


def test_the_lstm_follows_its_own_seed_and_leaves_pytorch_alone():
    torch = pytest.importorskip("torch")

    def forecast(seed):
        forecaster = LSTM(seed=seed)
        warm(forecaster, cycle(20))
        return forecaster.predict().item()

    generator, threads = torch.get_rng_state(), torch.get_num_threads()
    first = forecast(1)
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.get_num_threads() == threads
    with torch.random.fork_rng(), torch.inference_mode():
        torch.manual_seed(5)
        assert forecast(1) == pytest.approx(first, rel=1e-6)
    assert first == forecast(1) != forecast(2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SES(0),
        lambda: SeasonalNaive(0),
        lambda: fb.forecast.Seasonal(2.5),
        lambda: ARIMA(order=(1, 1)),
        lambda: ARIMA(4, order=(4, 0, 4)),
        lambda: LSTM(hidden=0),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(fb.InputError):
        make()
