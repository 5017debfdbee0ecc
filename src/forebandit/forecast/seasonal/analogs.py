"""What happened next at the earlier times that most resemble now.

Signals, guesses, hints and traits are numbered as in the tables of `priors.py`.
"""

import math

import numpy as np

from forebandit.forecast.seasonal.memory import DAYS, TINY, Record, Records, within
from forebandit.forecast.seasonal.priors import ATTENTION, TRAITS
from forebandit.jit import inner

REACH = 4  # steps either side of the same time of day at which neighbours are sought
_NEIGHBOUR_DAYS = 14
_AGES = np.arange(1.0, DAYS + 1)
_RECENCY, _LOG_AGES = np.exp(-0.046 * _AGES), np.log(_AGES)


@inner
def weigh_days(state: Record, past: Records, now: int, period: int, days: int) -> None:
    """Give each earlier day its share, and set the signals and hints that the profile makes."""
    signals, hints, shares, traits = state.signals, state.hints, state.shares, state.traits
    usual = state.usual_error
    everyday = everyday_value = everyday_change = hour_error = 0.0
    weekly = weekly_value = weekly_change = weekly_after = 0.0
    for day in range(days):
        then = now - (day + 1) * period
        value, weight = past[then].value, _RECENCY[day] * past[then].trust
        change = value - past[then - 1].value
        everyday += weight
        everyday_value += weight * value
        everyday_change += weight * change
        hour_error += weight * (
            abs(past[then - 1].error) + 1.3 * abs(past[then].error) + abs(past[then + 1].error)
        )
        if day % 7 == 6:
            weekly += weight
            weekly_value += weight * value
            weekly_change += weight * change
            weekly_after += weight * (past[then + 1].value + past[then + 2].value - 2 * value)

    has_week = 1.0 if days >= 7 else 0.0
    weekly += 1 - has_week
    total = after = coming = last = second = third = 0.0
    for day in range(days):
        then = now - (day + 1) * period
        value, before, following = past[then].value, past[then - 1].value, past[then + 1].value
        apart = abs(value - before - weekly_change / weekly)
        apart += 0.75 * abs(value - weekly_value / weekly)
        traits[day, 4] = has_week * apart / (apart + 24.0 * usual)
        apart = abs(following + past[then + 2].value - 2 * value - weekly_after / weekly)
        traits[day, 5] = has_week * apart / (apart + 42.0 * usual)
        traits[day, 6] = day % 7 == 6
        traits[day, 7] = day % 7 % 5 == 0
        traits[day, 8] = _LOG_AGES[day]
        logit = state.affinity[day]
        for trait in range(TRAITS):
            logit += state.attention[trait] * traits[day, trait]
        shares[day] = share = math.exp(logit) * past[then].trust + TINY
        total += share
        after += share * following
        coming += share * value
        last += share * before
        second += share * past[then - 2].value
        third += share * past[then - 3].value

    coming, last = coming / total, last / total
    fewness = disagreement = 0.0
    for day in range(days):
        then = now - (day + 1) * period
        shares[day] = share = shares[day] / total
        pull = share * (past[then].value - coming - 0.79 * (past[then - 1].value - last))
        state.pulls[day] = pull
        disagreement += abs(pull)
        fewness += share * share

    latest = past[now - 1].value
    change, offset = coming - last, latest - last
    state.profile, state.average_day = coming, everyday_value / everyday
    state.guesses[4] = latest + everyday_change / everyday
    state.guesses[5] = state.average_day + state.departure
    state.guesses[6] = past[now - period].value
    signals[0] = change
    signals[1] = offset
    signals[2] = past[now - 2].value - second / total - offset
    signals[3] = past[now - 3].value - third / total - offset
    signals[4] = after / total - coming - change
    signals[5] = everyday_change / everyday - change
    signals[6] = has_week * (weekly_change / weekly - change)
    signals[7] = has_week * ((weekly_value - weekly_change) / weekly - last)
    signals[8] = state.recent_offset - offset
    signals[9] = state.lasting_offset
    signals[10] = (1 - state.signed) * offset * change / (abs(coming) + abs(last) + usual)
    signals[11] = fewness * (latest - past[now - 2].value)
    signals[12] = fewness * change
    hints[2] = hour_error / (3.5 * everyday) * (0.47 if days == 1 else 1.0)
    hints[3] = disagreement
    hints[5] = min(abs(offset), 9.3 * state.day_error)


@inner
def weigh_neighbours(state: Record, past: Records, now: int, period: int, days: int) -> None:
    """Average the changes after similar runs of three values, near this time of day.

    This catches a day that runs early or late, as weekends do.
    """
    latest, before = past[now - 1].value, past[now - 2].value
    rise, earlier_rise = latest - before, before - past[now - 3].value
    expected, width = state.signals[0], 4.2 * state.usual_error
    total, same_time, change, disagreement = TINY, 0.0, 0.0, 0.0
    for age in range(min(days, _NEIGHBOUR_DAYS) + 1):
        liking = math.sqrt(days * state.shares[age - 1] + 0.02) if age else 1.5
        for shift in range(-REACH, min(REACH + 1, age * period)):
            then = now - age * period + shift
            last, second = past[then - 1].value, past[then - 2].value
            apart = 0.42 * abs(last - latest) + abs(last - second - rise)
            apart += 0.38 * abs(second - past[then - 3].value - earlier_rise)
            closeness = width / (width + apart)
            closeness *= closeness
            weight = liking * past[then].trust * closeness * closeness / (shift * shift + 0.88)
            total += weight
            same_time += 0.0 if shift else weight
            departure = past[then].value - last - expected
            change += weight * departure
            disagreement += weight * abs(departure)
    state.signals[16] = change / total
    state.signals[17] = change / total * (1 - same_time / total)
    state.hints[4] = disagreement / total


@inner
def compare_days(state: Record, past: Records, now: int, period: int, days: int) -> None:
    """Learn which traits pointed to the right days, then note how like today each day is."""
    traits, attention, usual = state.traits, state.attention, state.usual_error
    value, push = past[now].value, 0.06 * state.shock / state.spread
    change = value - past[now - 1].value
    for day in range(days):
        step = within(push * state.pulls[day], 0.1)
        then = now - (day + 1) * period
        values_apart = abs(value - past[then].value)
        changes_apart = abs(change - past[then].value + past[then - 1].value)
        for trait in range(TRAITS):
            learned = attention[trait] + step * traits[day, trait] * (100.0 if trait < 6 else 1.0)
            attention[trait] = min(
                max(learned, -25.0), 0.25 * ATTENTION[trait] if trait < 6 else 5.0
            )
        traits[day, 0] = values_apart / (values_apart + 13.0 * usual)
        changes_apart /= changes_apart + 8.3 * usual
        traits[day, 1] += 0.75 * (changes_apart - traits[day, 1])
        traits[day, 2] += 0.16 * (traits[day, 0] - traits[day, 2])
        traits[day, 3] += 0.14 * (changes_apart - traits[day, 3])
        for trait in range(4):  # the next day to come into view starts as an average one
            traits[days, trait] += (traits[day, trait] - traits[days, trait]) / (day + 1)
