"""The man pages, the completions and the list of commands in the docs."""

import re
import shlex

import pytest

from harness.needs import need_programs
from harness.program import BUILD, SOURCE

MANUALS = BUILD / "tools" / "manual"
COMPLETIONS = [("unm", ["unmount"]), ("help reco", ["recover"]),
               ("mount v d --cache-", ["--cache-dir", "--cache-size"]),
               ("mount --lock ", ["exclusive", "none", "shared"])]


def command_names(berthfs):
    return re.findall(r"^  ([a-z]+) ", berthfs("help").stdout, re.M)


def test_man_pages_render_cleanly_with_what_help_says(berthfs):
    need_programs("groff")
    pages = [MANUALS / f"berthfs-{name}.1" for name in command_names(berthfs)]
    pages += [MANUALS / "berthfs.1", SOURCE / "tools/manual/mount.berthfs.8"]
    result = berthfs.tool("groff", "-man", "-ww", "-Tascii", "-P-cbou", *pages)
    assert result.stderr == ""
    for option in re.findall(r"--[a-z-]+", berthfs("help", "mount").stdout):
        assert option in result.stdout


def test_the_docs_list_every_command_and_every_option_of_mount(berthfs):
    listing = (SOURCE / "docs/commands.md").read_text()
    assert not [name for name in command_names(berthfs) if f"| `{name} " not in listing]
    mounting = listing + (SOURCE / "docs/mounting.md").read_text()
    options = re.findall(r"--[a-z-]+", berthfs("help", "mount").stdout)
    assert not [option for option in options if not re.search(rf"{option}[ `]", mounting)]


@pytest.mark.parametrize("typed, offered", COMPLETIONS)
def test_bash_completes(berthfs, typed, offered):
    words = ["berthfs", *typed.split(" ")]
    script = (f". {shlex.quote(str(MANUALS / 'berthfs'))}; COMP_WORDS=({shlex.join(words)}); "
              f"COMP_CWORD={len(words) - 1}; _berthfs berthfs {shlex.join(words[:-3:-1])}; "
              'echo "${COMPREPLY[@]}"')
    assert sorted(berthfs.tool("bash", "-c", script).stdout.split()) == offered


@pytest.mark.parametrize("typed, offered", COMPLETIONS)
def test_fish_completes(berthfs, typed, offered):
    need_programs("fish")
    result = berthfs.tool("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]",
                          MANUALS / "berthfs.fish", f"berthfs {typed}")
    assert sorted(line.split("\t")[0] for line in result.stdout.splitlines()) == offered


def test_zsh_completes(berthfs):
    need_programs("zsh")
    script = """
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath+=(${(q)1}); autoload compinit; compinit -uD; bindkey -e"
        zpty -w shell 'berthfs() { print -r "<${(j:|:)@}>" }'
        zpty -w shell $'berthfs mou\\t--cache-s\\t1G --lock sh\\t'
        zpty -r shell seen '*<mount*>*'; print -r $seen"""
    result = berthfs.tool("zsh", "-fc", script, "zsh", MANUALS)
    assert "<mount|--cache-size=1G|--lock|shared>" in result.stdout
