"""What happened next at the earlier times that most resemble now.

Signals, guesses, hints and traits are numbered as in the tables of `priors.py`. There is a lane for
each earlier day, and those from before the first value get no weight.
"""

import math

import numpy as np

from forebandit.forecast.seasonal.lanes import (
    Lanes,
    exp,
    gather,
    load,
    prepend,
    scatter,
    store,
    total,
)
from forebandit.forecast.seasonal.memory import DAYS, FIELDS, TINY, Record, Records, within
from forebandit.forecast.seasonal.priors import ATTENTION, TRAITS
from forebandit.jit import inner

REACH = 4  # steps either side of the same time of day at which neighbours are sought
_NEIGHBOUR_DAYS = 14
_WITH_TODAY = _NEIGHBOUR_DAYS + 1
_VALUE, _ERROR, _, _TRUST = range(FIELDS)
_DAY = np.arange(float(DAYS))
_RECENCY, _SAME_WEEKDAY = np.exp(-0.046 * (_DAY + 1)), 1.0 * (_DAY % 7 == 6)
_CALENDAR = np.array([_SAME_WEEKDAY, _DAY % 7 % 5 == 0, np.log(_DAY + 1)])
_LIKENESSES = 6  # the first traits; the rest come from the calendar
_PACES = np.where(np.arange(TRAITS) < _LIKENESSES, 100.0, 1.0)
_MOST_ATTENTION = np.where(np.arange(TRAITS) < _LIKENESSES, 0.25 * ATTENTION, 5.0)


@inner
def _earlier(past: Records, field: int, now: int, period: int) -> Lanes:
    return gather(past, (now - period) * FIELDS + field, -period * FIELDS, DAYS)


@inner
def _lately(past: Records, field: int, now: int, period: int) -> Lanes:
    return gather(past, now * FIELDS + field, -period * FIELDS, _WITH_TODAY)


@inner
def weigh_days(state: Record, past: Records, now: int, period: int, days: int) -> None:
    """Give each earlier day its share, and set the signals and hints that the profile makes."""
    signals, hints, traits, attention = state.signals, state.hints, state.traits, state.attention
    usual, seen = state.usual_error, min(max(days - load(_DAY, DAYS), 0), 1)
    value, trust = _earlier(past, _VALUE, now, period), _earlier(past, _TRUST, now, period)
    before = _earlier(past, _VALUE, now - 1, period)
    following = _earlier(past, _VALUE, now + 1, period)
    changes = value - before
    later = following + _earlier(past, _VALUE, now + 2, period) - 2 * value
    errors = abs(_earlier(past, _ERROR, now - 1, period))
    errors += 1.3 * abs(_earlier(past, _ERROR, now, period))
    errors += abs(_earlier(past, _ERROR, now + 1, period))

    everyday = seen * load(_RECENCY, DAYS) * trust
    weekly, has_week = everyday * load(_SAME_WEEKDAY, DAYS), 1.0 if days >= 7 else 0.0
    everyday /= total(everyday)
    weekly /= total(weekly) + (1 - has_week)
    weekly_value, weekly_change = total(weekly * value), total(weekly * changes)
    apart = abs(changes - weekly_change) + 0.75 * abs(value - weekly_value)
    unlike_next = has_week * apart / (apart + 24.0 * usual)
    apart = abs(later - total(weekly * later))
    unlike_later = has_week * apart / (apart + 42.0 * usual)
    scatter(traits, 4, TRAITS, unlike_next)
    scatter(traits, 5, TRAITS, unlike_later)
    logits = load(state.affinity, DAYS) + attention[4] * unlike_next + attention[5] * unlike_later
    for trait in range(4):
        logits += attention[trait] * gather(traits, trait, TRAITS, DAYS)
    for trait in range(_LIKENESSES, TRAITS):
        calendar = _CALENDAR[trait - _LIKENESSES]
        traits[days - 1, trait] = calendar[days - 1]  # the other days have theirs already
        logits += attention[trait] * load(calendar, DAYS)
    shares = seen * (exp(logits) * trust + TINY)
    shares /= total(shares)

    coming, last, fewness = total(shares * value), total(shares * before), total(shares * shares)
    pulls = shares * (value - coming - 0.79 * (before - last))
    store(state.shares, shares)
    store(state.pulls, pulls)
    second = total(shares * _earlier(past, _VALUE, now - 2, period))
    third = total(shares * _earlier(past, _VALUE, now - 3, period))
    latest, everyday_change = past[now - 1].value, total(everyday * changes)
    change, offset = coming - last, latest - last
    state.profile, state.average_day = coming, total(everyday * value)
    state.guesses[4] = latest + everyday_change
    state.guesses[5] = state.average_day + state.departure
    state.guesses[6] = past[now - period].value
    signals[0] = change
    signals[1] = offset
    signals[2] = past[now - 2].value - second - offset
    signals[3] = past[now - 3].value - third - offset
    signals[4] = total(shares * following) - coming - change
    signals[5] = everyday_change - change
    signals[6] = has_week * (weekly_change - change)
    signals[7] = has_week * (weekly_value - weekly_change - last)
    signals[8] = state.recent_offset - offset
    signals[9] = state.lasting_offset
    signals[10] = (1 - state.signed) * offset * change / (abs(coming) + abs(last) + usual)
    signals[11] = fewness * (latest - past[now - 2].value)
    signals[12] = fewness * change
    hints[2] = total(everyday * errors) / 3.5 * (0.47 if days == 1 else 1.0)
    hints[3] = total(abs(pulls))
    hints[5] = min(abs(offset), 9.3 * state.day_error)


