"""Files as people save them are read as typed tables, or refused with the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.tables import saved, source
from tuner import InputError
from tuner.tables.table import TableDescription, read_table

CLEAN = """\
city,price,day,rooms
Köln,1234.5,2024-01-31,3
Köln,,2024-02-01,2
"Sète, old town",-0.25,2024-12-24,1000
"""


def read(text, encoding="utf-8", **options):
    return read_table(source(text.encode(encoding), **options))


def column(*cells, separator=",", **options):
    rows = "".join(f'{index}{separator}"{cell}"\n' for index, cell in enumerate(cells))
    return read(f"id{separator}x\n{rows}", **options).frame["x"].tolist()


def test_columns_are_described():
    assert [
        tuple(column.model_dump(exclude_none=True).values())
        for column in TableDescription.of("", read(CLEAN)).columns
    ] == [
        ("city", "category", 0, 2, ["Köln", "Sète, old town"]),
        ("price", "number", 1, 2, -0.25, 1234.5),
        ("day", "date", 0, 3, "2024-01-31", "2024-12-24"),
        ("rooms", "number", 0, 3, 2, 1000),
    ]


GERMAN = """\
city;price;day;rooms
Köln;1.234,50 €;31.01.2024;3
Köln;-;01.02.2024;2
Sète, old town;-0,25 €;24.12.2024;1.000
"""
AMERICAN = """\
Listings,,,
,,,
city,price,day,rooms
Köln,"$1,234.50",1/31/2024,3
Köln,#N/A,2/1/2024,2
,,,
"Sète, old town",($0.25),12/24/2024,"1,000"
Total,"$1,234.25",,"1,005"
"""


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("\n", "\n  \n"), "utf-8"),
        (CLEAN.replace(",", " , ").replace("Sète , ", "Sète,").replace('" ,', '",'), "utf-8"),
        (CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}", 1), "utf-8"),
        (CLEAN.replace("Köln,,", "köln,NA,"), "utf-8"),
        (CLEAN.replace("2024-01-31", "31 Jan 2024"), "utf-8"),
        (CLEAN.replace("Köln,,", "Köln.,,"), "utf-8"),
        (CLEAN.replace("-0.25", "0.25-"), "utf-8"),
        (CLEAN.replace("rooms\n", "rooms\n,-,,-\n"), "utf-8"),
        (CLEAN + "\x1a", "utf-8"),
        (GERMAN, "utf-8"),
        (GERMAN.replace(";", "\t"), "utf-8"),
        ("sep=;\n" + GERMAN, "utf-8"),
        (AMERICAN, "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text, encoding):
    pd.testing.assert_frame_equal(read(text, encoding).frame, read(CLEAN).frame)


def test_what_is_passed_over_or_merged_is_named():
    assert read(AMERICAN.replace("Köln,#", "köln,#")).notes == [
        "The header is on line 3; the text above it was passed over.",
        "Line 8 holds totals and was passed over.",
        "Line 5 has 'köln' in column 'city', which is read as 'Köln'.",
    ]


@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.sampled_from(["a,b", 'say "hi"', "x;y", "é"]),
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_comes_back(rows, separator, quoting):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting)
    writer.writerows([("number", "word"), (0.5, "é"), *rows])
    assert list(read(file.getvalue()).frame.itertuples(index=False))[1:] == rows


@given(st.text(alphabet='a1,;"\n\r .-/\0é', max_size=60))
def test_any_text_is_a_table_or_a_clear_error(text):
    try:
        table = read(text)
    except InputError:
        return
    assert TableDescription.of("", table).rows == len(table.frame) > 0


def test_ambiguous_cells_need_an_option():
    with pytest.raises(
        InputError, match=r"Line 2 has '1\.234'.*--decimal point or --decimal comma"
    ):
        column("1.234", "5.678", separator=";")
    assert column("1.234", "5.678", separator=";", decimal="comma") == [1234, 5678]
    assert column("1.234", "5.678") == [1.234, 5.678]
    with pytest.raises(InputError, match="--dates day-first or --dates month-first"):
        column("01/02/2024", "03/04/2024")
    assert column("01/02/2024", "3/4/24", dates="day-first") == [
        pd.Timestamp("2024-02-01"),
        pd.Timestamp("2024-04-03"),
    ]


def test_a_stray_word_does_not_retype_a_column_of_numbers():
    with pytest.raises(InputError, match="Line 4 has 'about 3' in column 'x', where a number"):
        column(1, 2, "about 3", 4)
    assert np.isnan(column(1, 2, "about 3", 4, missing=["About 3"])[2])
    assert column(1, 2, "about 3", category=["X"]) == ["1", "2", "about 3"]


def test_values_that_only_look_alike_stay_apart():
    assert column("Aa", "aa", "AA", "None", "-") == ["Aa", "aa", "AA", "None", "-"]
    assert len(set(column(10**18 + 1, 10**18 + 2))) == 2
    assert column("1.2.3", "1.2.4") == ["1.2.3", "1.2.4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n , \n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 has 1 cell, but the header has 2"),
        ('a,b\n1,"x\ny"\n3,4,5\n6,7\n', "Line 4 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 has a quotation mark"),
        ("2018,1.5\n2019,2.5\n2020,3.5\n", "Line 1 holds values"),
        ("Al,1950\nBo,2500\nCy,730\n", "Line 1 holds values"),
        ("1.5,cat\n2.5,cat\n3,dog\n", "Line 1 holds values"),
        ("a,b\n13/01/2024,1\n14/01/2024,1\n01/15/2024,1\n", "Line 4 has '01/15/2024'"),
        ("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x06", "not a table"),
    ],
)
def test_a_broken_file_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text, "latin-1")


def test_one_odd_column_does_not_rescale_the_others():
    with pytest.raises(InputError, match=r"'1\.125' in column 'w'.*--decimal"):
        read('w,floors\n1.125,"1,2"\n2.375,"2,3"\n')


def test_short_years_and_dots():
    with pytest.raises(InputError, match="--dates day-first or --dates year-first"):
        column("24-01-15", "24-02-20")
    assert column("24-01-15", dates="year-first") == [pd.Timestamp("2024-01-15")]
    assert (
        column("01.02.2024")
        == column("02.01.2024", dates="month-first")
        == [pd.Timestamp("2024-02-01")]
    )
    assert "day numbers" in read("date,b\n45000,1\n").notes[0]
    assert "1970 to 2069" in read("a,b\n25/03/65,1\n").notes[0]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_quoted_word_reads_the_same_whichever_splitter_runs(ending):
    assert list(read(f'n,x\n"Big" one,2\nc,3\n{ending}').frame["n"]) == ["Big one", "c"]


def test_every_stray_word_of_every_column_is_in_one_message():
    rows = ["1,2,2024-01-31"] * 60 + ["refused,2,soon", "not asked,pending,2024-01-31"]
    with pytest.raises(InputError, match="where a number belongs") as raised:
        read("\n".join(["age,income,day", *rows]))
    for word in ("age", "refused", "not asked", "income", "pending", "day", "soon"):
        assert repr(word) in str(raised.value)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ('a,b\n"9,376",1\n', "read as 9376. If not, use --decimal comma"),
        ("a,b\n01.02.2024,1\n", "read as 01 February 2024. If not, use --dates month-first"),
        ("sold_on,b\n45294,1\n", "day numbers"),
        ("a,b\n" + "".join(f"{45294 + 5 * n},1\n" for n in range(12)), "day numbers"),
    ],
)
def test_a_guess_is_noted(text, note):
    assert [note in each for each in read(text).notes] == [True]


@pytest.mark.parametrize(
    "names", ["2018,2019,2020", "2024-01,2024-02,2024-03", "1/22/20,1/23/20,1/24/20"]
)
@pytest.mark.parametrize("values", ["53.11,38.95,56.98", "7,2010,450"])
def test_years_and_dates_can_name_columns(names, values):
    table = read(f"region,{names}\n" + "".join(f"Region {n},{values}\n" for n in range(9)))
    assert (list(table.frame), len(table.frame)) == (["region", *names.split(",")], 9)


@pytest.mark.parametrize("row", ["{}, {}", "{},{} ", "{},\t{}"])
def test_codes_keep_their_leading_zeros_among_spaces(row):
    rows = [row.format(*pair) for pair in enumerate(["007", "012", "120"])]
    assert read("\n".join(["n,x", *rows])).frame["x"].tolist() == ["007", "012", "120"]


def test_codes_stay_words_and_slips_are_still_refused():
    assert column(*range(70400, 70460), "R70417", "70431b")[-2:] == ["R70417", "70431b"]
    with pytest.raises(InputError, match="'45k'"):
        column(*range(30_000, 90_000, 1000), "45k")
    assert column("02", "10", "") == ["02", "10", pytest.approx(np.nan, nan_ok=True)]
    assert column("02", "10", number=["x"]) == [2, 10]
    assert column("0", "0.5", "10") == [0, 0.5, 10]


def test_text_in_a_parquet_file_stays_text_unless_its_writer_knew_no_better():
    table = pd.DataFrame({"code": ["1", "20"], "power": ["?", "95"], "size": [1.5, 2.5]})
    for written, code in [(table, "category"), (table.astype("str"), "number")]:
        kinds = read_table(source(saved(written, "parquet"))).kinds
        assert kinds == {"code": code, "power": "number", "size": "number"}


def test_durations_and_times_of_day_are_seconds():
    written = ["1:30", "00:00:07.5", "2 days", "1 day, 0:00:01", "-1 days +23:00:00", "12:15 AM"]
    assert column(*written) == [5400, 7.5, 172_800, 86_401, -3600, 900]
    assert column("3 days", "1 week") == ["3 days", "1 week"]


@given(st.lists(st.sampled_from(["a", "b", "a.1", "a.2"]), min_size=2, max_size=6))
def test_repeated_names_are_told_apart_as_pandas_does_it(names):
    text = ",".join(names) + "\n" + ",".join(f"{n}.5" for n in range(len(names))) + "\n"
    table = read(text)
    pd.testing.assert_frame_equal(table.frame, pd.read_csv(io.StringIO(text)))
    assert len(table.notes) == len(names) - len(set(names))


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-16"])
def test_control_characters_in_a_text_are_read(encoding):
    remark = "the owner\x1as \x01copy\x1f " + ("of it" if encoding == "ascii" else "für Köln")
    assert read(f"a,remark\n1,{remark}\n2,{remark}\n", encoding).frame["a"].tolist() == [1, 2]


def test_cyrillic_utf16_without_a_mark_is_read_although_its_bytes_look_like_controls():
    town = "Пущино"
    assert read("town,size\n" + f"{town},1234567\n" * 9, "utf-16-le").frame["town"][0] == town


def test_one_leading_zero_among_numbers_of_all_widths_is_a_slip():
    amounts = [str(37 * n) for n in range(1, 60)]
    assert column("0815", *amounts) == [815, *map(int, amounts)]
    assert column("0815", *(f"1{n:03}" for n in range(60)))[0] == "0815"


def test_a_short_duration_is_read_in_the_unit_of_its_neighbours():
    assert column("59:21", "1:07:51", "54:17") == [3561, 4071, 3257]
    assert column("08:30", "09:15:30", "17:00") == [30600, 33330, 61200]


def under(names, draw):
    """A first line, over 30 rows of as many random numbers and with a word before each."""
    rng, width = np.random.default_rng(0), names.count(",")
    rows = (f"p{row}," + ",".join(map(str, draw(rng, width))) for row in range(30))
    return "\n".join([names, *rows])


@pytest.mark.parametrize(
    ("names", "draw"),
    [
        ("probe,100,200,300", lambda rng, size: rng.random(size).round(3)),
        ("probe,4000,3998,3996,3994", lambda rng, size: rng.integers(0, 256, size)),
        ("probe,1,2,3,4,5,6,7,8", lambda rng, size: rng.integers(0, 9, size)),
        ("probe,125,250,500,1000", lambda rng, size: rng.integers(0, 90, size)),
        ("probe,400.5,401,401.5", lambda rng, size: rng.random(size).round(3)),
    ],
)
def test_numbers_in_even_steps_can_name_columns(names, draw):
    table = read(under(names, draw))
    assert (list(table.frame), len(table.frame)) == (names.split(","), 30)


@pytest.mark.parametrize(
    ("values", "draw"),
    [
        ("p,1,2,3", lambda rng, size: rng.integers(1, 6, size)),  # ratings that happen to rise
        ("p,1,2,3,4,5,6,7,8", lambda rng, size: rng.integers(99) + np.arange(size)),
        ("p,100,250,300", lambda rng, size: rng.random(size).round(3)),
        ("p,0,0,0", lambda rng, size: rng.random(size).round(3)),
        ("p,0.1,0.2,0.3", lambda rng, size: rng.random(size).round(1)),
    ],
)
def test_a_first_row_of_numbers_like_the_rest_is_not_taken_for_names(values, draw):
    with pytest.raises(InputError, match="Line 1 holds values"):
        read(under(values, draw))
