"""A small version of benchmarks.stages. Each bound fails by chance once in 200 or less."""

import pytest

from benchmarks import stages

pytestmark = pytest.mark.slow


def test_an_adherence_shortfall_is_seldom_put_down_to_a_model():
    assert stages.rates("adherence of 60% alone", 8)["alarm"] <= 3 / 8


def test_two_faults_that_cancel_are_both_found():
    assert stages.rates("response and trial, cancelling", 6)["all found"] >= 3 / 6
