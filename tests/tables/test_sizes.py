"""A table's size is counted against the limits however its file is packed."""

import io
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.tables import source
from tuner import InputError
from tuner.jobs.limits import Limits
from tuner.tables.table import read_table

SMALL = Limits(unpacked_mb=1, cells=2000)
DELTAS = {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}}


def parquet(values, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"x": values}), file, compression="zstd", **options)
    return file.getvalue()


def read(content):
    return read_table(replace(source(content), limits=SMALL))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("kind", [pa.string(), pa.binary(), pa.binary(1000)])
@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, DELTAS])
def test_text_counts_by_its_length_however_it_is_packed(version, kind, options):
    def packed(rows):
        return parquet(pa.array([b"x" * 1000] * rows, kind), data_page_version=version, **options)

    assert read(packed(1000)).frame["x"].tolist() == ["x" * 1000] * 1000
    with pytest.raises(InputError, match="TUNER_MAX_UNPACKED_MB"):
        read(packed(1100))


def test_line_breaks_inside_cells_are_not_counted_as_rows():
    assert len(read("a,b\n" + ('1,"x' + "\n" * 300 + 'y"\n') * 9).frame) == 9
    with pytest.raises(InputError, match="TUNER_MAX_CELLS"):
        read("a,b\n" + "1,2\n" * 1500)


@given(st.data())
def test_a_damaged_parquet_file_is_read_or_refused(data):
    content = bytearray(parquet(["ab", "cd", None] * 5))
    content[data.draw(st.integers(5, 60))] = data.draw(st.integers(0, 255))
    with suppress(InputError):
        assert len(read(bytes(content)).frame) <= 15
