"""Reading scores from what a user's command prints.

A value is read whole or not at all, and one that cannot be read never lets an earlier one stand.
"""

import re
from collections.abc import Callable, Iterator

from tuner.errors import TunerError, printable
from tuner.study.command.output import without_escapes

_LONGEST_LINE = 2**16
_LONGEST_VALUE = 1000
_LONGEST_QUOTE = 200

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|infinity|inf)"
_STARTS_AS_A_NUMBER = re.compile(r"[-+]?\.?\d")
_PLAIN_VALUE = re.compile(
    rf"""
    (?P<number>(?>{_NUMBER})) (?P<seconds>s)?
    (?= $ | [\s;|&)\]}}>±]
      | [,'"](?!\d)            # but not 0,5 or 1'000
      | [.:!]+(?:\s|$)         # the end of a sentence, but not 1.2.3 or 1:30
      | [(\[][a-z]             # a remark, as in 0.5(best)
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WRAPPED_VALUE = re.compile(
    rf"""
    (?:\w+\.)* (?:\w*tensor | \w*array | b?float\d* | u?int\d* | double | some | optional)
    \( (?P<number>{_NUMBER}) (?:\)|,\ *\w+=)    # tensor(0.5, grad_fn=...) or np.float64(0.5)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_GOES_ON_AFTER_A_SPACE = re.compile(
    r"""
    [-+]?\d{1,3}\ \d{3}(?![\w/%:])             # 1 234
    | [-+\d.]+ (?:
        [\u00a0\u2009\u202f]\d                 # the same, with a typographer's space
        | \ +(?: [x*/^\u00d7\u00b7]+\ *\d      # 1.5 x 10^-3 or 3 / 4
               | [eE][-+]?\d+\b(?![=:])        # 1.5 e-3
               | [-+]\ *[\d.]+[ij]\b           # 1 + 2i
               | (?:h|m|min)\ \d               # 1 min 30 s
               | [%\u2030]
               | (?:[kKMGB]|thousand|million|billion|percent)\b(?!\ *[=:])
        )
    )
    """,
    re.VERBOSE,
)
_UNIT = re.compile(
    r" +([mnu\u00b5\u03bc]?s|sec|(?:milli)?seconds|min|minutes|h|hours"
    r"|[kKMGT]i?B|bytes)\b(?! *[=:])"
)


class ScoreReader:
    """Finds `name=number` in one trial's output. A step is made once every objective has come anew.

    `hide` is applied to any output that an error quotes. `units` holds the unit that each objective
    was first printed in. Trials share it, so that 900 ms is never compared with 1.2 s.
    """

    def __init__(
        self,
        names: list[str],
        hide: Callable[[str], str] = str,
        units: dict[str, str] | None = None,
    ) -> None:
        self._names, self._hide = names, hide
        self._units = {} if units is None else units
        either = "|".join(map(re.escape, names))
        # val_loss=, val/loss=, val.loss= and --loss= are other names, but "Done...loss=" is ours.
        self._label = re.compile(rf"(?<![\w/-])(?<!\w\.)({either})[ \t]*=[ \t]*")
        self._unfinished_line = ""
        self._latest: dict[str, float] = {}
        self._unreadable: dict[str, str] = {}
        """What was printed for each objective whose latest value is not a number."""
        self._fresh: set[str] = set()

    def steps_in(self, output: str) -> Iterator[dict[str, float]]:
        """Yield the steps in the next piece of output, which may begin and end in mid-line."""
        *lines, rest = (self._unfinished_line + output).split("\n")
        self._unfinished_line = self._shortened(rest) if len(rest) > _LONGEST_LINE else rest
        yield from filter(None, map(self.step_in, lines))

    def step_in(self, line: str) -> dict[str, float] | None:
        """Read a whole line, and return the scores if it completes a step."""
        line = without_escapes(line)
        for name, label in self._last_labels(line, len(line)).items():
            printed = line[label.start() :]
            value = line[label.end() :]
            if found := _whole_value(value):
                self._check_unit(name, found, printed)
                self._latest[name] = float(found["number"])
                self._unreadable.pop(name, None)
                self._fresh.add(name)
            elif _STARTS_AS_A_NUMBER.match(value):
                raise self._not_a_number(name, printed)
            else:  # perhaps a setting, such as loss=hinge, which a score will follow
                self._unreadable[name] = printed
                self._fresh.discard(name)
        if len(self._fresh) < len(self._names):
            return None
        self._fresh.clear()
        return dict(self._latest)

    def result(self, output: str) -> dict[str, float]:
        """Return the last values. `output` serves to point to a line that was meant as a score."""
        for name in self._names:
            if name in self._unreadable:
                raise self._not_a_number(name, self._unreadable[name])
            if name not in self._latest:
                near = [line for line in output.splitlines() if name.casefold() in line.casefold()]
                hint = " This has another form, or went to stderr: " if near else ""
                raise TunerError(
                    f"The command gave no score: it printed no line such as {name}=0.5 to its "
                    f"standard output.{hint}{''.join(near[-1:])[-_LONGEST_QUOTE:]}"
                )
        return dict(self._latest)

    def _last_labels(self, line: str, up_to: int) -> dict[str, re.Match[str]]:
        return {label[1]: label for label in self._label.finditer(line) if label.start() <= up_to}

    def _shortened(self, line: str) -> str:
        """Keep only what decides how a long line is read: each name's last value, and the end."""
        line = without_escapes(line)
        end = max(0, len(line) - _LONGEST_VALUE)
        starts = sorted(label.start() for label in self._last_labels(line, end).values())
        # With the underscores, a cut value does not look whole, nor a cut name like ours.
        values = "".join(f"{line[start : start + _LONGEST_VALUE]}_ " for start in starts)
        return f"{values}_{line[end - 2 :]}" if end > 2 else line

    def _check_unit(self, name: str, found: re.Match[str], printed: str) -> None:
        spaced = _UNIT.match(found.string, found.end())
        unit = spaced[1] if spaced else found.groupdict().get("seconds")
        if unit and (first := self._units.setdefault(name, unit)) != unit:
            raise TunerError(
                f"The command printed {name} in {first} before, and now in {unit}. Print it in "
                f"one unit. The line was: {self._quoted(printed)}"
            )

    def _not_a_number(self, name: str, printed: str) -> TunerError:
        return TunerError(
            f"The command's {name} cannot be read. Print a plain number with a decimal point, "
            f"such as {name}=0.5. The line was: {self._quoted(printed)}"
        )

    def _quoted(self, printed: str) -> str:
        return printable(self._hide(printed[:_LONGEST_VALUE].strip()))[:_LONGEST_QUOTE]


def _whole_value(text: str) -> re.Match[str] | None:
    """Match the number that `text` starts with, unless it is only the first part of a value."""
    if _GOES_ON_AFTER_A_SPACE.match(text):
        return None
    return _PLAIN_VALUE.match(text) or _WRAPPED_VALUE.match(text)
