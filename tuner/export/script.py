"""A script that trains a job's model again, with pandas, scikit-learn and the model's library.

It is a short file for people to read, and a file of helpers. The helpers hold the definitions that
the short file uses, how the table is read, and the long values that the job learned.
"""

import hashlib
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace

import jinja2
import numpy as np
import pandas as pd

from tuner.export import parts, plain_reading
from tuner.export.estimators import blend_of
from tuner.export.files import ScriptFiles
from tuner.export.reading import reading_of, reading_of_a_copy
from tuner.export.source import Code, SourceWriter, bracketed, copied, globals_of, import_lines
from tuner.models.delivered import TableClassifier
from tuner.tables.table import FRAME_NAME
from tuner.tuning.finished import FinishedJob
from tuner.utils import saving
from tuner.utils.rounding import score_text

_LISTS = {"CATEGORIES": "category", "NUMBERS": "number", "DATES": "date", "TEXTS": "text"}
_MOST_LINES = 8
"""A longer list of columns, classes or costs is kept in the helpers."""
_USUAL_IMPORTS = {name: f"import {name}" for name in ("argparse", "sys", "joblib")} | {
    "Path": "from pathlib import Path",
    "np": "import numpy as np",
    "pd": "import pandas as pd",
}
_PARTS = "Blend checked is_replaceable save warn_of_new_categories write_predictions"
"""The parts that the script's template may name."""
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tuner.export", "."), trim_blocks=True, keep_trailing_newline=True
)


def script_of(job: FinishedJob) -> ScriptFiles:
    """Write a job's script. Users' text gets into it only as literals and in one-line comments."""
    model, setup, names = job.model, job.setup, _columns(job)
    reading = reading_of(job.file, names) if job.file.name != FRAME_NAME else None
    table = None if reading else (copy_name(job), copy_of_table(job))
    reading = reading or reading_of_a_copy(job.file, names)
    lists = {n: [c for c in setup.features if setup.kinds[c] == k] for n, k in _LISTS.items()}
    lists = {name: columns for name, columns in lists.items() if columns}
    shown: dict[str, object] = {"TARGET": setup.target, "WEIGHT": setup.weight}
    shown |= {"EXPOSURE": setup.exposure, **lists}
    shown["FEATURES"] = Code(" + ".join(lists))
    kept: dict[str, object] = {"READING": reading.options, "READERS": reading.columns}
    kept["SPECIAL_CELLS"] = reading.special
    y, intervals = job.frame[setup.target], getattr(model, "intervals_", None)
    if isinstance(model, TableClassifier):
        values = y.drop_duplicates().tolist()
        codes = dict(zip(values, model.codes_of(np.asarray(values, object)).tolist(), strict=True))
        y, labels = y.map(codes).astype(int), model.classes_.tolist()
        shown |= {"CLASSES": labels, **_rule(model)}
        kept["CODES"] = dict(sorted(codes.items(), key=lambda pair: pair[1]))
        if hasattr(model.pipeline_[-1], "members_"):
            kept["BLEND_CALIBRATION"] = model.pipeline_[-1].decision.calibration
    elif intervals:
        # What they know of the table's rows, the script learns from those again.
        kept["INTERVALS"] = replace(intervals, memories=())
    blend, calibrations = blend_of(model.pipeline_, y.to_numpy()), []
    for each in blend.members:
        if isinstance(each, parts.CalibratedMember):
            calibrations.append(each.calibration)
            vars(each)["calibration"] = Code(f"CALIBRATIONS[{len(calibrations) - 1}]")
    kept |= {"CALIBRATIONS": calibrations} if calibrations else {}

    short, long = SourceWriter(aside=kept), SourceWriter()
    lines = {n: _assignment(short, n, value) for n, value in shown.items() if value is not None}
    kept |= {name: shown[name] for name in lines if lines[name].count("\n") >= _MOST_LINES}
    short.lists = lists
    facts = {
        "has": {*lines, *kept},
        "weighing": [name for name in ("WEIGHT", "EXPOSURE") if name in lines],
        "is_floored": getattr(model, "floor_", None) == 0,
        "is_calibrated": not isinstance(blend.members[0], parts.UncalibratedMember),
        "highest_level": intervals and intervals.highest_level,
        "versions": ", ".join(f"{k} {v}" for k, v in model.versions_.items() if k != "swarm-tuner"),
        "summary": "\n".join(line for each in _summary(job) for line in _comment(each)),
        "table": repr(table[0] if table else job.file.name),
        "constants": "\n".join(line for name, line in lines.items() if name not in kept),
        "encoders": _assignment(short, "ENCODERS", blend.encoders),
        "members": _assignment(short, "MEMBERS", blend.members),
        "read": long.name_of(reading.function),
        "kept": {name: _assignment(long, name, value) for name, value in kept.items()},
    }
    return ScriptFiles(*_texts(facts, short.homes, long.homes, set(kept)), table)


