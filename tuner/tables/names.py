"""Guessing what a column holds from its name."""

import re

_ID_WORDS = {"id", "uuid", "guid"}
_COUNTER_WORDS = {"no", "nr", "number", "index", "row"}
_CODE_WORDS = {"code", "key", "ref", "sku", "zip", "postcode", "invoice", "order", "ticket"}
_ENTITY_WORDS = {
    *"patient subject participant person customer client user member student household".split(),
    *"account device machine store shop branch site school company player speaker".split(),
    *"animal mouse rat cow plot farm hospital clinic sensor vehicle employee volunteer".split(),
}
_CLASS_WORDS = {"class", "label", "category", "type", "code", "cluster", "segment", "digit"}
_COUNT_WORDS = {
    "count",
    "counts",
    "cnt",
    "total",
    "quantity",
    "qty",
    "visits",
    "claims",
    "children",
}
_DATE_WORDS = {"date", "datum", "datetime", "timestamp", "ts", "dt", "epoch", "dob"}
_EVENT_ENDINGS = {"on", "at", "since", "until", "created", "updated", "modified", "due", "born"}


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words, so that `orderDate` and `Order date` give the same."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_id(name: str) -> bool:
    words = words_of(name) or [""]
    return words[-1] in _ID_WORDS or words[0] == "id"


def is_named_as_counter(name: str) -> bool:
    return bool(_COUNTER_WORDS.intersection(words_of(name)[-1:]))


def is_named_as_entity(name: str) -> bool:
    """Return whether a name is like `patient`, `store_id` or `subjectNo`."""
    words = set(words_of(name)) - _COUNTER_WORDS - _CODE_WORDS - _ID_WORDS
    return len(words) == 1 and words <= _ENTITY_WORDS


def is_named_as_code(name: str) -> bool:
    return is_named_as_id(name) or bool(_CODE_WORDS.intersection(words_of(name)[-1:]))


def is_named_as_class(name: str) -> bool:
    return bool(_CLASS_WORDS.intersection(words_of(name)))


def is_named_as_count(name: str) -> bool:
    """Return whether a name is like `claim_count`, `n_visits` or `numberOfKids`."""
    first, *rest = words_of(name) or [""]
    is_number_of = first in ("n", "num", "nb", "number") and bool(rest)
    return is_number_of or bool(_COUNT_WORDS.intersection([first, *rest]))


def is_named_as_date(name: str) -> bool:
    words = words_of(name) or [""]
    return bool(_DATE_WORDS.intersection(words)) or words[-1] in _EVENT_ENDINGS
