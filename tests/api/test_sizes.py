"""Small files that stand for huge tables, sent to a real server with little memory."""

import io
import resource
import zipfile

import httpx
import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest
from fastapi.testclient import TestClient

from tests.support.processes import Processes, tuner
from tests.support.tables import saved, shop
from tuner.api.app import create_app
from tuner.jobs.limits import Limits
from tuner.store.database import Database

pytestmark = pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="Only Linux caps another process."
)

ROOM = 2**30
"""Beyond what the server has once it has served an ordinary table. Threads' stacks count too."""
TABLE = shop(60)
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    file, db, processes = folder / "shop.csv", folder / "shop.db", Processes(folder)
    file.write_bytes(saved(TABLE))
    options = ["--target", "y", "--model", "tree", "--trials", 1, "--folds", 2, "--workers", 1]
    assert tuner("tune", file, *options, "--db", db).code == 0
    try:
        # Arrow's own allocator reserves a gigabyte at a time, which the cap would count.
        server = processes.serve(db, "--workers", 0, env={"ARROW_DEFAULT_MEMORY_POOL": "system"})
        with httpx.Client(base_url=f"{server.url}/api/v1", timeout=100) as client:
            assert all(reply.is_success for reply in sent(client, saved(TABLE, "parquet")))
            cap = psutil.Process(server.pid).memory_info().data + ROOM
            resource.prlimit(server.pid, resource.RLIMIT_DATA, (cap, cap))
            yield client
    finally:
        processes.close()


def sent(http, content):
    return [http.post(path, files={"file": content}) for path in ("/datasets", "/jobs/1/predict")]


def parquet(columns, times=1, **options):
    file, table = io.BytesIO(), pa.table(columns)
    options = {"compression": "zstd", "store_schema": False, "write_statistics": False} | options
    with pyarrow.parquet.ParquetWriter(file, table.schema, **options) as writer:
        for _ in range(times):
            writer.write_table(table)
    return file.getvalue()


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, "int32"), [text])


def constant_columns():
    return parquet(dict.fromkeys(map(str, range(700)), pa.nulls(200_000, pa.int8())))


def long_text():
    return parquet({"text": repeated("x" * 10**6, 5000)})


def varint(number, length):
    """As Thrift writes it, padded to a length."""
    sevens = [2 * number >> 7 * place & 127 for place in range(length)]
    return bytes([*(seven | 128 for seven in sevens[:-1]), sevens[-1]])


def understated_rows():
    content = constant_columns()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    total = b"\x16" + varint(200_000, 3) + b"\x19"  # the file's count, before its row groups
    assert total in content[start:]
    return content[:start] + content[start:].replace(total, b"\x16" + varint(2, 3) + b"\x19", 1)


def page_larger_than_the_footer_says():
    content = parquet({"text": ["x" * 2**21]}, times=9, use_dictionary=False)
    start = content[4:11]  # a page's type, and four bytes of its unpacked size
    assert content.count(start) == 9
    return content.replace(start, start[:3] + varint(2**27 - 1, 4))


def workbook(rows="", after="", parts=None):
    """A header and a row, then this XML."""
    book, plain, file = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["a", "b", "c"])
    book.active.append([1, 2, 3])
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        xml = {name: old.read(name).decode() for name in old.namelist()} | (parts or {})
        xml[SHEET] = xml[SHEET].replace("</sheetData>", f"{rows}</sheetData>{after}")
        for name, text in xml.items():
            new.writestr(name, text)
    return file.getvalue()


def shared_text():
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    types = (
        '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kind}.sheet.main+xml"/>'
        f'<Override PartName="/texts.xml" ContentType="{kind}.sharedStrings+xml"/></Types>'
    )
    texts = f'<sst xmlns="{main}"><si><t>{"x" * 10**6}</t></si></sst>'
    numbers = "<c><v>1</v></c>" * 2
    rows = f"<row>{numbers}</row>" * 200 + f'<row>{numbers}<c t="s"><v>0</v></c></row>' * 3000
    return workbook(rows, parts={"[Content_Types].xml": types, "texts.xml": texts})


def merged(*ranges):
    cells = "".join(f'<mergeCell ref="{each}"/>' for each in ranges)
    return f"<mergeCells>{cells}</mergeCells>"


def far_cell(letters, line):
    return f'<row r="{line}"><c r="{letters}{line}"><v>1</v></c></row>'


