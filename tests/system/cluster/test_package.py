"""Installed outside the checkout, berthfs runs its main job. Each test compiles it anew.

The installation goes into a container's overlay of /usr, /etc and /var, which ends with the test.
"""

import pytest

from cluster.container import in_container
from harness.needs import need_programs, need_root
from harness.program import SOURCE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

OVERLAY = """
mkdir layers && mount -t tmpfs layers layers
for top in usr etc var; do
    mkdir layers/$top layers/$top-work
    mount -t overlay overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top-work /$top
done
mount -t tmpfs run /run
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
"""
MAIN_JOB = """
mkdir first second
berthfs mount "$VOLUME" first --cache-dir cache1
cp -a /usr/include/linux first/
berthfs unmount first
mount -t berthfs -o cache-dir="$PWD/cache2" "$VOLUME" second
diff -r /usr/include/linux second/linux
echo kept > second/note
umount second
test "$(berthfs cat "$VOLUME" note)" = kept
berthfs-csi --version
man -w berthfs berthfs-mount mount.berthfs berthfs-csi
bash -ec '. "$1/share/bash-completion/completions/berthfs"; complete -p berthfs' - "$prefix"
test -s "$prefix"/share/zsh/*/_berthfs -a -s "$prefix/share/fish/vendor_completions.d/berthfs.fish"
systemd-analyze verify --recursive-errors=no berthfs@data.service
"""


def install_and_work(berthfs, volume, install):
    need_root()
    need_programs("git", "man", "systemd-analyze", "dpkg-shlibdeps")
    berthfs.tool(*in_container(), "sh", "-euxc", OVERLAY + install + MAIN_JOB,
                 env={"VOLUME": volume, "SOURCE": str(SOURCE)})


def test_the_package_runs_the_main_job(berthfs, s3_volume):
    install_and_work(berthfs, s3_volume, """
        dpkg --install "$("$SOURCE/contrib/debian/build" packages)"
        test -z "$(dpkg --verify berthfs)"
        prefix=/usr""")


def test_a_clone_by_git_url_runs_the_main_job(berthfs, s3_volume):
    install_and_work(berthfs, s3_volume, """
        git config --global safe.directory '*'
        git clone -q "file://$SOURCE" clone
        meson setup clone/build clone -Dtests=disabled
        meson install -C clone/build --quiet
        rm -rf clone
        prefix=/usr/local""")
