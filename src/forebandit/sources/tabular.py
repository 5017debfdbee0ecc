"""Finds the times and the series in a table, wide or long."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from forebandit.arrays import Floats
from forebandit.errors import InputError
from forebandit.sources import times as clock
from forebandit.sources.column import Column, is_blank, stripped
from forebandit.sources.long_form import find_labels, split_rows
from forebandit.sources.numbers import looks_numeric, read_numbers
from forebandit.sources.samples import Samples, add_up, choose
from forebandit.sources.spans import EPOCH, MICROSECOND, format_duration, format_instant, to_micros
from forebandit.sources.tables import Table
from forebandit.sources.text import counted, listed, quoted
from forebandit.sources.zones import to_utc

_SUMMARY = r"(?i)^(grand |sub-?)?(totals?|sum|summe|gesamt|average|avg|mean|min|max|count)\b"
_ROW_NUMBERS = re.compile(r"column 1|unnamed: 0|index|__index_level_0__|#|row", re.IGNORECASE)
_ENDS = 20  # summary rows are looked for this near the end


@dataclass(frozen=True)
class Hints:
    """What the user has said about a table."""

    column: str | None = None
    time_column: str | None = None
    timezone: str | None = None
    day_first: bool | None = None
    decimal_comma: bool | None = None
    interval: timedelta | None = None
    step: timedelta | None = None
    start: datetime | None = None


def table_samples(table: Table, hints: Hints) -> Samples:
    notes: list[str] = []
    when = _time_column(table, hints)
    others = [name for name in table.frame.columns if when is None or name != when.cells.name]
    keep = _data_rows(table, when, others, notes)

    def cells(name: str) -> Column:
        return table.column(name) if keep is None else table.column(name).filter(keep)

    if when is not None:
        when = when if keep is None else when.filter(keep)
        times = clock.read_times(when, hints.day_first, hints.timezone is not None)
    numeric = [name for name in others if looks_numeric(cells(name).cells)]
    labels = (
        find_labels([cells(name).cells for name in others], numeric, times.micros, hints.column)
        if when
        else []
    )
    measures = _measures(table, [name for name in numeric if name not in labels], others, hints)
    if when is None:
        times = _counted_times(table.source, len(cells(measures[0]).cells), hints, notes)
    times = _from_start(times, hints, table.source)
    groups = split_rows([cells(name) for name in labels])
    series = [(measure, group) for measure in measures for group in groups]
    names = [_spellings(measure, group, len(measures)) for measure, group in series]
    parts, units = [], set()
    read: dict[str, Floats] = {}
    for at in choose(names, hints.column, table.source):
        measure, group = series[at]
        rows = groups[group]
        column = cells(measure).take(rows)
        values, unit = read_numbers(column, hints.decimal_comma, table.separator)
        units.add(unit)
        if when is None:
            values = _without_total(values, notes)
        if table.unterminated and measure == table.frame.columns[-1]:
            _check_last_cell(column, values, table)
        micros = times.micros[: len(values)] if rows is None else times.micros[rows]
        if when is not None and times.clock == "local":
            micros = to_utc(micros, hints.timezone, when.take(rows))
        parts.append(Samples(names[at][0], micros, values))
    if len(units - {""}) > 1:
        raise InputError(f"cannot add up {listed(sorted(units))}; narrow the --column pattern")
    samples = add_up(parts, hints.column)
    zone = f", read as {hints.timezone or 'UTC'}" if times.clock == "local" else ""
    samples.reading = {
        "Format": table.form,
        "Columns": listed(table.frame.columns),
        "Time": (f"{quoted(when.cells.name)}: " if when else "") + times.spelling + zone,
        **({"Series in": listed(labels)} if labels else {}),
        **({"Unit": max(units)} if max(units) else {}),
    } | samples.reading
    samples.notes[:0] = notes
    return samples


def _time_column(table: Table, hints: Hints) -> Column | None:
    frame = table.frame
    clocks = [cells.name for cells in frame if clock.holds_clocks(cells)]
    if hints.time_column is not None:
        name = table.find(hints.time_column, "--time-column")
    else:
        dated = [cells.name for cells in frame if clock.holds_dates(cells)]
        named = [
            name
            for name in frame.columns
            if clock.is_time_name(name, only=True) and name != hints.column
        ]
        found = (
            dated or [name for name in named if frame[name].null_count() < frame.height] or clocks
        )
        if not found and frame.width > 1:
            found = [
                cells.name
                for at, cells in enumerate(frame)
                if (at == 0 or clock.is_time_name(cells.name)) and clock.holds_unix_times(cells)
            ]
        if len(found) > 1:
            found = [name for name in found if name.lower() == "timestamp"] or found
        if len(found) > 1:
            raise InputError(
                f"{table.source} has several columns of times; "
                f"give --time-column one of {listed(found)}"
            )
        if not found:
            return None
        name = found[0]
    column = table.column(name)
    if (
        clock.holds_dates(column.cells)
        and clocks
        and not column.head(50).text().str.contains(":").any()
    ):
        if len(clocks) > 1:
            raise InputError(f"{table.source} has several times of day, {listed(clocks)}; keep one")
        joined = column.text() + " " + table.column(clocks[0]).text().fill_null("?")
        return replace(column, cells=joined)
    return column


def _data_rows(
    table: Table, when: Column | None, others: list[str], notes: list[str]
) -> pl.Series | None:
    """Which rows are data, rather than blank lines, totals or a header that comes again."""
    frame = table.frame
    tail = frame.tail(_ENDS)
    summary = np.zeros(frame.height, bool)
    for cells in tail:
        if cells.dtype == pl.String and (when is None or cells.name == when.cells.name):
            summary[-tail.height :] |= (
                stripped(cells).str.contains(_SUMMARY).fill_null(False).to_numpy()
            )
    if when is None:
        empty = is_blank(frame).to_numpy()
        # In a single column a blank line is an empty cell, and keeps its place in time.
        drop = summary | (
            empty if frame.width > 1 else np.logical_and.accumulate(empty[::-1])[::-1]
        )
    else:
        drop = summary.copy()
        timeless = when.cells.is_null()
        if when.cells.dtype == pl.String:
            timeless |= when.cells.str.contains(r"^\s*$") | (when.cells == when.cells.name)
        for at in timeless.arg_true().tail(_ENDS):
            row = " ".join(str(cell).strip() for cell in frame.row(at) if cell is not None).strip()
            summary[at] |= any(re.match(_SUMMARY, word) for word in row.split())
        drop = summary | timeless.to_numpy()
        rest = (
            timeless
            & pl.Series(~summary)
            & (when.cells.cast(pl.String) != when.cells.name).fill_null(True)
            if timeless.any()
            else timeless
        )
        if rest.any():
            when.filter(rest).refuse(
                ~is_blank(frame.filter(rest)),
                "should hold the row's time; fill it in, or remove the row if it is a total",
            )
    if drop.all():
        raise InputError(f"{table.source} has no rows of data; export it again")
    if summary.any():
        notes.append(f"left out {counted(int(summary.sum()), 'row')} of totals")
    return pl.Series(~drop) if drop.any() else None


def _measures(table: Table, numeric: list[str], others: list[str], hints: Hints) -> list[str]:
    """The columns that could hold the values."""
    wanted = (hints.column or "").strip().casefold()
    if named := [name for name in others if name.casefold() == wanted]:
        return named
    if len(numeric) > 1:
        numeric = [name for name in numeric if not _numbers_rows(table.frame[name])] or numeric
    value = [name for name in numeric if name.casefold() in ("value", "_value")]
    if (
        len(value) == 1
        and "*" not in wanted
        and not any(wanted.startswith(name.casefold() + "/") for name in numeric)
    ):
        if hints.column is None:
            return value
    if not numeric:
        raise InputError(
            f"{table.source} has no column of numbers among {listed(table.frame.columns)}; "
            "check the export, or name the column with --column"
        )
    return numeric


def _numbers_rows(cells: pl.Series) -> bool:
    first = cells.drop_nulls().head(100).cast(pl.Float64, strict=False)
    return bool(_ROW_NUMBERS.fullmatch(cells.name)) and (first.diff().drop_nulls() == 1).all()


def _spellings(measure: str, group: tuple[str, ...], measures: int) -> list[str]:
    """A series' full name, then the shorter ones that `--column` may use."""
    label = "/".join(group)
    if not group:
        return [measure, re.sub(r"#\d+$", "", measure)]
    full = f"{measure}/{label}"
    return [
        label if measures == 1 and measure.casefold() in ("value", "_value") else full,
        full,
        label,
        measure,
        *group,
    ]


