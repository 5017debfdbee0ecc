"""Vowpal Wabbit's dsjson: one event a line."""

import math
from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from forebandit.errors import InputError
from forebandit.sources.logs.features import Collector, as_fields
from forebandit.sources.logs.log import Log, as_arms, check_arm_count, checked, left_out, offers

_RETRY = 100  # lines with other actions, before those are kept instead

# The actions of an event, by their tags or else their numbers, and whether each is on offer.
_Menu = tuple[tuple[str | int, ...], frozenset[int]]


class _Parser:
    """Most of a line is its actions, which are seldom new, so those of a recent line are kept."""

    def __init__(self) -> None:
        self._spelled, self._tags, self._wait = b"\n", tuple[Any, ...](), 0

    def __call__(self, line: bytes) -> tuple[Any, tuple[Any, ...]]:
        """The event, and the tags of its actions."""
        before, found, after = line.partition(self._spelled)
        event = from_json(before + b'"_multi":0' + after if found else line)
        if event.get("_label_cost") is None:
            return event, ()
        actions = event["c"].get("_multi")
        if found and actions == 0:
            return event, self._tags
        tags = tuple([action.get("_tag") for action in actions or ()])
        self._wait -= 1
        if self._wait < 0:
            self._spelled, self._tags, self._wait = b'"_multi":' + to_json(actions), tags, _RETRY
        return event, tags


def _menu(event: dict[str, Any], tags: tuple[Any, ...]) -> _Menu:
    ranked = event.get("a") or ()
    if not tags:
        check_arm_count(count := max(ranked, default=0))
        return tuple(range(1, count + 1)), frozenset(ranked)
    return tags, frozenset(ranked)


def _label(event: dict[str, Any]) -> tuple[int, float, float] | None:
    """The action, counted from 1, its cost and its probability."""
    if "_outcomes" in event or "_label_ca" in event:
        raise InputError("it is a slate or a continuous action; only plain cb events can be read")
    if event.get("_label_cost") is None or event.get("_skipLearn"):
        return None
    ranked, index = event.get("a") or [], event.get("_labelIndex")
    # Vowpal Wabbit attaches the label by its index, and only then looks at the action.
    action = index + 1 if index is not None else event.get("_label_Action") or ranked[0]
    if event.get("_label_Action", action) != action:
        raise InputError(
            f"_label_Action is {event['_label_Action']!r:.20} and _labelIndex is {index}; the "
            "first counts from 1 and the second from 0, so correct one of them"
        )
    probability = event.get("_label_probability")
    if probability is None:
        known = action in ranked and event.get("p")
        probability = event["p"][ranked.index(action)] if known else math.nan
    return action, float(event["_label_cost"]), float(probability)


def read_dsjson(lines: Iterable[bytes], hash_width: int | None) -> Log:
    collector, menus, drops = Collector(), dict[_Menu, int](), set[float]()
    rows = array("d")  # for each event: its line, menu, action, cost and probability
    parse, skipped = _Parser(), 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            event, tags = parse(line)
            if (label := _label(event)) is None:
                skipped += 1
                continue
            menu = _menu(event, tags)
            if not 1 <= label[0] <= len(menu[0]) or (menu[1] and label[0] not in menu[1]):
                raise InputError(f"the action {label[0]} is not among those in 'a' and '_multi'")
            rows.fromlist([number, menus.setdefault(menu, len(menus)), *label])
            collector.add(event["c"])
            drops.add(event.get("pdrop") or 0.0)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from error
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise InputError(
                f"line {number} is not a dsjson event ({error!s:.80}); each line needs one JSON "
                "object with a, c and, as numbers, _label_cost, _label_probability and _labelIndex"
            ) from error
    if len(drops) > 1:
        raise InputError(
            "its events were dropped at different rates (pdrop), so they are not a fair sample; "
            "keep a stretch with one rate"
        )
    features = collector.features()
    table = np.asarray(rows).reshape(-1, 5)
    numbers, menu_of, actions = table[:, :3].astype(np.int64).T
    if not (finite := np.isfinite(features.values)).all():
        line = numbers[features.rows[finite.argmin()]]
        raise InputError(f"line {line} has a feature that is not finite; correct or remove it")

    # Tags name the arms only if they tell every event's actions apart.
    named = all(
        len(set(tags)) == len(tags) and all(isinstance(tag, str) for tag in tags)
        for tags, _ in menus
    )
    places: dict[str, int] = {}
    listed = []
    for tags, _ in menus:
        names = map(str, tags if named else range(1, len(tags) + 1))
        listed.append([places.setdefault(name, len(places)) for name in names])
    check_arm_count(len(places))
    starts = np.cumsum([0, *map(len, listed)])
    flat = np.array([place for menu in listed for place in menu], np.int64)
    on_offer = [not a or i + 1 in a for tags, a in menus for i in range(len(tags))]
    owners = np.repeat(np.arange(len(menus)), np.diff(starts))
    offered = offers(owners[on_offer], flat[on_offer], len(menus), len(places))

    fields, hash_width = as_fields([features], hash_width)
    log = Log(
        arms=tuple(as_arms(list(places))),
        chosen=flat[starts[menu_of] + actions - 1],
        rewards=0.0 - table[:, 3],
        probabilities=table[:, 4].copy(),
        fields=fields,
        offered=None if offered is None else offered[menu_of],
        hash_width=hash_width,
        numbered=not named,
        notes=(
            "Rewards are minus the logged costs.",
            *["With no _tag to name it, an arm is a place in each event's list."] * (not named),
            *left_out(skipped, "without a cost or marked _skipLearn"),
        ),
    )
    return checked(log, lambda row: f"line {numbers[row]}")