@inner
def weigh_neighbours(state: Record, past: Records, now: int, period: int, days: int) -> None:
    """Average the changes after similar runs of three values, near this time of day.

    This catches a day that runs early or late, as weekends do. The first lane is today. Steps up to
    `REACH` from now are read, and get no weight.
    """
    latest, before = past[now - 1].value, past[now - 2].value
    rise, earlier_rise = latest - before, before - past[now - 3].value
    expected, width = state.signals[0], 4.2 * state.usual_error
    ages = load(_DAY, _WITH_TODAY)
    liking = prepend(1.5, math.sqrt(days * load(state.shares, _NEIGHBOUR_DAYS) + 0.02))
    liking *= min(max(days + 1 - ages, 0), 1)
    third = _lately(past, _VALUE, now - REACH - 3, period)
    second = _lately(past, _VALUE, now - REACH - 2, period)
    last = _lately(past, _VALUE, now - REACH - 1, period)
    weights = shifted = change = disagreement = 0 * ages
    for shift in range(-REACH, REACH + 1):
        apart = 0.42 * abs(last - latest) + abs(last - second - rise)
        apart += 0.38 * abs(second - third - earlier_rise)
        closeness = width / (width + apart)
        closeness *= closeness
        weight = liking * _lately(past, _TRUST, now + shift, period) * closeness * closeness
        weight *= min(max(ages * period - shift, 0), 1) * (1 / (shift * shift + 0.88))
        third, second, last = second, last, _lately(past, _VALUE, now + shift, period)
        departure = last - second - expected
        weights += weight
        shifted += weight * (shift != 0)
        change += weight * departure
        disagreement += weight * abs(departure)
    mass = total(weights) + TINY
    state.signals[16] = total(change) / mass
    state.signals[17] = state.signals[16] * ((total(shifted) + TINY) / mass)
    state.hints[4] = total(disagreement) / mass


@inner
def compare_days(state: Record, past: Records, now: int, period: int, days: int) -> None:
    """Learn which traits pointed to the right days, then note how like today each day is."""
    traits, usual, push = state.traits, state.usual_error, 0.06 * state.shock / state.spread
    attention = load(state.attention, TRAITS)
    for day in range(days):
        steps = within(push * state.pulls[day], 0.1) * load(_PACES, TRAITS)
        attention += steps * load(traits[day], TRAITS)
        attention = min(max(attention, -25.0), load(_MOST_ATTENTION, TRAITS))
    store(state.attention, attention)

    values = past[now].value - _earlier(past, _VALUE, now, period)
    changes = abs(values - (past[now - 1].value - _earlier(past, _VALUE, now - 1, period)))
    values = abs(values) / (abs(values) + 13.0 * usual)
    changes /= changes + 8.3 * usual
    seen = min(max(days - load(_DAY, DAYS), 0), 1)
    for trait, rate in enumerate((1.0, 0.75, 0.16, 0.14)):
        apart = gather(traits, trait, TRAITS, DAYS)
        apart += rate * seen * ((changes if trait % 2 else values) - apart)
        scatter(traits, trait, TRAITS, apart)
        # The next day to come into view starts as an average one.
        traits[days, trait] = total(seen * apart) / max(days, 1)
