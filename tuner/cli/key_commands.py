"""The commands that manage a service's keys."""

from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.output import local_time, print_json, print_table, stderr
from tuner.jobs.views import KeyView, NewKeyView, Page
from tuner.utils.access import Role

keys = typer.Typer(help="Make, list and revoke the keys to a service.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(keys, name="keys")

Name = Annotated[str, typer.Argument(help="The person or the program that holds it.")]


@keys.command()
def add(
    name: Name,
    role: Annotated[
        Role,
        typer.Option(
            help="A viewer reads and predicts. A member also starts jobs and changes their own. "
            "An admin changes anyone's."
        ),
    ] = "member",
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Make a key and print its token. From the first key on, the service asks everyone for one."""
    connection = Connection(db, server)
    connection.create_database()
    key = NewKeyView.model_validate(connection.service.add_key(name, role))
    stderr(f"The token of {name} ({role}) is shown only this once. They put it in TUNER_TOKEN.")
    if as_json:
        print_json(key)
    else:
        print(key.token)


@keys.command("list")
def list_keys(db: opt.Db = None, server: opt.Server = None, as_json: opt.Json = False) -> None:
    """List the keys that are not revoked."""
    found = list(map(KeyView.model_validate, Connection(db, server).service.keys()))
    if as_json:
        print_json(Page(items=found))
    elif found:
        rows = ([key.name, key.role, local_time(key.created_at)] for key in found)
        print_table(["Name", "Role", "Made"], rows)
    else:
        stderr("There are no keys. To make one: tuner keys add NAME")


@keys.command()
def revoke(
    name: Name, db: opt.Db = None, server: opt.Server = None, as_json: opt.Json = False
) -> None:
    """End a key, and its sessions in the dashboard. Its jobs stay."""
    Connection(db, server).service.revoke_key(name)
    stderr(f"The key of {name} is revoked.")
