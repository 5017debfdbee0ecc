"""Vowpal Wabbit's sparse features as contexts: named fields where possible, or else hashed."""

import functools
import hashlib
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forebandit.arrays import Floats, Mask
from forebandit.errors import InputError, whole
from forebandit.sources.logs.fields import MAX_COLUMNS, MAX_LEVELS, Category, Fields

HASH_WIDTH = 64
MAX_DEPTH = 32

# A feature's field and, for `field=level`, its level. An action on offer has no field.
Name = tuple[str | None, str | None]


@dataclass(frozen=True)
class Features:
    """Sparse rows. Row i has the next `counts[i]` of `ids`, which index `names`, and `values`."""

    names: list[Name]
    counts: NDArray[np.int32]
    ids: NDArray[np.int32]
    values: Floats

    @property
    def rows(self) -> NDArray[np.intp]:
        """The row of each feature."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def only(self, rows: Mask, features: Mask) -> "Features":
        """These `rows`, each with only its `features`."""
        owners = self.rows
        keep = features & rows[owners]
        counts = np.bincount(owners[keep], minlength=len(rows))[rows].astype(np.int32)
        used = np.bincount(self.ids[keep], minlength=len(self.names)) > 0
        ids = (np.cumsum(used, dtype=np.int32) - 1)[self.ids[keep]]
        names = [self.names[i] for i in np.flatnonzero(used)]
        return Features(names, counts, ids, self.values[keep])


class Collector:
    """Gathers rows of nested JSON as features, by Vowpal Wabbit's rules."""

    def __init__(self) -> None:
        self._names: dict[Name, int] = {}
        self._counts, self._ids, self._values = array("i"), array("i"), array("d")

    def add(self, context: Mapping[Any, Any]) -> None:
        before = len(self._ids)
        self._walk(context, "", 0)
        self._counts.append(len(self._ids) - before)

    def _walk(self, members: Mapping[Any, Any], space: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"features are nested over {MAX_DEPTH} deep, the limit; flatten them")
        names, ids, values = self._names, self._ids, self._values
        for key, value in members.items():
            key = str(key)
            if key[:1] == "_":
                if key == "_text":
                    self._walk(dict.fromkeys(str(value).split(), 1.0), space, depth + 1)
                continue
            if key[:3] == "%5F":  # how `export` spells a leading underscore
                key = "_" + key[3:]
            if isinstance(value, float | int | Real | np.bool_):
                ids.append(names.setdefault((space + key, None), len(names)))
                values.append(value)  # type: ignore[arg-type]
            elif isinstance(value, str):
                ids.append(names.setdefault((space + key, value), len(names)))
                values.append(1.0)
            elif isinstance(value, Mapping):
                self._walk(value, f"{space}{key}^", depth + 1)
            elif isinstance(value, list | tuple | np.ndarray):
                for i, item in enumerate(value):
                    inner = item if isinstance(item, Mapping) else {i: item}
                    self._walk(inner, f"{space}{key}^", depth + 1)
            elif value is not None:
                raise InputError(f"the feature {key!r} is {value!r:.40}; give a number or text")

    def features(self) -> Features:
        arrays = np.asarray(self._counts), np.asarray(self._ids), np.asarray(self._values)
        return Features(list(self._names), *arrays)


@functools.lru_cache(1 << 17)
def _digest(name: Name) -> bytes:
    """Saved policies depend on this function, so it must never change."""
    text = name[0] if name[1] is None else f"{name[0]}={name[1]}"
    return hashlib.blake2b(str(text).encode(errors="replace"), digest_size=8).digest()


def _hashed(features: Features, width: int) -> Floats:
    """Each feature adds to two columns, so two features hardly ever look alike."""
    bits = np.frombuffer(b"".join(map(_digest, features.names)), "<u4").reshape(-1, 2)
    signs = 1.0 - 2.0 * (bits & 1)
    first = (bits[:, 0] >> 1) % width
    second = (first + 1 + (bits[:, 1] >> 1) % (width - 1)) % width
    ids, starts = features.ids.astype(np.intp), features.rows * width
    dense = np.zeros(len(features.counts) * width)
    for columns, sign in ((first, signs[:, 0]), (second, signs[:, 1])):
        np.add.at(dense, starts + columns[ids], features.values * sign[ids])
    return dense.reshape(-1, width)


