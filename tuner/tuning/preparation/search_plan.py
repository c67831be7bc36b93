"""What a table's job will search: which families, in which spaces, and beginning where."""

from contextlib import suppress

from tuner.engine.dimensions import Int
from tuner.engine.objectives import Direction
from tuner.engine.plan import MOST_DEFAULT_TRIALS, Plan
from tuner.engine.settings import SwarmRules, SwarmSettings
from tuner.engine.space import Space
from tuner.engine.values import Params
from tuner.errors import InputError, blaming, describe
from tuner.models.boosted_trees import why_unavailable
from tuner.models.families import AUTO, FAMILY_NAMES, GLM, family_or_own, plugin_names
from tuner.models.families.family import Family, Shape, TaskName
from tuner.models.portfolio import nearest_in, portfolio
from tuner.models.recipe import Recipe
from tuner.models.spaces import FAMILY, SEARCH_ROWS, check_parameters, joined
from tuner.study.planning import make_plan
from tuner.tables.warnings import JobWarning
from tuner.tuning.preparation.sizes import Sizes, default_seconds
from tuner.tuning.settings import TuneSettings

_UNRULY = "cannot keep a prediction increasing or decreasing"
_LONGER_WITH_TRIALS = 4
"""A job with a number of trials is planned for this many times the seconds of a default one."""


def families_to_search(
    settings: TuneSettings, recipe: Recipe
) -> tuple[dict[str, Family], list[JobWarning]]:
    """Return the families that can do what the job asks, and a warning for any other."""
    model, task, own = settings.model, recipe.task, recipe.own
    if model != AUTO:
        with blaming("model"):
            _check(model, family := family_or_own(model, own), task, settings)
        with blaming("space"):
            if settings.space is not None:
                check_parameters(model, family, task, Space(settings.space).names)
            elif not family.space:
                raise InputError(
                    f"The model {model!r} has no ranges of its own, so give a --space."
                )
        return {model: family}, []
    if settings.space is not None:
        with blaming("space"):
            raise InputError("A space belongs to one model, so name the model too.")
    families, warnings, unruly = {}, [], []
    built_in = [*FAMILY_NAMES, *[GLM] * (recipe.loss.name == "deviance")]
    for name in [*built_in, *plugin_names()]:
        try:
            family = family_or_own(name, own)
            if (name in built_in or family.joins_auto) and family.can_do(task):
                if (settings.increasing or settings.decreasing) and not family.can_be_monotonic(
                    task
                ):
                    unruly.append(name)
                    continue
                _check(name, family, task, settings)
                families[name] = family
        except InputError as error:
            code = "no_lightgbm" if name == "boosting" else "family_left_out"
            warnings.append(JobWarning(code=code, message=f"{error} It is left out."))
    if unruly:
        message = f"These families are left out, because they {_UNRULY}: {', '.join(unruly)}."
        warnings.append(JobWarning(code="family_left_out", message=message))
    return families, warnings


def _check(name: str, family: Family, task: TaskName, settings: TuneSettings) -> None:
    if name == "boosting" and (reason := why_unavailable()):
        raise InputError(reason)
    if not family.can_do(task):
        kind = "classifier" if task == "classification" else "regressor"
        raise InputError(f"The model {name!r} has no estimator for {task}, its `{kind}`.")
    try:
        estimator = family.estimator(task)
        estimator.get_params()
    except Exception as error:
        raise InputError(f"The model {name!r} cannot be made. {describe(error)}") from None
    can_rank = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if task == "classification" and not can_rank:
        raise InputError(f"The model {name!r} needs predict_proba or decision_function.")
    if (settings.weight or settings.exposure) and not family.takes_weights(task):
        what = "weights" if settings.weight else "an exposure"
        raise InputError(f"The model {name!r} cannot take {what}: its fit has no sample_weight.")
    if (settings.increasing or settings.decreasing) and not family.can_be_monotonic(task):
        raise InputError(f"The model {name!r} {_UNRULY}.")


