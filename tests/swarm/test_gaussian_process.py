import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from tuner.engine.space import INACTIVE
from tuner.swarm.guide.gaussian_process import (
    KernelInputs,
    NegativeLogPosterior,
    Posterior,
    TrainingSet,
    fit_kernel,
    trend_covariance,
)


@st.composite
def samples(draw):
    is_ordered = np.array(draw(st.lists(st.booleans(), min_size=1, max_size=5)))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = draw(st.integers(2, 15)), len(is_ordered)
    points = np.where(is_ordered, rng.random(shape), rng.choice([0.25, 0.75], shape))
    points[rng.random(shape) < 0.2] = INACTIVE
    training_set = TrainingSet(points, rng.normal(size=len(points)), rng.random(len(points)))
    return training_set, is_ordered, rng


@given(samples())
def test_the_gradient_is_that_of_the_loss(drawn):
    sample, is_ordered, rng = drawn
    loss = NegativeLogPosterior(sample, is_ordered)
    logs = loss.prior_logs + rng.normal(size=len(loss.prior_logs))
    numeric = approx_fprime(logs, lambda logs: loss(logs)[0], 1e-6)
    assert loss(logs)[1] == pytest.approx(numeric, rel=1e-3, abs=1e-3)


@given(samples())
def test_the_kernel_is_a_covariance_with_its_variance_on_the_diagonal(drawn):
    sample, is_ordered, _ = drawn
    kernel, inputs = fit_kernel(sample, is_ordered), KernelInputs(sample.points, is_ordered)
    trend = kernel.trend * trend_covariance(inputs, inputs)
    covariance = kernel.local_covariance(inputs, inputs) + trend
    assert covariance.diagonal() == pytest.approx(kernel.variance(inputs))
    assert np.linalg.eigvalsh(covariance).min() > -1e-6


@given(samples())
def test_a_pending_point_removes_doubt_and_moves_no_forecast(drawn):
    whole, is_ordered, _ = drawn
    sample = TrainingSet(whole.points[:-1], whole.values[:-1], whole.uncertainty[:-1])
    last = whole.points[-1:]
    kernel = fit_kernel(sample, is_ordered)
    before, after = (Posterior(kernel, sample, due, is_ordered) for due in (last[:0], last))
    assert after(whole.points)[0] == pytest.approx(before(whole.points)[0], abs=1e-5)
    assert after.means == pytest.approx(before(whole.points)[0], abs=1e-5)
    assert after(last)[1] < min(before(last)[1], np.sqrt(kernel.noise) * 1.01)
