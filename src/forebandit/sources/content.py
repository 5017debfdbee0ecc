"""A file's bytes, and its text as UTF-8."""

import os
import stat
import sys
from typing import BinaryIO, TypeAlias

import charset_normalizer

from forebandit.errors import InputError
from forebandit.sources.text import printable

FilePath: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 1_000_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else printable(os.fspath(path))


def read_bytes(path: FilePath) -> bytes:
    """The whole of a file, or of standard input for `-`."""
    try:
        if path == "-":
            return _read(sys.stdin.buffer, path)
        with open(path, "rb") as file:
            return _read(file, path)
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}; check the path") from None


def _read(file: BinaryIO, path: FilePath) -> bytes:
    status = os.fstat(file.fileno())
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    data = b"" if size > MAX_BYTES else file.read(-1 if size else MAX_BYTES + 1)
    if max(size, len(data)) > MAX_BYTES:
        raise InputError(
            f"{name_of(path)} is over the limit of {MAX_BYTES // 10**6:,} MB; "
            "export a shorter span or a coarser step"
        )
    if not data or data.isspace():
        raise InputError(f"{name_of(path)} is empty; export it again")
    return data


def to_utf8(data: bytes, source: str) -> bytes:
    """Text saved as UTF-8, UTF-16 or Windows-1252, in UTF-8 without a byte-order mark."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    if not data.isascii():
        # Tables look like noise to the detector's ranking, so the first encoding that fits wins.
        fits = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
        match = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
        data = b"\0" if match is None else str(match).encode()
    if b"\0" in data:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252, nor xlsx or Parquet; "
            "unpack it if it is compressed, or save it as CSV"
        )
    return data
