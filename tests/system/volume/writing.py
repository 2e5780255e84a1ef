"""Making and reading versions without a mount."""

from typing import Any, Mapping

from harness import trees
from harness.program import Argument, Berthfs


def put(berthfs: Berthfs, volume: str, files: Mapping[str, str], *options: Argument,
        **keywords: Any) -> Any:
    """Makes one version, and returns its report."""
    source = berthfs.new_directory("source")
    trees.write_files(source, files)
    return berthfs.json("put", volume, source, "/", *options, **keywords)


def get(berthfs: Berthfs, volume: str, *options: Argument) -> dict[str, str]:
    target = berthfs.new_path("copy")
    berthfs("get", volume, "/", target, *options)
    return {name: content.decode() for name, content in trees.read_files(target).items()}


def log(berthfs: Berthfs, volume: str, *options: Argument) -> Any:
    return berthfs.json("log", volume, *options)["versions"]