def _assignment(writer: SourceWriter, name: str, value: object) -> str:
    return f"{name} = {writer.expression(value, taken=len(name) + 3)}"


def _texts(
    facts: Mapping[str, object], short: dict[str, str], long: dict[str, str], kept: set[str]
) -> tuple[str, str]:
    """Fill in both templates, given where the names in each one's values come from."""
    script, helpers = map(_TEMPLATES.get_template, ("train.py.jinja", "helpers.py.jinja"))
    body, tail = script.render(facts), helpers.render(facts)
    ours = {name: home for name, home in (short | long).items() if home.startswith("tuner.")}
    ours |= dict.fromkeys(globals_of(body) & set(_PARTS.split()), parts.__name__)
    ours |= dict.fromkeys(["typed", "tidied"], plain_reading.__name__)
    needed, definitions = copied(ours, body + tail)
    imports = import_lines({name: long[name] for name in long.keys() - ours.keys()}, needed)
    tail = helpers.render(facts, imports=imports, definitions=definitions)
    # Named after their content, one script's helpers and model never replace another's.
    digest = hashlib.sha256((body + tail).encode()).hexdigest()[:8]
    usual = [line for name, line in _USUAL_IMPORTS.items() if name in globals_of(body)]
    imports = import_lines({name: short[name] for name in short.keys() - ours.keys()}, usual)
    names = globals_of(body) & {*ours, *kept, "read_table", "columns_of", "codes_of"}
    imports += "\n\n" + bracketed(f"from helpers_{digest} import (", sorted(names), ")")
    return saving.signed(script.render(facts, imports=imports, digest=digest)), saving.signed(tail)


def _rule(model: TableClassifier) -> dict[str, object]:
    """Return the constants by which probabilities become labels."""
    if not (decision := getattr(model.pipeline_[-1], "decision", None)):
        return {}
    if decision.costs is not None:
        return {"COSTS": decision.costs.tolist()}
    if decision.cut_points is not None:
        return {"CUT_POINTS": decision.cut_points.tolist()}
    if decision.threshold is not None:
        return {"POSITIVE": model.positive_class_, "THRESHOLD": decision.threshold}
    is_even = decision.weights is None or (decision.weights == 1).all()
    return {} if is_even else {"CLASS_WEIGHTS": decision.weights.tolist()}


def _summary(job: FinishedJob) -> Iterator[str]:
    setup, verdict = job.setup, job.verdict
    yield f"Task:    {setup.task} of {setup.target!r}, on {len(job.frame):,} rows"
    yield f"Metric:  {setup.metric}"
    if setup.costs:
        yield textwrap.shorten(f"Costs: {setup.costs}", 400).replace(" ", "   ", 1)
    subject = "prediction" if setup.task == "regression" else "probability of POSITIVE"
    for way, columns in {"falls": setup.increasing, "rises": setup.decreasing}.items():
        if columns:
            yield f"Rule:    The {subject} never {way} as one of these rises: {columns}"
    yield f"Split:   The search scored its trials on {setup.validation}."
    if verdict:
        scores = {"this model": verdict.tuned, verdict.baseline: verdict.default}
        scores["a model that ignores every column"] = verdict.dummy
        listed = ", ".join(f"{score_text(v, verdict.digits)} for {k}" for k, v in scores.items())
        yield f"Scores:  {listed}, {verdict.basis}."
    yield f"Verdict: {verdict.sentence if verdict else 'The job has no score on unseen rows.'}"
    if (job.summary.model_rows or len(job.frame)) < len(job.frame):
        yield "Note:    To save time, the job fitted its model on some rows only. This uses all."


def _comment(text: str) -> list[str]:
    """Return text as lines of a comment, which no character of it can end."""
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="#".ljust(11))


def _columns(job: FinishedJob) -> list[str]:
    setup = job.setup
    roles = filter(None, [setup.target, setup.weight, setup.exposure])
    return list(dict.fromkeys([*setup.features, *roles]))


def copy_of_table(job: FinishedJob) -> bytes:
    """Return the typed columns that the script needs, as the bytes of a Parquet file."""
    return job.frame[_columns(job)].to_parquet(index=False)


def copy_name(job: FinishedJob) -> str:
    """Name the table's copy after its content, so that one job's copy never replaces another's."""
    digest = pd.util.hash_pandas_object(job.frame[_columns(job)], index=False).to_numpy().sum()
    return f"training-table-{int(digest) % 2**32:08x}.parquet"
