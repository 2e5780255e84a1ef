"""What the system tests share: the program, its mounts, and comparing trees."""
