import numpy as np
import pandas as pd
from pytest import approx

from benchmarks.pk import long_table
from tests.helpers import codes, column, verdicts

RIGHT = 'compare = "ratio"\npredicted.value = 10\nobserved = { value = 10.5, se = 0.5 }\n'
WRONG = "predicted.value = 10\nobserved = { value = 15, se = 0.5 }\n"
OTHER = 'predicted = { value = 10, metric = "AUC" }\nobserved = { value = 10, metric = "Cmax" }\n'


def chain(**interfaces):
    return "".join(f'[[interface]]\nname = "{name}"\n{body}\n' for name, body in interfaces.items())


def test_the_first_interface_is_the_earliest_and_not_the_largest(run_chain):
    content = run_chain(chain(a=RIGHT, b=WRONG, c=WRONG.replace("15", "30")))
    assert (content["first_interface"], content["unjudged_before"]) == ("b", [])
    assert "carried_through" in codes(content, "c")


def test_an_earlier_interface_that_could_not_be_judged_is_named(run_chain):
    content = run_chain(chain(a=OTHER, b=WRONG))
    assert verdicts(content) == {"a": "not-comparable", "b": "misfit"}
    assert content["unjudged_before"] == ["a"]
    assert "could not be judged" in content["summary"][0]


def test_no_interface_is_first_where_none_misses(run_chain):
    assert run_chain(chain(a=RIGHT, b=OTHER))["first_interface"] is None


def test_errors_that_offset_each_other_are_flagged_though_the_end_looks_right(run_chain):
    later = "predicted = { value = 40, given = 60 }\nobserved = { value = 41, se = 2 }"
    content = run_chain(chain(a=WRONG, b=later))
    assert verdicts(content)["b"] != "misfit"
    assert "cancellation" in codes(content, "b")
    interface = content["interfaces"][1]
    assert (column(interface, "inherited"), column(interface, "new")) == ([20], [-19])


def test_joint_draws_split_a_residual_into_inherited_and_new(run_chain):
    rng = np.random.default_rng(0)
    exposure = rng.normal(10, 1, (1001, 20))
    exposure[0] += 1.5
    response = 3 * exposure + rng.normal(0, 1, exposure.shape)
    table = pd.DataFrame({"ID": range(20), "X": exposure[0], "Y": response[0] + 2})
    body = 'table = "t.csv"\nid = "ID"\npredicted.draws = "{0}.csv"\nobserved.value = "{1}"'
    text = chain(a=body.format("x", "X"), b=body.format("y", "Y"))
    content = run_chain(text, t=table, x=long_table(exposure[1:]), y=long_table(response[1:]))
    carry = content["interfaces"][1]["carry"]
    assert carry["inherited"]["size"] == approx(3 * (exposure[0].mean() - 10), abs=0.1)
    assert carry["new"]["interval"][0] < 2 < carry["new"]["interval"][1]
    assert carry["correlation"] > 0.8
    assert "cancellation" not in codes(content)
