"""Routes for studies whose trials the caller evaluates."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Response
from fastapi.requests import HTTPConnection
from pydantic import AfterValidator, BaseModel, Field

from tuner.engine.curve import ScoreJson, score_from_json
from tuner.engine.values import Json
from tuner.store.records import LARGEST_ID
from tuner.tuning.report import TrialView
from tuner.tuning.settings import Request

from .parameters import Caller, RetryKey, State

router = APIRouter(prefix="/jobs/{job}", tags=["ask and tell"])

Notes = Annotated[Json, Field(description="Anything to keep with the trial, up to 64 KiB.")]
Number = Annotated[int, AfterValidator(lambda number: min(max(number, -1), LARGEST_ID))]


async def _client(
    connection: HTTPConnection,
    caller: Caller,
    name: Annotated[
        str | None,
        Header(
            alias="Tuner-Client",
            description="Any text that tells this client from others that have its key. "
            "Without it, clients are told apart by their addresses.",
        ),
    ] = None,
) -> str:
    address = connection.client.host if connection.client else ""
    return f"{caller.name or ''} {name or address}"


Client = Annotated[str, Depends(_client)]


class Lease(BaseModel):
    lease_seconds: float = Field(
        description="Tell, report or renew within this time to keep the trial."
    )


class AskedTrial(TrialView, Lease):
    pass


class StepScore(Request):
    score: ScoreJson = Field(description="An object for several objectives. Null stands for NaN.")
    step: int | None = Field(default=None, description="Unset, it is the one after the last.")


class Advice(BaseModel):
    prune: bool = Field(description="Stop the trial, and tell it as pruned.")


class Result(Request):
    """The result of a trial: a score, an error, or that it was pruned."""

    score: float | dict[str, float] | None = None
    error: str | None = Field(default=None, min_length=1)
    pruned: bool = False
    notes: Notes = Field(default={})


class KnownResult(Request):
    params: Json
    score: ScoreJson
    notes: Notes = Field(default={})


@router.post("/ask", response_model=AskedTrial, responses={204: {"description": "None is left."}})
def ask(state: State, job: int, client: Client, retry_key: RetryKey) -> AskedTrial | Response:
    """Get the next trial to evaluate. The call never waits for one."""
    with state.studies.using(job, client) as (study, storage):
        if study.plan.n_trials is None:
            state.limits.check("trials", study.trials_done + 1)
        storage.retry_key = retry_key
        trial, seconds = study.ask(), storage.lease_seconds
    return AskedTrial.of(trial, lease_seconds=seconds) if trial else Response(status_code=204)


@router.post("/trials/{number}/report")
def report(state: State, job: int, client: Client, number: Number, so_far: StepScore) -> Advice:
    """Add a point to a trial's learning curve. Steps must rise, but the last may be repeated."""
    with state.studies.using(job, client) as (study, _):
        score = study.plan.objectives.checked(score_from_json(so_far.score))
        study.report(number, score, so_far.step)
        return Advice(prune=study.should_prune(number))


@router.post("/trials/{number}/tell")
def tell(state: State, job: int, client: Client, number: Number, result: Result) -> TrialView:
    """Give a trial its result.

    The first result stays. A different one gets 409, as does one for a trial that was taken from
    you.
    """
    with state.studies.using(job, client) as (study, _):
        return TrialView.of(study.tell(number, study.plan.objectives.outcome(**dict(result))))


@router.post("/trials/{number}/renew")
def renew(state: State, job: int, client: Client, number: int) -> Lease:
    with state.studies.using(job, client) as (_, storage):
        storage.renew(number)
        return Lease(lease_seconds=storage.lease_seconds)


@router.post("/trials/{number}/release", status_code=204)
def release(state: State, job: int, client: Client, number: Number) -> None:
    """Give an open trial back, so that the next to ask gets it."""
    with state.studies.using(job, client) as (study, _):
        study.release(number)


@router.post("/trials", status_code=201)
def add(state: State, job: int, known: KnownResult) -> TrialView:
    """Add a result from elsewhere. It may be repeated, but another score for it gets 409."""
    with state.studies.using(job) as (study, _):
        state.limits.check("trials", study.trials_done + 1)
        outcome = study.plan.objectives.outcome(score_from_json(known.score), notes=known.notes)
        return TrialView.of(study.add(known.params, outcome))
