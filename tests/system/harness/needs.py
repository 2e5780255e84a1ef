"""What a test needs from the machine. In CI a lack is a failure; elsewhere it is a named skip."""

import os
import shutil
from typing import NoReturn

import pytest


def missing(what: str) -> NoReturn:
    if os.environ.get("BERTHFS_NO_SKIPS"):
        pytest.fail(f"this test needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def need_programs(*names: str) -> None:
    for name in names:
        if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
            missing(name)


def need_root() -> None:
    if os.geteuid() != 0:
        missing("root")
