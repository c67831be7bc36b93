"""Filling a trial's parameters into the arguments of a user's command."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal

from tuner.engine.dimensions import Categorical
from tuner.engine.space import Space
from tuner.engine.values import Params, plain
from tuner.errors import InputError, unknown_name

_WORD = r"[^\W\d][\w.-]*"
_ONE_OPTION = re.compile(r"(?:[^\s{}]+=)?\{[^{}]+\}")
_OPTION_NAME = re.compile(r"--?\w[\w.-]*")
_FLAG = re.compile(r"--?[^\W\d]")
_NEGATIVE_WITH_EXPONENT = re.compile(r"-[\d.]+[eE][-+]?\d+")


class Template:
    """A command's arguments, in which `{name}` stands for a parameter's value.

    `{{name}}` stands for the text `{name}`. Other braces stay as they are, since JSON, awk and the
    shell have their own uses for them.
    """

    def __init__(self, arguments: Sequence[str], space: Space) -> None:
        self._arguments = arguments
        names = "|".join(map(re.escape, space.names))
        self._field = re.compile(
            rf"\{{\{{(?P<text>{names}|{_WORD})\}}\}}"
            rf"|\{{(?P<name>{names})(?::(?P<format>[^{{}}]*))?\}}"
            rf"|(?<!\$)\{{(?P<unknown>{_WORD})(?::[\d.]*[defg]|:json|:list)?\}}"
        )
        fields = [field for argument in arguments for field in self._field.finditer(argument)]
        for name in filter(None, (field["unknown"] for field in fields)):
            unknown = unknown_name("parameter in the command,", name, space.names)
            raise InputError(f"{unknown} For the text {{{name}}}, write {{{{{name}}}}}.")
        for field in fields:
            if field["format"] == "list" and field[0] != field.string:
                raise InputError(f"The command's {field[0]} must be an argument of its own.")
        used = {field["name"] for field in fields}
        self.unused = [name for name in space.names if name not in used]
        self._flags = {
            axis.name
            for axis in space.axes
            if isinstance(axis.dimension, Categorical) and _are_flags(axis.dimension.choices)
        }

    @property
    def fixed_texts(self) -> list[str]:
        """The text of the arguments around the parameters, without a `name=` just before one."""
        marked = (
            self._field.sub(lambda field: "\0" if field["name"] else field[0][1:-1], argument)
            for argument in self._arguments[1:]
        )
        return [text for each in marked for text in re.split(r"(?:[\w.-]{1,100}=)?\0", each)]

    def filled(self, params: Params) -> list[str]:
        """Return one trial's arguments. An option whose parameter is inactive is left out."""
        filled: list[str] = []
        for before, argument in zip(["", *self._arguments], self._arguments, strict=False):
            field = self._field.search(argument) if _ONE_OPTION.fullmatch(argument) else None
            name = field["name"] if field else None
            is_alone = bool(field and field[0] == argument)
            is_flag = bool(field and name in self._flags and not field["format"])
            is_value = is_alone and not is_flag and bool(_OPTION_NAME.fullmatch(before))
            if name and name not in params:
                if is_value:
                    filled.pop()
            elif field and name and is_alone:
                filled += _as_arguments(field, params[name], is_flag, is_value)
            else:
                filled.append(self._field.sub(lambda each: _as_text(each, params), argument))
        return filled


def _are_flags(choices: Sequence[object]) -> bool:
    """Return whether each choice is empty, an option like "--amp", or a list led by one."""
    firsts = [each[0] if each and isinstance(each, list | tuple) else each for each in choices]
    given = [first for first in firsts if first not in ("", None, [], ())]
    return bool(given) and all(isinstance(first, str) and _FLAG.match(first) for first in given)


def _as_arguments(field: re.Match[str], value: object, is_flag: bool, is_value: bool) -> list[str]:
    """Fill in a field that is a whole argument. It `is_value` if it follows an option's name."""
    if is_flag and not value:
        return []
    is_spread = field["format"] == "list" or (not field["format"] and (is_flag or is_value))
    if is_spread and isinstance(value, list | tuple):
        return list(map(_written, value))
    text = _as_text(field, {field["name"]: value})
    return [text if isinstance(value, str) else _without_exponent(text)]


def _as_text(field: re.Match[str], params: Params) -> str:
    if field["text"]:
        return f"{{{field['text']}}}"
    if field["name"] not in params:
        return ""
    value = params[field["name"]]
    if field["format"] == "json":
        return json.dumps(plain(value))
    if field["format"] in (None, "", "list"):
        return _written(value)
    try:
        return format(value, field["format"])
    except (TypeError, ValueError) as error:
        raise InputError(f"The command's {field[0]} cannot take {value!r}: {error}.") from None


def _written(value: object) -> str:
    return value if isinstance(value, str) else _without_exponent(json.dumps(plain(value)))


def _without_exponent(text: str) -> str:
    """Write -3e-05 as -0.00003, because argparse takes the first for the name of an option."""
    return format(Decimal(text), "f") if _NEGATIVE_WITH_EXPONENT.fullmatch(text) else text
