"""Options from a pydantic model, so that the command line and REST describe each setting once."""

import functools
import inspect
import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import typer
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from tuner.cli.options import Command, with_parameters
from tuner.errors import InputError

_FLAGS = {"n_trials": "trials", "time_budget": "time", "from_job": "from"}
"""The options whose names differ from their fields'."""


def options_from(
    model: type[BaseModel], argument: str, panel: str | None = None, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command an option for each field, and pass their values as one model `argument`."""
    fields = {name: field for name, field in model.model_fields.items() if name not in without}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_model(context: typer.Context, **arguments: object) -> None:
            # Only what was typed, since an earlier job may fill in the rest.
            values = {name: arguments.pop(name) for name in fields}
            given = {name: value for name, value in values.items() if _is_typed(context, name)}
            arguments |= {"context": context} if wants_context else {}
            command(**arguments, **{argument: _validated(model, given)})

        wants_context = "context" in inspect.signature(command).parameters
        first = inspect.Parameter(
            "context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context
        )
        parameters = [] if wants_context else [first]
        for own in inspect.signature(command).parameters.values():
            if own.name == argument:
                required_first = sorted(fields, key=lambda name: not fields[name].is_required())
                parameters += [_parameter(name, fields[name], panel) for name in required_first]
            else:
                parameters.append(own.replace(kind=own.KEYWORD_ONLY))
        return with_parameters(with_model, parameters)

    return decorate


def _is_typed(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _flag(name: str) -> str:
    return f"--{_FLAGS.get(name, name).replace('_', '-')}"


def _parameter(name: str, field: FieldInfo, panel: str | None) -> inspect.Parameter:
    kind, hint = _PARSED[name][:2] if name in _PARSED else _plain_type(field.annotation)
    flags = [] if kind is bool else [_flag(name)]  # a flag gets its --no- form by itself
    option = typer.Option(*flags, help=f"{field.description} {hint}".strip(), rich_help_panel=panel)
    default = None if field.default == [] else field.default
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else default,
        annotation=Annotated[kind, option],
    )


def _plain_type(annotation: object) -> tuple[object, str]:
    """Return the type that Typer should parse, and a hint for the help."""
    if get_origin(annotation) is Literal:
        return str, f"One of {', '.join(get_args(annotation))}."
    if get_origin(annotation) is list:
        return list[str], "Repeatable."
    if inner := get_args(annotation):  # optional, or annotated with its limits
        return _plain_type(inner[0])
    return annotation, ""


def _validated(model: type[BaseModel], given: dict[str, object]) -> BaseModel:
    values = {
        name: _PARSED[name][2](_flag(name), value) if name in _PARSED else value
        for name, value in given.items()
        if value is not None
    }
    try:
        return model.model_validate(values)
    except ValidationError as error:
        wrong = error.errors()[0]
        raise InputError(f"{_flag(str(wrong['loc'][0]))}: {wrong['msg']}.") from None


def _pairs(flag: str, pairs: list[str]) -> dict[str, object]:
    parsed: dict[str, object] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"{flag} takes KEY=VALUE, not {pair!r}.")
        try:
            parsed[key] = json.loads(text.lower())
        except ValueError:
            parsed[key] = text
    return parsed


def _json(flag: str, text: str) -> object:
    try:
        return json.loads(text if text.lstrip().startswith(("{", "[")) else Path(text).read_bytes())
    except ValueError as error:
        raise InputError(f"{flag} is not valid JSON: {error}.") from None


def _json_list(flag: str, text: str) -> object:
    return [parsed] if isinstance(parsed := _json(flag, text), dict) else parsed


_PARSED: dict[str, tuple[object, str, Callable[..., object]]] = {
    "swarm": (list[str], "KEY=VALUE. Repeatable.", _pairs),
    "space": (str, "JSON, or a JSON file.", _json),
    "costs": (str, "JSON, or a JSON file.", _json),
    "warm_start": (str, "JSON, or a JSON file.", _json_list),
}
"""The fields that hold structures: the type on the command line, a hint, and the parser."""
