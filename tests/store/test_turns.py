from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import Float
from tuner.jobs.views import job_view
from tuner.store.database import Database
from tuner.store.leases import lease_next
from tuner.store.records import NewJob
from tuner.store.rows import add_job
from tuner.store.turns import (
    TURN_SECONDS,
    QueueEntry,
    fair_order,
    join_queue,
    read_queue,
    record_usage,
    should_give_way,
)
from tuner.study.planning import make_plan

PLAN = make_plan({"x": Float(0, 1)}, seed=0)


def submit(database, person, priority=0):
    with database.exclusive() as connection:
        join_queue(connection, person)
        job = NewJob("table", "job", PLAN, started_by=person, priority=priority)
        return add_job(connection, job, is_submitted=True)


def take_turn(database, seconds):
    lease = lease_next(database)
    lease.release("queued")
    record_usage(database, lease.job.started_by, seconds)
    return lease.job.id


@given(st.lists(st.tuples(st.sampled_from("abc"), st.floats(0.5, 30)), min_size=1, max_size=9))
def test_people_get_equal_time_whatever_their_jobs_and_their_turns_lengths(jobs):
    served, ended = Counter(dict.fromkeys((person for person, _ in jobs), 0.0)), {}
    for now in range(1, 200):
        entries = [
            QueueEntry(job, "queued", 0, ended.get(job), None, None, person, served[person], now)
            for job, (person, _) in enumerate(jobs)
        ]
        first = fair_order(entries)[0]
        served[first.person] += jobs[first.id][1]
        ended[first.id] = now
    assert max(served.values()) - min(served.values()) <= 30 + 1e-6


def test_priority_orders_only_ones_own_jobs_and_each_shows_its_place(db):
    database = Database(db)
    low, high, urgent = (submit(database, "a", priority) for priority in (0, 5, 9))
    other = submit(database, "b", -3)
    places = [job_view(database, job).place for job in (urgent, other, high, low)]
    assert places in ([1, 2, 3, 4], [2, 1, 3, 4])
    assert Counter(take_turn(database, 8) for _ in range(6)) == {urgent: 3, other: 3}


@pytest.mark.parametrize("newcomer", ["a", "b"])
def test_a_newcomer_goes_next_but_earns_nothing_for_having_been_away(db, newcomer):
    database = Database(db)
    long = submit(database, "a")
    take_turn(database, 5000)
    running = lease_next(database)
    assert not should_give_way(read_queue(database), long)
    short = submit(database, newcomer)
    assert (job_view(database, long).place, job_view(database, short).place) == (None, 1)
    assert should_give_way(read_queue(database), long)
    running.release("queued")
    record_usage(database, "a", 8)
    assert [take_turn(database, 9) for _ in range(4)] == [short, long, short, long]


def test_one_waiting_job_displaces_only_one_of_the_running_and_none_that_has_stepped_aside(sqlite):
    database = Database(sqlite)
    jobs = [submit(database, person) for person in "abc"]
    leases = [lease_next(database) for _ in jobs]
    submit(database, "d")
    [due] = [each for each in leases if should_give_way(read_queue(database), each.job.id)]
    due.step_aside()
    assert sum(should_give_way(read_queue(database), job) for job in jobs) == 1


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 1)), min_size=3, max_size=6),
    st.tuples(*[st.floats(0, 20)] * 3),
    st.floats(0, TURN_SECONDS),
)
def test_the_order_of_waiting_jobs_stays_the_same_throughout_a_turn(jobs, shares, later):
    def waiting(now):
        running = {"status": "running", "turn_at": 1, "owner": "far 1 x", "lease_until": 99}
        first, *rest = (
            QueueEntry(
                job, "queued", priority, None, None, None, who, shares["abc".index(who)], now
            )
            for job, (who, priority) in enumerate(jobs)
        )
        return [each.id for each in fair_order([first._replace(**running), *rest], only_free=True)]

    assert waiting(1) == waiting(1 + later)


@pytest.mark.parametrize("seconds", [1, TURN_SECONDS])
def test_the_job_in_place_one_goes_next_however_soon_the_running_one_ends(db, seconds):
    database = Database(db)
    submit(database, "a")
    waiting = [submit(database, person) for person in "ab"]
    record_usage(database, "a", 10)
    record_usage(database, "b", 14)
    running = lease_next(database)
    [first] = [job for job in waiting if job_view(database, job).place == 1]
    running.release("succeeded")
    record_usage(database, "a", seconds)
    assert take_turn(database, 8) == first
