/* The program as mount(8) and umount(8) call it, through links named mount.berthfs,
 * mount.fuse.berthfs and umount.fuse.berthfs. */
#pragma once

#include "store/base/memory.h"

/* Turns a helper's command line into the words of a berthfs command. Leaves `words` empty if that
 * has nothing more to do. */
int helper_translate_mount(int argc, char **argv, struct strings *words);
int helper_translate_umount(int argc, char **argv, struct strings *words);
