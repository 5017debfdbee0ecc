"""The file of finished cells, from which an interrupted sweep resumes."""

import json
import os
from pathlib import Path
from typing import Any

from forebandit.errors import InputError

_HEADER = b'{"forebandit_sweep": 1}\n'


class Checkpoint:
    """JSON Lines: a header, then a cell's key and result on each line. Only ever appended to."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = None if path is None else Path(path)
        self.results: dict[str, dict[str, Any]] = {}
        if self._path is None:
            return
        self._append(b"")
        content = self._path.read_bytes()
        if _HEADER.startswith(content):
            self._append(_HEADER[len(content) :])
            return
        if not content.startswith(_HEADER):
            raise InputError(
                f"{path} is not a sweep's checkpoint that this release can add to; "
                "choose another place"
            )
        for line in content.splitlines()[1:]:
            try:
                entry = json.loads(line)
                self.results[entry["key"]] = entry["result"]
            except (ValueError, KeyError, TypeError):
                continue  # cut short by the interruption, so that cell runs again
        if not content.endswith(b"\n"):
            self._append(b"\n")

    def add(self, key: str, result: dict[str, Any]) -> None:
        self.results[key] = result
        if self._path is not None:
            self._append(json.dumps({"key": key, "result": result}).encode() + b"\n")

    def _append(self, data: bytes) -> None:
        path = Path(str(self._path))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(data)
        except OSError as error:
            raise InputError(
                f"cannot write {self._path}: {error.strerror}; check the path"
            ) from error
