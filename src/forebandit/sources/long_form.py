"""Tables that stack several series, with columns that say which series a row belongs to."""

import re

import numpy as np
import polars as pl

from forebandit.arrays import Ints
from forebandit.errors import InputError
from forebandit.sources.column import Column
from forebandit.sources.times import holds_clocks, holds_dates

MAX_SERIES = 10_000
_LABEL_NAME = re.compile(
    r"(series|metric|label|host|instance|node|pod|server|service|job|region|variable|_field|unique)"
    r"[ _]?(name|id)?|name",
    re.IGNORECASE,
)


def find_labels(
    columns: list[pl.Series], numeric: list[str], times: Ints, wanted: str | None
) -> list[str]:
    """The columns that tell series apart: by their heading, or as they tell equal times apart."""
    if len(columns) < 2:
        return []
    candidates = [
        cells
        for cells in columns
        if cells.name.casefold() not in ("value", (wanted or "").casefold())
        and (cells.name not in numeric or len(numeric) > 1)
        and not (holds_dates(cells) or holds_clocks(cells) or cells.null_count() == len(cells))
    ]
    labels = [cells for cells in candidates if _LABEL_NAME.fullmatch(cells.name)]
    rest = [cells for cells in candidates if not _LABEL_NAME.fullmatch(cells.name)]
    spacing = np.diff(times)
    if rest and not (len(spacing) and (spacing == spacing[0]).all() and spacing[0]):
        rest.sort(key=lambda cells: cells.name in numeric)
        keys = [pl.Series(times), *labels]
        distinct = _distinct(keys)
        for cells in rest:
            if cells.name in numeric and all(
                name == cells.name or name in (label.name for label in labels) for name in numeric
            ):
                continue  # the last column of numbers holds the values
            levels = cells.n_unique()
            if not 1 < levels <= len(times) // 2 + 1:
                continue
            if distinct < len(times) and (finer := _distinct([*keys, cells])) > 1.2 * distinct:
                # A label's levels each come at many times; a measurement's values do not.
                if cells.name not in numeric or (levels <= 2 * finer / distinct and _whole(cells)):
                    labels.append(cells)
                    keys, distinct = [*keys, cells], finer
            elif (
                cells.name not in numeric
                and not labels
                and distinct > 0.8 * len(times)
                and _take_turns(cells, times, levels)
            ):
                labels.append(cells)
    return [cells.name for cells in labels]


def _distinct(keys: list[pl.Series]) -> int:
    return pl.DataFrame({str(at): cells for at, cells in enumerate(keys)}).n_unique()


def _whole(cells: pl.Series) -> bool:
    return bool((cells.cast(pl.Float64, strict=False) % 1 == 0).fill_null(False).all())


def _take_turns(cells: pl.Series, times: Ints, levels: int) -> bool:
    """Whether the levels alternate through time, as series sampled at their own moments do."""
    ordered = cells.gather(np.argsort(times, kind="stable"))
    changes = int(ordered.ne_missing(ordered.shift()).sum())
    return not cells.has_nulls() and levels <= len(times) // 4 and changes > 0.9 * len(times)


def split_rows(labels: list[Column]) -> dict[tuple[str, ...], Ints | None]:
    """The rows of each series, by its labels. Without labels, every row is in one series."""
    if not labels:
        return {(): None}
    frame = pl.DataFrame({str(at): label.text().fill_null("") for at, label in enumerate(labels)})
    groups = frame.with_row_index("rows").group_by(frame.columns, maintain_order=True).agg("rows")
    if groups.height > MAX_SERIES:
        raise InputError(
            f"{labels[0].source} is over the limit of {MAX_SERIES:,} series; export fewer"
        )
    keys = groups.drop("rows").rows()
    return {
        key: rows.to_numpy().astype(np.int64)
        for key, rows in zip(keys, groups["rows"], strict=True)
    }
