"""What context is coming."""

from collections.abc import Callable

from forebandit.forecast.calibrated import with_samples
from forebandit.forecast.protocol import Forecaster, SampleForecaster, warm
from forebandit.forecast.quantiles import band
from forebandit.forecast.seasonal import Seasonal
from forebandit.forecast.simple import SES, LastValue, SeasonalNaive

FORECASTERS: dict[str, Callable[..., Forecaster]] = {
    "seasonal": Seasonal,
    "last": LastValue,
    "seasonal-naive": SeasonalNaive,
    "ses": SES,
}

__all__ = [
    "FORECASTERS",
    "SES",
    "Forecaster",
    "LastValue",
    "SampleForecaster",
    "Seasonal",
    "SeasonalNaive",
    "band",
    "warm",
    "with_samples",
]
