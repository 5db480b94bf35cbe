"""Refit the reference that whereoff ships: python -m benchmarks.reference."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import tomlkit
from scipy import stats

from benchmarks.drug_cases import LOMBARDO, MEASURED
from benchmarks.tables import ROOT
from whereoff.api.benchmarking import learn, read_past_drugs

FILE = ROOT / "src/whereoff/transport/prediction/reference.toml"
SETS = [own for n in (3, 2, 1) for own in combinations(MEASURED[:3], n)]
MARGINALS = 0.1, 1.0
"""The weights that `learn` may give to how the animals lie among themselves."""
_CREDIT = """\
# How the human's clearance (first rows) and steady-state volume lie about those of each set of
# animals, after scaling by weight to the powers 0.75 and 1. The human is the last column.
# Fitted by benchmarks/reference.py to the intravenous data of Lombardo et al. (2013, J Clin
# Pharmacol), as curated by Seal et al. (doi 10.1101/2024.02.02.578658) in PKSmart (Apache-2.0).

"""


def among(drugs, chosen):
    return replace(drugs, values=drugs.values[chosen], log_unbound=drugs.log_unbound[chosen])


def predicted(scatter, drugs, species, binding=True):
    """Return the human's value, and its predicted mean, scale and df: each drugs by quantities.

    A value is NaN unless the drug has it in all of the species.
    """
    values, unbound = drugs.of([*species, "human"])
    found = np.full((4, len(values), 2), np.nan)
    is_whole = np.isfinite(values).all(axis=2)
    for i in np.flatnonzero(is_whole.any(axis=1)):
        own = replace(scatter, offset=scatter.offset + binding * scatter.of_binding(unbound[i]))
        new = own.extrapolate(values[i, :, :-1], np.zeros((2 * len(species),) * 2))
        found[:, i] = values[i, :, -1], new.mean, np.sqrt(np.diag(new.covariance)), [new.df] * 2
    return np.where(is_whole, found, np.nan)


def tuned(drugs, species):
    """Return the scatter under the weight that predicts each tenth of these drugs best."""
    tenths = np.arange(len(drugs.values)) % 10

    def score(marginal):
        total = 0.0
        for tenth in range(10):
            scatter = learn(among(drugs, tenths != tenth), species, "human", marginal)
            seen, mean, scale, df = predicted(scatter, among(drugs, tenths == tenth), species)
            total += np.nansum(stats.t.logpdf(seen, df, mean, scale))
        return total

    # One animal lies in no way among others, so the weight does nothing.
    return learn(drugs, species, "human", max(MARGINALS, key=score) if species[1:] else 1.0)


def fitted(drugs, species):
    numbers = vars(tuned(drugs, species))
    rounded = {name: np.round(value, 3).tolist() for name, value in numbers.items()}
    return {"drugs": drugs.informing(species, "human"), **rounded}


if __name__ == "__main__":
    drugs = read_past_drugs(LOMBARDO)
    FILE.write_text(_CREDIT + tomlkit.dumps({"-".join(own): fitted(drugs, own) for own in SETS}))
