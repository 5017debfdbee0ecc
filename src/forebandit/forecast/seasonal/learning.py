"""What one more value, or a gap, teaches the default forecaster."""

import math

from forebandit.arrays import Floats
from forebandit.forecast.quantiles import SAMPLES
from forebandit.forecast.seasonal.analogs import compare_days
from forebandit.forecast.seasonal.memory import (
    DAYS,
    HINTS,
    HOURS,
    PRIOR_VARIANCE,
    QUANTILE_STEPS,
    QUANTILES,
    SIGNALS,
    TINY,
    Record,
    Records,
)
from forebandit.jit import compiled

_RESOLUTION = 1e-12  # errors below this share of the value are rounding


@compiled
def learn(states: Records, pasts: Records, row: Floats, now: int, time: int, period: int) -> None:
    """Take the values of period `time`, against the forecast that `states` hold."""
    for column in range(len(states)):
        state, past = states[column], pasts[column]
        value = row[column] if state.signed else row[column] ** (1 / 3)
        error, spread = value - state.centre, state.spread
        ratio = min(max(error / spread, -1e9), 1e9)
        state.seen += 1
        state.shock = ratio / math.sqrt(1 + ratio * ratio)

        # An outlier is believed as far as it has a precedent one step, day or week before.
        sign, limit = math.copysign(1.0, error), 6.0 * spread
        for lag in (1, period, 7 * period):
            precedent = sign * (past[now - lag].error + past[now - lag].excess)
            if precedent > 3 * spread or sign * past[now - lag].excess > 0:
                limit = max(limit, 2 * precedent)
        size = min(abs(error), limit)
        entry = past[now]
        entry.error, entry.excess = sign * size, error - sign * size
        entry.value = value - entry.excess if size == abs(error) else state.centre + entry.error
        offset = entry.value - state.profile
        oddness = min(abs(offset), abs(entry.value - past[now - period].value)) / state.usual_error
        oddness = min(oddness / 30.0 + size / spread / 8.0, 1e9)
        entry.trust = 1 / (1 + oddness * oddness)

        floor = _RESOLUTION * abs(value) + TINY
        if max(abs(error), state.day_error) > 10 * floor:  # a constant says nothing of errors
            _learn_weights(state, error, ratio, time % period * HOURS // period)
            _learn_spread(state, ratio, value == 0)
        compare_days(state, past, now, period, min(time // period, DAYS))

        # One spike must not inflate the usual error for weeks, but a run of them must.
        usual, rate = state.usual_error, max(0.006, min(1.6 / (state.seen + 1), 1.0))
        state.unsure = (spread - usual) / (spread + usual)
        state.surprises += 0.02 * ((size > 6 * usual) - state.surprises)
        ceiling = 6 * usual * math.exp(50 * state.surprises) if state.seen > 6 else math.inf
        state.last_error += 0.84 * (size - state.last_error)
        state.day_error += max(0.06, rate) * (min(size, 10 * ceiling) - state.day_error)
        usual += rate * (min(size, ceiling) - usual)
        state.usual_error = max(min(usual, 3 * state.day_error), floor)
        state.usual_offset += rate * (min(abs(offset), 10 * usual) - state.usual_offset)
        state.level += 0.065 * (entry.value - state.level)
        if time >= period:
            state.recent_offset += 0.1 * (offset - state.recent_offset)
            state.lasting_offset += 0.035 * (offset - state.lasting_offset)
        state.missing = state.doubt = 0.0


@compiled
def _learn_weights(state: Record, error: float, ratio: float, hour: int) -> None:
    """A Kalman step under heavy-tailed noise, and a gradient step for this hour's own weights.

    The covariance drifts back to the prior, so it can neither vanish nor blow up.
    """
    signals, gains, covariance = state.signals, state.gains, state.covariance
    variance = 3.0 * (state.noise * state.noise + state.doubt) * (1 + ratio * ratio / 4.4)
    variance += state.leverage
    energy = 0.0
    for row in range(SIGNALS):
        share = gains[row] / variance
        state.weights[row] += share * error
        for other in range(SIGNALS):
            covariance[row, other] = (1 - 0.015) * (covariance[row, other] - share * gains[other])
        covariance[row, row] += 0.015 * PRIOR_VARIANCE[row]
        energy += PRIOR_VARIANCE[row] * signals[row] * signals[row]
    push = error / (1.2 * variance + energy)
    for row in range(SIGNALS):
        step = push * PRIOR_VARIANCE[row] * signals[row]
        state.hour_weights[hour, row] += step - 0.01 * state.hour_weights[hour, row]
        state.hour_weights[(hour + 1) % HOURS, row] += 0.48 * step
        state.hour_weights[hour - 1, row] += 0.48 * step


@compiled
def _learn_spread(state: Record, ratio: float, is_zero: bool) -> None:
    """Move the hints' weights towards a mean |ratio| of 1, and each quantile towards its level."""
    push = max(0.07 / (1 + state.seen / 200), 0.01) * (min(abs(ratio), 4.4) - 1)
    push *= state.noise / state.spread / state.spread
    for hint in range(HINTS):
        weight = state.hint_weights[hint]
        weight *= 1 + push * weight * state.hints[hint]
        state.hint_weights[hint] = min(max(weight, 0.01), 3.0)
    rate, lowest = max(1 / (state.seen + 300.0), 0.001), -math.inf
    for row in range(SAMPLES):
        quantile = state.quantiles[row]
        # Zero hides how far below zero the value would have been.
        hidden = is_zero and not state.signed and quantile <= ratio
        below = QUANTILES[row] < quantile if hidden else ratio < quantile
        quantile += rate * QUANTILE_STEPS[row] * ((row + 0.5) / SAMPLES - below)
        state.quantiles[row] = max(quantile, lowest)
        lowest = state.quantiles[row]


@compiled
def skip(states: Records, pasts: Records, now: int) -> None:
    """Fill a gap with the forecast, and carry its doubt forward.

    Errors are taken to persist as in an AR(1) whose long-run size is the usual offset.
    """
    for column in range(len(states)):
        state, entry = states[column], pasts[column, now]
        entry.value, entry.error, entry.excess, entry.trust = state.centre, 0.0, 0.0, 0.05
        fresh = state.usual_error / max(1.2 * state.usual_offset, state.usual_error)
        persistence = 1 - fresh * fresh if state.seen > 24 else 0.9
        state.doubt = persistence * (state.doubt + 1.0 * state.noise * state.noise)
        state.missing += 1
        state.shock = 0.0
