"""Dirty pages of shared mappings, more of them than the kernel sends at once."""

import mmap

STRIDE = 2 * mmap.PAGESIZE  # so that each page is a request of its own


def test_every_dirty_page_of_many_mappings_is_in_the_next_commit(berthfs, directory_volume):
    names, pages = [f"file{number}" for number in range(60)], 25
    with berthfs.mount(directory_volume) as mount:
        mappings = []
        for name in names:
            with open(mount / name, "w+b") as file:
                file.truncate(pages * STRIDE)
                mappings.append(mmap.mmap(file.fileno(), 0))
        for mark in b"12":
            for mapping in mappings:
                mapping[::STRIDE] = bytes([mark]) * pages
            mount.commit()
            stored = berthfs("cat", directory_volume, *names).data
            assert stored[::STRIDE] == bytes([mark]) * pages * len(names)
        for mapping in mappings:
            mapping.close()
