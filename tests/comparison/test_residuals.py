import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import linalg, stats

from whereoff.comparison import predictive, residuals
from whereoff.comparison.core import Censoring, Comparison
from whereoff.comparison.scores import score

N = 4000


def compare(observed, distribution, **more):
    return Comparison(
        np.asarray(observed, float), distribution, pd.DataFrame(), np.arange(len(observed)), **more
    )


def cases(rng):
    one = np.ones(N)
    y = rng.standard_normal(N)
    limits = Censoring((y < -0.3).astype(int), -0.3 * one, np.inf * one)
    normal, draws = predictive.Normal(0 * one, one), predictive.Draws(rng.standard_normal((N, 200)))
    levels = np.tile([0.2, 0.5, 0.3], (N, 1))
    time, end = rng.exponential(2, N), rng.uniform(0, 4, N)
    return {
        "censored": compare(np.maximum(y, -0.3), normal, censoring=limits),
        "censored draws": compare(np.maximum(y, -0.3), draws, censoring=limits),
        "binary": compare(
            rng.random(N) < 0.2, predictive.binomial(one, 0.2 * one), outcome="binary"
        ),
        "poisson": compare(rng.poisson(1.5, N), predictive.counts(1.5 * one), outcome="count"),
        "overdispersed": compare(
            rng.negative_binomial(2, 0.5, N), predictive.counts(2 * one, 4 * one), outcome="count"
        ),
        "count draws": compare(
            rng.poisson(1, N), predictive.Draws(rng.poisson(1.0, (N, 200))), outcome="count"
        ),
        "ordinal": compare(
            rng.choice([1, 2, 3], N, p=levels[0]), predictive.ordinal(levels, 1), outcome="ordinal"
        ),
        "time to event": compare(
            predictive.survival_score(np.exp(-np.minimum(time, end) / 2)),
            normal,
            outcome="tte",
            censoring=Censoring(-(end < time).astype(int), -np.inf * one, np.inf * one),
        ),
    }


CASES = cases(np.random.default_rng(0))


@pytest.mark.parametrize("name", CASES)
def test_quantile_residuals_are_uniform_under_the_truth(name):
    discrepancy = residuals.prediction_discrepancy(CASES[name], np.random.default_rng(1))
    assert stats.kstest(discrepancy, "uniform").pvalue > 0.001


@pytest.mark.parametrize("name", CASES)
def test_scores_look_like_their_reference_under_the_truth(name):
    scores = score(CASES[name], 50, np.random.default_rng(1))
    assert scores.observed.mean() == approx(scores.reference.mean(), abs=4 / N**0.5)
    assert scores.observed.std() == approx(scores.reference.std(), rel=0.06)


def test_a_censored_value_has_no_raw_residual():
    comparison = CASES["censored"]
    assert (np.isnan(residuals.standardized(comparison)) == comparison.censored).all()


@given(st.integers(1, 8), st.integers(0, 1000))
def test_whitening_equals_the_matrix_root(n, seed):
    rng = np.random.default_rng(seed)
    factor, e = rng.standard_normal((n, n + 3)), rng.standard_normal(n)
    covariance = factor @ factor.T
    assert residuals.whiten(e, covariance) == approx(np.linalg.solve(linalg.sqrtm(covariance), e))
    assert residuals.whiten(e, covariance, "cholesky") == approx(
        np.linalg.solve(np.linalg.cholesky(covariance), e)
    )


def test_npde_is_missing_where_replicates_cannot_be_decorrelated():
    draws = predictive.Draws(np.tile(np.random.default_rng(0).standard_normal(50), (2, 1)))
    comparison = Comparison(np.zeros(2), draws, pd.DataFrame(), np.zeros(2, int))
    assert np.isnan(residuals.decorrelated(comparison, np.random.default_rng(0))).all()


def test_tails_of_counts_equal_scipy():
    n, p, y = np.array([100.0]), np.array([0.3]), [42]
    fixed = residuals.tail(compare(y, predictive.binomial(n, p)))
    assert fixed == approx(2 * stats.binom.sf(41, 100, 0.3))
    uncertain = predictive.binomial(n, p, np.array([stats.beta.std(6, 14)]))
    assert residuals.tail(compare(y, uncertain)) == approx(2 * stats.betabinom.sf(41, 100, 6, 14))
    assert uncertain.sd == approx(stats.betabinom.std(100, 6, 14))
