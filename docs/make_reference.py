"""Write reference.md from the docstrings. Run this after changing a public docstring."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import docstring_parser
from pydantic import BaseModel

import tuner
from tuner import plots
from tuner.integrations.optuna import SwarmSampler
from tuner.tables.options import ReadingOptions
from tuner.tuning.scores import Verdict
from tuner.tuning.settings import TuneSettings

PAGE = Path(__file__).with_name("reference.md")
FIRST = [
    "tune",
    "TuneResult",
    "Family",
    "PSOSearchCV",
    "Study",
    "Trial",
    "Float",
    "Int",
    "Categorical",
]
INTERNAL_METHODS = {"Family", "Trial", "SwarmSettings", "SwarmSampler"}
"""Only swarm-tuner or Optuna calls the methods of these classes, so the page leaves them out."""


def page() -> str:
    names = [*FIRST, *(name for name in tuner.__all__ if name not in FIRST)]
    errors = [name for name in names if name.endswith("Error")]
    parts = [
        "# Python reference",
        "Import these names from `tuner`. [How it works](how-it-works.md#the-words) defines the "
        "words that this page uses. The page is made from the docstrings.",
    ]
    for name in names:
        if name not in errors:
            parts += _section(name, getattr(tuner, name))
        if name == "tune":
            parts += ["### Options", _fields(TuneSettings, ReadingOptions)]
        if name == "TuneResult":
            parts += ["### The fields of a verdict", _fields(Verdict)]
    parts += _section("SwarmSampler", SwarmSampler)
    parts += ["## plots", *_described(plots)]
    for name in plots.__all__:
        parts += _member(f"plots.{name}", getattr(plots, name))
    meanings = [(f"`{name}`", getattr(tuner, name).__doc__) for name in errors]
    parts += ["## Errors", _table(["Error", "Meaning"], meanings)]
    return "\n\n".join(parts) + "\n"


def _section(name: str, item: object) -> Iterator[str]:
    yield f"## {name}"
    if name not in ("TuneResult", "Trial"):  # users get these, and never make one
        yield f"`{name}{_signature(item)}`"
    yield from _described(item)
    if inspect.isclass(item):
        for attribute, member in vars(item).items():
            member = member.__func__ if isinstance(member, staticmethod) else member
            is_method = inspect.isfunction(member) and name not in INTERNAL_METHODS
            is_shown = is_method or isinstance(member, property)
            if is_shown and member.__doc__ and not attribute.startswith("_"):
                yield from _member(f"{name}.{attribute}", member)


def _member(name: str, member: object) -> Iterator[str]:
    first, *rest = _described(member)
    yield f"**`{name}{'' if isinstance(member, property) else _signature(member)}`** {first}"
    yield from rest


def _signature(item: object) -> str:
    """Return the signature without annotations, because the tables give the types in words."""
    assert callable(item)
    parameters = list(inspect.signature(item).parameters.values())
    if item is tuner.Family:  # the others are for the built-in families
        parameters = [each for each in parameters if _type_in(inspect.getdoc(item), each.name)]
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def _described(item: object) -> Iterator[str]:
    text, _, example = (inspect.getdoc(item) or "").partition("Examples\n--------\n")
    parsed = docstring_parser.parse(text, docstring_parser.DocstringStyle.NUMPYDOC)
    yield from filter(None, [parsed.short_description, parsed.long_description])
    for heading, kind in (("Parameter", "param"), ("Attribute", "attribute")):
        rows = [
            (f"`{each.arg_name}`", _type_in(text, each.arg_name), each.description or "")
            for each in parsed.params
            if each.args[0] == kind
        ]
        if rows:
            yield _table([heading, "Type", "Meaning"], rows)
    if (returned := parsed.returns) and returned.type_name:
        yield f"Returns `{returned.type_name}`. {returned.description or ''}".strip()
    for raised in parsed.raises:
        yield f"Raises `{raised.type_name}`. {raised.description}"
    if example:
        yield f"```pycon\n{example.strip()}\n```"


def _type_in(docstring: str, name: str) -> str:
    """Return a parameter's type as written, since the parser drops "optional" and the default."""
    written = re.search(rf"^(?:\w+, )*{re.escape(name)}(?:, \w+)* : (.*)", docstring, re.MULTILINE)
    return written[1] if written else ""


def _fields(*models: type[BaseModel]) -> str:
    rows = [
        (
            f"`{name}`",
            "" if field.is_required() else f"`{field.default!r}`",
            field.description or "",
        )
        for model in models
        for name, field in model.model_fields.items()
    ]
    return _table(["Name", "Default", "Meaning"], rows)


def _table(header: list[str], rows: list[tuple[str, ...]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(' '.join(c.split()) for c in line)} |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page())
