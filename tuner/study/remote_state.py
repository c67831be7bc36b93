"""A study on a service, behind the `Study` that `Client.study` gives."""

import os
import uuid
from dataclasses import fields, replace
from typing import Protocol

import httpx

from tuner.engine import checks
from tuner.engine.curve import curve_from_json, score_to_json
from tuner.engine.earlier import LearnedFrom
from tuner.engine.plan import Plan, StopReason
from tuner.engine.space import Space
from tuner.engine.trial import Outcome, Score, Trial
from tuner.engine.values import Json, Params, plain
from tuner.errors import ConflictError, NotFoundError, TunerError, never_asked
from tuner.utils.threads import repeat


class Service(Protocol):
    """The methods of `Client` that a study on a service needs."""

    def request(
        self, method: str, path: str, *, json: Json | None = None, headers: dict[str, str] = ...
    ) -> httpx.Response: ...

    def job(self, job: int, /) -> Json: ...

    def trials(self, job: int, /) -> list[Json]: ...

    def front(self, job: int, /) -> list[Json]: ...

    def resume(self, job: int, /, *, n_trials: int) -> Json: ...


class RemoteState:
    """An `AskAndTell` over REST, which renews the leases of its trials in the background."""

    def __init__(self, client: Service, job: Json, space: Space) -> None:
        self.job_id: int = job["id"]
        self.client, self._name = client, uuid.uuid4().hex
        stored = {name: job[name] for name in ("space", "direction", "seed", "swarm", "max_steps")}
        self.plan = replace(
            Plan.from_json(stored, job["n_trials"], job["time_budget"]), space=space
        )
        self._held: dict[int, list[float]] = {}
        """The positions of the trials that it holds, which tell them from another study's."""
        self._last_steps: dict[int, int] = {}
        self._to_prune: set[int] = set()
        """The trials that the service advised to prune at their latest report."""
        self._is_renewing = False

    def ask(self) -> Trial | None:
        reply = self.client.request("POST", f"/jobs/{self.job_id}/ask", headers=self._headers)
        if reply.status_code == httpx.codes.NO_CONTENT:
            return None
        asked = reply.json()
        self._forget(asked["number"])
        self._held[asked["number"]] = asked["position"]
        if not self._is_renewing:
            self._is_renewing = True
            repeat(asked["lease_seconds"] / 3, self._renew)
        return self._trial(asked)

    def report(self, trial: Trial | int, score: Score, step: int | None) -> None:
        number = self._number(trial)
        # Counted here, because the service would count a retry as one more step.
        step = self._last_steps.get(number, 0) + 1 if step is None else checks.whole("step", step)
        advice = self._post(number, "report", {"score": score_to_json(score), "step": step}).json()
        self._last_steps[number] = step
        (self._to_prune.add if advice["prune"] else self._to_prune.discard)(number)

    def should_prune(self, trial: Trial | int) -> bool:
        number = self._number(trial)
        if number in self._held or number in self._last_steps:
            return number in self._to_prune
        for known in self.trials:
            if known.number == number:
                return known.status == "pruned"
        raise never_asked(number)

    def has_lost(self, number: int) -> bool:
        """Return whether the latest renewal found the trial gone. This takes no request."""
        return number not in self._held

    def release(self, trial: Trial | int) -> None:
        self._forget(self._number(trial))
        self._post(self._number(trial), "release")

    def tell(self, trial: Trial | int, outcome: Outcome) -> Trial:
        result = {"score": outcome.scores or outcome.score, "error": outcome.error}
        more = {"pruned": outcome.status == "pruned", "notes": outcome.notes}
        told = self._post(self._number(trial), "tell", result | more).json()
        self._forget(self._number(trial))
        return self._trial(told)

    def add(self, params: Params, outcome: Outcome) -> Trial:
        self.plan.space.position(params)  # here, where the choices are still the user's objects
        failed = dict.fromkeys(self.plan.objectives.names) or None
        score = failed if outcome.error else outcome.scores or outcome.score
        known = {"params": plain(params), "score": score, "notes": outcome.notes}
        reply = self.client.request("POST", f"/jobs/{self.job_id}/trials", json=known)
        self._job()  # whose budget has grown
        return self._trial(reply.json())

    def extend(self, n_trials: int) -> None:
        self.client.resume(self.job_id, n_trials=len(self.trials) + n_trials)

    @property
    def best(self) -> Trial | None:
        best = self._job()["best"]
        return self._trial(best) if best else None

    @property
    def front(self) -> list[Trial]:
        return list(map(self._trial, self.client.front(self.job_id)))

    @property
    def trials(self) -> list[Trial]:
        return list(map(self._trial, self.client.trials(self.job_id)))

    @property
    def trials_to_replay(self) -> list[Trial]:
        trials = [replace(t, status="running") if t.is_open else t for t in self.trials]
        return sorted(trials, key=lambda trial: (trial.is_open, trial.elapsed or 0))

    @property
    def trials_done(self) -> int:
        return int(self._job()["trials_done"])

    @property
    def learned_from(self) -> list[LearnedFrom]:
        return [LearnedFrom(**each) for each in self._job()["learned_from"]]

    @property
    def stop_reason(self) -> StopReason | None:
        reason: StopReason | None = self._job()["stop_reason"]
        return reason

    @property
    def seconds(self) -> float:
        return float(self._job()["seconds"])

    @property
    def _headers(self) -> dict[str, str]:
        """The headers that name this holder of leases. A forked copy is another holder."""
        return {"Tuner-Client": f"{self._name}-{os.getpid()}"}

    def _job(self) -> Json:
        job = self.client.job(self.job_id)
        self.plan.n_trials, self.plan.time_budget = job["n_trials"], job["time_budget"]
        return job

    def _post(self, number: int, action: str, body: Json | None = None) -> httpx.Response:
        path = f"/jobs/{self.job_id}/trials/{number}/{action}"
        return self.client.request("POST", path, json=body, headers=self._headers)

    def _number(self, trial: Trial | int) -> int:
        if not isinstance(trial, Trial):
            return checks.whole("trial", trial)
        if self._held.get(trial.number, trial.position) != trial.position:
            raise never_asked(trial.number)
        return trial.number

    def _forget(self, number: int) -> None:
        self._held.pop(number, None)
        self._to_prune.discard(number)
        self._last_steps.pop(number, None)

    def _trial(self, described: Json) -> Trial:
        trial = Trial(**{f.name: described[f.name] for f in fields(Trial) if f.name in described})
        params = self.plan.space.restore(trial.params, trial.position)
        return replace(trial, params=params, curve=curve_from_json(described["curve"]))

    def _renew(self) -> bool:
        for number in list(self._held):
            try:
                self._post(number, "renew")
            except (ConflictError, NotFoundError):
                self._held.pop(number, None)
            except TunerError:
                pass  # the next beat tries again
            except RuntimeError:  # the client is closed
                return False
        return True