def hash_features(features: str | Mapping[str, Any], width: int = HASH_WIDTH) -> Floats:
    """The context that `read_log` makes of sparse features, for use at decision time.

    `features` is a line of Vowpal Wabbit text, or a dict shaped like dsjson's "c". The result is
    the same in every process and release.

    >>> text = hash_features("|user age:31 city=Oslo")
    >>> text.shape, bool((text == hash_features({"user": {"age": 31, "city": "Oslo"}})).all())
    ((64,), True)
    """
    whole(width, "the hash width", 2, MAX_COLUMNS)
    if isinstance(features, Mapping):
        collector = Collector()
        collector.add(features)
        row = collector.features()
    elif (
        isinstance(features, str) and "\n" not in features.strip() and "\r" not in features.strip()
    ):
        from forebandit.sources.logs.vw_scan import scan

        _, bar, rest = features.strip().partition("|")
        scanned = scan((bar + rest if bar else f"| {features.strip()}").encode())
        if scanned.fault is not None:
            raise InputError(
                f"cannot read the feature {scanned.fault!r}; write name or name:number"
            )
        row = scanned.features
    else:
        raise InputError(f"features must be one line of text or a dict; got {features!r:.60}")
    vector: Floats = _hashed(row, width)[0]
    return vector


def _as_named(blocks: Sequence[Features]) -> Fields | None:
    """Named fields, if every row that has features has the same fields."""
    columns: dict[str | None, int] = {}
    levels: dict[str | None, dict[str | None, int]] = {}
    for block in blocks:
        for field, level in block.names:
            columns.setdefault(field, len(columns))
            known = levels.setdefault(field, {})
            known.setdefault(level, len(known))
            if len(columns) > MAX_COLUMNS or len(known) > MAX_LEVELS:
                return None
        if not ((block.counts == len(columns)) | (block.counts == 0)).all():
            return None
    texts = [field for field, known in levels.items() if None not in known]
    plain = [field for field, known in levels.items() if list(known) == [None]]
    if len(texts) + len(plain) < len(columns) or sum(map(len, levels.values())) > MAX_COLUMNS:
        return None

    width, start = len(columns), 0
    table = np.zeros((sum(len(block.counts) for block in blocks), width))
    table[:, [columns[field] for field in texts]] = -1
    for block in blocks:
        part = table[start : start + len(block.counts)]
        start += len(part)
        if len(block.ids) != width * np.count_nonzero(block.counts):
            return None
        if len(block.ids) and not _fill(part, block, columns, levels):
            return None
    categories = {}
    for field in texts:
        codes, names = table[:, columns[field]].astype(np.int64), list(map(str, levels[field]))
        if (codes < 0).any():
            names += [""] * ("" not in names)
            codes[codes < 0] = names.index("")
        categories[str(field)] = Category(codes, names)
    numbers = table[:, [columns[field] for field in plain]] if texts else table
    return Fields.named(numbers, list(map(str, plain)), categories)


def _fill(
    table: Floats,
    block: Features,
    columns: dict[str | None, int],
    levels: dict[str | None, dict[str | None, int]],
) -> bool:
    """Write each row's numbers and level codes into `table`, unless a row repeats a field."""
    width, values = len(columns), block.values
    column_of = np.array([columns[field] for field, _ in block.names], np.int32)
    code_of = np.array([-1 if level is None else levels[f][level] for f, level in block.names])
    in_order = np.arange(width, dtype=np.int32)
    places = block.ids if np.array_equal(column_of, in_order) else column_of[block.ids]
    if (code_of >= 0).any():
        codes = code_of[block.ids]
        if (values[codes >= 0] != 1).any():
            return False
        values = np.where(codes >= 0, codes, values)
    places, values = places.reshape(-1, width), values.reshape(-1, width)
    if not (places == in_order).all():
        if not (np.sort(places) == in_order).all():
            return False
        values = np.take_along_axis(values, places.argsort(), axis=1)
    table[slice(None) if len(values) == len(table) else block.counts > 0] = values
    return True


def as_fields(blocks: Sequence[Features], width: int | None) -> tuple[Fields, int | None]:
    """The contexts of consecutive blocks of rows, and their width if they had to be hashed."""
    if width is None and (named := _as_named(blocks)) is not None:
        return named, None
    width, start = width or HASH_WIDTH, 0
    dense = np.empty((sum(len(block.counts) for block in blocks), width))
    for block in blocks:
        dense[start : start + len(block.counts)] = _hashed(block, width)
        start += len(block.counts)
    return Fields(dense), width
