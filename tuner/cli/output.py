"""Printing. Users' text is never read as markup, and cannot send codes to the terminal."""

import json
import sys
from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tuner.errors import printable
from tuner.utils.rounding import rounded

INTERRUPTED = 130
"""The exit status that shells give after Ctrl-C."""


def _text(value: object) -> Text:
    return Text(printable(str(value)))


def stdout(text: str = "", style: str | None = None) -> None:
    Console().print(_text(text), style=style, soft_wrap=True)


def stderr(text: str, style: str | None = None) -> None:
    Console(stderr=True).print(_text(text), style=style, soft_wrap=True)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def print_json(view: BaseModel) -> None:
    print(json.dumps(view.model_dump(mode="json"), indent=2))


def print_csv(parts: Iterable[str]) -> None:
    """Print CSV with a line feed alone after each row, and the breaks inside cells as they are."""
    quotes = 0
    for part in parts:
        pieces = part.split('"')
        outside = slice(quotes % 2, None, 2)
        pieces[outside] = [piece.replace("\r", "") for piece in pieces[outside]]
        quotes += len(pieces) - 1
        sys.stdout.write('"'.join(pieces))


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in header:
        table.add_column(_text(title), overflow="fold")
    for row in rows:
        table.add_row(*(_text(rounded(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a pipe gets whole lines
    console.print(table)
