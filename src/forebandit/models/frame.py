"""The frame: one flat array with a model's settings and the scaling of its contexts.

Every array passed to compiled code costs as much as a small round's arithmetic, so these travel
together. The slots below come first, then FEATURE_SLOTS runs of a value for each feature.
"""

import math

import numpy as np

from forebandit.arrays import Floats, Ints
from forebandit.contexts import MAX_MAGNITUDE
from forebandit.jit import inner, lean

SEEN = 0  # rewards recorded
NEXT_TUNING = 1  # the value of SEEN at which settings are next learned
RIDGE = 2  # the noise's variance
SPREAD = 3  # turns the root of a variance into the std that is reported
FADING = 4  # what was learned shrinks by exp(−FADING) with each reward
KNEE = 5  # scaled features grow logarithmically past this
SLOPE_PRIOR = 6  # the linear model's prior variance of a slope
SLOTS = 7

# Each arm has tallies too. Its reward is LEVEL + UNIT × the value that the model works in, and
# may be an outlier if it is over REACH from MIDDLE. STAMP is the SEEN at which it last learned.
# SURPRISE is the running mean of its squared errors over their expected size.
LEVEL, UNIT, MIDDLE, REACH, APART, STAMP, GAIN, POINTS, SURPRISE, ABSORBED, PLAYS = range(11)
TALLIES = 11

CENTRE, INVERSE_SCALE, RELEVANCE, STRAIN = range(4)
FEATURE_SLOTS = 4

_FAR = 100.0  # scales from the centre; a feature that keeps landing here has changed its units
STRAINED = 16.0  # far landings, less near ones, that show it
_ROUNDS_TO_SEE_A_CHANGE = 512


def features(frame: Floats) -> Floats:
    """A view of the frame with a row for each feature."""
    return frame[SLOTS:].reshape(FEATURE_SLOTS, -1).T


@inner
def in_range(x: Floats) -> bool:
    faults = 0
    for i in range(len(x)):
        faults += not abs(x[i]) <= MAX_MAGNITUDE
    return faults == 0


@inner
def rescale(frame: Floats, x: Floats, z: Floats) -> bool:
    """z = the context as the model sees it. True if a feature lay past the knee."""
    n, knee, beyond = len(x), frame[KNEE], 0
    centre, inverse = frame[SLOTS + CENTRE * n :], frame[SLOTS + INVERSE_SCALE * n :]
    relevance = frame[SLOTS + RELEVANCE * n :]
    for i in range(n):
        scaled = (x[i] - centre[i]) * inverse[i]
        z[i] = scaled * relevance[i]
        beyond += abs(scaled) > knee
    for i in range(n if beyond else 0):
        excess = abs(x[i] - centre[i]) * inverse[i] - knee
        if excess > 0.0:
            z[i] = math.copysign(knee + math.log1p(min(excess, _FAR)), z[i]) * relevance[i]
    return beyond > 0


def rescale_slopes(frame: Floats, x: Floats) -> Floats:
    """The derivative of `rescale`, feature by feature."""
    centre, inverse, relevance, _ = features(frame).T
    excess = np.maximum(np.abs(x - centre) * inverse - frame[KNEE], 0.0)
    return np.asarray(inverse * relevance / (1.0 + excess) * (excess < _FAR))


@inner
def record(
    frame: Floats, tallies: Floats, history: Floats, x: Floats, arm: int, reward: float
) -> bool:
    """Add a round to the history. True if the model may absorb it as it stands."""
    entry = history[int(frame[SEEN]) % len(history)]
    entry[0], entry[1] = arm, reward
    frame[SEEN] += 1.0
    tallies[arm, PLAYS] += 1.0
    n = len(x)
    centre, inverse = frame[SLOTS + CENTRE * n :], frame[SLOTS + INVERSE_SCALE * n :]
    strain = frame[SLOTS + STRAIN * n :]
    kept, notable = entry[2:], 0
    for i in range(n):  # this loop vectorises, and the next is seldom needed
        kept[i], offset = x[i], abs(x[i] - centre[i])
        waking = (inverse[i] == 0.0) & (offset > 0.0)
        notable += waking | (offset * inverse[i] > _FAR) | (strain[i] > 0.0)
    for i in range(n if notable else 0):
        offset = abs(x[i] - centre[i])
        if inverse[i] == 0.0 and offset > 1.0 / MAX_MAGNITUDE:
            # It has been constant, so nothing learned so far depends on its scale.
            inverse[i] = 1.0 / offset
        if offset * inverse[i] > _FAR and frame[KNEE] < MAX_MAGNITUDE:
            strain[i] += 1.0
            if strain[i] > STRAINED:
                frame[NEXT_TUNING] = min(frame[NEXT_TUNING], frame[SEEN] + _ROUNDS_TO_SEE_A_CHANGE)
        elif offset > 0.0 and strain[i] > 0.0:
            strain[i] -= 1.0
    usual = abs(reward - tallies[arm, MIDDLE]) <= tallies[arm, REACH]
    return bool(usual and frame[SEEN] < frame[NEXT_TUNING])


@inner
def account(
    frame: Floats, tally: Floats, error: float, variance: float, noise: float, rounds: int
) -> None:
    """Note that an arm absorbed rounds with this error, whose expected square was `variance`."""
    tally[STAMP] = frame[SEEN]
    tally[GAIN] += math.log(variance / noise)
    if rounds:  # a window of 256 plays, or of a longer batch
        tally[ABSORBED] = min(tally[ABSORBED], 255.0) + rounds
    tally[SURPRISE] += (error**2 / variance - rounds * tally[SURPRISE]) / (tally[ABSORBED] + 1.0)


@inner
def retained(frame: Floats, since: float) -> float:
    """The share of what was known at reward number `since` that has not been forgotten."""
    if frame[FADING] == 0.0:
        return 1.0
    return math.exp(max(frame[FADING] * (since - frame[SEEN]), -40.0))


@lean
def record_rows(
    frame: Floats, tallies: Floats, history: Floats, contexts: Floats, arms: Ints, rewards: Floats
) -> int:
    """`record` each row until one needs a review. Returns how many did not."""
    for i in range(len(arms)):
        if not record(frame, tallies, history, contexts[i], arms[i], rewards[i]):
            return i
    return len(arms)


@lean
def rescale_rows(frame: Floats, contexts: Floats, out: Floats) -> None:
    for i in range(len(contexts)):
        rescale(frame, contexts[i], out[i])
