"""Forecasters by the names that flags and config files use."""

from collections.abc import Callable

from forebandit.errors import InputError
from forebandit.forecast.arima import ARIMA
from forebandit.forecast.lstm import LSTM
from forebandit.forecast.protocol import Forecaster
from forebandit.forecast.seasonal import Seasonal
from forebandit.forecast.simple import SES, LastValue, SeasonalNaive

FORECASTERS: dict[str, Callable[..., Forecaster]] = {
    "seasonal": Seasonal,
    "last": LastValue,
    "seasonal-naive": SeasonalNaive,
    "ses": SES,
    "arima": ARIMA,
    "lstm": LSTM,
}


def make_forecaster(name: str, period: int = 24, seed: int | None = 0) -> Forecaster:
    """The forecaster called `name`, for a series with `period` steps a day."""
    if name not in FORECASTERS:
        raise InputError(f"unknown forecaster {name!r:.60}; use one of {', '.join(FORECASTERS)}")
    if name == "lstm":
        return LSTM(period, seed=seed)
    return FORECASTERS[name]() if name in ("last", "ses") else FORECASTERS[name](period)
