"""What the tests of stores and credentials share."""

from typing import Any, Mapping

from harness.program import BUILD, Berthfs, Result

CONTRACT = BUILD / "tests" / "unit" / "test-backend-contract"


def run_contract(berthfs: Berthfs, location: str, env: Mapping[str, str], only: str = "*") -> None:
    """Runs the unit tests that every backend must pass."""
    result = berthfs.tool(CONTRACT, only, env={**env, "BERTHFS_TEST_LOCATION": location})
    assert "[       OK ]" in result.stdout


def put_file(berthfs: Berthfs, volume: str, data: bytes, *options: str, **keywords: Any) -> Result:
    """Stores data as the volume's file "file"."""
    source = berthfs.new_path("source")
    source.write_bytes(data)
    return berthfs("put", volume, source, "file", *options, **keywords)


def only_error(result: Result) -> str:
    """The message of a failure that printed one line and nothing else."""
    assert result.status != 0 and not result.data
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr
