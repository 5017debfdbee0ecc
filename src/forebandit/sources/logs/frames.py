"""Typed tables from Parquet, JSON Lines, data frames and the journal."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

import numpy as np
import polars as pl
from pydantic_core import from_json

from forebandit.errors import InputError
from forebandit.sources.logs.columns import CHANCES, CONTEXT
from forebandit.sources.logs.fields import MAX_COLUMNS
from forebandit.sources.tables import MAX_CELLS, Table

# Forms of table whose text is exact. In JSON it may still spell a number.
TYPED, JSON = "typed", "JSON"
_BATCH = 2000


class Decided(Protocol):
    """A decision as the journal has it."""

    @property
    def id(self) -> str: ...
    @property
    def time(self) -> datetime: ...
    @property
    def context(self) -> Any: ...
    @property
    def arms(self) -> Sequence[str]: ...
    @property
    def arm(self) -> str: ...
    @property
    def probability(self) -> float: ...
    @property
    def probabilities(self) -> Sequence[float]: ...
    @property
    def applied(self) -> str: ...
    @property
    def reward(self) -> float | None: ...


def context_fields(context: Any) -> Mapping[str, Any]:
    """A context as named fields. Those of a number or a vector are called 0, 1, 2..."""
    if context is None or isinstance(context, Mapping):
        return context or {}
    values = context if isinstance(context, list | tuple | np.ndarray) else [context]
    return {str(place): value for place, value in enumerate(values)}


def decisions_frame(decisions: Iterable[Decided]) -> pl.DataFrame:
    """A row for each decision: the table that `export` writes."""
    fixed: dict[str, Any] = {"id": pl.String, "time": pl.Datetime("us", "UTC"), "arm": pl.String}
    fixed |= {"probability": pl.Float64, "reward": pl.Float64, "applied": pl.String}
    frames, remaining = [pl.DataFrame(schema=fixed)], iter(decisions)
    while batch := list(itertools.islice(remaining, _BATCH)):
        columns = {name: [getattr(each, name) for each in batch] for name in fixed}
        contexts = [context_fields(each.context) for each in batch]
        chances = [dict(zip(each.arms, each.probabilities, strict=True)) for each in batch]
        for prefix, rows in ((CONTEXT, contexts), (CHANCES, chances)):
            for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
                columns[f"{prefix}{name}"] = [row.get(name) for row in rows]
        frames.append(pl.DataFrame(columns, schema_overrides=fixed, strict=False))
    return pl.concat(frames, how="diagonal_relaxed")


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with a column for each member of its objects and lists, called `outer.inner`."""
    done, waiting = list[pl.Series](), frame.get_columns()[::-1]
    while waiting:
        cells = waiting.pop()
        if cells.dtype == pl.Struct:
            parts = {name: cells.struct.field(name) for name in cells.struct.fields}
        elif cells.dtype.is_nested():
            lists = cells.arr.to_list() if cells.dtype == pl.Array else cells
            width: Any = lists.list.len().max() or 0
            places = range(min(width, 2 * MAX_COLUMNS + 1))
            parts = {str(i): lists.list.get(i, null_on_oob=True) for i in places}
        else:
            done.append(cells)
            continue
        waiting += [part.alias(f"{cells.name}.{name}") for name, part in parts.items()][::-1]
        if len(done) + len(waiting) > 2 * MAX_COLUMNS:
            raise InputError(
                f"it unfolds to over {2 * MAX_COLUMNS:,} columns, the limit; keep fewer fields"
            )
    return pl.DataFrame(done)


def _from_memory(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if hasattr(source, "iloc"):  # pandas, which polars converts only with PyArrow installed
        source = {
            str(name): cells.to_numpy()
            if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf"
            else cells.astype(object).where(cells.notna(), None).tolist()
            for name, cells in source.items()
        }
    if isinstance(source, Mapping):
        return pl.DataFrame(dict(source), strict=False)
    rows = iter(source)
    if (first := next(rows, None)) is None:
        raise InputError("it has no decisions yet")
    if isinstance(first, Mapping):
        return pl.DataFrame([first, *rows], infer_schema_length=None, strict=False)
    return decisions_frame(itertools.chain([first], rows))


def memory_table(source: Any, name: str) -> Table:
    """From a data frame, a dict of columns, dicts of rows or the journal's decisions."""
    try:
        return Table(_flattened(_from_memory(source)), name, TYPED)
    except InputError:
        raise
    except (pl.exceptions.PolarsError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            "it must be a path, a data frame, a dict of columns of one length, or the journal's "
            f"decisions ({error!s:.120})"
        ) from error


def parquet_table(data: bytes, name: str) -> Table:
    try:
        plan = pl.scan_parquet(data)
        if plan.select(pl.len()).collect().item() * len(plan.collect_schema()) > MAX_CELLS:
            raise InputError(f"it is over the limit of {MAX_CELLS:,} cells; split it")
        return Table(_flattened(plan.collect()), name, TYPED)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError("it is a damaged or cut-off Parquet file; copy it again") from error


def _objects(data: bytes) -> Iterator[dict[str, Any]]:
    is_list, number = data[:_BATCH].lstrip()[:1] == b"[", 0
    try:
        for line in from_json(data) if is_list else data.splitlines():
            number += 1
            if is_list or line.strip():
                if not isinstance(row := line if is_list else from_json(line), dict):
                    raise ValueError("it is not an object")
                yield row
    except ValueError as error:
        place = f"{'item' if is_list else 'line'} {number}" if number else "it"
        raise InputError(
            f"{place} is not valid ({error!s:.80}); write one JSON object on each line"
        ) from error


def json_table(data: bytes, name: str) -> Table:
    """From JSON Lines, or from one JSON list of objects.

    Polars' own reader refuses the NaN that Python writes, and does not say on which line.
    """
    rows, frames, names, count = _objects(data), [], set[str](), 0
    try:
        while batch := list(itertools.islice(rows, _BATCH)):
            frames.append(_flattened(pl.from_dicts(batch, infer_schema_length=None, strict=False)))
            names.update(frames[-1].columns)
            count += len(batch)
            if len(names) > 2 * MAX_COLUMNS or len(names) * count > MAX_CELLS:
                raise InputError(
                    f"it is over the limit of {2 * MAX_COLUMNS:,} fields or {MAX_CELLS:,} cells; "
                    "keep fewer fields, or split it"
                )
        return Table(pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed"), name, JSON)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError) as error:
        raise InputError(
            f"a field changes its shape between rows ({error!s:.80}); give it one shape"
        ) from error
