"""An upload is read in a process that is ended if it takes too much, and is otherwise kept."""

import os
from dataclasses import replace

import psutil
import pytest

from tests.support import wait_for
from tests.support.reading import crash, hoard, process_id, sleep
from tests.support.tables import saved, shop, source
from tuner import InputError
from tuner.jobs.capped_reading import read_capped
from tuner.jobs.limits import Limits
from tuner.tables.table import read_grid

PARQUET = source(saved(shop(20), "parquet"))


def test_small_text_needs_no_process_and_other_files_share_one():
    assert read_capped(process_id, source(shop(20)), Limits()) == os.getpid()
    reader = read_capped(process_id, PARQUET, Limits())
    assert reader != os.getpid()
    with pytest.raises(InputError, match="Parquet file is damaged"):
        read_capped(read_grid, replace(PARQUET, content=PARQUET.content[:99]), Limits())
    many_cells = source("a,b" + "," * 1000 + "\n" + "1,2\n" * 1500)
    assert read_capped(process_id, many_cells, Limits()) == reader

    psutil.Process(reader).kill()  # as the system may, while it is idle
    wait_for(lambda: psutil.Process(reader).status() == psutil.STATUS_ZOMBIE)
    assert read_capped(read_grid, PARQUET, Limits()).header == list(shop(1))


@pytest.mark.parametrize(
    ("read", "limits", "reason"),
    [
        (hoard, Limits(unpacked_mb=1), "TUNER_MAX_UNPACKED_MB"),
        (crash, Limits(), "TUNER_MAX_UNPACKED_MB"),
        (sleep, Limits(read_seconds=1), "TUNER_MAX_READ_SECONDS"),
    ],
)
def test_a_reading_that_takes_too_much_is_refused_and_the_next_is_not(read, limits, reason):
    with pytest.raises(InputError, match=reason):
        read_capped(read, PARQUET, limits)
    assert len(read_capped(read_grid, PARQUET, Limits()).lines) == 20
