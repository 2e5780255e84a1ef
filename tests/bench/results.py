"""Measurements, kept as JSON so that a long benchmark can be taken in parts."""

import json
import os
import platform
import statistics
from dataclasses import dataclass, field
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

Sample = dict[str, float]


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    return (f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"
            f", {memory:.0f} GiB, Linux {platform.release().partition('-')[0]}")


@dataclass
class Results:
    scale: float
    machine: str = field(default_factory=describe_machine)
    cases: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)  # then by tool

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(vars(self), indent=1) + "\n")

    def add(self, case: str, tool: str, sample: Sample) -> None:
        self.cases.setdefault(case, {}).setdefault(tool, []).append(sample)

    def merge(self, newer: "Results") -> None:
        """Replaces the samples of each case and tool that was measured again."""
        for case, tools in newer.cases.items():
            self.cases.setdefault(case, {}).update(tools)

    def median(self, case: str, figure: str = "seconds", tool: str = "berthfs") -> float:
        """KeyError if it was not measured."""
        return statistics.median(sample[figure] for sample in self.cases[case][tool])
