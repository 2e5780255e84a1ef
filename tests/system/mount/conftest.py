"""Fixtures that the mount's tests share."""

from typing import Iterator

import pytest

from harness.program import Berthfs, Mount


@pytest.fixture
def mount(berthfs: Berthfs, directory_volume: str) -> Iterator[Mount]:
    """A new volume in a directory, mounted with no options. It must unmount cleanly if it lives."""
    with berthfs.mount(directory_volume) as mount:
        yield mount
