"""From signals and hints to the coming period's distribution."""

import math

from forebandit.arrays import Floats
from forebandit.forecast.quantiles import SAMPLES
from forebandit.forecast.seasonal.analogs import weigh_days, weigh_neighbours
from forebandit.forecast.seasonal.memory import DAYS, HINTS, HOURS, SIGNALS, Records
from forebandit.jit import compiled


@compiled
def forecast(states: Records, pasts: Records, now: int, time: int, period: int) -> None:
    """Set each dimension's centre and spread for period `time`, which is at `now` in its past."""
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
        if days:
            weigh_days(state, past, now, period, days)
            weigh_neighbours(state, past, now, period, days)
            signals[13] = last.error
            signals[14] = last.error * state.unsure
            signals[15] = past[now - period].error
        signals[18] = min(max(last.excess, -abs(last.error)), abs(last.error))
        signals[19] = state.level - last.value
        signals[20] = 0.0 if days else last.value - past[now - 2].value
        signals[21] = usual * (shocks - state.shock) / max(width - 1, 1)
        hints[0] = state.last_error
        hints[1] = usual if days else 3.2 * usual
        hints[6] = state.day_error

        change = leverage = 0.0
        for row in range(SIGNALS):
            gain = 0.0
            for other in range(SIGNALS):
                gain += state.covariance[row, other] * signals[other]
            state.gains[row] = gain
            leverage += gain * signals[row]
            change += (state.weights[row] + state.hour_weights[hour, row]) * signals[row]
        noise = 0.1 * abs(last.value) * 0.25 ** min(state.seen, 30.0)  # a guess, until errors come
        for hint in range(HINTS):
            noise += state.hint_weights[hint] * hints[hint]
        # Far into a gap the regression would feed on its own output, and could run away.
        fade = min(max(state.missing / max(period, 24) - 1, 0.0), 1.0)
        centre = (1 - fade) * (last.value + change) + fade * state.profile
        state.centre = centre if state.signed else max(centre, 0.0)
        state.noise, state.leverage = noise, abs(leverage)
        state.spread = math.sqrt(noise * noise + 0.24 * state.leverage + state.doubt)


@compiled
def draw(states: Records, out: Floats) -> None:
    """Write each dimension's quantiles, in the series' units, and then its median."""
    for column in range(len(states)):
        state = states[column]
        for row in range(SAMPLES):
            value = state.centre + state.spread * state.quantiles[row]
            out[row, column] = value if state.signed else max(value * value * value, 0.0)
        out[SAMPLES, column] = (out[SAMPLES // 2 - 1, column] + out[SAMPLES // 2, column]) / 2
