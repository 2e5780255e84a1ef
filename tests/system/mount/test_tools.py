"""Real programs work on a mount, and go on working after a remount, on both backends."""

import contextlib
import json
import os
import random
import sqlite3

import pytest

from harness import trees
from harness.needs import need_programs
from harness.program import SOURCE


@pytest.fixture
def mount(berthfs, volume):
    berthfs.env.update(GIT_AUTHOR_NAME="test", GIT_AUTHOR_EMAIL="test@localhost",
                       GIT_COMMITTER_NAME="test", GIT_COMMITTER_EMAIL="test@localhost",
                       GIT_CONFIG_NOSYSTEM="1")
    with berthfs.mount(volume) as mount:
        yield mount


def shell(mount, script, *arguments):
    return mount.berthfs.tool("sh", "-ec", script, "sh", *arguments, cwd=mount.path).stdout


@pytest.fixture
def original(tmp_path):
    """A tree with what copying tools tend to lose."""
    top = tmp_path / "original"
    trees.write_files(top, {"a/b/text": "text\n" * 999, "empty": "", "run": "#!/bin/sh\n",
                            "random": random.Random(1).randbytes(3 << 20), "sparse": "start"})
    os.truncate(top / "sparse", 9 << 20)
    os.link(top / "a/b/text", top / "link")
    os.symlink("a/b", top / "symlink")
    os.mkfifo(top / "fifo")
    os.mkdir(top / "hollow", 0o1750)
    os.chmod(top / "run", 0o4755)
    for name in "a", "link":
        os.setxattr(top / name, "user.note", b"kept")
    for number, (name, _) in enumerate(trees.walk(top)):
        os.utime(top / name, ns=(0, 10**18 + number * 1000000007), follow_symlinks=False)
    return top


def test_git_clones_commits_collects_and_checks(mount, tmp_path):
    shell(mount, 'cd "$1"; cp -r "$2" .; git init -q; git add .; git commit -qm first',
          tmp_path, SOURCE / "store")
    shell(mount, """git clone -q --no-local "$1" clone; cd clone; git fsck --full
                    git mv store/base moved; git commit -qm second; git gc -q --prune=now""",
          tmp_path)
    mount.remount()
    assert shell(mount, """cd clone; git fsck --full; git status --porcelain
                           git log --format=%s; git checkout -q HEAD^; git gc -q""") == \
        "second\nfirst\n"
    assert trees.read_files(mount / "clone/store") == trees.read_files(SOURCE / "store")


@pytest.mark.parametrize("volume", ["directory"], indirect=True)
def test_git_keeps_its_index_through_a_hundred_rounds(mount):
    shell(mount, """git init -q
                    for i in $(seq 100); do
                        touch $i; git add $i; test "$(git status --porcelain)" = "A  $i"
                        git commit -qm $i
                    done""")
    mount.remount()
    assert shell(mount, "git status --porcelain; git fsck; git rev-list --count HEAD") == "100\n"


def test_git_status_opens_no_work_tree_file_after_a_remount(berthfs, mount, tmp_path):
    need_programs("strace")
    trees.write_files(mount.path, {f"d{n % 5}/tracked{n}": str(n) * 900 for n in range(50)})
    # git rereads files that are as new as its index.
    shell(mount, "touch -d yesterday */*; git init -q; git add .; git commit -qm files")
    mount.remount()
    assert shell(mount, 'strace -f -o "$1" -e trace=open,openat git status --porcelain',
                 tmp_path / "calls") == ""
    calls = (tmp_path / "calls").read_text()
    assert ".git/index" in calls and "tracked" not in calls


