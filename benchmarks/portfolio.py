"""Chooses a job's first trials: those that most improve a blend for the time that they take.

Random settings are fitted on each table of a folder that `benchmarks.other_tables` wrote. A blend's
weights come from one part of the rows that the fits did not see, and its loss from another.
"""

import heapq
import json
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
from joblib import Parallel, delayed, parallel_config

from benchmarks import harness
from benchmarks.harness import Array
from tuner import Categorical, Float, Int
from tuner.engine.arrays import Indices
from tuner.engine.space import Space
from tuner.engine.values import Params
from tuner.models.calibration import Calibration
from tuner.models.families import family_named
from tuner.models.families.family import Dimensions
from tuner.models.portfolio import UNTUNED_BOOSTING, settings_for
from tuner.models.preprocessing import stacked
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import read_table
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.preparation.sizes import shape_of
from tuner.tuning.prepare import prepare
from tuner.tuning.select import greedy
from tuner.tuning.settings import TuneSettings

_LONGEST_FIT = 1.5
_MOST_ROWS = {"svm": 4000, "knn": 8000, "forest": 8000, "extra_trees": 8000}
_MOST_SCORED = 2500
_OVERHEAD = 1.0
"""What a trial costs besides its fit, in fits of untuned boosting."""
_POOLS: dict[str, tuple[int, Dimensions]] = {
    "boosting": (
        40,
        {
            "learning_rate": Float(0.03, 0.15, log=True),
            "max_leaf_nodes": Int(3, 128, log=True),
            "min_samples_leaf": Int(2, 50, log=True),
            "l2_regularization": Float(0.01, 20, log=True),
            "max_features": Float(0.2, 1),
            "subsample": Float(0.6, 1),
            "extra_trees": Categorical([False, True]),
            "max_bins": Categorical([31, 63, 255, 511]),
            "most_categories": Categorical([0, 12]),
            "objective": Categorical(["squared_error", "poisson"]),
        },
    ),
    "mlp": (
        18,
        {
            "knots": Categorical([0, 2, 5, 12]),
            "hidden_layer_sizes": Categorical([[64, 32], [128, 64], [128, 128, 64], [256, 128]]),
            "activation": Categorical(["relu", "tanh"]),
            "alpha": Float(4e-3, 1, log=True),
            "learning_rate_init": Float(2e-3, 1.5e-2, log=True),
        },
    ),
    "linear": (
        8,
        {
            "knots": Categorical([0, 2, 5, 12]),
            "C": Float(0.02, 5, log=True),
            "alpha": Float(5e-4, 5e-2, log=True),
            "l1_ratio": Float(0.01, 0.3),
        },
    ),
    "svm": (
        4,
        {"C": Float(0.5, 20, log=True), "gamma": Float(0.01, 0.1), "epsilon": Float(0.1, 0.1)},
    ),
    "extra_trees": (3, {"max_features": Float(0.3, 1), "min_samples_leaf": Int(1, 4)}),
    "forest": (2, {"max_features": Float(0.15, 0.5), "min_samples_leaf": Int(1, 5)}),
    "knn": (2, {"n_neighbors": Int(4, 30), "weights": Categorical(["distance"]), "p": Int(2, 2)}),
}


def pool() -> list[tuple[str, Params]]:
    """Each family's settings are a Latin hypercube."""
    rng, entries = np.random.default_rng(0), [UNTUNED_BOOSTING]
    for family, (count, dimensions) in _POOLS.items():
        cells = np.column_stack([rng.permutation(count) for _ in dimensions])
        for position in (cells + 0.5) / count:
            params = Space(dimensions).params(position).items()
            entries.append(
                (family, {k: float(f"{v:.2g}") if type(v) is float else v for k, v in params})
            )
    return entries


@dataclass
class Measured:
    """One table, with a row for each entry of the pool. One that was not fitted is left at NaN."""

    families: list[str]
    is_classification: bool
    choosing: Array
    judging: Array
    """The rows' outcomes, as `Task.outcomes` gives them."""
    seconds: Array

    def losses(self, outcomes: Array) -> Array:
        if self.is_classification:
            return np.asarray(-np.log(outcomes).mean(axis=-1))
        return np.asarray((outcomes**2).mean(axis=-1))

    def log_error(self, entries: list[int]) -> float:
        fitted = np.array([entry for entry in entries if np.isfinite(self.seconds[entry])])
        families = [self.families[entry] for entry in fitted]
        picks = fitted[list(greedy(self.choosing[fitted], families, self.losses)[0].elements())]
        loss = self.losses(self.judging[picks].mean(axis=0))
        return math.log(loss) / (1 if self.is_classification else 2)


