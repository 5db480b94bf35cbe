"""Noncompartmental values against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from whereoff.comparison.nca import PooledSamples, dose_levels, dose_power

TIMES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24])


def samples(time, conc, **columns):
    own = {"subject": 0, "censored": False, "amount": 10.0, "weight": 1.0, "is_bolus": True}
    return pd.DataFrame({"time": time, "conc": conc} | own | columns)


def test_a_bolus_has_the_area_and_the_half_life_of_its_exponential():
    curve = PooledSamples(samples(TIMES, 5 * np.exp(-0.2 * TIMES))).curve()
    assert (curve.auc, curve.half_life, curve.clearance) == pytest.approx(
        (25, np.log(2) / 0.2, 0.4)
    )
    assert curve.extrapolated == pytest.approx(np.exp(-0.2 * 24))


def test_an_oral_curve_has_the_area_of_its_dose():
    conc = 5 / 0.8 * (np.exp(-0.2 * TIMES) - np.exp(-TIMES))
    curve = PooledSamples(samples(TIMES, conc, is_bolus=False)).curve()
    assert (curve.auc, curve.half_life, curve.tmax) == pytest.approx(
        (25, np.log(2) / 0.2, 2), rel=0.01
    )


def test_one_sample_from_each_animal_gives_the_curve_and_an_error_that_holds():
    rng, time, logs, errors = np.random.default_rng(0), np.tile(TIMES, 4), [], []
    for _ in range(60):
        weight = rng.lognormal(0, 0.2, len(time))
        conc = 5 / weight * np.exp(-0.2 * time) * rng.lognormal(0, 0.3, len(time))
        pooled = PooledSamples(samples(time, conc, subject=range(len(time)), weight=weight))
        logs.append(np.log(pooled.curve().clearance / pooled.curve().weight))
        errors.append(pooled.log_auc_error()[0])
    assert np.exp(np.mean(logs)) == pytest.approx(0.4, rel=0.03)
    assert 0.85 < np.mean(errors) / np.std(logs) < 1.5


def test_times_that_are_mostly_censored_end_the_curve():
    conc = 5 * np.exp(-0.5 * TIMES)
    curve = PooledSamples(samples(TIMES, np.maximum(conc, 0.05), censored=conc < 0.05)).curve()
    assert (curve.auc, curve.half_life) == pytest.approx((10, np.log(2) / 0.5))


def test_the_power_of_the_dose_is_a_regression_where_areas_have_no_errors():
    doses, areas = np.array([1, 3, 10, 30.0]), np.array([1, 4, 21, 70.0])
    line = stats.linregress(np.log(doses), np.log(areas))
    found = dose_power(doses, areas, np.full(4, np.nan), np.zeros(4))
    assert found == pytest.approx((line.slope, stats.t.ppf(0.975, 2) * line.stderr))


def test_doses_that_differ_as_weights_do_are_one_level():
    assert dose_levels(np.array([10.4, 1, 0.95, 9.8, 1.1, 3])).tolist() == [2, 0, 0, 2, 0, 1]
