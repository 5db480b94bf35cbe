import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from whereoff import InputError, compare_estimates
from whereoff.species.meta import meta_analysis

TABLE = pd.DataFrame({"SPECIES": ["rat", "dog"], "ESTIMATE": [10.0, 20.0], "SE": [3.0, 4.0]})


def matrix(rows, names=("rat", "dog")):
    return pd.DataFrame(rows, columns=list(names))


@pytest.mark.parametrize(
    "covariance",
    [
        matrix([[9, 6], [6, 16]]),
        matrix([[9, None], [6, 16]]),
        matrix([[1, 0.5], [0.5, 1]]),
        matrix([[16, 6], [6, 9]], ("Dog", "RAT")),
        matrix([["dog", 6, 16], ["rat", 9, 6]], ("", "rat", "dog")),
    ],
)
def test_the_covariance_enters_the_contrast(covariance):
    (contrast,) = compare_estimates(TABLE, covariance).to_dict()["contrasts"]
    assert contrast["se"] == approx(13**0.5)


@pytest.mark.parametrize(
    ("table", "covariance", "message"),
    [
        (TABLE.assign(SE=[3, -4]), None, "row 2: SE is '-4'"),
        (TABLE.assign(SPECIES=["rat", "Rat "]), None, "a second time"),
        (TABLE[:1], None, "only one estimate"),
        (TABLE, matrix([[9, 13], [13, 16]]), "impossible covariance"),
        (TABLE, matrix([[9, 6], [2, 16]]), "not symmetric"),
        (TABLE, matrix([[0.09, 0], [0, 0.04]]), "on the scale of ESTIMATE"),
        (TABLE, matrix([[9, 6], [6, 16]], ("rat", "cat")), "no column dog"),
    ],
)
def test_bad_estimates(table, covariance, message):
    with pytest.raises(InputError, match=message):
        compare_estimates(table, covariance)


def test_equal_errors_give_the_one_sample_t_interval():
    y = np.array([0.1, 0.9, -0.4, 1.6, 0.5])
    meta, shrunk = meta_analysis(y, 0.04 * np.eye(5))
    assert meta.tau2 == approx(y.var(ddof=1) - 0.04)
    assert meta.interval == approx(stats.ttest_1samp(y, 0).confidence_interval())
    assert shrunk == approx(y.mean() + (y - y.mean()) * meta.tau2 / y.var(ddof=1))


def test_estimates_that_agree_exactly_keep_their_uncertainty():
    meta, _ = meta_analysis(np.ones(4), 0.04 * np.eye(4))
    assert (meta.tau2, meta.se) == approx((0, 0.1))


@given(st.integers(2, 7), st.integers(0, 10_000))
def test_reml_maximises_the_likelihood_of_the_differences(k, seed):
    rng = np.random.default_rng(seed)
    factor, y = (
        rng.standard_normal((k, k + 2)) * rng.lognormal(-1.5, 1, (k, 1)),
        rng.standard_normal(k),
    )
    differences, covariance = np.diff(np.eye(k), axis=0), factor @ factor.T

    def likelihood(tau2):
        variance = differences @ (covariance + tau2 * np.eye(k)) @ differences.T
        return stats.multivariate_normal.logpdf(differences @ y, cov=variance)

    best = max(map(likelihood, [0, *np.logspace(-4, 2, 40)]))
    assert likelihood(meta_analysis(y, covariance)[0].tau2) >= best - 1e-9


def test_several_parameters_are_pooled_apart_and_adjusted_together():
    table = pd.concat([TABLE.assign(PARAMETER="CL"), TABLE.assign(PARAMETER="V", SE=[1, 1])])
    content = compare_estimates(table).to_dict()
    assert list(content["meta_by_parameter"]) == ["CL", "V"]
    weak, strong = content["contrasts"]
    assert (weak["p_adjusted"], strong["p_adjusted"]) == approx(
        (2 * stats.norm.sf(2), 2 * strong["p"])
    )
