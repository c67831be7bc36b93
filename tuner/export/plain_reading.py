"""Reading columns with pandas alone. A script gets a copy of the functions that it uses."""

from collections.abc import Callable, Mapping

import pandas as pd

Reader = Callable[[pd.Series], pd.Series]


def typed(
    table: pd.DataFrame, columns: Mapping[str, Reader], special: Mapping[str, Mapping[str, object]]
) -> pd.DataFrame:
    """Parse each column with its reader, but look up the values of the `special` cells."""
    found = {}
    for name, reader in columns.items():
        if name not in table:
            raise ValueError(f"The table lacks the column {name!r}.")
        found[name] = values = reader(table[name])
        if name in special:
            texts = words(table[name])
            meanings = texts.map(special[name]).astype(values.dtype)
            found[name] = values.mask(texts.isin(special[name]), meanings)
    return pd.DataFrame(found)


def tidied(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a named index into columns, and remove stray spaces from the column names."""
    table = table.reset_index(drop=not any(table.index.names))
    table.columns = pd.Index([" ".join(str(name).split()) for name in table.columns])
    return table


def read_any(path: str) -> pd.DataFrame:
    """Read a Parquet file, a workbook or a plain CSV file, as the file's name says."""
    if str(path).endswith(".parquet"):
        return pd.read_parquet(path)
    if str(path).endswith(".xlsx"):
        return pd.read_excel(path, dtype="str")
    return pd.read_csv(path, dtype="str")


def words(cells: pd.Series) -> pd.Series:
    """Return the cells as text without the spaces around it. An empty cell is missing."""
    texts = cells.astype("str").str.strip()
    return texts.mask(cells.isna() | (texts == ""))


def numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)


def numbers_with_signs(cells: pd.Series) -> pd.Series:
    """Parse numbers with currency signs or thousands marks, such as $1,200.50."""
    return numbers(words(cells).str.replace(r"[^\d.+-]", "", regex=True))


def numbers_with_commas(cells: pd.Series) -> pd.Series:
    """Parse numbers with a decimal comma, such as 1.200,50."""
    return numbers(words(cells).str.replace(r"[^\d,+-]", "", regex=True).str.replace(",", "."))


def durations(cells: pd.Series) -> pd.Series:
    """Parse durations as seconds."""
    return pd.to_timedelta(words(cells), errors="coerce").dt.total_seconds()


def dates(cells: pd.Series, day_first: bool = False) -> pd.Series:
    """Parse dates and times. Those with a time zone are converted to UTC."""
    moments = pd.to_datetime(words(cells), "coerce", day_first, utc=True, format="mixed")
    return moments.dt.tz_localize(None).astype("datetime64[us]")


def day_first_dates(cells: pd.Series) -> pd.Series:
    return dates(cells, day_first=True)
