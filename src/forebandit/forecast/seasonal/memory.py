"""What the default forecaster keeps for each dimension, and where its learning starts.

Values are cube roots until a dimension has been negative. All weights are pure numbers, so
nothing depends on the series' units. The constants here and in the compiled code were chosen for
the least CRPS over the first 720 hours of public traces; see docs/forecasters.md.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forebandit.forecast.quantiles import LEVELS, SAMPLES

Record: TypeAlias = Any
Records: TypeAlias = NDArray[np.void]

DAYS = 35
HOURS = 24  # parts of the day that have their own weights, whatever the step
TINY = 1e-120

# How much each trait of an earlier day adds to the log of its weight.
ATTENTION = np.array([
    -3.3,  # how far its last value was from ours
    -6.0,  # ... its last change
    -5.4,  # ... its recent values
    -6.6,  # ... its recent changes
    -2.1,  # how far its next value is from that of this weekday
    -2.6,  # ... its two values after that
    1.1,  # it is the same weekday
    0.65,  # it is the weekday before or after
    -0.16,  # the log of its age
])  # fmt: skip
TRAITS = len(ATTENTION)

# Prior mean and deviation of each signal's weight in the coming change. The profile is the
# weighted mean of earlier days; an offset is a value less the profile.
PRIOR_MEAN, PRIOR_DEVIATION = np.array([
    (1.0, 0.08),  # the profile's change
    (-0.09, 0.09),  # the last offset
    (-0.06, 0.18),  # the offset before, less the last
    (-0.02, 0.08),  # the one before that, less the last
    (0.03, 0.04),  # the profile's curvature
    (-0.03, 0.07),  # the average day's change, less the profile's
    (0.02, 0.1),  # this weekday's change, less the profile's
    (0.01, 0.06),  # this weekday's last value, less the profile's
    (0.08, 0.13),  # the recent offset, less the last
    (0.02, 0.09),  # the lasting offset
    (0.4, 1.2),  # the profile's change, scaled by the relative offset
    (0.07, 0.04),  # the last change, as far as few days make the profile
    (-0.08, 0.05),  # the profile's change, likewise
    (-0.04, 0.2),  # the last error
    (0.16, 0.45),  # ... as far as it came at an unsure time
    (0.03, 0.05),  # the error a day ago
    (0.2, 0.25),  # the neighbours' change, less the profile's
    (0.3, 0.3),  # ... as far as they come from other times of day
    (0.17, 0.6),  # the part of the last value that was held back as a spike
    (0.01, 0.02),  # the smoothed level, less the last value
    (0.45, 0.45),  # the last change, on the first day
    (0.0, 0.15),  # the other dimensions' last errors
]).T.copy()  # fmt: skip
PRIOR_VARIANCE = PRIOR_DEVIATION**2
SIGNALS = len(PRIOR_MEAN)

# How much each hint adds to the size of the coming error.
HINT_WEIGHTS = np.array([
    0.16,  # the last errors
    0.23,  # the usual error
    0.14,  # errors at this time of day
    0.27,  # disagreement between the profile's days
    0.17,  # disagreement between the neighbours
    0.04,  # the last offset
    0.03,  # the usual error over the last day
])  # fmt: skip
HINTS = len(HINT_WEIGHTS)

# Errors over their predicted size start as Student's t with 4 degrees of freedom.
_ROOT = np.sqrt(4 * LEVELS * (1 - LEVELS))
_STUDENT = 2 * np.sign(LEVELS - 0.5) * np.sqrt(np.cos(np.arccos(_ROOT) / 3) / _ROOT - 1)
QUANTILES = 0.88 * _STUDENT
QUANTILE_STEPS = (1 + _STUDENT**2 / 4) ** 2.5 / 0.375  # one over the density

PAST = np.dtype([
    ("value", "f8"),  # with spikes held back; in a gap, the forecast
    ("error", "f8"),  # of that value
    ("excess", "f8"),  # what was held back
    ("trust", "f8"),  # near 0 for spikes and gaps
])  # fmt: skip

STATE = np.dtype([
    ("signed", "f8"),  # 1 once a value has been negative
    ("seen", "f8"),  # errors learned from
    ("missing", "f8"),  # periods since the last value
    ("doubt", "f8"),  # variance carried through those periods
    # Running averages, in the units of the values
    ("level", "f8"),
    ("recent_offset", "f8"),
    ("lasting_offset", "f8"),
    ("usual_offset", "f8"),
    ("last_error", "f8"),
    ("day_error", "f8"),
    ("usual_error", "f8"),
    # Pure numbers
    ("surprises", "f8"),  # recent share of errors far above the usual
    ("unsure", "f8"),  # the last forecast's spread against the usual error, from -1 to 1
    ("shock", "f8"),  # the last error over its predicted size, bounded
    ("attention", "f8", (TRAITS,)),
    ("weights", "f8", (SIGNALS,)),
    ("covariance", "f8", (SIGNALS, SIGNALS)),
    ("hour_weights", "f8", (HOURS, SIGNALS)),
    ("hint_weights", "f8", (HINTS,)),
    ("quantiles", "f8", (SAMPLES,)),
    # The forecast for the coming period, and its ingredients. Day k is k + 1 days ago.
    ("centre", "f8"),
    ("spread", "f8"),
    ("noise", "f8"),  # the spread, less what comes of gaps and unsure weights
    ("leverage", "f8"),  # the variance that comes of unsure weights
    ("profile", "f8"),
    ("signals", "f8", (SIGNALS,)),
    ("gains", "f8", (SIGNALS,)),
    ("hints", "f8", (HINTS,)),
    ("traits", "f8", (DAYS + 1, TRAITS)),
    ("affinity", "f8", (DAYS,)),  # what covariates add to each day's log weight
    ("shares", "f8", (DAYS,)),
    ("pulls", "f8", (DAYS,)),  # the profile's change per unit of each day's log weight
])  # fmt: skip

_AVERAGES = ["recent_offset", "lasting_offset", "usual_offset", "last_error", "day_error"]


def start(first: NDArray[np.float64], length: int) -> tuple[Records, Records]:
    """Each dimension's state, and a past of `length` periods that all hold its `first` value."""
    states, past = np.zeros(len(first), STATE), np.zeros((len(first), length), PAST)
    states["signed"] = first < 0
    states["level"] = np.where(first < 0, first, np.cbrt(first))
    states["usual_error"] = TINY
    states["attention"], states["hint_weights"] = ATTENTION, HINT_WEIGHTS
    states["weights"], states["covariance"] = PRIOR_MEAN, np.diag(PRIOR_VARIANCE)
    states["quantiles"] = QUANTILES
    past["value"], past["trust"] = states["level"][:, None], 1
    return states, past


def drop_cube_root(state: Record, past: Records) -> None:
    """Carry one dimension over to plain values: a root would magnify the noise around zero."""
    slopes = 3 * past["value"] ** 2
    past["error"] *= slopes
    past["excess"] *= slopes
    past["value"] **= 3
    slope = 3 * state["level"] ** 2 + state["usual_error"] ** 2
    for name in _AVERAGES:
        state[name] *= slope
    state["usual_error"] = max(state["usual_error"] * slope, TINY)
    state["doubt"] *= slope**2
    state["level"] **= 3
    state["signed"] = 1
