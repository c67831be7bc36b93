"""What is kept of a command's output: its end, without the text of the command's arguments."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator

from tuner.errors import printable

OUTPUT_KEPT = 8192
"""How many characters are kept from the end of a trial's output."""
_MOST_JSON_CHARACTERS = 60_000
"""The kept output must fit in a trial's notes, however many of its characters JSON escapes."""
_LONGEST_ERROR = 300

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\)|[ -/]+[0-~]|[78=>McDE])"
)

_SHORTEST_HIDDEN = 4
"""Shorter arguments are not hidden. Hiding 10 would protect nothing, and would spoil every "epoch
10"."""
_FRAGMENT = 8
"""Any run of this many characters of an argument is hidden, since output may wrap, cut or escape a
value."""
_OPTION = re.compile(r"--[a-z][a-z_.-]*(?:=|$)|-[a-zA-Z](?:=|$)")
_WORD = re.compile(r"""[^\s=:@,;&?"'`()\[\]{}<>|]+""")
_BEFORE_A_VALUE = re.compile(r"""(?:[=:]|["']: |(?<!\S)--?\w[\w.-]*\s+|Bearer |Basic )["']?$""")


def without_escapes(text: str) -> str:
    """Remove the codes that colour a terminal's text or move its cursor."""
    return _ESCAPE.sub("", text)


class ArgumentMask:
    """Replaces the text of a command's arguments with *** wherever the program repeats it.

    Any argument may be a secret, and programs repeat theirs in usage errors, logs and tracebacks.
    The names of options stay, as do the `score_names` with what follows them.
    """

    def __init__(self, arguments: Iterable[str], score_names: Collection[str]) -> None:
        lines = [line.strip() for argument in arguments for line in argument.splitlines()]
        names = "|".join(map(re.escape, score_names))
        score = re.compile(rf"""(?:(?<![\w-])|(?<=\\n))(?:{names})=[^\s="'\\]*""")
        texts = {
            text
            for line in lines
            for text in _private_texts(score.sub(" ", line))
            if len(text) >= _SHORTEST_HIDDEN and text not in score_names
        }
        unbroken = {text for text in texts if len(text) >= _FRAGMENT and " " not in text}
        self._fragments = {
            text[start : start + _FRAGMENT]
            for text in unbroken
            for start in range(len(text) - _FRAGMENT + 1)
        }
        self._whole = [
            re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])") for text in texts - unbroken
        ]

    def hide(self, text: str) -> str:
        spans = [found.span() for pattern in self._whole for found in pattern.finditer(text)]
        spans += [
            (start, start + _FRAGMENT)
            for start in range(len(text))
            if text[start : start + _FRAGMENT] in self._fragments
        ]
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start > done or not pieces:
                pieces += [text[done:start], "***"]
            done = max(done, end)
        return "".join([*pieces, text[done:]])


def _private_texts(line: str) -> Iterator[str]:
    """Yield one line of an argument, and those of its parts that a program may print alone."""
    option = _OPTION.match(line)
    start = option.end() if option else 0
    yield line[start:]
    if not option and re.match(r"-[a-zA-Z]", line):
        yield line[2:]  # as in -pSECRET
    # The plain words of a script, as for `sh -c`, are its commands and its messages.
    is_script = " " in line
    for word in _WORD.finditer(line, start):
        is_value = _BEFORE_A_VALUE.search(line[max(0, word.start() - 100) : word.start()])
        looks_random = re.search(r"\d", word[0]) or len(word[0]) >= 20
        if not is_script or is_value or looks_random:
            yield word[0]


class OutputTail:
    """The end of a command's two streams, as a terminal would leave it."""

    def __init__(self, hide: Callable[[str], str]) -> None:
        self._hide = hide
        # Lines are joined only once they are whole, or one stream could split a word of the other.
        self._lines = self._error_lines = ""
        self._unfinished = {False: "", True: ""}

    def add(self, output: str, is_error: bool) -> None:
        lines, newline, rest = (self._unfinished[is_error] + output).rpartition("\n")
        self._unfinished[is_error] = rest[-OUTPUT_KEPT:]
        self._lines = (self._lines + lines + newline)[-OUTPUT_KEPT:]
        if is_error:
            self._error_lines = (self._error_lines + lines + newline)[-OUTPUT_KEPT:]

    @property
    def text(self) -> str:
        shown = self._shown(self._lines + "\n".join(filter(None, self._unfinished.values())))
        while len(json.dumps(shown)) > _MOST_JSON_CHARACTERS:
            shown = shown[len(shown) // 4 :]
        return shown

    @property
    def last_error(self) -> str:
        errors = self._shown(self._error_lines + self._unfinished[True])
        return errors.rpartition("\n")[2][-_LONGEST_ERROR:]

    def _shown(self, output: str) -> str:
        lines = without_escapes(output[-OUTPUT_KEPT:]).split("\n")
        # A progress bar overwrites what comes before a carriage return.
        hidden = self._hide("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))
        # A cut may leave the end of an argument, too short to be recognised.
        is_cut = len(output) >= OUTPUT_KEPT and "\r" not in lines[0].rstrip("\r")
        start = min(_FRAGMENT, len(hidden.partition("\n")[0])) if is_cut else 0
        return printable(hidden[start:].strip().replace("\t", "  "))
