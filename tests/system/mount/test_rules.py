"""Include and exclude rules on real mounts, and ignore files against git."""

import os
import random

import pytest

from harness import needs, trees
from harness.processes import wait_until
from harness.stored import commit_files, holds, noise, stored_files

NAMES = ["a", "b", "ab", "ba", "a.c", "B", ".a", "a b", "#a", "!a", "a*", "[a]", "é", "1", "-"]
PIECES = [*NAMES, "*", "*", "**", "**", "?", "??", "a*", "*b", "*.c", "a**b", "[ab]", "[!a]*",
          "[a-c]?", "[[:upper:]]", "[[:digit:]-]", "[]a]", "[a", "\\#a", "\\!a", "a\\*", "\\[a]"]


def random_paths(generator, count):
    paths = {"/".join(generator.choices(NAMES, k=generator.randint(1, 4))) for _ in range(count)}
    parents = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "/"}
    return sorted(paths - parents)


def random_line(generator):
    body = "/".join(generator.choices(PIECES, k=generator.choice([1, 1, 1, 2, 2, 3])))
    return (generator.choice(["", "", "", "/", "!", "!", "!/"]) + body +
            generator.choice(["", "", "", "/", " ", "\r"]))


def test_ignore_files_leave_out_what_git_ignores(berthfs, directory_volume, tmp_path):
    needs.need_programs("git")
    generator = random.Random(1)
    paths, top, ignore = random_paths(generator, 400), tmp_path / "top", tmp_path / "ignore"
    trees.write_files(top, dict.fromkeys(paths, ""))
    berthfs("put", directory_volume, top, "/")
    berthfs.tool("git", "init", "-q", top)

    for _ in range(int(os.environ.get("BERTHFS_ROUNDS", 15))):
        ignore.write_bytes("\n".join(random_line(generator) for _ in range(6)).encode())
        ignored = berthfs.tool("git", "-c", f"core.excludesFile={ignore}", "check-ignore", "-z",
                               "--stdin", cwd=top, input="\0".join(paths).encode(), status=None)
        assert ignored.status in (0, 1), ignored.stderr
        berthfs("rewrite", directory_volume, "--ignore-file", ignore)
        entries = berthfs.json("ls", "-R", directory_volume)["entries"]
        kept = {entry["path"] for entry in entries if entry["type"] == "file"}
        berthfs("restore", directory_volume, "1")
        assert set(paths) - kept == set(ignored.stdout.split("\0")[:-1]), ignore.read_bytes()


def test_excluded_paths_work_on_the_mount_and_never_reach_the_store(berthfs, directory_volume):
    files = {"src/a": noise(1), "src/.env": noise(2), "src/x/node_modules/m": noise(3),
             "top": noise(4), "docs/a.md": noise(5), "docs/a.tmp": noise(6), "junk/d/a": noise(7)}
    rules = ["--include", "./src/", "--include", "**/*.md", "--exclude", "**/.env",
             "--exclude", "**/node_modules/**"]
    with berthfs.mount(directory_volume, *rules) as mount:
        trees.write_files(mount.path, files)
        mount.commit()
        assert trees.read_files(mount.path) == files
    assert set(berthfs.stored_tree(directory_volume)) == {
        ".", "src", "src/a", "src/x", "docs", "docs/a.md"}
    assert [name for name in files if holds(directory_volume, files[name])] == [
        "src/a", "docs/a.md"]


@pytest.mark.parametrize("pattern", ["*.{js,ts}", "!keep", "*.[ch]", "../a", ""])
def test_an_unsupported_glob_is_refused_before_anything_is_made(berthfs, directory_volume, pattern):
    result = berthfs("mount", directory_volume, berthfs.new_directory("mount"), "--include",
                     pattern, status=2)
    assert pattern in result.stderr and not os.path.exists(directory_volume)


