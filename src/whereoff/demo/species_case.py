"""A simulated study of five species, in which dogs clear the drug faster than modelled."""

import numpy as np
import pandas as pd

from whereoff.runtime.arrays import Floats
from whereoff.runtime.seeds import generator

NOTE = (
    "Simulated data. The planted fault: dogs clear the drug 2.5 times as fast as the model's "
    "allometry assumes."
)

_WEIGHTS = {"mouse": 0.025, "rat": 0.25, "monkey": 5.0, "dog": 10.0, "human": 70.0}
_HOURS_AT_1_KG = np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6])
_SUBJECTS = 12
_REPLICATES = 400


def _concentration(rows: pd.DataFrame, eta: Floats) -> Floats:
    """One compartment with first-order absorption. `eta` ends in (subjects, 3)."""
    weight, time = rows["WT"].to_numpy(), rows["TIME"].to_numpy()
    scaled = np.array([0.5, 2.0, 2.0]) * weight[:, None] ** np.array([0.75, 1, -0.25])
    cl, v, ka = np.moveaxis(scaled * np.exp(eta[..., rows["ID"].to_numpy() - 1, :]), -1, 0)
    k = cl / v
    return (
        rows["DOSE"].to_numpy()
        * weight
        / v
        * ka
        / (ka - k)
        * (np.exp(-k * time) - np.exp(-ka * time))
    )


def files() -> dict[str, str]:
    species = np.repeat(list(_WEIGHTS), _SUBJECTS)
    rows = pd.DataFrame(
        (i + 1, name, "FM"[i % 2], _WEIGHTS[name], (3, 10, 30)[i % 3], float(f"{time:.2g}"))
        for i, name in enumerate(species)
        for time in _HOURS_AT_1_KG * _WEIGHTS[name] ** 0.25
    ).set_axis(["ID", "SPECIES", "SEX", "WT", "DOSE", "TIME"], axis=1)
    rng = generator(0, "species demo")
    eta = rng.standard_normal((1 + _REPLICATES, len(species), 3)) * [0.2, 0.15, 0.2]
    # Centred within each species, so that the planted fault is the only difference between them.
    eta[0] -= np.repeat(eta[0].reshape(-1, _SUBJECTS, 3).mean(axis=1), _SUBJECTS, axis=0)
    eta[0, species == "dog", 0] += np.log(2.5)
    values = _concentration(rows, eta) * np.exp(0.2 * rng.standard_normal((len(eta), len(rows))))
    data = rows.assign(DV=values[0], PRED=_concentration(rows, 0 * eta[0]))
    simulations = pd.concat(
        {rep: rows[["ID", "TIME"]] for rep in range(1, len(eta))}, names=["REP"]
    )
    simulations = simulations.reset_index("REP").assign(DV=values[1:].ravel())
    return {
        "data.csv": data.to_csv(index=False, float_format="%.5g"),
        "simulations.csv": simulations.to_csv(index=False, float_format="%.5g"),
        "README.txt": NOTE + "\n\nTo run it again, from this folder:\n"
        "whereoff species data.csv --simulations simulations.csv\n",
    }
