"""A file's bytes, and its text as UTF-8."""

import codecs
import io
import os
import stat
import sys
from typing import BinaryIO, TypeAlias

from forebandit.errors import InputError
from forebandit.sources.text import printable

FilePath: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 1_000_000_000
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # the last fits any bytes, so none is guessed
WORKBOOK, PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"  # how those files begin


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else printable(os.fspath(path))


def is_binary(data: bytes) -> bool:
    return data.startswith((*WORKBOOK, PARQUET))


def read_content(path: FilePath) -> bytes:
    """A workbook or a Parquet file as it is, and anything else as UTF-8."""
    data = read_bytes(path)
    return data if is_binary(data) else to_utf8(data, name_of(path))


def read_bytes(path: FilePath) -> bytes:
    """A file, or standard input for `-`. A UTF-8 byte-order mark may be left out."""
    try:
        if path == "-":
            return _read(sys.stdin.buffer, path)
        with open(path, "rb", buffering=0) as file:
            if file.seekable():
                _pass_mark(file)
            with io.BufferedReader(file) as buffered:
                return _read(buffered, path)
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}; check the path") from None


def _pass_mark(file: io.RawIOBase) -> None:
    """Starts past a byte-order mark before text, as removing it later copies the whole file."""
    start, head = file.tell(), file.read(16) or b""
    text = head.removeprefix(codecs.BOM_UTF8)
    is_text = text.strip() and text.isascii() and not is_binary(text)
    file.seek(start + (len(head) - len(text) if is_text else 0))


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
    data = data.removeprefix(codecs.BOM_UTF8)
    if not data.isascii():  # which needs no conversion, and is what large exports are
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup
        data = (text or "").encode(errors="replace")
    if b"\0" in data:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252, nor xlsx or Parquet; "
            "unpack it if it is compressed, or save it as CSV"
        )
    return data