def test_npm_installs_a_tarball_whose_program_runs(berthfs, mount, tmp_path, dead_endpoint):
    need_programs("npm")
    berthfs.env.update(npm_config_registry=dead_endpoint, npm_config_update_notifier="false")
    package = {"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}}
    trees.write_files(tmp_path, {"package/package.json": json.dumps(package),
                                 "package/greet.js": "#!/usr/bin/env node\nconsole.log('hi')\n"})
    shell(mount, """tar czf greet.tgz -C "$1" package; echo {} >package.json
                    npm install --offline --no-audit --no-fund --cache .npm ./greet.tgz""",
          tmp_path)
    mount.remount()
    assert (mount / "node_modules/.bin/greet").is_symlink()
    assert shell(mount, "node_modules/.bin/greet") == "hi\n"


def test_a_python_environment_is_made_and_runs(mount):
    shell(mount, "/usr/bin/python3 -m venv env")
    mount.remount()
    assert f"from {mount.path}/env/" in shell(mount, "env/bin/pip --version")


def test_sqlite_takes_rows_from_two_processes_in_wal_mode(berthfs, mount):
    need_programs("sqlite3")
    shell(mount, "sqlite3 db 'pragma journal_mode = wal; create table rows (writer, n, pad)'")
    inserts = """{ echo .timeout 60000; echo 'pragma synchronous = normal;'
                   seq -f "insert into rows values ($0, %g, randomblob(500));" 500; } |
                 sqlite3 -bail db"""
    writers = [berthfs.start_tool("sh", "-c", inserts, name, cwd=mount.path) for name in "12"]
    assert [writer.communicate()[1] for writer in writers] == [b"", b""]
    check = "sqlite3 db 'pragma integrity_check; select count(*), sum(n) from rows'"
    assert shell(mount, check) == "ok\n1000|250500\n"
    mount.remount()
    assert shell(mount, check) == "ok\n1000|250500\n"


def test_sqlite_updates_and_vacuums_with_a_rollback_journal(mount):
    with contextlib.closing(sqlite3.connect(mount / "db", isolation_level=None)) as database:
        database.executescript("""
            create table rows (n integer primary key, text);
            with recursive s(n) as (values (1) union all select n + 1 from s where n < 3000)
                insert into rows select n, hex(randomblob(400)) from s;
            update rows set text = 'short' where n % 3 = 0;
            delete from rows where n % 3 = 1;
            vacuum;""")
        rows = database.execute("select * from rows").fetchall()
    mount.remount()
    with contextlib.closing(sqlite3.connect(mount / "db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select * from rows").fetchall() == rows


def test_rsync_copies_everything_and_then_finds_nothing_to_do(mount, original):
    need_programs("rsync")
    shell(mount, 'rsync -aHX --sparse "$1/" copy', original)
    mount.remount()
    assert shell(mount, 'rsync -aHX --checksum --itemize-changes "$1/" copy', original) == ""
    trees.assert_same(trees.snapshot(mount / "copy"), trees.snapshot(original), trees.PLACE_BOUND)


def test_tar_unpacks_and_packs_the_same_tree(mount, original, tmp_path):
    copy = """mkdir "$2"; tar c --format=posix --xattrs --sparse -C "$1" . |
              tar xp --xattrs -C "$2" """
    shell(mount, copy, original, "copy")
    mount.remount()
    shell(mount, copy, "copy", tmp_path / "back")
    trees.assert_same(trees.snapshot(tmp_path / "back"), trees.snapshot(original),
                      trees.PLACE_BOUND)


def test_a_program_is_built_and_make_has_nothing_to_redo(mount):
    need_programs("make", "cc")
    trees.write_files(mount.path, {
        "main.c": '#include <stdio.h>\nint answer(void);\nint main() { printf("%d", answer()); }',
        "answer.c": "int answer(void) { return 41; }", "Makefile": "main: main.o answer.o\n"})
    assert shell(mount, "make -s -j2; ./main") == "41"
    mount.remount()
    assert shell(mount, "make --question; ./main; sed -i s/41/42/ answer.c; make -s; ./main") == \
        "4142"


def test_vim_saves_by_copy_and_by_rename_and_leaves_nothing_over(mount):
    need_programs("vim")
    for way in "yes", "no":
        (mount / way).write_text("old\n")
        (mount / way).chmod(0o750)
        shell(mount, 'vim -Nes -u NONE -i NONE --cmd "set bkc=$1 wb bsk= uc=1" -c s/old/new/ '
                     '-c preserve -c wq "$1"', way)
    mount.remount()
    assert trees.read_files(mount.path) == {"yes": b"new\n", "no": b"new\n"}
    assert shell(mount, "stat -c %a yes no") == "750\n750\n"


def test_a_source_tree_copied_in_is_identical_elsewhere(berthfs, mount):
    shell(mount, 'cp -a "$1" copy', SOURCE / "store")
    mount.unmount()
    with berthfs.mount(mount.volume) as elsewhere:
        trees.assert_same(trees.snapshot(elsewhere / "copy"), trees.snapshot(SOURCE / "store"),
                          trees.PLACE_BOUND)
