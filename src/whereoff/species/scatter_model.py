"""How much residuals scatter, row by row, when the model states no variance.

Subjects who clear a drug at different rates drift apart as it leaves, so the scatter of log
concentrations grows with the fall from the peak. Taking it as constant would let a few late
samples pass for a trend.
"""

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from whereoff.comparison import residuals
from whereoff.runtime.arrays import Floats, Ints, dense_codes, rows_of
from whereoff.species.evidence import Evidence

_ROUNDS = 6
_CAP = 9
_LEAST_ROWS = 10


def scatter_sd(evidence: Evidence) -> Floats:
    """The root of a + b x², fitted to what each group's own line in x leaves over."""
    residual, x = residuals.raw(evidence.comparison), _driver(evidence)
    groups = rows_of(dense_codes(evidence.endpoint.group.astype(str)))
    if len(x) < _LEAST_ROWS or not np.ptp(x):
        x = 0 * x
    terms = np.column_stack([np.ones(len(x)), x**2 / max(float(np.mean(x**2)), 1e-300)])
    least = 1e-20 * max(float(np.mean(residual**2)), 1e-200)
    variance = terms.sum(axis=1) * max(residual.var(), least)
    for _ in range(_ROUNDS):
        squares, freedom = _left_over(residual / np.sqrt(variance), x, variance**-0.5, groups)
        if freedom.sum() < 1:
            break
        weight = np.sqrt(freedom)
        ratio = np.minimum(squares / np.maximum(freedom, 1e-9), _CAP)
        a, b = optimize.nnls(terms * (weight / variance)[:, None], ratio * weight)[0]
        variance = terms @ [max(a, 1e-3 * b, least), b]
    return np.sqrt(variance)


def _driver(evidence: Evidence) -> Floats:
    """On logs, the fall from the peak of like curves; otherwise the prediction's size."""
    basis, endpoint = evidence.basis, evidence.endpoint
    mean = pd.Series(evidence.comparison.predictive.mean)
    if basis.scale != "log" and not basis.logged:
        return mean.abs().to_numpy()
    arm = [endpoint.design[name] for name in ("DOSE", "ROUTE") if name in endpoint.design]
    by_arm, by_subject = (
        mean.groupby([endpoint.group, *arm], dropna=False),
        mean.groupby(endpoint.subject),
    )
    peak = by_subject.transform("max").where(
        by_subject.transform("size") >= 3, by_arm.transform("max")
    )
    return (peak - mean).to_numpy()


def _left_over(z: Floats, x: Floats, weight: Floats, groups: list[Ints]) -> tuple[Floats, Floats]:
    """Squared residuals from each group's line, and the share of its variance that each keeps."""
    squares, freedom = np.zeros((2, len(z)))
    for rows in groups:
        basis = linalg.orth(np.column_stack([weight[rows], (weight * x)[rows] * (len(rows) > 3)]))
        squares[rows] = (z[rows] - basis @ (basis.T @ z[rows])) ** 2
        freedom[rows] = np.maximum(1 - (basis**2).sum(axis=1), 0)
    return squares, freedom
