"""Writers whose progress can be read back from what they leave, so that a mixed state shows.

Run as a program in the directory to write to: workload.py counters|journal
"""

import itertools
import os
import random
import sys
from pathlib import Path

COUNTERS = [f"counter{number}" for number in range(6)]
SLOTS = 8
SIZES = [10, 300, 5000, 70000, 9, 20000, 1300000]
PAGE = 4096
TABLE_PAGES = 600


def counters() -> None:
    """Writes the round's number to each file in turn, without ever closing or syncing one."""
    files = [os.open(name, os.O_WRONLY | os.O_CREAT) for name in COUNTERS]
    for number in itertools.count(1):
        for file in files:
            os.pwrite(file, b"%16d" % number, 0)


def check_counters(top: Path) -> int:
    """At any one instant the first few files are one round ahead of the rest, at most."""
    values = [int((top / name).read_bytes() or 0) for name in COUNTERS]
    assert values == sorted(values, reverse=True) and values[0] - values[-1] <= 1, values
    return values[0]


def document(step: int) -> bytes:
    return b"%16d" % step + random.Random(step).randbytes(SIZES[step % len(SIZES)])


def page_of(step: int) -> int:
    return step * 77 % TABLE_PAGES


def steps_done(top: Path) -> int:
    return (top / "log").stat().st_size // 16 if (top / "log").exists() else 0


def write(path: str, flags: int, offset: int, data: bytes, sync: bool) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | flags)
    assert os.pwrite(file, data, offset) == len(data)
    if sync:
        os.fsync(file)
    os.close(file)


def journal() -> None:
    """Each step replaces a document by renaming, overwrites a page of a table, and logs itself.

    It carries on from the log, and prints the number of each step that it has synced.
    """
    os.makedirs("documents", exist_ok=True)
    for step in itertools.count(steps_done(Path()) + 1):
        write("draft", os.O_TRUNC, 0, document(step), False)
        os.rename("draft", f"documents/{step % SLOTS}")
        sync = step % 5 == 0
        write("table", 0, page_of(step) * PAGE, b"%16d" % step * (PAGE // 16), sync)
        write("log", 0, (step - 1) * 16, b"%16d" % step, sync)
        if sync:
            print(step, flush=True)


def check_journal(top: Path) -> int:
    """Asserts that the files are as they were during one step, and returns how many are done."""
    done = steps_done(top)
    if done == 0:
        return 0
    assert (top / "log").read_bytes() == b"".join(b"%16d" % n for n in range(1, done + 1))
    for step in range(max(done - SLOTS, 0) + 1, done + 1):
        data = (top / f"documents/{step % SLOTS}").read_bytes()
        found = int(data[:16])
        assert found in (step, done + 1), f"the document of step {found}, with {done} logged"
        assert data == document(found), f"the document of step {found} is damaged"
    table = (top / "table").read_bytes()
    for step in range(max(done - TABLE_PAGES, 0) + 1, done + 1):
        page = table[page_of(step) * PAGE:][:PAGE]
        assert page in (b"%16d" % n * (PAGE // 16) for n in (step, done + 1)), \
            f"the page of step {step} holds {page[:16]!r}..{page[-16:]!r}, with {done} logged"
    return done


if __name__ == "__main__":
    {"counters": counters, "journal": journal}[sys.argv[1]]()
