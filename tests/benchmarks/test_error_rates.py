"""A small run of the error-rate benchmark. Each bound is its target at a 0.5% binomial tail."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import pk
from benchmarks.error_rates import rates

pytestmark = pytest.mark.slow

SPECIES = [
    f"species, {design}, {n} subjects" for design in ("serial", "one sample") for n in (3, 8)
]
CHAINS = [f"chain, {design}, {n} per dose" for design in ("serial", "one sample") for n in (3, 8)]


def at_most(target, runs):
    return stats.binom.ppf(0.995, runs, target) / runs


def at_least(target, runs):
    return stats.binom.ppf(0.005, runs, target) / runs


@pytest.mark.parametrize("names", [SPECIES, CHAINS], ids=["species", "chains"])
def test_false_alarms(names):
    assert np.mean([rates(name, 40)["alarm"] for name in names]) <= at_most(0.05, 40 * len(names))


@pytest.mark.parametrize(
    ("name", "power"), [("CL 2-fold, true-model replicates", 0.85), ("CL 2-fold, refitted", 0.70)]
)
def test_a_wrong_clearance_is_found_in_the_right_species(name, power):
    found = rates(name, 40)
    assert found["found"] >= at_least(power, 40)
    assert found["innocent flagged"] <= at_most(0.10, 40)


@pytest.mark.parametrize("name", ["potency 3-fold", "delayed response"])
def test_response_faults_show_against_exposure_and_time(name):
    assert rates(name, 10)["right column"] >= at_least(0.9, 10)


def test_the_benchmarks_own_fit_recovers_the_truth():
    design, truth, rng = pk.serial(200), pk.Model(), np.random.default_rng(0)
    logs = pk.simulate(design, truth, rng, 1)[0]
    fitted = pk.fit(design, logs, pk.Model((0.6, 1.7, 1.5), (0.5, 0.5, 0.5), 0.4), rng)
    assert fitted.typical == pytest.approx(truth.typical, rel=0.05)
    assert [*fitted.subject_sd, fitted.sigma] == pytest.approx([*truth.subject_sd, 0.2], rel=0.1)
