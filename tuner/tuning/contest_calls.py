"""What the verdict has a worker do within one contest's training rows."""

from tuner.engine.plan import Plan
from tuner.engine.values import Params
from tuner.errors import TunerError
from tuner.models.spaces import SEARCH_ROWS
from tuner.study import loop
from tuner.study.state import StudyState
from tuner.tuning.library import Library
from tuner.tuning.selection import Selection, select
from tuner.tuning.work import TableWork
from tuner.workers.calls import InProcess


def _work_of(work: TableWork, contest: int) -> TableWork:
    problem = work.problem
    return TableWork(problem.nested[contest], work.time_budget) if problem.setup.is_nested else work


def default_on_fold(work: TableWork, contest: int, params: Params, fold: int, rows: int) -> object:
    limit = {SEARCH_ROWS: rows} if work.time_budget else {}
    return _work_of(work, contest).measure(params | limit, fold).output


def nested_search(outer: TableWork, contest: int, plan: Plan) -> tuple[Selection, int]:
    """What a search would deliver from the rows of one contest, and how many trials it had."""
    study, work = StudyState(plan), _work_of(outer, contest)
    library, prunes = Library(work.problem, plan.objectives), work.problem.setup.racing
    loop.run(study, work, InProcess(work), prunes=prunes, hooks=loop.Hooks(on_complete=library.add))
    if study.best is None:
        raise TunerError(f"Every trial failed. {loop.commonest_failure(study.trials)}")
    return select(library), study.trials_done
