"""What one more value, or a gap, teaches the default forecaster."""

import math

from forebandit.arrays import Floats
from forebandit.forecast.quantiles import SAMPLES
from forebandit.forecast.seasonal.analogs import compare_days
from forebandit.forecast.seasonal.memory import DAYS, HOURS, TINY, Record, Records, within
from forebandit.forecast.seasonal.priors import (
    GUESSES,
    HINTS,
    PRIOR_VARIANCE,
    QUANTILE_STEPS,
    QUANTILES,
    SIGNALS,
)
from forebandit.jit import direct, inner

_RESOLUTION = 1e-12  # errors below this share of the value are rounding


@direct
def turns_negative(states: Records, row: Floats) -> bool:
    """Whether any dimension has its first negative value."""
    turns = False
    for column in range(len(states)):
        turns |= row[column] < 0 and not states[column].signed
    return turns


@direct
def learn(states: Records, pasts: Records, row: Floats, now: int, time: int, period: int) -> bool:
    """Take the values of period `time`, and say whether part of one was held back as a spike."""
    held_back = False
    for column in range(len(states)):
        state, past = states[column], pasts[column]
        value = row[column] if state.signed else row[column] ** (1 / 3)
        error, spread = value - state.centre, state.spread
        ratio = within(error / spread, 1e9)
        state.seen += 1
        state.shock = ratio / math.sqrt(1 + ratio * ratio)

        # An outlier is believed as far as it has a precedent one step, day or week before.
        sign, limit = math.copysign(1.0, error), 6.6 * spread + state.announced
        for lag in (1, period, 7 * period):
            precedent = sign * (past[now - lag].error + past[now - lag].excess)
            if precedent > 3 * spread or sign * past[now - lag].excess > 0:
                limit = max(limit, 2 * precedent)
        size = min(abs(error), limit)
        entry = past[now]
        entry.error, entry.excess = sign * size, error - sign * size
        entry.value = state.centre + entry.error if entry.excess else value
        held_back |= entry.excess != 0
        oddness = min(abs(entry.value - state.profile), abs(entry.value - past[now - period].value))
        oddness /= state.usual_error if state.seen > 6 else spread
        oddness = min(oddness / 42.0 + size / spread / 8.5, 1e9)
        entry.trust = min(1 / (1 + oddness * oddness), 10 * past[now - 1].trust)
        if period > 2 and size > 3 * spread:
            _notice_habit(past, now, period, size / 2)

        floor = _RESOLUTION * abs(value) + TINY
        if max(abs(error), state.day_error) > 10 * floor:  # a constant says nothing of errors
            _learn_centre(state, value, time % period * HOURS // period)
            _learn_spread(state, ratio, value == 0)
        compare_days(state, past, now, period, min(time // period, DAYS))
        state.lowest = min(state.lowest, max(entry.value, value))
        state.highest = max(state.highest, min(entry.value, value))
        _update_averages(state, entry.value, size, floor, time >= period)
        state.missing = state.doubt = 0.0
    return held_back


@inner
def _notice_habit(past: Records, now: int, period: int, near: float) -> None:
    """Trust a surprise that came on the last two days too, such as a new daily job.

    The days without it are no guide to this time of day any more.
    """
    value = past[now].value
    if abs(value - past[now - period].value) + abs(value - past[now - 2 * period].value) < near:
        past[now].trust = 1.0
        for day in range(3, DAYS + 1):
            earlier = past[now - day * period]
            earlier.trust *= 0.3 if abs(value - earlier.value) > near else 1.0


@inner
def _update_averages(
    state: Record, value: float, size: float, floor: float, has_days: bool
) -> None:
    """One spike must not move these for weeks, but a run of them must: hence the rising ceiling."""
    offset = value - state.profile
    usual, rate = state.usual_error, max(0.0041, min(1.6 / (state.seen + 1), 1.0))
    state.unsure = (state.spread - usual) / (state.spread + usual)
    state.surprises += 0.02 * ((size > 6 * usual) - state.surprises)
    ceiling = 6 * usual * math.exp(300 * state.surprises**2) if state.seen > 6 else math.inf
    state.last_error += 0.86 * (size - state.last_error)
    state.day_error += max(0.063, rate) * (min(size, 10 * ceiling) - state.day_error)
    usual += rate * (min(size, ceiling) - usual)
    state.usual_error = max(min(usual, 3 * state.day_error), floor)
    state.usual_offset += rate * (min(abs(offset), 10 * usual) - state.usual_offset)
    moved, state.last_offset = abs(offset - state.last_offset), offset
    if not state.missing:
        state.offset_change += rate * (min(moved, 10 * usual) - state.offset_change)
    state.level += within(0.12 * (value - state.level), ceiling)
    if has_days:
        state.recent_offset += within(0.088 * (offset - state.recent_offset), ceiling)
        state.lasting_offset += within(0.028 * (offset - state.lasting_offset), ceiling)
        departure = value - state.average_day
        state.departure += within(0.15 * (departure - state.departure), ceiling)


@inner
def _learn_centre(state: Record, value: float, hour: int) -> None:
    """Score the guesses, and take a Kalman step under heavy-tailed noise in each regression.

    A covariance drifts back to the prior, so it can neither vanish nor blow up.
    """
    scale = state.spread + 0.14 * abs(value - state.centre)
    for guess in range(GUESSES):
        loss = min(abs(value - state.guesses[guess]) / scale, 6.0)
        state.losses[guess] += 0.06 * (loss - state.losses[guess])
    signals, gains, covariance = state.signals, state.gains, state.covariance
    noise = state.noise * state.noise + state.doubt
    error = variance = 0.0
    for model in (1, 0):  # the hour weights below go on with the error and variance of model 0
        error, leverage = value - state.guesses[model], state.leverage[model]
        unexplained = max(noise / (noise + 0.11 * leverage), 1e-4)
        variance = 3.3 * noise + 0.7 * unexplained * error * error + leverage
        drift = 0.0015 if model else 0.027
        for row in range(SIGNALS):
            share = gains[model, row] / variance
            state.weights[model, row] += share * error
            for other in range(SIGNALS):
                narrowed = covariance[model, row, other] - share * gains[model, other]
                covariance[model, row, other] = (1 - drift) * narrowed
            covariance[model, row, row] += drift * PRIOR_VARIANCE[row]
    variance *= 0.83
    for row in range(SIGNALS):
        variance += PRIOR_VARIANCE[row] * signals[row] * signals[row]
    for row in range(SIGNALS):
        step = error * PRIOR_VARIANCE[row] * signals[row] / variance
        state.hour_weights[hour, row] += step - 0.011 * state.hour_weights[hour, row]
        state.hour_weights[(hour + 1) % HOURS, row] += 0.48 * step
        state.hour_weights[hour - 1, row] += 0.48 * step


@inner
def _learn_spread(state: Record, ratio: float, is_zero: bool) -> None:
    """Move the hints' weights towards a mean |ratio| of 1, and each quantile towards its level."""
    push = max(0.065 / (1 + state.seen / 200), 0.01) * (min(abs(ratio), 4.4) - 1)
    push *= state.noise / state.spread / state.spread
    for hint in range(HINTS):
        weight = state.hint_weights[hint]
        weight *= 1 + push * weight * state.hints[hint]
        state.hint_weights[hint] = min(max(weight, 0.01), 3.0)
    state.misfit += 0.03 * (min(abs(ratio), 3.0) - state.misfit)
    rate, lowest = max(1 / (state.seen + 420.0), 0.001), -math.inf
    for row in range(SAMPLES):
        quantile = state.quantiles[row]
        # Zero hides how far below zero the value would have been.
        hidden = is_zero and not state.signed and quantile <= ratio
        below = QUANTILES[row] < quantile if hidden else ratio < quantile
        quantile += rate * QUANTILE_STEPS[row] * ((row + 0.5) / SAMPLES - below)
        state.quantiles[row] = max(quantile, lowest)
        lowest = state.quantiles[row]


@direct
def skip(states: Records, pasts: Records, now: int) -> None:
    """Fill a gap with the forecast, and carry its doubt forward.

    Errors are taken to persist as far as one offset from the profile predicts the next.
    """
    for column in range(len(states)):
        state, entry = states[column], pasts[column, now]
        entry.value, entry.error, entry.excess, entry.trust = state.centre, 0.0, 0.0, 0.05
        fresh = state.offset_change / (state.usual_offset + TINY)
        correlation = min(max(1 - fresh * fresh / 2, 0.0), 0.99) if state.seen > 12 else 0.9
        state.doubt = correlation**0.6 * (state.doubt + 1.8 * correlation * state.noise**2)
        state.missing += 1
        state.shock = 0.0