def _counted_times(source: str, rows: int, hints: Hints, notes: list[str]) -> clock.Times:
    interval = hints.interval or hints.step
    if interval is None:
        raise InputError(
            f"{source} has no column of times; pass --interval with the time between rows, such "
            "as 5m, or --step if each row is one step, or name the column with --time-column"
        )
    if rows * interval.total_seconds() > 1e10:
        raise InputError(
            f"{rows:,} rows {format_duration(interval)} apart span centuries; check --interval"
        )
    micros = np.arange(rows) * (interval // MICROSECOND)
    return clock.Times(micros, "relative", f"none; rows are {format_duration(interval)} apart")


def _from_start(times: clock.Times, hints: Hints, source: str) -> clock.Times:
    if hints.interval is not None and not times.spelling.startswith("none"):
        raise InputError(f"{source} has its own times; leave out --interval")
    if times.clock != "relative":
        if hints.start is not None:
            raise InputError(f"{source} has its own dates; leave out --start, or use --since")
        return times
    start = hints.start or EPOCH
    spelling = f"{times.spelling}, starting {format_instant(start)}"
    return clock.Times(times.micros + to_micros(start), "utc", spelling)


def _without_total(values: Floats, notes: list[str]) -> Floats:
    """Without times, only its size gives an unlabelled total away."""
    rest = values[:-1]
    if np.count_nonzero(rest > 0) > 4 and np.isclose(
        values[-1], np.nansum(rest), rtol=1e-4, atol=0
    ):
        notes.append("left out the last row, which is the total of the others")
        return rest
    return values


def _check_last_cell(column: Column, values: Floats, table: Table) -> None:
    """A file cut inside its last number ends in a cell far smaller and shorter than any other."""
    if len(values) < 10 or column.rows[-1] != table.first_row + table.frame.height - 1:
        return
    sizes, lengths = np.abs(values), column.cells.str.len_bytes()
    if (
        0 < sizes[-1] < np.fmin.reduce(sizes[:-1]) / 4
        and (lengths[:-1] > lengths[-1]).filter(np.isfinite(sizes[:-1])).all()
    ):
        raise column.error(
            column.rows == column.rows[-1],
            "ends the file and looks cut off; copy the file again, or end it with a line break "
            "if it is whole",
        )
