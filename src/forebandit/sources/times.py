"""A column of times, in any form, as microseconds since 1970."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from forebandit.arrays import Ints
from forebandit.sources.column import Column
from forebandit.sources.dates import CLOCK, DATE, read_dates
from forebandit.sources.numbers import read_numbers

_TIME_NAME = re.compile(
    r"(?:^|[^a-z])(?:time|date|timestamp|datetime|epoch|unix|ts|dt|ds|zeit|datum|fecha)(?:$|[^a-z])"
    r"|^(?:t|secs?|seconds|elapsed)$"
)
_ONLY_A_TIME_NAME = re.compile(
    r"(?:[\W_]*(?:time|date|stamp|epoch|unix|ts|dt|ds|t|zeit|datum|fecha|elapsed|utc|start|s|ms|us"
    r"|ns|secs?|seconds|millis|milliseconds))+[\W_]*"
)
_UNIX_UNITS = [(1e17, 1e-3, "nanoseconds"), (1e14, 1, "microseconds")]
_UNIX_UNITS += [(1e11, 1e3, "milliseconds"), (1e8, 1e6, "seconds")]
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051
_YEAR_1, _YEAR_10000 = -62_135_596_800e6, 253_402_300_800e6


@dataclass(frozen=True)
class Times:
    micros: Ints
    clock: Literal["utc", "local", "relative"]
    spelling: str


def _sample(cells: pl.Series) -> pl.Series:
    return cells.drop_nulls().head(50)


def _mostly(cells: pl.Series, pattern: str) -> bool:
    sample = _sample(cells)
    return cells.dtype == pl.String and 2 * sample.str.contains(pattern).sum() >= len(sample) > 0


def holds_dates(cells: pl.Series) -> bool:
    if cells.dtype in (pl.Datetime, pl.Date):
        return True
    address, grouped = r"^\s*[0-9]+(\.[0-9]+){3}", r"^\s*[0-9]+(\.[0-9]{3})+\b"
    return _mostly(cells, rf'^[\s"]*([A-Za-z]{{3,9}},? )?([0-9]{{1,2}}[-. ]+)?({DATE})') and not (
        _mostly(cells, address) or _mostly(cells, grouped)
    )


def holds_clocks(cells: pl.Series) -> bool:
    return cells.dtype == pl.Time or _mostly(cells, rf"^\s*{CLOCK}\s*$")


def holds_unix_times(cells: pl.Series) -> bool:
    """Whether the numbers run one way through Unix seconds or milliseconds of this era."""
    numbers = _sample(cells).cast(pl.String).cast(pl.Float64, strict=False)
    recent = numbers.is_between(1e9, 3e9) | numbers.is_between(1e12, 3e12)
    ordered = numbers.is_sorted() or numbers.is_sorted(descending=True)
    return numbers.n_unique() > 2 and not numbers.has_nulls() and recent.all() and ordered


def is_time_name(name: str, *, only: bool = False) -> bool:
    """Whether `name` speaks of time; with `only`, of nothing else, unlike `response_time`."""
    name = name.lower()
    return bool(_ONLY_A_TIME_NAME.fullmatch(name[:24]) if only else _TIME_NAME.search(name))


def read_times(column: Column, day_first: bool | None, has_zone: bool) -> Times:
    cells = column.cells
    if cells.dtype == pl.Date:
        return Times(cells.cast(pl.Datetime("us")).to_physical().to_numpy(), "utc", "dates")
    if isinstance(cells.dtype, pl.Datetime):
        micros = cells.dt.cast_time_unit("us").to_physical().to_numpy()
        return Times(micros, "utc" if cells.dtype.time_zone else "local", "dates and times")
    column = (
        column
        if cells.dtype.is_numeric()
        else Column(cells.cast(pl.String), column.rows, column.source)
    )
    if cells.dtype.is_numeric() or _mostly(
        column.cells,
        r"^[\s\"]*-?[0-9]+([.,][0-9]*)?([eE][-+]?[0-9]+)?[\s\"]*$|^[0-9]{1,3}([,. ][0-9]{3})+$",
    ):
        return _read_counts(column)
    dates, is_utc = read_dates(column, day_first, has_zone)
    example = f"such as {column.cells[0].strip()}"
    if not is_utc and not _sample(column.cells).str.contains(":|T[0-9]").any():
        return Times(dates.to_numpy(), "utc", f"dates {example}")  # a date names a day in any zone
    return Times(dates.to_numpy(), "utc" if is_utc else "local", f"times {example}")


def _read_counts(column: Column) -> Times:
    """Unix times, spreadsheet day numbers, 20240131, or seconds from zero, told apart by size."""
    whole = column.cells.cast(pl.Int64, strict=False)
    numbers, unit = read_numbers(column)
    column.refuse(pl.Series(~np.isfinite(numbers)), "is not a time; correct it")
    usual = float(np.median(numbers[:: len(numbers) // 1001 + 1]))
    digits = f"{usual:.0f}"
    if (
        len(digits) in _COMPACT
        and re.match("(19[89]|20[0-9])[0-9](0[1-9]|1[012])", digits)
        and not unit
    ):
        dates = whole.cast(pl.String).str.to_datetime(
            _COMPACT[len(digits)], time_unit="us", strict=False
        )
        if 2 * dates.null_count() < len(dates):
            column.refuse(dates.is_null(), "is not a date; correct it")
            clock: Literal["utc", "local"] = "utc" if len(digits) == 8 else "local"
            return Times(dates.to_physical().to_numpy(), clock, f"dates such as {digits}")
    for least, scale, name in _UNIX_UNITS:
        if usual >= least:
            exact = whole // 1000 if scale < 1 and column.cells.dtype != pl.Float64 else None
            micros = _checked(column, numbers * scale)
            if exact is not None and not exact.has_nulls():  # nanoseconds outrun a float's digits
                micros = exact.to_numpy()
            return Times(micros, "utc", f"Unix {name}")
    label = column.cells.name.lower()
    fractional = bool((numbers % 1).any())
    if _SERIAL_1970 < usual < _SERIAL_2100 and np.quantile(numbers, 0.05) > _SERIAL_1970:
        if fractional or "date" in label or np.median(np.abs(np.diff(numbers, append=0))) == 1:
            seconds = np.round((numbers - _SERIAL_1970) * 86_400)
            return Times(
                _checked(column, seconds * 1e6),
                "local" if fractional else "utc",
                "spreadsheet day numbers",
            )
    units = {
        "ms|millis|milliseconds": 1e3,
        "min|mins|minutes?": 60e6,
        "h|hr|hours?": 3600e6,
        "days?": 86400e6,
    }
    for words, scale in units.items():
        if re.search(f"(?:^|[^a-z])(?:{words})(?:$|[^a-z])", label):
            return Times(
                _checked(column, numbers * scale),
                "relative",
                f"{words.split('|')[-1].rstrip('?')} from zero",
            )
    return Times(_checked(column, numbers * 1e6), "relative", "seconds from zero")


def _checked(column: Column, micros: np.ndarray) -> Ints:
    outside = (micros < _YEAR_1) | (micros >= _YEAR_10000)
    column.refuse(pl.Series(outside), "is far from the other times; correct it or remove the row")
    return np.rint(micros).astype(np.int64)