def test_stored_paths_out_of_scope_are_hidden_and_kept_until_rewrite(berthfs, directory_volume):
    volume = directory_volume
    commit_files(berthfs, volume, {"d/a": "a", "d/old.log": "old", "e/x.log": "x", "e/b": "b"})
    with berthfs.mount(volume, "--exclude", "**/*.log") as mount:
        assert trees.read_files(mount.path) == {"d/a": b"a", "e/b": b"b"}
        (mount / "d/old.log").write_text("local")
        (mount / "d").rename(mount / "moved")
        (mount / "e/b").unlink()
        (mount / "e").rmdir()
    assert stored_files(berthfs, volume) == {"moved/a": b"a", "d/old.log": b"old", "e/x.log": b"x"}
    berthfs("rewrite", volume, "--exclude", "**/*.log")
    assert stored_files(berthfs, volume) == {"moved/a": b"a"}
    berthfs("verify", volume)


def test_across_the_boundary_the_final_path_decides(berthfs, volume):
    commit_files(berthfs, volume, {"out/a": noise(1), "d/key": "k", "d/b": "b", "back/c": "c"})
    with berthfs.mount(volume, "--exclude", "local", "--exclude", "e/key") as mount:
        trees.write_files(mount.path, {"local/in/f": noise(2)})
        os.rename(mount / "out", mount / "local/out")
        os.rename(mount / "local/in", mount / "in")
        os.rename(mount / "d", mount / "e")
        os.rename(mount / "back", mount / "local/back")
        mount.commit()
        os.rename(mount / "local/back", mount / "back")
        assert (mount / "local/out/a").read_bytes() == noise(1)
        assert (mount / "e/key").read_text() == "k"
    assert stored_files(berthfs, volume) == {"in/f": noise(2), "e/b": b"b", "back/c": b"c"}
    berthfs("verify", volume)


def test_an_entry_in_scope_displaces_a_hidden_one_and_says_so(berthfs, directory_volume):
    volume = directory_volume
    commit_files(berthfs, volume, {"was-directory/hidden": "h", "was-file": "f"})
    rules = ["--include", "was-directory", "--exclude", "*/hidden", "--include", "was-file/*"]
    mount = berthfs.mount(volume, *rules)
    (mount / "was-directory").rmdir()
    trees.write_files(mount.path, {"was-directory": "file", "was-file/a": "inside"})
    assert sorted(mount.unmount()["displaced"]) == ["was-directory", "was-file"]
    assert stored_files(berthfs, volume) == {"was-directory": b"file", "was-file/a": b"inside"}
    berthfs("verify", volume)


def test_a_link_count_is_of_the_stored_names(berthfs, directory_volume):
    volume = directory_volume
    with berthfs.mount(volume, "--exclude", "*.local") as mount:
        trees.write_files(mount.path, {"a": noise(1), "b.local": noise(2), "c.local": noise(3)})
        os.link(mount / "a", mount / "a.local")
        os.link(mount / "b.local", mount / "b")
        os.link(mount / "c.local", mount / "d.local")
        mount.commit()
        (mount / "a.local").write_text("through the excluded name")
    assert stored_files(berthfs, volume) == {"a": b"through the excluded name", "b": noise(2)}
    assert {entry.get("links", 1) for entry in berthfs.stored_tree(volume).values()} == {1}
    assert not holds(volume, noise(3))
    berthfs("verify", volume)


def test_a_hidden_name_of_a_file_outlives_its_visible_one(berthfs, directory_volume):
    volume = directory_volume
    with berthfs.mount(volume) as mount:
        (mount / "seen").write_bytes(noise(1))
        os.link(mount / "seen", mount / "hidden")
    with berthfs.mount(volume, "--exclude", "hidden") as mount:
        (mount / "seen").unlink()
    assert stored_files(berthfs, volume) == {"hidden": noise(1)}
    berthfs("verify", volume)


def test_staged_bytes_renamed_to_an_excluded_name_leave_the_store(berthfs, directory_volume):
    volume, secret, other = directory_volume, noise(1, 2 << 20), noise(2, 2 << 20)
    with berthfs.mount(volume, "--exclude", ".env") as mount:
        trees.write_files(mount.path, {"x.tmp": secret, "other": other})
        wait_until(lambda: holds(volume, secret) and holds(volume, other), "both are staged")
        os.rename(mount / "x.tmp", mount / ".env")
        mount.commit()
        assert not holds(volume, secret) and not holds(volume, secret[1 << 20:])
        assert (mount / ".env").read_bytes() == secret
    assert stored_files(berthfs, volume) == {"other": other}
