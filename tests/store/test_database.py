import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.postgres import free_port
from tuner import InputError, StoreError
from tuner.store import files, schema
from tuner.store.database import Database


def test_the_migrations_make_the_tables_that_the_code_expects(db):
    with Database(db).read() as connection:
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_a_database_from_a_newer_release_is_left_alone(db):
    with Database(db).write() as connection:
        connection.execute(sa.text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer"):
        Database(db)


def test_a_failed_transaction_leaves_nothing(db):
    database = Database(db)

    def add_and_fail():
        with database.write() as connection:
            files.add_dataset(connection, "t", b"x", {}, {}, is_uploaded=True)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add_and_fail()
    assert files.list_datasets(database, None, 10) == []


def test_a_file_of_several_parts_comes_back_whole(db):
    database, content = Database(db), bytes(range(251)) * 40_000
    with database.write() as connection:
        dataset = files.add_dataset(connection, "t", content, {}, {}, is_uploaded=True)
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
    ],
)
def test_errors_never_show_the_password(url):
    with pytest.raises((StoreError, InputError)) as raised:
        Database(url.format(port=free_port()))
    assert "secret" not in str(raised.value)
