"""From signals and hints to the coming period's distribution."""

import math

from forebandit.arrays import Floats
from forebandit.forecast.quantiles import SAMPLES
from forebandit.forecast.seasonal.analogs import weigh_days, weigh_neighbours
from forebandit.forecast.seasonal.lanes import exp, load, store, total
from forebandit.forecast.seasonal.memory import DAYS, HOURS, Record, Records, within
from forebandit.forecast.seasonal.priors import GUESSES, HANDICAPS, HINTS, SIGNALS
from forebandit.jit import direct, inner


@direct
def forecast(states: Records, pasts: Records, now: int, time: int, period: int) -> None:
    """Set each dimension's centre and spread for period `time`, which is at `now` in its past.

    Signals, guesses and hints are numbered as in the tables of `priors.py`.
    """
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
            weigh_days(state, past, now, period, days)
            weigh_neighbours(state, past, now, period, days)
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
        centre = _vote(state, hour)
        if state.missing:  # the regressions now feed on their own output, and could run away
            kept = min(max(1 - (state.missing / max(period, 24) - 1) / 20, 0.0), 1.0)
            centre = state.profile + kept * (centre - state.profile)
        span = state.highest - state.lowest
        centre = min(max(centre, state.lowest - 0.6 * span), state.highest + 0.6 * span)
        state.centre = centre if state.signed else max(centre, 0.0)
        state.noise, state.announced = noise, 0.0
        state.spread = math.sqrt(noise * noise + 0.38 * state.leverage[0] + state.doubt)


@inner
def _vote(state: Record, hour: int) -> float:
    """Finish the two regressions' guesses, and average all guesses by their recent errors."""
    signals = load(state.signals, SIGNALS)
    for model in range(2):
        gains = 0 * signals
        for row in range(SIGNALS):
            gains += state.signals[row] * load(state.covariance[model, row], SIGNALS)
        store(state.gains[model], gains)
        weights = load(state.weights[model], SIGNALS)
        weights += (1 - model) * load(state.hour_weights[hour], SIGNALS)
        state.guesses[model] += total(weights * signals)
        state.leverage[model] = abs(total(gains * signals))
    votes = exp(-15.0 * load(state.losses, GUESSES) - load(HANDICAPS, GUESSES))
    votes /= total(votes)
    store(state.votes, votes)
    return float(state.profile + total(votes * (load(state.guesses, GUESSES) - state.profile)))


@direct
def draw(states: Records, out: Floats) -> None:
    """Write a row of quantiles for each dimension, in the series' units."""
    for column in range(len(states)):
        state = states[column]
        values = state.centre + state.spread * load(state.quantiles, SAMPLES)
        store(out[column], values if state.signed else max(values * values * values, 0.0))
