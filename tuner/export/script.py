"""A script that trains a job's model again, with pandas, scikit-learn and the model's library."""

import re
from dataclasses import dataclass, replace

import jinja2
import numpy as np
import pandas as pd
from sklearn.pipeline import FeatureUnion, Pipeline

from tuner.export import plain_reading
from tuner.export.files import ScriptFiles
from tuner.export.reading import PandasReading, reading_of, reading_of_a_copy
from tuner.export.source import SourceWriter
from tuner.models.delivered import TableClassifier
from tuner.tables.export import to_csv
from tuner.tables.table import FRAME_NAME
from tuner.tuning.finished import FinishedJob
from tuner.utils import saving


@dataclass(frozen=True)
class Script:
    """The Python script that trains a job's model again."""

    text: str
    needs_its_table: bool
    """Whether it reads a Parquet copy, since the job had a data frame or pandas misreads its file.
    """
    _job: FinishedJob

    @classmethod
    def of(cls, job: FinishedJob) -> "Script":
        names = _columns(job)
        reading = reading_of(job.file, names) if job.file.name != FRAME_NAME else None
        file_name = job.file.name if reading else copy_name(job)
        text = _render(job, reading or reading_of_a_copy(job.file, names), file_name)
        return cls(saving.signed(text), reading is None, job)

    def files(self) -> ScriptFiles:
        """Return the script together with any copy of the table that it needs."""
        table = (copy_name(self._job), copy_of_table(self._job)) if self.needs_its_table else None
        return ScriptFiles(self.text, table)


def _columns(job: FinishedJob) -> list[str]:
    setup = job.setup
    return list(dict.fromkeys([*setup.features, setup.target, *filter(None, [setup.weight])]))


def copy_of_table(job: FinishedJob) -> bytes:
    """Return the typed columns that the script needs, as the bytes of a Parquet file."""
    return job.frame[_columns(job)].to_parquet(index=False)


def copy_name(job: FinishedJob) -> str:
    """Name the table's copy after its content, so that one job's copy never replaces another's."""
    digest = pd.util.hash_pandas_object(job.frame[_columns(job)], index=False).to_numpy().sum()
    return f"training-table-{int(digest) % 2**32:08x}.parquet"


def _render(job: FinishedJob, reading: PandasReading, file_name: str) -> str:
    """Fill in the script's template. Users' text gets in only through `expression`, as literals."""
    source, model, setup = SourceWriter(), job.model, job.setup
    for line in (
        "import argparse",
        "import os",
        "import re",
        "import sys",
        "import warnings",
        "import numpy as np",
        "import pandas as pd",
    ):
        source.add_import(line)
    for function in (plain_reading.typed, plain_reading.tidied, to_csv):
        source.name_of(function)
    classes = None
    if isinstance(model, TableClassifier):
        values = np.asarray(job.frame[setup.target].drop_duplicates().tolist(), dtype=object)
        by_code = dict(zip(model.codes_of(values).tolist(), values.tolist(), strict=True))
        classes = {by_code[code]: label for code, label in enumerate(model.classes_.tolist())}
    literals = {
        "table": file_name,
        "target": setup.target,
        "weight": setup.weight,
        "features": setup.features,
        "categories": list(model.layout.categories),
        "classes": classes,
        "columns": reading.columns,
        "special": reading.special,
        "options": reading.options,
    }
    values_in = {name: source.expression(value) for name, value in literals.items()}
    read = source.name_of(reading.function)
    pipeline = _model_lines(source, model.pipeline)
    intervals = None if isinstance(model, TableClassifier) else model.intervals_
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tuner.export", "."),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("train.py.jinja").render(
        **values_in,
        versions=", ".join(
            f"{name} {version}"
            for name, version in model.versions_.items()
            if name != "swarm-tuner"
        ),
        is_subsampled=(job.summary.model_rows or 0) < len(job.frame),
        is_classifier=classes is not None,
        is_weighted=bool(setup.weight),
        read=read,
        pipeline=pipeline,
        is_floored=not isinstance(model, TableClassifier) and model.floor_ == 0,
        # What it knows of the table's rows, the script learns from them again.
        intervals=intervals and source.expression(replace(intervals, memories=()), indent=4),
        highest_level=intervals and intervals.highest_level,
        imports=source.imports(),
        definitions=source.definitions(),
    )


def _model_lines(source: SourceWriter, pipeline: Pipeline) -> str:
    """Return the body of the script's `new_model`, with a variable for each block and member."""
    members = getattr(pipeline[-1], "members", [])
    blocks: dict[str, list[object]] = {}
    for each in members or [pipeline]:
        for name, block in each[0].transformer_list if isinstance(each[0], FeatureUnion) else []:
            blocks.setdefault(re.sub(r"\W+", "_", name) + "_step", []).append(block)
    lines = [source.assignment(name, same, indent=4) for name, same in blocks.items()]
    for number, member in enumerate(members, 1):
        lines += ["", source.assignment(f"model_{number}", [member[-1]], indent=4)]
        lines.append(source.assignment(f"member_{number}", [member], indent=4))
    return "\n".join([*lines, "", f"    return {source.expression(pipeline, indent=4)}"])
