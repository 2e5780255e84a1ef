"""Many users' mounts at once on one node. BERTHFS_USERS sets how many; -rP shows their memory."""

import os
import random
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster.manifests import example_attributes
from cluster.node import Node
from harness.trees import write_files

USERS = int(os.environ.get("BERTHFS_USERS", 6))


def files_of(user):
    generator = random.Random(user)
    files = {f"artifacts/{number % 5}/{number}": generator.randbytes(generator.randrange(8000))
             for number in range(50)}
    return {**files, "uploads/large": generator.randbytes(1 << 20)}


def memory_mib(pid, field):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{field}: +(\d+)", rollup, re.MULTILINE)[1]) / 1024


@pytest.mark.timeout(180 + 5 * USERS)
def test_each_users_volume_is_committed_intact(berthfs, s3_volume):
    node = Node(berthfs, s3_volume)
    pods = [node.pod(example_attributes(), volume=f"user-{user}") for user in range(USERS)]

    def for_all(step):
        with ThreadPoolExecutor(USERS) as threads:
            return list(threads.map(step, range(USERS)))

    def show_memory(state):
        for field in "Rss", "Pss":
            sizes = [memory_mib(pid, field) for pid in daemons]
            print(f"{USERS} mounts, {state}: {field} median {statistics.median(sizes):.1f} MiB, "
                  f"most {max(sizes):.1f} MiB, together {sum(sizes):.0f} MiB")

    for_all(lambda user: pods[user].publish())
    daemons = [pod.daemons()[0] for pod in pods]
    show_memory("new")
    for_all(lambda user: write_files(pods[user].path, files_of(user)))
    show_memory("written")
    for_all(lambda user: pods[user].unpublish())
    assert node.berths() == []
    for user, pod in enumerate(pods):
        assert berthfs.stored_files(pod.volume) == files_of(user)
