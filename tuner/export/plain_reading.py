"""Reading columns with pandas alone. A script gets a copy of the functions that it uses."""

from collections.abc import Callable, Mapping

import pandas as pd

Reader = Callable[[pd.Series], pd.Series]


def typed(
    table: pd.DataFrame, columns: Mapping[str, Reader], special: Mapping[str, Mapping[str, object]]
) -> pd.DataFrame:
    """Each column as its reader takes it, but for the `special` cells, which are looked up."""
    found = {}
    for name, reader in columns.items():
        found[name] = values = reader(table[name])
        if name in special:
            texts = words(table[name])
            meanings = texts.map(special[name]).astype(values.dtype)
            found[name] = values.mask(texts.isin(special[name]), meanings)
    return pd.DataFrame(found)


def tidied(table: pd.DataFrame) -> pd.DataFrame:
    """With a named index as columns, and without empty rows or spaces around the names."""
    table = table.reset_index(drop=not any(table.index.names))
    table.columns = pd.Index([" ".join(str(name).split()) for name in table.columns])
    return table[(table.notna() & (table != "")).any(axis=1)].reset_index(drop=True)


def words(cells: pd.Series) -> pd.Series:
    texts = cells.astype("str").str.strip()
    return texts.mask(cells.isna() | (texts == ""))


def numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)


def numbers_with_signs(cells: pd.Series) -> pd.Series:
    """Such as $1,200.50."""
    return numbers(words(cells).str.replace(r"[^\d.+-]", "", regex=True))


def numbers_with_commas(cells: pd.Series) -> pd.Series:
    """Such as 1.200,50."""
    return numbers(words(cells).str.replace(r"[^\d,+-]", "", regex=True).str.replace(",", "."))


def durations(cells: pd.Series) -> pd.Series:
    return pd.to_timedelta(words(cells), errors="coerce").dt.total_seconds()


def dates(cells: pd.Series, day_first: bool = False) -> pd.Series:
    """Those with a zone become UTC."""
    moments = pd.to_datetime(words(cells), "coerce", day_first, utc=True, format="mixed")
    return moments.dt.tz_localize(None).astype("datetime64[us]")


def day_first_dates(cells: pd.Series) -> pd.Series:
    return dates(cells, day_first=True)
