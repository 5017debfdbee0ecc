"""What known-ahead covariates add to the default forecaster. Compiled only when they are used."""

import math

import numpy as np

from forebandit.arrays import Floats
from forebandit.forecast.seasonal import forecasting
from forebandit.forecast.seasonal.memory import DAYS, Records, copied, within
from forebandit.jit import direct
from forebandit.state import saved, shaped

MAX_COVARIATES = 64
_PRIOR_VARIANCE = np.array([0.005, 0.001, 0.001])  # of a weight, at each lag
_LAGS = len(_PRIOR_VARIANCE)
# A term is one covariate at one lag. Its contrast is how far it is from the profile's days.
_TERM = np.dtype([(name, "f8") for name in ("weight", "contrast", "gain", "evidence", "chance")])
_MOMENTS = np.dtype([("mean", "f8"), ("variance", "f8"), ("per_unit", "f8")])


@saved("forecast.Covariates")
class Covariates:
    """Favours earlier days with like covariates, and regresses on how today's differ from theirs.

    Both effects are learned for each covariate and dimension, so a useless covariate fades out.
    NaN stands for unknown, and has no effect.
    """

    def __init__(self, count: int, width: int, length: int) -> None:
        self.count = count
        self.past = np.full((length, count), np.nan)
        self._seen = 0
        self._moments = np.zeros(count, _MOMENTS)
        self._attention = np.full((width, count), 0.5 / count)
        self._distances = np.zeros((DAYS, count))
        self._terms = np.zeros((width, _LAGS * count), _TERM)
        self._covariance = np.tile(np.diag(_PRIOR_VARIANCE.repeat(count)), (width, 1, 1))

    def fits(self, width: int, length: int) -> bool:
        """Whether its arrays are those for a past of this shape."""
        count, size = self.count, _LAGS * self.count
        return (
            shaped(self.past, length, count)
            and shaped(self._moments, count, dtype=_MOMENTS)
            and shaped(self._attention, width, count)
            and shaped(self._distances, DAYS, count)
            and shaped(self._terms, width, size, dtype=_TERM)
            and shaped(self._covariance, width, size, size)
        )

    def apply(
        self, known: Floats, states: Records, pasts: Records, now: int, time: int, period: int
    ) -> None:
        """Make the forecast in `states` again, now that its covariates are `known`."""
        self.past[now] = known
        _weigh_days(states, self.past, self._moments, self._attention, self._distances, now, period)
        forecasting.forecast(states, pasts, now, time, period)
        _shift(states, self.past, self._moments, self._terms, now, period)

    def draft(self) -> "Covariates":
        """A twin for `apply` alone, which leaves this one as it is."""
        twin = object.__new__(Covariates)
        vars(twin).update(
            vars(self), past=self.past.copy(), _distances=self._distances.copy(),
            _terms=copied(self._terms),
        )  # fmt: skip
        return twin

    def learn(self, states: Records, pasts: Records, now: int) -> None:
        """Learn how far the forecast that `states` still hold was from the values at `now`."""
        self._seen += 1
        _learn_weights(states, pasts, self._terms, self._covariance, now)
        rate = max(1 / self._seen, 0.001)
        _learn_likeness(
            states, self.past[now], self._moments, self._attention, self._distances, rate
        )


@direct
def _weigh_days(
    states: Records,
    past: Floats,
    moments: Records,
    attention: Floats,
    distances: Floats,
    now: int,
    period: int,
) -> None:
    for day in range(DAYS):
        for index in range(len(moments)):
            apart = abs(past[now, index] - past[now - (day + 1) * period, index])
            apart *= moments[index].per_unit
            distances[day, index] = 1.0 if math.isnan(apart) else min(apart, 3.0)
        for column in range(len(states)):
            affinity = 0.0
            for index in range(len(moments)):
                affinity -= attention[column, index] * distances[day, index]
            states[column].affinity[day] = max(affinity, -50.0)


@direct
def _shift(
    states: Records, past: Floats, moments: Records, terms: Records, now: int, period: int
) -> None:
    count = len(moments)
    for column in range(len(states)):
        state, shift, effect = states[column], 0.0, 0.0
        for number in range(_LAGS * count - 1, -1, -1):
            lag, index, term = number // count, number % count, terms[column, number]
            value, per_unit, contrast = past[now - lag, index], moments[index].per_unit, 0.0
            for day in range(DAYS):
                apart = (value - past[now - lag - (day + 1) * period, index]) * per_unit
                contrast += 0.0 if math.isnan(apart) else state.shares[day] * within(apart, 6.0)
            if lag == 0:  # the last value already carries most of the last covariates' effect
                contrast -= 0.7 * terms[column, number + count].contrast
                effect += term.weight * (value - moments[index].mean) * per_unit
            term.contrast = contrast
            shift += state.usual_offset * term.weight * contrast
        state.announced = 10 * abs(effect) * state.usual_offset
        for model in range(2):
            state.guesses[model] += shift
            state.centre += state.votes[model] * shift
        state.centre = state.centre if state.signed else max(state.centre, 0.0)


@direct
def _learn_weights(
    states: Records, pasts: Records, terms: Records, covariance: Floats, now: int
) -> None:
    """A Kalman step, in which a weight is loosened while errors follow its term beyond chance.

    Otherwise a rare event with a large effect would pass for a spike each time.
    """
    size = terms.shape[1]
    for column in range(len(states)):
        state, entry = states[column], pasts[column, now]
        error, scale = entry.value + entry.excess - state.guesses[0], state.usual_offset
        shock, leverage = error / math.hypot(error, state.spread), 0.0
        for row in range(size):
            term = terms[column, row]
            agreement, information = shock * term.contrast, min(term.contrast**2, 10.0)
            kept = 1 - 0.01 * information
            term.evidence = kept * term.evidence + agreement
            term.chance = kept * kept * term.chance + agreement * agreement
            if term.evidence**2 > 6 * term.chance and agreement * term.evidence > 0:
                covariance[column, row, row] += (
                    0.3 * information * min(abs(covariance[column, row, row]), 1e4)
                )
            term.gain = 0.0
            for other in range(size):
                term.gain += covariance[column, row, other] * terms[column, other].contrast * scale
            leverage += term.gain * term.contrast * scale
        variance = 2 * state.spread**2 + error * error / 2 + abs(leverage)
        for row in range(size):
            share = terms[column, row].gain / variance
            terms[column, row].weight += share * error
            for other in range(size):
                narrowed = covariance[column, row, other] - share * terms[column, other].gain
                covariance[column, row, other] = 0.998 * narrowed
            covariance[column, row, row] += 0.002 * _PRIOR_VARIANCE[row * _LAGS // size]


@direct
def _learn_likeness(
    states: Records,
    known: Floats,
    moments: Records,
    attention: Floats,
    distances: Floats,
    rate: float,
) -> None:
    """Update each covariate's scale, and how much a difference in it counts against a day."""
    for index in range(len(known)):
        for column in range(len(states)):
            state, slope = states[column], 0.0
            for day in range(DAYS):
                slope += state.pulls[day] * distances[day, index]
            step = 0.1 * within(slope * state.shock / state.spread, 1.0)
            attention[column, index] = min(max(attention[column, index] - step, 0.0), 5.0)
        moment = moments[index]
        departure = known[index] - moment.mean
        moment.mean += rate * departure
        moment.variance = (1 - rate) * (moment.variance + rate * departure * departure)
        moment.per_unit = 1 / math.sqrt(moment.variance) if moment.variance > 0 else 0.0
