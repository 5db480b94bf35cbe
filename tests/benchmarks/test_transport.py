"""A small version of benchmarks.transport. Each bound fails by chance once in 200 or less."""

import pytest

from benchmarks import transport

pytestmark = pytest.mark.slow


def test_a_true_model_seldom_gives_a_lead():
    assert transport.rates("3 animals", 24).loc["mean", "alarm"] <= 5 / 24


def test_a_twofold_fault_is_named_and_covered():
    found = transport.rates("V 2-fold", 10).loc["mean"]
    assert found["right first"] >= 0.7 and found["covers"] >= 0.65