REFUSED = {
    "constant columns": (constant_columns, "TUNER_MAX_CELLS"),
    "understated rows": (understated_rows, "TUNER_MAX_CELLS"),
    "long text": (long_text, "TUNER_MAX_UNPACKED_MB"),
    "understated pages": (page_larger_than_the_footer_says, "damaged"),
    "tightly packed sheet": (lambda: workbook("<row><c><v>1</v></c></row>" * 700_000), "100 times"),
    "endless row": (lambda: workbook(f"<row>{'<x/>' * 1_200_000}</row>"), "damaged"),
    "shared text": (shared_text, "TUNER_MAX_UNPACKED_MB"),
    "far row": (lambda: workbook(far_cell("A", 2 * 10**9)), "TUNER_MAX_ROWS"),
    "far cell": (lambda: workbook(far_cell("ZZ", 10**6)), "TUNER_MAX_CELLS"),
    "merged range": (lambda: workbook(far_cell("CV", 10**6), merged("B2:CV999999")), "UNPACKED"),
    "merged again": (
        lambda: workbook(far_cell("C", 9000), merged(*["B2:C9000"] * 9000)),
        "overlap",
    ),
    "short rows": (lambda: b"a,b" + b"," * 4990 + b"\n" + b"1,2\n" * 50_000, "TUNER_MAX_CELLS"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_small_file_of_a_huge_table_is_refused(http, name):
    make, reason = REFUSED[name]
    for reply in sent(http, make()):
        assert (reply.status_code, reason in reply.json()["detail"]) == (422, True), reply.text


def sheets_that_share_their_xml():
    """Each is looked through for a value, so the work is thousands of times the unpacked size."""
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheets = "".join(f'<sheet name="{n}" sheetId="{n}" r:id="rId1"/>' for n in range(1, 3000))
    book = f'<workbook xmlns="{main}" xmlns:r="{links}"><workbookPr/><sheets>{sheets}</sheets>'
    sheet = f'<worksheet xmlns="{main}"><sheetData>{"<row/>" * 10**6}</sheetData></worksheet>'
    return workbook(parts={"xl/workbook.xml": f"{book}</workbook>", SHEET: sheet})


def test_a_small_file_that_takes_endless_work_is_refused(sqlite):
    app = create_app(Database(sqlite), limits=Limits(unpack_seconds=1))
    http = TestClient(app, "http://127.0.0.1/api/v1")
    reply = http.post("/datasets", files={"file": sheets_that_share_their_xml()})
    assert (reply.status_code, "too much for a file of its size" in reply.text) == (422, True)


def test_formats_and_a_drop_down_far_below_the_rows_do_not_count(http):
    formatted = "".join(f'<c r="{letter}1048576" s="0"/>' for letter in ("A", "AD", "XFD"))
    drop_down = '<extLst><ext uri="x"><xm:f xmlns:xm="x">Lists!A1:A3</xm:f></ext></extLst>'
    content = workbook(f'<row r="1048576">{formatted}</row>', drop_down)
    assert http.post("/datasets", files={"file": content}).json()["rows"] == 1


def test_what_is_within_the_limits_stays_packed_and_lists_are_never_read(http):
    columns = {name: np.resize(TABLE[name], 1000).tolist() for name in TABLE}
    columns["text"] = repeated("x" * 10**6, 1000)
    columns["list"] = pa.ListArray.from_arrays(np.arange(1001) * 5, repeated("y" * 10**6, 5000))
    dataset, predicted = (reply.raise_for_status().json() for reply in sent(http, parquet(columns)))
    assert (dataset["rows"], len(predicted["predictions"])) == (1000, 1000)
    assert "'list' holds list" in dataset["notes"][0]


def test_json_rows_with_differing_keys_cost_what_they_hold(http):
    def predicted(count):
        rows = [{f"extra {row % 4900}": 1} for row in range(count)]
        return http.post("/jobs/1/predict", json={"rows": [TABLE.iloc[0].to_dict(), *rows]})

    assert len(predicted(24_000).raise_for_status().json()["predictions"]) == 24_001
    assert "TUNER_MAX_CELLS" in predicted(25_000).json()["detail"]


def test_a_reply_in_parts_is_the_whole_reply(http):
    def reply(rows, **params):
        file = {"file": saved(rows, "parquet")}
        return http.post("/jobs/1/predict", files=file, params={"interval": 0.5, **params})

    few, many = reply(TABLE).json(), reply(pd.concat([TABLE] * 900)).json()
    assert many == few | {name: few[name] * 900 for name in ("predictions", "low", "high")}
    header, lines = reply(TABLE, format="csv").text.split("\n", 1)
    assert reply(pd.concat([TABLE] * 900), format="csv").text == f"{header}\n{lines * 900}"
