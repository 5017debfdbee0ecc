"""What happened next at the earlier times that most resemble now.

Signals, guesses, hints and traits are numbered as in the tables of `priors.py`.
"""

import math

import numpy as np

from forebandit.arrays import Floats
from forebandit.forecast.seasonal.memory import DAYS, TINY, Record, Records, within
from forebandit.forecast.seasonal.priors import ATTENTION, TRAITS
from forebandit.jit import inner
from forebandit.models.linalg import decay

REACH = 4  # steps either side of the same time of day at which neighbours are sought
_NEIGHBOUR_DAYS = 14
_RUN = 2 * REACH + 4  # values that one day's neighbours read
_SHIFTS = np.tile(np.arange(-REACH, _RUN - REACH, dtype=np.float64), _NEIGHBOUR_DAYS + 2)
_NEARNESS, _SAME_TIME = (_SHIFTS <= REACH) / (_SHIFTS**2 + 0.88), 1.0 * (_SHIFTS == 0)
_DAY = np.arange(float(DAYS))
_RECENCY = np.exp(-0.046 * (_DAY + 1))
_CALENDAR = np.array([_DAY % 7 == 6, _DAY % 7 % 5 == 0, np.log(_DAY + 1)])
_LIKENESSES = 6  # the first traits; the rest come from the calendar
_PACES = np.where(np.arange(TRAITS) < _LIKENESSES, 100.0, 1.0)
_MOST_ATTENTION = np.where(np.arange(TRAITS) < _LIKENESSES, 0.25 * ATTENTION, 5.0)

# What lies a day apart is first copied side by side into these rows, so that loops vectorise.
# All forecasters can share them, as compiled code holds the GIL and leaves nothing here.
WORK = np.zeros((8, len(_SHIFTS)))


@inner
def weigh_days(
    state: Record, past: Records, now: int, period: int, days: int, work: Floats
) -> None:
    """Give each earlier day its share, and set the signals and hints that the profile makes."""
    signals, hints, shares, traits = state.signals, state.hints, state.shares, state.traits
    values, changes, laters, logits = work[0], work[1], work[2], work[3]
    trusts, unlike_next, unlike_later, likings = work[4], work[5], work[6], work[7]
    usual, attention = state.usual_error, state.attention
    everyday = everyday_value = everyday_change = hour_error = 0.0
    weekly = weekly_value = weekly_change = weekly_after = 0.0
    for trait in range(_LIKENESSES, TRAITS):  # the other days have theirs already
        traits[days - 1, trait] = _CALENDAR[trait - _LIKENESSES, days - 1]
    for day in range(days):
        near = past[now - (day + 1) * period - 1 :]
        value, trust, logit = near[1].value, near[1].trust, state.affinity[day]
        change, later = value - near[0].value, near[2].value + near[3].value - 2 * value
        weight = _RECENCY[day] * trust
        everyday += weight
        everyday_value += weight * value
        everyday_change += weight * change
        hour_error += weight * (abs(near[0].error) + 1.3 * abs(near[1].error) + abs(near[2].error))
        for trait in (0, 1, 2, 3, 6, 7, 8):
            logit += attention[trait] * traits[day, trait]
        values[day], changes[day], laters[day] = value, change, later
        logits[day], trusts[day] = logit, trust
    for day in range(6, days, 7):
        weight = _RECENCY[day] * trusts[day]
        weekly += weight
        weekly_value += weight * values[day]
        weekly_change += weight * changes[day]
        weekly_after += weight * laters[day]

    has_week = 1.0 if days >= 7 else 0.0
    weekly += 1 - has_week
    on_next, on_later, total = attention[4], attention[5], 0.0
    for day in range(-(-days // 8) * 8):  # whole vectors; what lies past the last day is not used
        apart = abs(changes[day] - weekly_change / weekly)
        apart += 0.75 * abs(values[day] - weekly_value / weekly)
        unlike_next[day] = first = has_week * apart / (apart + 24.0 * usual)
        apart = abs(laters[day] - weekly_after / weekly)
        unlike_later[day] = second = has_week * apart / (apart + 42.0 * usual)
        likings[day] = trusts[day] * decay(-logits[day] - on_next * first - on_later * second)
    after = coming = last = second = third = 0.0
    for day in range(days):
        near = past[now - (day + 1) * period - 3 :]
        traits[day, 4], traits[day, 5] = unlike_next[day], unlike_later[day]
        shares[day] = share = likings[day] + TINY
        total += share
        after += share * near[4].value
        coming += share * near[3].value
        last += share * near[2].value
        second += share * near[1].value
        third += share * near[0].value

    coming, last = coming / total, last / total
    fewness = disagreement = 0.0
    for day in range(days):
        shares[day] = share = shares[day] / total
        pull = share * (values[day] - coming - 0.79 * (values[day] - changes[day] - last))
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
def weigh_neighbours(
    state: Record, past: Records, now: int, period: int, days: int, work: Floats
) -> None:
    """Average the changes after similar runs of three values, near this time of day.

    This catches a day that runs early or late, as weekends do.
    """
    latest, before = past[now - 1].value, past[now - 2].value
    rise, earlier_rise = latest - before, before - past[now - 3].value
    expected, width = state.signals[0], 4.2 * state.usual_error
    values, likings, ages = work[0], work[1], min(days, _NEIGHBOUR_DAYS) + 1
    for age in range(ages):
        liking = math.sqrt(days * state.shares[age - 1] + 0.02) if age else 1.5
        run, seen = past[now - age * period - REACH - 3 :], age * period + REACH + 3
        own_values, own_likings = values[age * _RUN :], likings[age * _RUN :]
        for step in range(_RUN):
            own_values[step] = run[step].value if step < seen else 0.0
            own_likings[step] = liking * run[step].trust if step < seen else 0.0
    total, same_time, change, disagreement = TINY, 0.0, 0.0, 0.0
    for at in range(ages * _RUN - 3):
        third, second, last = values[at], values[at + 1], values[at + 2]
        apart = 0.42 * abs(last - latest) + abs(last - second - rise)
        apart += 0.38 * abs(second - third - earlier_rise)
        closeness = width / (width + apart)
        closeness *= closeness
        weight = likings[at + 3] * _NEARNESS[at] * closeness * closeness
        departure = values[at + 3] - last - expected
        total += weight
        same_time += weight * _SAME_TIME[at]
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
        step, own = within(push * state.pulls[day], 0.1), traits[day]
        for trait in range(TRAITS):
            learned = attention[trait] + step * own[trait] * _PACES[trait]
            learned = learned if learned > -25.0 else -25.0
            most = _MOST_ATTENTION[trait]
            attention[trait] = learned if learned < most else most
    first = second = third = fourth = 0.0
    for day in range(days):
        near, own = past[now - (day + 1) * period - 1 :], traits[day]
        values_apart = abs(value - near[1].value)
        changes_apart = abs(change - near[1].value + near[0].value)
        changes_apart /= changes_apart + 8.3 * usual
        own[0] = values_apart / (values_apart + 13.0 * usual)
        own[1] += 0.75 * (changes_apart - own[1])
        own[2] += 0.16 * (own[0] - own[2])
        own[3] += 0.14 * (changes_apart - own[3])
        first, second, third, fourth = (
            first + own[0],
            second + own[1],
            third + own[2],
            fourth + own[3],
        )
    for trait, summed in enumerate((first, second, third, fourth)):
        traits[days, trait] = summed / max(days, 1)  # the next day to come starts as an average one
