"""Samples as a source gives them, and the choice among several series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from forebandit.arrays import Floats, Ints
from forebandit.errors import InputError
from forebandit.sources.text import counted, listed, quoted


@dataclass
class Samples:
    """One series in the source's order. Times are UTC microseconds; NaN is a missing value."""

    name: str
    times: Ints
    values: Floats
    stamped: str = "start"  # which end of its interval a sample's time names
    interval: int | None = None  # microseconds between samples, where the source says
    reading: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def choose(series: Sequence[Sequence[str]], wanted: str | None, source: str) -> list[int]:
    """Which series `wanted` means. Each has its full name first, then any shorter ones.

    Only a pattern with `*` gives more than one.
    """
    names = [spellings[0] for spellings in series]
    if wanted is None and len(series) == 1:
        return [0]
    found = list(range(len(series)))
    if wanted is not None:
        folded = wanted.strip().casefold()
        found = [at for at, name in enumerate(names) if name == wanted] or [
            at
            for at, spellings in enumerate(series)
            if folded in (spelling.casefold() for spelling in spellings)
        ]
        if len(found) == 1:
            return found
        if not found and "*" in wanted:
            found = [at for at, name in enumerate(names) if matches(name, wanted)]
            if found:
                return found
    if not found:
        raise InputError(
            f"{source} has no column or series {quoted(wanted)}; "
            f"give --column one of {listed(names)}"
        )
    raise InputError(
        f"{source} holds {len(found):,} series{f' called {quoted(wanted)}' if wanted else ''}; "
        f"give --column one of {listed((names[at] for at in found), 100)}, "
        "or a pattern with * to add several up"
    )


def matches(name: str, pattern: str) -> bool:
    """Whether `name` fits `pattern`, in any letter case. Only `*` is special."""
    first, *rest = map(re.escape, pattern.strip().split("*"))
    # Each inner part takes its first match for good, so that many stars cost no more than one.
    inner = "".join(f"(?>.*?{part})" for part in rest[:-1])
    expression = first + inner + (f".*{rest[-1]}" if rest else "")
    return re.fullmatch(expression, name, re.IGNORECASE | re.DOTALL) is not None


def add_up(parts: list[Samples], name: str | None) -> Samples:
    """The total at each time, over the series that have a value then, as PromQL's `sum` gives."""
    if len(parts) == 1:
        return parts[0]
    frame = pl.concat(
        pl.DataFrame({"time": part.times, "value": part.values})
        .filter(pl.col("value").is_finite())
        .group_by("time")
        .mean()
        for part in parts
    ).sort("time", maintain_order=True)
    times, first, counts = np.unique(
        frame["time"].to_numpy(), return_index=True, return_counts=True
    )
    if np.count_nonzero(np.diff(_owners(parts, times[counts == 1]))) > len(times) / 4:
        raise InputError(
            f"the series that match {quoted(name)} are sampled at different times, so they cannot "
            "be added up; give --column one of them, or export their total"
        )
    values = np.add.reduceat(frame["value"].to_numpy(), first) if len(first) else np.empty(0)
    total = Samples(str(name), times, values, parts[0].stamped, parts[0].interval)
    total.reading["Total of"] = listed(part.name for part in parts)
    if short := int((counts < len(parts)).sum()):
        total.notes.append(
            f"at {counted(short, 'time')} some of the {len(parts):,} series have no value; "
            "the total there is of the others"
        )
    return total


def _owners(parts: list[Samples], times: Ints) -> Ints:
    """Which series has a value at each of `times`. Series that take turns cannot be added."""
    owners = np.zeros(len(times), np.int64)
    for index, part in enumerate(parts):
        owners[np.isin(times, part.times[np.isfinite(part.values)])] = index
    return owners
