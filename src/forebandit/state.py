"""Saved state: a zip of one JSON manifest and NumPy arrays. Loading runs no code from the file."""

import importlib
import io
import json
import math
import os
import uuid
import zipfile
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from forebandit.errors import ForebanditError, InputError

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 8 << 30
_MANIFEST = "forebandit.json"
_PACKAGES = {"models", "policies", "forecast", "query", "agent", "vm", "contexts"}
_SEQUENCES: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}

Class = TypeVar("Class", bound=type)
_classes: dict[str, type] = {}
_names: dict[type, str] = {}


def saved(name: str) -> Callable[[Class], Class]:
    """Let a class be saved as `name`, which is "package.Name" and part of the stored format.

    Its attributes are stored, or the dict from its `__getstate__`. Importing the package must
    define the class. An attribute that holds anything unsaveable, such as a user's function, is
    left out, and `load` asks for it by the attribute's name.

    Compiled code checks no bounds, so a class that hands it arrays should have an `_is_sound`
    method. A file in which that is false for any object is refused.
    """

    def register(cls: Class) -> Class:
        _classes[name], _names[cls] = cls, name
        return cls

    return register


def shaped(array: Any, *shape: int, dtype: Any = np.float64) -> bool:
    """Whether this is a C-ordered array of this shape and type, as compiled code will assume."""
    plain = type(array) is np.ndarray and array.dtype == dtype and array.flags.c_contiguous
    return plain and array.shape == shape and all(type(size) is int for size in shape)


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.seen: dict[int, tuple[int, object]] = {}

    def write(self, value: Any, slot: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if kind is list:
            return [self.write(item, slot) for item in value]
        if kind in _SEQUENCES.values():
            return {kind.__name__: self.write(list(value), slot)}
        if kind is deque:
            return {"deque": [self.write(list(value), slot), value.maxlen]}
        if kind is dict:
            return {"dict": [self.write(list(pair), slot) for pair in value.items()]}
        if kind is bytes:
            return {"bytes": value.hex()}
        if isinstance(value, datetime):
            return {"datetime": value.isoformat()}
        if isinstance(value, timedelta):
            return {"seconds": value.total_seconds()}
        if id(value) in self.seen:
            return {"same": self.seen[id(value)][0]}
        self.seen[id(value)] = len(self.seen), value
        return self._write_shareable(value, slot)

    def _write_shareable(self, value: Any, slot: str) -> Any:
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            if value.size <= 16 and value.dtype == np.float64 and np.isfinite(value).all():
                return {"floats": [self.arrays.pop().ravel().tolist(), value.shape]}
            return {"array": len(self.arrays) - 1}
        if isinstance(value, np.random.Generator):
            return {"generator": value.bit_generator.state}
        if type(value) not in _names:
            return {"handed": slot}
        state = value.__getstate__() or {}
        if isinstance(state, tuple):  # a class with __slots__
            state = {**(state[0] or {}), **state[1]}
        fields = {key: self.write(item, key.lstrip("_")) for key, item in state.items()}
        return {"object": [_names[type(value)], fields]}


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, handed: dict[str, Any]) -> None:
        self.archive = archive
        self.handed = {
            slot: deque(given if isinstance(given, list | tuple) else [given])
            for slot, given in handed.items()
        }
        self.seen: list[Any] = []
        self.objects: list[Any] = []

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, body),) = node.items()
        match tag:
            case "float":
                return float(body)
            case "tuple" | "set" | "frozenset":
                return _SEQUENCES[tag](self.read(body))
            case "deque":
                return deque(self.read(body[0]), body[1])
            case "dict":
                return dict(self.read(body))
            case "bytes":
                return bytes.fromhex(body)
            case "datetime":
                return datetime.fromisoformat(body)
            case "seconds":
                return timedelta(seconds=body)
            case "same":
                return self.seen[body]
            case "object":
                return self._read_object(*body)
        self.seen.append(self._read_leaf(tag, body))
        return self.seen[-1]

    def _read_leaf(self, tag: str, body: Any) -> Any:
        match tag:
            case "floats":
                return np.array(body[0], np.float64).reshape(body[1])
            case "array":
                return np.lib.format.read_array(io.BytesIO(self.archive.read(f"{body}.npy")))
            case "generator":
                generator = np.random.default_rng()
                generator.bit_generator.state = body
                return generator
            case "handed" if self.handed.get(body):
                return self.handed[body].popleft()
            case "handed":
                raise InputError(
                    f"the saved object used your own {body}, which a file cannot hold; "
                    f"hand it over again: load(path, {body}=...)"
                )
        raise KeyError(tag)

    def _read_object(self, name: str, fields: dict[str, Any]) -> Any:
        if (package := name.partition(".")[0]) in _PACKAGES:
            importlib.import_module(f"forebandit.{package}")
        elif name not in _classes:
            raise InputError(f"it holds a {name!r:.60}; import the module that defines that first")
        instance: Any = object.__new__(_classes[name])
        self.seen.append(instance)
        state = {key: self.read(item) for key, item in fields.items()}
        if hasattr(instance, "__setstate__"):
            instance.__setstate__(state)
        else:
            for key, item in state.items():
                object.__setattr__(instance, key, item)
        self.objects.append(instance)
        return instance


def dumps(target: object) -> bytes:
    """The saved form of a policy or an agent."""
    if type(target) not in _names:
        raise InputError(
            f"a {type(target).__name__} cannot be saved; pass a policy or an agent, "
            "or mark your own class with @fb.saved"
        )
    writer, buffer = _Writer(), io.BytesIO()
    manifest = {"version": FORMAT_VERSION, "root": writer.write(target, "")}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest, allow_nan=False).encode())
        for number, array in enumerate(writer.arrays):  # dense floats hardly shrink, and slowly
            dense = array.dtype == np.float64 and np.count_nonzero(array) > array.size / 2
            archive.compression = zipfile.ZIP_STORED if dense else zipfile.ZIP_DEFLATED
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def loads(data: bytes, /, **handed: Any) -> Any:
    """The object whose saved form is `data`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, the limit")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {manifest['version']} and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade forebandit"
                )
            reader = _Reader(archive, handed)
            loaded = reader.read(manifest["root"])
        checked = (each._is_sound() for each in reader.objects if hasattr(each, "_is_sound"))
        if type(loaded) not in _names or not all(checked):
            raise ValueError("its parts do not fit together")
    except ForebanditError:
        raise
    except Exception as error:  # a bad zip, header or field can raise nearly anything
        raise InputError(
            "it is damaged, cut short or not written by forebandit's save; restore a good copy"
        ) from error
    if unused := [slot for slot, left in reader.handed.items() if left]:
        raise InputError(f"the saved object has no place for what {unused[0]}= holds; leave it out")
    return loaded


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file at `path` with `data`, wholly or not at all."""
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.is_char_device() or target.is_fifo():  # /dev/stdout must not be replaced
            target.write_bytes(data)
            return
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; check the path") from error
    finally:
        if partial.exists():
            partial.unlink()


def save(target: object, path: str | os.PathLike[str]) -> None:
    """Write a policy or an agent to `path`, atomically."""
    write_atomically(path, dumps(target))


def load(path: str | os.PathLike[str], /, **handed: Any) -> Any:
    """Read what `save` wrote. It continues exactly as the original would have.

    Your own functions and objects are not in the file. Hand them over again under the names
    they were first passed by: `load(path, expert=ask)`, `load(path, experts=[f, g])`.
    """
    try:
        return loads(Path(path).read_bytes(), **handed)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from error
