"""Simulated studies with a planted truth, and short ways to read a result."""

import numpy as np
import pandas as pd

from benchmarks import pk

SPECIES = ("mouse", "rat", "dog", "monkey")


def study(seed=0, subjects=10, species=SPECIES, shift=None, k=300):
    """Log-normal decay curves and their replicates. `shift` gives a log error for each row."""
    rng = np.random.default_rng(seed)
    ids = np.arange(subjects * len(species))
    data = pd.DataFrame(
        {"ID": ids + 1, "SPECIES": np.repeat(species, subjects), "SEX": np.where(ids % 2, "F", "M")}
    ).merge(pd.DataFrame({"TIME": [0.5, 1, 2, 4, 8, 12]}), how="cross")
    data["PRED"] = 100 * np.exp(-0.3 * data["TIME"])
    errors = rng.normal(0, 0.25, (k + 1, len(ids)))[:, data["ID"] - 1]
    values = data["PRED"].to_numpy() * np.exp(errors + rng.normal(0, 0.2, errors.shape))
    data["DV"] = values[0] * np.exp(0 if shift is None else np.asarray(shift(data), dtype=float))
    replicates = pk.long_table(values[1:]).drop(columns="ROW")
    return data, replicates.assign(ID=np.tile(data["ID"], k), TIME=np.tile(data["TIME"], k))


def dog_doubled(data):
    return np.log(2) * (data["SPECIES"] == "dog")


def flagged(content):
    return [finding for finding in content["findings"] if finding["flagged"]]


def places(content):
    return {finding["where"] for finding in flagged(content)}


def verdicts(content):
    if "groups" in content:
        return {name: group["verdict"] for name, group in content["groups"].items()}
    return {one["name"]: one["verdict"] for one in content["interfaces"]}


def codes(content, where=None):
    return {c["code"] for c in content["cautions"] if where in (None, c["where"])}


def column(interface, key):
    return [row[key] for row in interface["rows"]]