def has_niches(settings: TuneSettings) -> bool:
    return settings.space is None and _rules(settings).allows_niches


def budget_for(settings: TuneSettings, family: Family, shape: Shape) -> float | None:
    """Return the seconds for which the search's rows, folds and rounds are planned, if any."""
    if settings.time_budget or not has_niches(settings):
        return settings.time_budget
    # Whatever the number of trials, so that a job which gets more goes on as a longer one would.
    return default_seconds(family, shape) * (_LONGER_WITH_TRIALS if _trial_budget(settings) else 1)


def _trial_budget(settings: TuneSettings) -> int | None:
    """Return the number of trials to run, or None if the time or the swarm ends the search."""
    if settings.n_trials or settings.time_budget:
        return settings.n_trials
    can_settle = settings.model == AUTO and has_niches(settings)
    return None if can_settle and not _rules(settings).needs_trial_budget else MOST_DEFAULT_TRIALS


def _rules(settings: TuneSettings) -> SwarmRules:
    with blaming("swarm"):
        return SwarmSettings.of(settings.swarm).rules()


def plan_for(
    settings: TuneSettings,
    families: dict[str, Family],
    sizes: Sizes,
    seed: int,
    direction: Direction,
    inherited: list[Params],
) -> Plan:
    """Plan the search. A user's own space has no portfolio, since nothing is known of it.

    The `inherited` settings are an earlier job's best, each with its family, and come first.
    """
    firsts, fidelity, is_auto = [], None, settings.model == AUTO
    if settings.space is None:
        searched = {
            name: each for name, each in families.items() if not is_auto or sizes.suits(each)
        }
        spaces = {name: family.dimensions(sizes.shape) for name, family in searched.items()}
        for name in searched.keys() - {*FAMILY_NAMES}:
            check_parameters(name, searched[name], sizes.shape.task, spaces[name])
        entries = [
            (each[FAMILY], nearest_in(spaces[each[FAMILY]], each))
            for each in inherited
            if each[FAMILY] in spaces
        ]
        for name, params in [*entries, *portfolio(searched, sizes.shape)]:
            firsts.append({FAMILY: name, **params} if is_auto else params)
        if (rows := sizes.first_rows()) < sizes.shape.rows:
            fidelity, dimension = SEARCH_ROWS, Int(rows, sizes.shape.rows, log=True)
            spaces = {name: space | {SEARCH_ROWS: dimension} for name, space in spaces.items()}
            firsts = [params | {SEARCH_ROWS: rows} for params in firsts]
    space = joined(settings.model, spaces) if settings.space is None else Space(settings.space)
    warm_start = [_completed(each, settings.model, space, firsts) for each in settings.warm_start]
    for params in inherited if settings.space is not None else []:
        with suppress(InputError):  # the space may have changed
            space.position(own := {name: params[name] for name in space.names if name in params})
            warm_start.append(own)
    return make_plan(
        space,
        direction=direction,
        seed=seed,
        swarm=settings.swarm,
        n_trials=_trial_budget(settings),
        time_budget=settings.time_budget,
        window=settings.window,
        warm_start=warm_start,
        portfolio=firsts,
        fidelity=fidelity,
        default_budget=None if settings.time_budget else sizes.budget,
    )


def _completed(given: Params, model: str, space: Space, firsts: list[Params]) -> Params:
    """Fill in what a warm start does not name from its family's first trial.

    It may be another job's best, whose rows and rounds this job decides for itself.
    """
    foreign = {"rounds", "max_iter"} - {*space.names} | {SEARCH_ROWS}
    if given.get(FAMILY) == model:
        foreign.add(FAMILY)
    own = {name: value for name, value in given.items() if name not in foreign}
    return next((first for first in firsts if first.get(FAMILY) == own.get(FAMILY)), {}) | own
