"""What a table's job will search: which families, in which spaces, and beginning where."""

from dataclasses import dataclass

from tuner.engine.dimensions import Int
from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmSettings
from tuner.engine.space import Space
from tuner.engine.values import Params
from tuner.errors import InputError, blaming
from tuner.evaluation.planning import make_plan
from tuner.models.boosted_trees import why_unavailable
from tuner.models.families import AUTO, FAMILY_NAMES, family_named
from tuner.models.families.family import Family, Task
from tuner.models.portfolio import portfolio
from tuner.models.spaces import FAMILY, SEARCH_ROWS, joined, needs_plain
from tuner.tables.checks.inspection import Concern
from tuner.tuning.settings import DEFAULT_TRIALS, TuneSettings
from tuner.tuning.sizes import Sizes


@dataclass(frozen=True)
class Families:
    plain: list[str]
    """Those that use their `plain` estimator."""
    warning: Concern | None = None

    @classmethod
    def of(cls, settings: TuneSettings, task: Task) -> "Families":
        if settings.space is not None:
            with blaming("space"):
                names = Space(settings.space).names
                if settings.model == AUTO:
                    raise InputError("A space belongs to one model, so name the model too.")
                if needs_plain(settings.model, task, names):
                    return cls([settings.model])
        if settings.model in (AUTO, "boosting") and (reason := why_unavailable()):
            message = f"{reason} Until then, boosting is scikit-learn's, which does less well."
            return cls(["boosting"], Concern("no_lightgbm", message, []))
        return cls([])

    def named(self, name: str) -> Family:
        family = family_named(name)
        return family.plain if family.plain and name in self.plain else family


def has_niches(settings: TuneSettings) -> bool:
    with blaming("swarm"):
        return settings.space is None and SwarmSettings.of(settings.swarm).rules().allows_niches


def plan_for(settings: TuneSettings, families: Families, sizes: Sizes, seed: int) -> Plan:
    """A user's own space has no portfolio, since nothing is known of it."""
    firsts, fidelity = [], None
    if settings.space is None:
        names = [settings.model]
        if settings.model == AUTO:
            names = [name for name in FAMILY_NAMES if sizes.suits(family_named(name))]
        searched = {name: families.named(name) for name in names}
        spaces = {name: family.space(sizes.shape) for name, family in searched.items()}
        for name, params in portfolio(searched, sizes.shape):
            firsts.append({FAMILY: name, **params} if settings.model == AUTO else params)
        if (rows := sizes.first_rows()) < sizes.shape.rows:
            fidelity, dimension = SEARCH_ROWS, Int(rows, sizes.shape.rows, log=True)
            spaces = {name: space | {SEARCH_ROWS: dimension} for name, space in spaces.items()}
            firsts = [params | {SEARCH_ROWS: rows} for params in firsts]
    space = joined(settings.model, spaces) if settings.space is None else Space(settings.space)
    return make_plan(
        space,
        seed=seed,
        swarm=settings.swarm,
        n_trials=settings.n_trials or (None if settings.time_budget else DEFAULT_TRIALS),
        time_budget=settings.time_budget,
        window=settings.window,
        warm_start=[
            _completed(each, settings.model, space, firsts) for each in settings.warm_start
        ],
        pruner=settings.pruner,
        portfolio=firsts,
        fidelity=fidelity,
    )


def _completed(given: Params, model: str, space: Space, firsts: list[Params]) -> Params:
    """A warm start, with what it does not name as in its family's first trial.

    It may be another job's best, whose rows and rounds this job decides for itself.
    """
    foreign = {"rounds", "max_iter"} - {*space.names} | {SEARCH_ROWS}
    if given.get(FAMILY) == model:
        foreign.add(FAMILY)
    own = {name: value for name, value in given.items() if name not in foreign}
    return next((first for first in firsts if first.get(FAMILY) == own.get(FAMILY)), {}) | own
