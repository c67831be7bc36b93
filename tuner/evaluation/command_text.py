"""The text on both sides of a user's command: parameters going in, and scores coming out."""

import json
import re
from collections.abc import Sequence

from tuner.engine.space import Space
from tuner.engine.values import Params, plain
from tuner.errors import InputError, TunerError, unknown_name

_WORD = r"[^\W\d][\w.-]*"
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|(?:nan|inf|infinity)\b)"
_WRAPPER = r"(?:[\w.]+\()?"
"""As in tensor(0.5), which is how Python prints many a score."""
_UNREAD_REST = r"(?:[,_/]|[dD][-+])\d+"
_ONE_OPTION = re.compile(r"(?:[^\s{}]+=)?\{[^{}]+\}")


class Template:
    """Arguments in which `{name}` stands for a parameter, and `{{name}}` for that text itself.

    Other braces stay as they are, since JSON, awk and the shell have their own uses for them.
    """

    def __init__(self, arguments: Sequence[str], space: Space) -> None:
        self._arguments = arguments
        names = "|".join(map(re.escape, space.names))
        self._field = re.compile(
            rf"\{{\{{(?P<text>{names}|{_WORD})\}}\}}"
            rf"|\{{(?P<name>{names})(?::(?P<format>[^{{}}]*))?\}}"
            rf"|(?<!\$)\{{(?P<unknown>{_WORD})(?::[\d.]*[defg])?\}}"
        )
        fields = [field for argument in arguments for field in self._field.finditer(argument)]
        for name in filter(None, (field["unknown"] for field in fields)):
            unknown = unknown_name("parameter in the command,", name, space.names)
            raise InputError(f"{unknown} For the text {{{name}}}, write {{{{{name}}}}}.")
        used = {field["name"] for field in fields}
        self.unused = [name for name in space.names if name not in used]

    def filled(self, params: Params) -> list[str]:
        """An option whose parameter is inactive is left out."""
        filled: list[str] = []
        for before, argument in zip(["", *self._arguments], self._arguments, strict=False):
            field = self._field.search(argument) if _ONE_OPTION.fullmatch(argument) else None
            if not (field and field["name"]) or field["name"] in params:
                filled.append(self._field.sub(lambda each: _value(each, params), argument))
            elif field.start() == 0 and re.fullmatch(r"--?\w[\w.-]*", before):
                filled.pop()
        return filled


def _value(field: re.Match[str], params: Params) -> str:
    if field["text"]:
        return f"{{{field['text']}}}"
    value = params.get(field["name"], "")
    if not field["format"] or field["name"] not in params:
        return value if isinstance(value, str) else json.dumps(plain(value))
    try:
        return format(value, field["format"])
    except (TypeError, ValueError) as error:
        raise InputError(f"The command's {field[0]} cannot take {value!r}: {error}.") from None


class ScoreReader:
    """Finds `name=number` in lines of output. A step is made once every objective has come anew."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        either = "|".join(map(re.escape, names))
        self._pattern = re.compile(
            rf"(?<![\w./-])({either}) *= *{_WRAPPER}((?i:{_NUMBER}))({_UNREAD_REST})?"
        )
        self._latest: dict[str, float] = {}
        self._fresh: set[str] = set()

    def step_in(self, line: str) -> dict[str, float] | None:
        for name, number, rest in self._pattern.findall(line):
            if rest and not (rest.startswith(",") and "." in number):  # that is a list
                raise TunerError(
                    f"The command printed {name}={number}{rest}. Print a plain number, "
                    "with a decimal point."
                )
            self._latest[name] = float(number)
            self._fresh.add(name)
        if len(self._fresh) < len(self._names):
            return None
        self._fresh.clear()
        return dict(self._latest)

    def result(self, output: str) -> dict[str, float]:
        """The `output` serves to point to a line that was meant as a score."""
        for name in self._names:
            if name not in self._latest:
                near = [line for line in output.splitlines() if name.casefold() in line.casefold()]
                raise TunerError(
                    f"The command gave no score: it printed no line such as {name}=0.5 to its "
                    "standard output."
                    + (
                        f" This has another form, or went to stderr: {near[-1][-200:]}"
                        if near
                        else ""
                    )
                )
        return dict(self._latest)
