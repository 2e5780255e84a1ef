"""populate.py COUNT WIDTH: makes small files below the working directory, WIDTH to a folder."""

import os
import sys

FILE_SIZE = 400  # too large to sit in a directory entry


def path_of(number: int, width: int) -> str:
    folder = number // width
    return f"top/d{folder // 100}/d{folder % 100}/f{number}"


def content_of(number: int) -> str:
    return f"{number:0{FILE_SIZE - 1}}\n"


def populate(count: int, width: int) -> None:
    for number in range(count):
        path = path_of(number, width)
        if number % width == 0:
            os.makedirs(os.path.dirname(path))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(descriptor, content_of(number).encode())
        os.close(descriptor)


if __name__ == "__main__":
    populate(int(sys.argv[1]), int(sys.argv[2]))
