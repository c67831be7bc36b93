import gzip
import itertools
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from tests.support.postgres import free_port
from tuner import InputError, StoreError
from tuner.store import files, schema
from tuner.store.database import Database, database_url
from tuner.store.records import NewDataset


def test_the_migrations_make_the_tables_that_a_new_database_has(db):
    def sqlite_options(connection, table):
        query = "SELECT sql FROM sqlite_master WHERE name = ?"
        statement = connection.exec_driver_sql(query, (table,)).scalar()
        return [option for option in ("AUTOINCREMENT", "WITHOUT ROWID") if option in statement]

    def described(connection):
        found = sa.inspect(connection)
        return {
            table: (
                sorted(str({**c, "type": str(c["type"])}) for c in found.get_columns(table)),
                found.get_pk_constraint(table)["constrained_columns"],
                sorted(
                    (key["referred_table"], key["options"]) for key in found.get_foreign_keys(table)
                ),
                sorted(
                    (index["name"], index["column_names"]) for index in found.get_indexes(table)
                ),
                sqlite_options(connection, table) if "://" not in db else None,
            )
            for table in found.get_table_names()
        }

    released = Path(__file__).parents[1] / "released" / "64c413f"
    if "://" in db:
        with psycopg.connect(db) as connection:
            connection.execute(gzip.decompress((released / "postgres.sql.gz").read_bytes()))
    else:
        Path(db).write_bytes(gzip.decompress((released / "sqlite.db.gz").read_bytes()))
    with Database(db).write() as connection:
        assert connection.scalar(sa.select(schema.version)) == schema.REVISION
        migrated = described(connection)
        schema.metadata.drop_all(connection)
    with Database(db).read() as connection:
        assert described(connection) == migrated


def test_a_database_from_a_newer_release_is_left_alone(db):
    with Database(db).write() as connection:
        connection.execute(sa.text(f"UPDATE {schema.version.name} SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer"):
        Database(db)


def test_a_failed_transaction_leaves_nothing(db):
    database = Database(db)

    def add_and_fail():
        with database.write() as connection:
            files.add_temporary_dataset(connection, NewDataset("t", b"x", {}, {}))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match=r"^$"):
        add_and_fail()
    assert files.list_datasets(database, None, None, 10) == []


def test_a_file_of_several_parts_comes_back_whole(db):
    database, content = Database(db), bytes(range(251)) * 40_000
    dataset = files.upload_dataset(database, NewDataset("t", content, {}, {}))
    assert files.read_dataset(database, dataset) == content


def test_a_file_that_is_no_database_is_not_touched(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\n1,2\n" * 50)
    with pytest.raises(StoreError, match="not a database"):
        Database(path)
    assert path.read_text() == "a,b\n1,2\n" * 50


def test_a_path_may_hold_what_a_url_may_not(tmp_path):
    Database(tmp_path / "50% ready? #1.db")
    assert (tmp_path / "50% ready? #1.db").exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:secret@127.0.0.1:{port}/x",
        "postgres://127.0.0.1:{port}/x?password=secret",
        "postgresql://me:secret@127.0.0.1:port/x",
        "mysql://me:secret@127.0.0.1:{port}/x",
        "postgresql:/me:secret@127.0.0.1:{port}/x",
        "host=127.0.0.1 port={port} password=secret",
    ],
)
def test_errors_never_show_the_password(url):
    with pytest.raises((StoreError, InputError), match="database") as raised:
        Database(url.format(port=free_port()))
    assert "secret" not in str(raised.value)


@given(st.text("ab@:/?#&= []é", min_size=1, max_size=8), st.booleans())
def test_a_password_may_hold_any_mark_and_none_of_it_becomes_the_host(password, is_quoted):
    written = quote(password, safe="") if is_quoted else password
    url = database_url(f"postgresql://me@corp:{written}@127.0.0.1:5/x?application_name=a@b")
    assert (url.username, url.password, url.host, url.database) == (
        ("me@corp", password, "127.0.0.1", "x")
    )
    assert url.query == {"application_name": "a@b"}


def test_a_new_file_and_its_journals_are_private_and_an_old_one_keeps_its_permissions(tmp_path):
    (tmp_path / "shared.db").touch()
    (tmp_path / "shared.db").chmod(0o660)
    databases = [Database(tmp_path / name) for name in ("new.db", "shared.db")]
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert (modes["new.db"], modes["new.db-wal"], modes["shared.db"]) == (0o600, 0o600, 0o660)
    del databases


@pytest.mark.parametrize("statements_before", range(2), ids=["in the ping", "in the query"])
def test_ctrl_c_in_mid_statement_stays_ctrl_c_and_spoils_no_connection(
    postgres, monkeypatch, statements_before
):
    db, execute, count = (
        Database(postgres.new_database()),
        psycopg.Cursor.execute,
        itertools.count(),
    )

    def interrupted(cursor, *arguments, **options):
        if next(count) == statements_before:
            cursor.connection.pgconn.send_query(b"SELECT 1")
            raise KeyboardInterrupt
        return execute(cursor, *arguments, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", interrupted)
    with pytest.raises(KeyboardInterrupt, match=r"^$"):
        db.check()
    with db.write() as connection:
        assert connection.scalar(sa.select(7)) == 7


def test_only_a_write_that_says_so_does_not_wait_for_the_disk(sqlite):
    database, levels = Database(sqlite), []
    for options in ({}, {"is_durable": False}, {}):
        with database.write(**options) as connection:
            levels.append(connection.exec_driver_sql("PRAGMA synchronous").scalar())
    assert levels == [2, 1, 2]  # FULL and NORMAL
