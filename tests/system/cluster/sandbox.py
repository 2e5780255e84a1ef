"""A gVisor container that has this machine's /usr for an image, and one directory at /data."""

import json
import subprocess
from pathlib import Path

from harness.needs import need_programs, need_root
from harness.program import Argument, Berthfs


class Sandbox:
    """Runs a shell script. Leaving the `with` block destroys it, whatever it is doing."""

    def __init__(self, berthfs: Berthfs, data: Path, user: int, script: str) -> None:
        need_root()
        need_programs("runsc")
        self.berthfs, self.bundle = berthfs, berthfs.new_directory("bundle")
        self.name = berthfs.scratch.name + self.bundle.name
        self.runsc: list[Argument] = ["runsc", f"--root={self.bundle}/state", "--network=none",
                                      "--ignore-cgroups"]
        root = self.bundle / "root"
        for name in ["usr", "data", "tmp", "proc", "dev", "sys"]:
            (root / name).mkdir(parents=True)
        for name in ["bin", "lib", "lib64"]:
            (root / name).symlink_to(f"usr/{name}")
        (self.bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.0",
            "root": {"path": "root", "readonly": True},
            "process": {"args": ["/bin/sh", "-euc", script], "cwd": "/data",
                        "user": {"uid": user, "gid": user}, "env": ["PATH=/usr/bin", "HOME=/tmp"]},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/usr", "type": "bind", "source": "/usr",
                 "options": ["rbind", "ro"]},
                {"destination": "/data", "type": "bind", "source": str(data),
                 "options": ["rbind", "rprivate", "rw"]}],
            "linux": {"namespaces": [{"type": kind} for kind in ["pid", "ipc", "uts", "mount"]]},
        }))

    def __enter__(self) -> "Sandbox":
        self.process = self.berthfs.start_tool(*self.runsc, "run", "--bundle", self.bundle,
                                               self.name, stderr=subprocess.STDOUT)
        return self

    def __exit__(self, *_: object) -> None:
        self.berthfs.tool(*self.runsc, "delete", "--force", self.name, status=None)
        self.process.wait()

    def lines_until(self, last: str) -> list[str]:
        """What the script prints before a given line, which must come."""
        assert self.process.stdout
        lines: list[str] = []
        for line in self.process.stdout:
            if line.decode().strip() == last:
                return lines
            lines.append(line.decode().strip())
        raise AssertionError("\n".join(["the sandbox ended early:", *lines]))


def run_in_sandbox(berthfs: Berthfs, data: Path, user: int, script: str) -> list[str]:
    """Returns a script's output. The sandbox is killed once the script is through."""
    with Sandbox(berthfs, data, user, f"{script}\necho through; sleep 600") as sandbox:
        return sandbox.lines_until("through")
