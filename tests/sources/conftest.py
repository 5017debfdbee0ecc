import pytest

from forebandit.sources import read_trace


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, as they are."""

    def write(content, name="trace"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    return lambda content, **flags: read_trace(save(content), **flags)
