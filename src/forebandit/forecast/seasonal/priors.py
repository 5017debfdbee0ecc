"""Where the default forecaster's learning starts.

All weights are pure numbers, so nothing depends on a series' units. The constants here and in the
compiled code were chosen for the least CRPS from a cold start; see docs/forecasters.md.
"""

import numpy as np

from forebandit.forecast.quantiles import LEVELS

# How much each trait of an earlier day adds to the log of its weight.
ATTENTION = np.array([
    -3.8,  # how far its last value was from ours
    -6.1,  # ... its last change
    -6.5,  # ... its recent values
    -9.3,  # ... its recent changes
    -2.3,  # how far its next value is from that of this weekday
    -3.2,  # ... its two values after that
    1.21,  # it is the same weekday
    0.68,  # it is the weekday before or after
    -0.11,  # the log of its age
])  # fmt: skip
TRAITS = len(ATTENTION)

# Prior mean and deviation of each signal's weight in the coming change. The profile is the
# weighted mean of earlier days; an offset is a value less the profile.
PRIOR_MEAN, PRIOR_DEVIATION = np.array([
    (1.02, 0.067),  # the profile's change
    (-0.08, 0.1),  # the last offset
    (-0.1, 0.16),  # the offset before, less the last
    (-0.01, 0.081),  # the one before that, less the last
    (0.04, 0.033),  # the profile's curvature
    (-0.03, 0.062),  # the average day's change, less the profile's
    (0.02, 0.074),  # this weekday's change, less the profile's
    (0.01, 0.031),  # this weekday's last value, less the profile's
    (0.08, 0.12),  # the recent offset, less the last
    (0.0, 0.086),  # the lasting offset
    (0.43, 1.2),  # the profile's change, scaled by the relative offset
    (0.04, 0.033),  # the last change, as far as few days make the profile
    (-0.06, 0.047),  # the profile's change, likewise
    (-0.07, 0.21),  # the last error
    (0.19, 0.59),  # ... as far as it came at an unsure time
    (0.04, 0.063),  # the error a day ago
    (0.23, 0.32),  # the neighbours' change, less the profile's
    (0.41, 0.39),  # ... as far as they come from other times of day
    (0.14, 0.82),  # the part of the last value that was held back as a spike
    (0.0, 0.013),  # the smoothed level, less the last value
    (0.57, 0.25),  # the last change, on the first day
    (0.46, 0.097),  # the pace that would end the first day where it began
    (0.0, 0.15),  # the other dimensions' last errors
]).T.copy()  # fmt: skip
PRIOR_VARIANCE = PRIOR_DEVIATION**2
SIGNALS = len(PRIOR_MEAN)

# The centre is a vote between guesses. Each has this handicap, on top of its recent error.
HANDICAPS = np.array([
    0.0,  # a regression on the signals that adapts quickly, and to the time of day
    0.8,  # one that remembers
    1.84,  # the last value
    1.16,  # the smoothed level
    2.3,  # the last value plus the average day's change
    2.1,  # the average day plus the recent departure from it
    4.1,  # the value a day ago
])  # fmt: skip
GUESSES = len(HANDICAPS)

# How much each hint adds to the size of the coming error.
HINT_WEIGHTS = np.array([
    0.11,  # the last errors
    0.28,  # the usual error
    0.13,  # errors at this time of day
    0.26,  # disagreement between the profile's days
    0.13,  # disagreement between the neighbours
    0.027,  # the last offset
    0.031,  # the usual error over the last day
])  # fmt: skip
HINTS = len(HINT_WEIGHTS)

# Errors over their predicted size start as Student's t with 4 degrees of freedom.
_ROOT = np.sqrt(4 * LEVELS * (1 - LEVELS))
_STUDENT = 2 * np.sign(LEVELS - 0.5) * np.sqrt(np.cos(np.arccos(_ROOT) / 3) / _ROOT - 1)
QUANTILES = 0.9 * _STUDENT
QUANTILE_STEPS = (1 + _STUDENT**2 / 4) ** 2.5 / 0.375  # one over the density
