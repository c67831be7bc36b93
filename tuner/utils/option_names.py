"""Rewording a message, which names the command line's options, for Python or for a web page."""

import re


def in_python_terms(message: str) -> str:
    """Name the keywords of `tune` in place of options: --time-column becomes `time_column`."""
    message = re.sub(r"(?<!\S)--(task|decimal|dates) ([a-z][a-z-]+)", r'\1="\2"', message)
    return re.sub(r"(?<!\S)--([a-z][a-z-]+)", lambda m: f"`{m[1].replace('-', '_')}`", message)


def in_page_terms(message: str) -> str:
    """Name the dashboard's fields in place of options: --time-column becomes “Time column”."""
    message = re.sub(r"(?<=\. )--keep\b", "Its switch in New run", message)
    message = re.sub(r"(?<!\S)--(keep or --drop|keep|drop)\b", "its switch in New run", message)
    message = re.sub(r"give (--\S+) as empty text", r"set \1 to “none”", message)
    return re.sub(
        r"(?<!\S)--([a-z][a-z-]*)", lambda m: f"“{m[1].replace('-', ' ').capitalize()}”", message
    )
