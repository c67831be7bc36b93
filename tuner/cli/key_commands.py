"""The commands that manage a service's keys."""

from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection, connected
from tuner.cli.output import local_time, print_json, print_table, stderr
from tuner.jobs.views import KeyView, NewKeyView, Page
from tuner.utils.access import Role

Name = Annotated[str, typer.Argument(help="The person or the program that holds it.")]


def add(
    connection: Connection,
    name: Name,
    role: Annotated[
        Role,
        typer.Option(
            help="A viewer reads and predicts. A member also starts jobs and changes their own. "
            "An admin changes anyone's."
        ),
    ] = "member",
    as_json: opt.Json = False,
) -> None:
    """Make a key and print its token. From the first key on, the service asks everyone for one."""
    connection.create_database()
    key = NewKeyView.model_validate(connection.service.add_key(name, role))
    stderr(f"The token of {name} ({role}) is shown only this once. They put it in TUNER_TOKEN.")
    if as_json:
        print_json(key)
    else:
        print(key.token)


def list_keys(connection: Connection, as_json: opt.Json = False) -> None:
    """List the keys that are not revoked."""
    found = list(map(KeyView.model_validate, connection.service.keys()))
    if as_json:
        print_json(Page(items=found))
    elif found:
        rows = ([key.name, key.role, local_time(key.created_at)] for key in found)
        print_table(["Name", "Role", "Made"], rows)
    else:
        stderr("There are no keys. To make one: tuner keys add NAME")


def revoke(connection: Connection, name: Name, as_json: opt.Json = False) -> None:
    """End a key, and its sessions in the dashboard. Its jobs stay."""
    connection.service.revoke_key(name)
    stderr(f"The key of {name} is revoked.")


keys = typer.Typer(help="Make, list and revoke the keys to a service.", no_args_is_help=True)
keys.command()(connected(add))
keys.command("list")(connected(list_keys))
keys.command()(connected(revoke))
