"""The checks and the splits, on tables built to have each fault."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PENGUINS
from tests.support.tables import found, prepared, tune
from tuner import InputError
from tuner.tuning.preparation.splits import Partition, partition

N = 400
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(RNG.normal(size=(N, 5)).round(3), columns=list("abcde"))
CLEAN["y"] = (CLEAN.sum(axis=1) + RNG.normal(size=N)).round(2)
CLASSES = CLEAN.assign(y=np.where(CLEAN["y"] > 0, "up", "down"))
PART = RNG.integers(100, size=N) / 10
DAYS = pd.date_range("2020-01-01", periods=N)


def all_splits(table, **settings):
    parts = prepared(table, **settings).partition
    return [*parts.splits(), parts.verdict_split()]


def test_sound_tables_raise_no_warning(rng):
    coarse = pd.DataFrame(rng.integers(3, size=(N, 4)), columns=list("abcy"))  # full of equal rows
    assert found(CLEAN.assign(day=DAYS)) == found(CLASSES) == found(coarse) == []
    assert found(CLEAN.assign(year=range(1750, 1750 + N), store_id=np.arange(N) % 20)) == []
    assert found(pd.read_csv(PENGUINS), target="species") == []


@pytest.mark.parametrize(
    ("table", "code", "columns"),
    [
        (CLEAN.assign(same=7, none=None), "constant", ["same", "none"]),
        (CLEAN.assign(n=RNG.permutation(N)), "identifier", ["n"]),
        (CLEAN.assign(key=[f"k{i * 7919:x}" for i in range(N)]), "identifier", ["key"]),
        (CLEAN.assign(orderId=RNG.integers(10**9, size=N)), "identifier", ["orderId"]),
        (CLEAN.assign(scaled=np.exp(CLEAN["y"] / 3)), "leak", ["scaled"]),
        (CLEAN.assign(cost=PART, gross=CLEAN["y"] + PART), "leak", ["cost", "gross"]),
        (CLASSES.assign(code=(CLASSES["y"] == "up") * 7), "leak", ["code"]),
        (CLASSES.assign(reason=CLASSES["y"].map({"up": "sold"})), "leak", ["reason"]),
    ],
)
def test_what_must_not_be_learned_from_is_left_out_and_can_be_kept(table, code, columns):
    assert found(table) == [(code, columns)]
    assert list(prepared(table).rows.X) == list("abcde")
    assert set(columns) < set(prepared(table, keep=columns).rows.X)


def test_what_only_the_user_can_judge_is_named_with_its_option_and_stays():
    shops = np.arange(N) % 40
    for table, code, option, setting in [
        (CLASSES.assign(it=CLEAN["y"] + PART / 10), "suspicious", "--drop", {"drop": ["it"]}),
        (
            CLEAN.assign(it=DAYS, y=CLEAN["y"] + np.arange(N) / 30),
            "time_order",
            "--time-column",
            {"time_column": "it"},
        ),
        (
            CLEAN.assign(it=[f"shop {s}" for s in shops], y=CLEAN["y"] + shops % 7),
            "repeated_entities",
            "--group",
            {"group": "it"},
        ),
    ]:
        job = prepared(table)
        assert [(c.code, c.columns, option in c.message) for c in job.warnings] == [
            (code, ["it"], True)
        ]
        assert "it" in job.rows.X
        assert found(table, **setting) == []


@pytest.mark.parametrize("noise", [0, 0.001])
def test_copies_stay_on_one_side(rng, noise):
    table = pd.concat([CLASSES[:150]] * 3)
    table[list("abcde")] += rng.normal(scale=noise, size=(450, 5))
    table["row"] = range(450)
    assert ("copies", []) in found(table)
    for train, test in all_splits(table):
        assert not set(train % 150) & set(test % 150)


@given(st.integers(30, 200), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 99))
def test_no_split_shares_a_row_or_a_group_or_learns_from_the_future(
    n_groups, has_classes, has_groups, has_times, seed
):
    rng = np.random.default_rng(seed)
    classes, groups, times = (
        rng.integers(size, size=N) if has else None
        for size, has in [(3, has_classes), (n_groups, has_groups), (50, has_times)]
    )
    made = partition(N, classes, groups, times, 4, holds_out=True, most_searched=250, seed=seed)
    parts = Partition.from_bytes(made.to_bytes())
    held = parts.verdict_split()[1]
    assert (len(parts.splits()), len(parts.held_out)) == (4, pytest.approx(N / 5, rel=0.5))
    assert set(held) == set(parts.held_out) or (has_groups and has_times)
    for train, test in [*parts.splits(), parts.verdict_split()]:
        assert len(train) > 0 < len(test)
        assert not set(train) & {*test, *held}
        assert groups is None or not set(groups[train]) & set(groups[test])
        assert times is None or times[train].max(initial=-1) < times[test].min()
    assert not set(held) & {row for _, test in parts.splits() for row in test}
    if has_groups:  # the interval treats a group as one observation
        assert pd.Series(parts.batches).groupby(groups[parts.held_out]).nunique().max() == 1


def test_a_tiny_table_says_that_it_has_no_verdict_and_a_large_one_that_it_is_sampled(rng):
    assert (found(CLEAN[:19]), found(CLEAN[:20])) == ([("no_verdict", [])], [])
    large = pd.DataFrame(rng.normal(size=(25_000, 2)), columns=["a", "b"]).assign(
        y=np.arange(25_000) % 1000 == 0
    )
    message = prepared(large, time_budget=0.5).warnings[-1].message
    assert "begins on 2,000 of the 25,000 rows" in message
    job = prepared(
        large,
        time_budget=1,
        model="tree",
        space={"max_depth": {"type": "int", "low": 1, "high": 2}},
    )
    assert "of the 25,000 rows" in job.warnings[-1].message
    assert all(large["y"][test].sum() == 4 for _, test in job.partition.splits())


@pytest.mark.parametrize(
    ("extra", "settings", "message"),
    [
        (["p", "q"] * 200, {"group": "it"}, "as many groups, and the table has 2"),
        (["p", "q"] * 200, {"time_column": "it"}, "dates or numbers"),
        ([1, 2] * 200, {"time_column": "it"}, "too few different values"),
        ([None, *range(399)], {"time_column": "it"}, "1 row has no 'it'"),
        (CLEAN["y"].rank(), {"time_column": "it"}, "fewer than two different"),
        (0, {"group": "y"}, "cannot also be"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(extra, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(CLASSES.assign(it=extra), **settings)


def test_keeping_or_dropping_a_column_changes_no_other():
    table = CLEAN.assign(key=[f"k{i}" for i in range(N)], cost=PART, gross=CLEAN["y"] + PART)
    usual = set(prepared(table).rows.X)
    assert usual == set("abcde")
    for keep, drop in [(["cost"], []), ([], ["cost"]), (list("abcde"), ["cost", "gross"])]:
        job = prepared(table, keep=keep, drop=drop)
        assert set(job.rows.X) == usual | set(keep)
        assert ("identifier", ["key"]) in [(c.code, c.columns) for c in job.warnings]
    assert ("suspicious", ["cost"]) in found(table, keep=["cost"])


WALK = CLEAN[["a"]].assign(y=(CLEAN["a"] / 4 + RNG.normal(size=N).cumsum()).round(3))
CLOCKS = {
    "ISO": {"date": DAYS},
    "parts": {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
    "padded and named parts": {
        "Sale Year": DAYS.year,
        "Sale Month": DAYS.month_name(),
        "Sale Day": DAYS.strftime("%d"),
    },
    "compact": {"it": DAYS.strftime("%Y%m%d")},
    "seconds": {"it": DAYS.as_unit("s").astype(int)},
    "milliseconds": {"it": DAYS.as_unit("ms").astype(int)},
    "spreadsheet": {"sold_on": np.arange(N) + 43831},
    "counter": {"week": np.arange(N)},
    "initials": {"Y": DAYS.year, "M": DAYS.month, "D": DAYS.day},
    "day first digits": {"date": DAYS[::5].repeat(5).strftime("%d%m%Y")},
    "month first digits": {"date": DAYS[::5].repeat(5).strftime("%m%d%y")},
    "decimal years": {"when": 2019 + np.arange(N) / 365},
    "elapsed": {"elapsed_s": np.arange(N) / 2},
    "quarters": {"it": pd.period_range("2001", periods=80, freq="Q").repeat(5)},
    "weeks": {"it": pd.date_range("2020-03", periods=80, freq="W").repeat(5).strftime("%G-W%V")},
    **{
        form: {"it": pd.period_range("1997-03", periods=80, freq="M").repeat(5).strftime(form)}
        for form in ("%Y-%m", "%b %Y", "%B %Y", "%b-%y", "%m/%Y")
    },
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_a_time_is_found_and_taken_however_it_is_written(clock):
    table = WALK.assign(**clock).sample(frac=1, random_state=0)
    assert [each for each in found(table) if each[0] != "reading"] == [("time_order", list(clock))]
    latest = np.flatnonzero(table.index >= 320)
    assert np.array_equal(prepared(table).other_splits[0].splits[0][1], latest)
    for name in clock:
        assert np.array_equal(all_splits(table, time_column=name)[-1][1], latest)


def patients(rows, visits, name="it"):
    rng = np.random.default_rng(0)
    number = rng.permutation(rows) // visits
    traits = rng.normal(size=(rows, 5))[number]
    table = pd.DataFrame(traits[:, :4] + rng.normal(size=(rows, 4)) / 20, columns=list("abcd"))
    return table.assign(**{name: number + 1000}, y=traits[:, 4] + rng.normal(size=rows) / 5).round(
        3
    )


@pytest.mark.parametrize(("rows", "visits"), [(400, 8), (200_000, 3)])
def test_numbered_entities_are_found_at_any_size(rows, visits):
    table = patients(rows, visits)
    table["age"] = table["it"] * 7919 % (rows // 10)
    assert [columns for code, columns in found(table) if code == "repeated_entities"] == [["it"]]


def test_a_few_entities_are_found_by_their_name():
    assert found(patients(240, 30, "subject_id")) == [("repeated_entities", ["subject_id"])]
    assert found(patients(240, 30, "region_id")) == []


def test_round_measurements_that_repeat_are_no_entities():
    table = patients(400, 8)
    assert found(table.assign(it=table["it"] * 50)) == []


def test_words_that_only_begin_as_months_do_are_no_time():
    with pytest.raises(InputError, match="dates or numbers"):
        prepared(CLEAN.assign(it=["marketing", "decor", "junior", "novel"] * 100), time_column="it")


def test_a_target_that_was_read_as_codes_may_be_an_amount():
    table = CLEAN.assign(y=[f"{n % 20:03}" for n in range(N)])
    assert found(table) == [("reading", []), ("task", ["y"])]


def test_quantities_are_neither_times_nor_entities(rng):
    whole = rng.integers(20, 80, size=N)
    for name in ("age", "response_time", "hour", "year_built"):
        table = CLEAN.assign(**{name: whole + 1900 * (name == "year_built")})
        assert found(table.assign(y=CLEAN["y"] + whole / 8)) == []


@pytest.mark.parametrize(
    ("table", "code"),
    [(WALK.assign(it=DAYS), "time_order"), (patients(400, 8), "repeated_entities")],
)
def test_the_verdict_shows_the_score_on_the_right_split_beside_the_flattering_one(table, code):
    verdict = tune(table, model="forest", n_trials=1).verdict
    (other,) = verdict.other_splits
    assert (other.code, other.column) == (code, "it")
    assert other.tuned < 0.2 < 0.6 < verdict.tuned
    assert f"{other.tuned:.4g}" in verdict.sentence


@pytest.mark.parametrize(
    ("values", "task", "reason", "is_doubtful"),
    [
        (np.arange(N) % 12, "regression", "it has 12 different whole numbers", True),
        (np.arange(N) % 3 / 2, "regression", "it has 3 different numbers", True),
        (np.arange(N) % 7, "classification", "it has 7 different whole numbers", True),
        (np.arange(N) % 40 * 23, "regression", "it has 40 different whole numbers", True),
        (np.arange(N) % 2, "classification", "it has two values", False),
        (np.arange(N) * 7 % 200, "regression", "it has 200 different whole numbers", False),
    ],
)
def test_the_task_has_a_reason_and_a_doubtful_one_a_warning(values, task, reason, is_doubtful):
    job = prepared(CLEAN.assign(y=values))
    assert (job.setup.task, job.setup.task_reason) == (task, reason)
    assert [(c.code, "--task" in c.message) for c in job.warnings] == [("task", True)] * is_doubtful
    assert found(CLEAN.assign(y=values), task=task) == []


@given(st.booleans(), st.booleans(), st.integers(0, 99))
def test_a_nested_search_never_sees_the_fold_that_judges_it(has_groups, has_times, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(40, size=100) if has_groups and not has_times else None
    times = rng.integers(50, size=100) if has_times else None
    parts = partition(100, None, groups, times, 5, holds_out=False, most_searched=100, seed=seed)
    nested = parts.nested(None, seed)
    assert len(nested) == 5 - has_times
    for inner in nested:
        train, held = inner.verdict_split()
        searched = {row for split in inner.splits() for rows in split for row in rows}
        assert searched == set(train)
        assert not searched & set(held)
        assert groups is None or not set(groups[train]) & set(groups[held])
        assert times is None or times[train].max() < times[held].min()


@pytest.mark.parametrize(
    ("name", "counts", "task"),
    [
        ("y", [3541, 599, 176, 48, 20, 12, 5, 1, 4], "regression"),
        ("y", [54, 108, 108, 72, 36, 14, 5, 2], "regression"),
        ("y", [300, 20, 45, 50, 40, 22, 9, 3], "regression"),  # with a spike at zero
        ("y", [950, 48, 2], "regression"),
        ("y", [0, 0, 0, 6, 40, 420, 560, 210, 38, 1], "regression"),  # a rating
        ("claim_count", [200, 120, 80], "regression"),
        ("y", [41, 45, 38, 40, 39, 36, 42, 44, 37, 38], "classification"),
        ("y", [0, 330, 60, 35], "classification"),
        ("y", [150, 10, 120, 30, 90, 8], "classification"),
        ("fault type", [300, 60, 30, 9, 5], "classification"),
    ],
)
def test_counts_are_amounts_and_numbered_labels_are_classes(rng, name, counts, task):
    values = np.repeat(np.arange(len(counts)), counts)
    table = pd.DataFrame({"a": rng.normal(size=len(values)), name: values})
    job = prepared(table, target=name)
    assert job.setup.task == task
    assert task == "classification" or [each.code for each in job.warnings] == ["task"]


def test_a_column_that_gives_the_target_away_gets_no_other_advice():
    is_up = CLASSES["y"] == "up"
    cause = pd.Series([f"cause {each % 16}" for each in range(N)]).where(is_up)
    assert found(CLASSES.assign(it=cause)) == [("leak", ["it"])]
    assert found(CLASSES.assign(it=cause), drop=["it"]) == []


@pytest.mark.parametrize("name", ["patient", "subj"])
def test_an_entity_that_has_one_outcome_is_no_leak_and_should_be_the_group(name):
    table = patients(400, 8)
    table["y"] = table.groupby("it")["y"].transform("mean") > 0
    table[name] = "p" + table.pop("it").astype("str")
    assert {("identifier", name), ("repeated_entities", name)} <= {
        (code, *columns) for code, columns in found(table)
    }
