"""The figures of a study show its trials, on axes with true labels."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import drive
from tuner import Categorical, Float, InputError, Int, Study, plots
from tuner.plots import figures
from tuner.plots.plotted_run import Run
from tuner.plots.style import Scale

SPACE = {
    "rate": Float(1e-4, 1, log=True),
    "kind": Categorical(["a", "b"]),
    "depth": Int(1, 30, when={"kind": ["b"]}),
}


@pytest.fixture(scope="module")
def study():
    def loss(rate, kind, depth=0):
        return math.nan if rate > 0.5 else abs(math.log10(rate) + 2) + depth / 1000

    return drive(Study(SPACE, direction="minimize", n_trials=45, seed=0), loss)


def test_each_figure_is_one_that_plotly_accepts(study):
    assert plots.history(study).data[-1].y[-1] == pytest.approx(study.best.score, rel=1e-6)
    assert plots.importance(study).layout.yaxis.ticktext[-1].strip() == "rate"
    assert plots.parameter(study, "rate").layout.xaxis.ticktext == (
        "0.0001",
        "0.001",
        "0.01",
        "0.1",
        "1",
    )
    moving = plots.swarm(study, "depth", "kind")
    assert [frame.name for frame in moving.frames] == ["10", "20", "30", "40", "45"]
    assert (moving.layout.xaxis.ticktext[0], moving.layout.yaxis.ticktext) == (
        "inactive",
        ("a", "b"),
    )
    [star] = moving.select_traces({"name": "best"})
    assert star.customdata == (study.best.number,)
    for figure in (plots.timeline, plots.parallel, plots.spread):
        assert figure(study).data[0].x
    with pytest.raises(InputError, match="Did you mean 'rate'"):
        plots.parameter(study, "rat")


@pytest.mark.parametrize("start", [5, 30])
def test_a_figure_of_the_new_trials_completes_the_old_one(study, start):
    whole = Run.of(study)
    earlier = Run.seen_by(None, whole.plan, "score", whole.trials[:start])
    old = figures.parameter(earlier, "depth")["data"]
    new = figures.parameter(whole, "depth", start)["data"]
    assert [a["y"] + b["y"] for a, b in zip(old, new, strict=True)] == [
        t["y"] for t in figures.parameter(whole, "depth")["data"]
    ]


@given(st.floats(1e-9, 1e9), st.floats(1.01, 1e9), st.booleans())
def test_a_ticks_label_is_the_value_at_its_place(low, ratio, log):
    dimension = Float(low, low * ratio, log=log)
    ticks = Scale(dimension).ticks()
    assert 2 <= len(ticks) <= 14
    for place, label in ticks.items():
        assert dimension.value(place) == pytest.approx(float(label), rel=1e-3)


def test_a_name_in_several_spaces_gets_one_scale():
    spaces = [{"n": Int(1, 4), "c": Categorical(["x"])}, {"n": Int(5, 9), "c": Float(0, 1)}]
    run = Run.of(drive(Study(spaces, n_trials=14, seed=0), lambda n, c: n))
    assert list(run.places["n"]) == pytest.approx([(t.params["n"] - 1) / 8 for t in run.trials])
    assert not any(map(math.isnan, run.places["c"]))


def scored(scores, **options):
    study = Study({"x": Float(0, 1)}, n_trials=len(scores), seed=0, **options)
    for score in scores:
        study.tell(study.ask(), score)
    return study


@pytest.mark.parametrize("scores", [[0.98], [0.9, -30], [0.9, 0.8, 0.7, -9, -9, -400]])
def test_an_axis_of_scores_that_end_at_one_does_not_run_on_to_two(scores):
    for axis in (draw(scored(scores)).layout.yaxis for draw in (plots.history, plots.timeline)):
        assert 1 < axis.autorangeoptions.clipmax < 1.05
        assert axis.range is None or max(scores) < axis.range[1] < 1.05
    assert plots.history(scored([*scores, 1.5])).layout.yaxis.autorangeoptions.clipmax is None


def axis_of_curves(*curves):
    study = Study({"x": Float(0, 1)}, n_trials=len(curves), direction="minimize")
    for curve in curves:
        trial = study.ask()
        for score in curve:
            study.report(trial, score)
        study.tell(trial, curve[-1])
    return plots.curves(study).layout.yaxis


def test_a_diverged_curve_does_not_flatten_the_good_ones():
    linear = axis_of_curves([2, 1], [2, 1.2], [2, 247_000])
    assert linear.range[0] < 1 < 2 < linear.range[1] <= 3
    assert axis_of_curves([15, 1e-5], [15, 1e-3], [15, 247_000]).type == "log"
    assert axis_of_curves([2, 1], [2, 1.2]).range is None
