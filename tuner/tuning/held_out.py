"""The verdict's rows with the model's predictions for them. Pickled results name `HeldOut`."""

import io
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tuner.engine.arrays import Indices, Values
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.tasks import Classification
from tuner.tables.export import csv_lines, to_csv
from tuner.tuning.prepared import Prepared


@dataclass(frozen=True)
class HeldOut:
    """All that it takes to score the verdict's rows again, in the order of the user's file."""

    rows: Rows
    """They have no features. Their `positions` are in the user's table or test file, and they have
    `entities` and `times` only if the job's splits go by those."""
    predictions: Predictions
    labels: Values | None
    """The classes, which the rows and the predictions give by their index."""

    @classmethod
    def of(cls, prepared: Prepared, predictions: Predictions) -> Self:
        """Gather the `predictions` for a job's `verdict_rows`."""
        order, task = np.argsort(prepared.verdict_rows), prepared.task
        places = prepared.verdict_rows[order]
        rows = replace(
            prepared.as_split(places),
            features=pd.DataFrame(),
            positions=prepared.file_positions[places],
        )
        labels = np.array(task.labels.tolist()) if isinstance(task, Classification) else None
        return cls(rows, predictions.take(order), labels)

    @property
    def positions(self) -> Indices:
        assert self.rows.positions is not None
        return self.rows.positions

    def frame(self) -> pd.DataFrame:
        """Return the rows as a user gets them, with the columns that `tuner predict` adds."""
        rows, labels, chances = self.rows, self.labels, self.predictions.probabilities
        columns = {"row": self.positions, "truth": rows.y, "prediction": self.predictions.values}
        if labels is not None and chances is not None:
            columns |= {name: labels[columns[name]] for name in ("truth", "prediction")}
            columns |= {f"probability_{labels[k]}": chances[:, k] for k in np.argsort(labels)}
        return pd.DataFrame(columns | ({} if rows.weights is None else {"weight": rows.weights}))

    def to_csv(self) -> str:
        """Write the `frame` so that no label can become a spreadsheet's formula."""
        frame = self.frame()
        columns = pa.Table.from_pandas(frame, preserve_index=False).columns
        return to_csv(frame.columns, []) + "".join(csv_lines(columns))

    def to_bytes(self) -> bytes:
        """Store plain arrays, which unlike a pickle open with any version of the libraries."""
        fields, file = vars(self.rows) | vars(self.predictions) | vars(self), io.BytesIO()
        arrays = {name: each for name, each in fields.items() if type(each) is np.ndarray}
        np.savez(file, **arrays)  # type: ignore[arg-type]
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = dict(np.load(io.BytesIO(content)))
        predictions = Predictions(arrays.pop("values"), arrays.pop("probabilities", None))
        labels = arrays.pop("labels", None)
        return cls(Rows(pd.DataFrame(), **arrays), predictions, labels)
