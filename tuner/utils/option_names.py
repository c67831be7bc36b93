"""Rewording a message, which names the command line's options, for Python or for a web page."""

import re

_QUOTED = re.compile(r"""((?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`))""")
_FIELDS = {"test": "Test file", "increasing": "Only rises", "decreasing": "Only falls"}
_NOUNS = {"job": "run", "Job": "Run", "dataset": "table", "Dataset": "Table"}
_NOUN_OR_LIST = re.compile(rf"(?<![\w/-])({'|'.join(_NOUNS)})(?=s?\b(?![/-]))|: .*?(?:\. |$)")


def in_python_terms(message: str) -> str:
    """Name the keywords of `tune` in place of options: --time-column becomes `time_column`."""
    message = re.sub(r"(?<!\S)--(task|decimal|dates) ([a-z][a-z-]+)", r'\1="\2"', message)
    return re.sub(r"(?<!\S)--([a-z][a-z-]+)", lambda m: f"`{m[1].replace('-', '_')}`", message)


def in_page_terms(message: str) -> str:
    """Use the dashboard's words: --time-column becomes “Time column”, and a job becomes a run.

    What the message quotes, or lists after a colon, may be a column named job, and stays as it is.
    """
    parts = _QUOTED.split(message)
    parts[::2] = map(_reworded, parts[::2])
    return "".join(parts)


def _reworded(text: str) -> str:
    def field(option: re.Match[str]) -> str:
        return f"“{_FIELDS.get(option[1], option[1].replace('-', ' ').capitalize())}”"

    text = re.sub(r"(?<=\. )--keep\b", "Its tick box in New run", text)
    text = re.sub(r"(?<!\S)--(keep or --drop|keep|drop)\b", "its tick box in New run", text)
    text = re.sub(r"give (--\S+) as empty text", r"set \1 to “none”", text)
    text = re.sub(r"set (--\S+) (?!to )", r"set \1 to ", text)
    text = re.sub(r"(?<!\S)--([a-z][a-z-]*)", field, text)
    return _NOUN_OR_LIST.sub(lambda found: _NOUNS.get(found[1], found[0]), text)
