"""The default forecaster. `forecaster.py` has the class; the rest is its arithmetic."""

from forebandit.forecast.seasonal.forecaster import Seasonal

__all__ = ["Seasonal"]
