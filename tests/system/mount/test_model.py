"""Seeded random work gives the same results on a mount as in a plain directory."""

import os

import pytest

from mount.model import Model, Setting

SEEDS = range(int(os.environ.get("BERTHFS_SEEDS", 1)))
STEPS = 500

EXCLUDES = ("--exclude", "**/x", "--exclude", "a/b", "--exclude", "*/*/c")
INCLUDES = ("--include", "a", "--include", "b/c", "--include", "*/d", "--exclude", "a/b")
TINY_CACHE = ("--cache-size", "16M")


def not_excluded(names):
    return "x" not in names and names[:2] != ["a", "b"] and names[2:3] != ["c"]


def included(names):
    return (names[0] == "a" or names[:2] == ["b", "c"] or names[1:2] == ["d"]) and \
        names[:2] != ["a", "b"]


SETTINGS = {
    "plain": Setting(),
    "excludes": Setting(EXCLUDES, not_excluded),
    "includes": Setting(INCLUDES, included, leads=lambda names: len(names) == 1),
    "tiny_cache": Setting(TINY_CACHE),
    "staged_with_excludes": Setting(TINY_CACHE + EXCLUDES, not_excluded, idles=True),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("setting", SETTINGS)
def test_random_work_matches_a_plain_directory(berthfs, volume, setting, seed):
    model = Model(berthfs, volume, SETTINGS[setting])
    own_seed = seed * 100 + list(SETTINGS).index(setting) * 2 + volume.startswith("s3:")
    try:
        for step in model.random_steps(own_seed, STEPS):
            model.take(step)
    finally:
        model.close_handles()
        print(*model.history, sep=",\n")