def _outcomes(
    evaluator: TableEvaluator, params: Params, train: Indices, *scored: Indices
) -> tuple[list[Array], float]:
    """Fit one entry, which stops by the first of the `scored` rows and is calibrated on them."""
    table, task = evaluator.prepared.rows, evaluator.prepared.task
    with warnings.catch_warnings(action="ignore"):
        split = train, scored[0]
        fitted = evaluator.fit(params, split, math.inf, _LONGEST_FIT, stops_by_test=True)
    parts, blocks = [table.take(rows) for rows in scored], fitted.blocks.values()
    inputs = [stacked([block.transformer.transform(rows.X) for block in blocks]) for rows in parts]
    outputs = [task.output(fitted.model, X, rows) for X, rows in zip(inputs, parts, strict=True)]
    calibration = task.calibration(evaluator.prepared.metric, outputs[0], parts[0])
    values = [
        calibration.probabilities(each.standardised)
        if isinstance(calibration, Calibration)
        else each.values
        for each in outputs
    ]
    return list(map(task.outcomes, values, parts)), fitted.seconds


def measure(file: Path, target: str, metric: str) -> tuple[bool, Array, Array, Array]:
    """The fields of `Measured` after the first, which the cache can keep."""
    table = read_table(Source(file.read_bytes(), ReadingOptions()))
    prepared = prepare(table, TuneSettings(target=target, metric=metric, seed=0))
    order, rows = np.random.default_rng(0).permutation(len(prepared.rows)), len(prepared.rows)
    choosing, judging, train = np.split(order, [rows // 5, rows // 2])
    choosing, judging = choosing[:_MOST_SCORED], judging[:_MOST_SCORED]
    shape = replace(shape_of(prepared.rows, prepared.recipe, prepared.metric), rows=len(train))
    entries, evaluator = pool(), TableEvaluator(prepared)
    blank = [np.full((len(entries), len(each)), np.nan) for each in (choosing, judging)]
    seconds = np.full(len(entries), np.nan)
    for index, (name, entry) in enumerate(entries):
        if len(train) <= _MOST_ROWS.get(name, math.inf):
            params = {"model": name, **settings_for(family_named(name), shape, entry)}
            outcomes, seconds[index] = _outcomes(
                evaluator, params, np.sort(train), choosing, judging
            )
            blank[0][index], blank[1][index] = outcomes
    return prepared.task.n_classes > 0, blank[0], blank[1], seconds


def choose(tables: list[Measured], count: int) -> list[tuple[int, float, float]]:
    """Each entry with the cost and the error so far, as ratios to the first's."""
    entries = range(len(tables[0].seconds))
    costs = _OVERHEAD + np.nanmean([each.seconds / each.seconds[0] for each in tables], axis=0)
    floors = np.array([table.log_error(list(entries)) for table in tables])

    def errors(chosen: list[int]) -> Array:
        return np.array([table.log_error(chosen) for table in tables])

    def regret(chosen: list[int]) -> float:
        """The root keeps a few tables with large gains from deciding everything."""
        return float(np.sqrt(np.maximum(errors(chosen) - floors + 0.03, 0)).mean())

    # An entry's gain mostly falls as others are chosen, so only the top of the heap is redone.
    chosen, heap = [0], [(-math.inf, entry, 0) for entry in entries[1:]]
    steps, now = [(0, 1.0, 1.0)], regret(chosen)
    while len(chosen) < count:
        _, entry, known_at = heapq.heappop(heap)
        if known_at == len(chosen):
            chosen.append(entry)
            now, ratio = regret(chosen), math.exp((errors(chosen) - errors([0])).mean())
            steps.append((entry, costs[chosen].sum() / costs[0], ratio))
        else:
            gain = (now - regret([*chosen, entry])) / costs[entry]
            heapq.heappush(heap, (-gain, entry, len(chosen)))
    return steps


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cache", type=Path, default=Path(__file__).parent / ".cache")
    options = parser.parse_args()
    folder, cached = (
        options.shared / "tables",
        joblib.Memory(options.cache, verbose=0).cache(measure),
    )
    tasks = json.loads((folder / "tasks.json").read_text())
    with parallel_config("loky", inner_max_num_threads=1):
        fields = Parallel(options.jobs, batch_size=1)(
            delayed(cached)(folder / f"{name}.csv", **task) for name, task in tasks.items()
        )
    entries = pool()
    tables = [Measured([family for family, _ in entries], *each) for each in fields]
    rows = [
        [f"{cost:.1f}", f"{error:.3f}", *entries[entry]]
        for entry, cost, error in choose(tables, options.count)
    ]
    harness.print_table(["Cost so far", "Error so far", "Family", "Settings"], rows)


if __name__ == "__main__":
    main()
