"""Ways to read a file, for a process that must import them quickly."""

import os
import time

from tuner.tables.table import read_grid


def process_id(source):
    read_grid(source)
    return os.getpid()


def hoard(source):
    """It stops by itself at 8 GB, in case nothing caps it."""
    return len([b"x" * 2**24 + bytes([part % 256]) for part in range(512)])


def crash(source):
    os.abort()


def sleep(source):
    time.sleep(60)
