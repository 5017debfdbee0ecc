"""From signals and hints to the coming period's distribution."""

import math

from forebandit.arrays import Floats
from forebandit.forecast.seasonal.analogs import WORK, weigh_days, weigh_neighbours
from forebandit.forecast.seasonal.memory import DAYS, HOURS, Record, Records, within
from forebandit.forecast.seasonal.priors import GUESSES, HANDICAPS, HINTS, SIGNALS
from forebandit.jit import direct, inner


def forecast(states: Records, pasts: Records, now: int, time: int, period: int) -> None:
    """Set each dimension's centre and spread for period `time`, which is at `now` in its past."""
    _forecast(states, pasts, now, time, period, WORK)


@direct
def _forecast(
    states: Records, pasts: Records, now: int, time: int, period: int, work: Floats
) -> None:
    """Signals, guesses and hints are numbered as in the tables of `priors.py`."""
    days, hour, width = min(time // period, DAYS), time % period * HOURS // period, len(states)
    shocks = 0.0
    for column in range(width):
        shocks += states[column].shock
    for column in range(width):
        state, past = states[column], pasts[column]
        signals, hints, usual, last = state.signals, state.hints, state.usual_error, past[now - 1]
        # With one or two steps a day, the steps after "a day ago" are still to come.
        past[now].value = past[now + 1].value = state.profile = last.value
        past[now].error = last.error
        for guess in range(GUESSES):
            state.guesses[guess] = last.value
        state.guesses[3] = state.level
        if days:
            weigh_days(state, past, now, period, days, work)
            weigh_neighbours(state, past, now, period, days, work)
            signals[13] = last.error
            signals[14] = last.error * state.unsure
            signals[15] = past[now - period].error * past[now - period].trust
        signals[18] = within(last.excess, abs(last.error))
        signals[19] = state.level - last.value
        signals[20] = 0.0 if days else last.value - past[now - 2].value
        signals[21] = 0.0 if days else (past[now - time].value - last.value) / (period - time + 1)
        signals[22] = usual * (shocks - state.shock) / max(width - 1, 1)
        hints[0] = state.last_error
        hints[1] = usual if days else 2.6 * usual
        hints[6] = state.day_error

        # Until there are errors, their size can only be guessed from the value's.
        noise = 0.085 * abs(last.value) * 0.25**state.seen if state.seen < 20 else 0.0
        for hint in range(HINTS):
            noise += state.hint_weights[hint] * hints[hint]
        noise *= min(state.misfit / 0.68, 1.0) ** 3 + 0.01  # shrink fast if far too large
        centre = _vote(state, hour, work)
        if state.missing:  # the regressions now feed on their own output, and could run away
            kept = min(max(1 - (state.missing / max(period, 24) - 1) / 20, 0.0), 1.0)
            centre = state.profile + kept * (centre - state.profile)
        span = state.highest - state.lowest
        centre = min(max(centre, state.lowest - 0.6 * span), state.highest + 0.6 * span)
        state.centre = centre if state.signed else max(centre, 0.0)
        state.noise, state.announced = noise, 0.0
        state.spread = math.sqrt(noise * noise + 0.38 * state.leverage[0] + state.doubt)


@inner
def _vote(state: Record, hour: int, work: Floats) -> float:
    """Finish the two regressions' guesses, and average all guesses by their recent errors."""
    signals = state.signals
    for model in range(2):
        change = leverage = 0.0
        covariance, gains = state.covariance[model], work[model]
        for row in range(SIGNALS):  # read by columns, as only the outer loop vectorises
            gain = 0.0
            for other in range(SIGNALS):
                gain += covariance[other, row] * signals[other]
            gains[row] = gain
        for row in range(SIGNALS):
            state.gains[model, row] = gain = gains[row]
            leverage += gain * signals[row]
            weight = state.weights[model, row] + (1 - model) * state.hour_weights[hour, row]
            change += weight * signals[row]
        state.guesses[model] += change
        state.leverage[model] = abs(leverage)
    total = mean = 0.0
    for guess in range(GUESSES):
        state.votes[guess] = vote = math.exp(-HANDICAPS[guess] - 15.0 * state.losses[guess])
        total += vote
        mean += vote * (state.guesses[guess] - state.profile)
    for guess in range(GUESSES):
        state.votes[guess] /= total
    return float(state.profile + mean / total)


@direct
def draw(states: Records, out: Floats) -> None:
    """Write a row of quantiles for each dimension, in the series' units."""
    for column in range(len(states)):
        state = states[column]
        centre, spread, signed, quantiles = (
            state.centre,
            state.spread,
            state.signed,
            state.quantiles,
        )
        for row in range(out.shape[1]):
            value = centre + spread * quantiles[row]
            out[column, row] = value if signed else max(value * value * value, 0.0)
