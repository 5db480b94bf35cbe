"""Spread and autocorrelation as one number per row, whose mean is zero under a right model."""

import numpy as np
from scipy import linalg, sparse

from whereoff.comparison.residuals import whiten
from whereoff.comparison.scores import Scores
from whereoff.runtime.arrays import Bools, Floats, Ints, rows_of


def relative_spread(scores: Scores, mean_terms: Floats) -> tuple[Scores, Bools]:
    """How much further each score lies from the smooth mean than it should, as a share."""
    distance = np.abs(_without(_joined(scores), mean_terms))
    usual = distance[:, 1:].mean(axis=1, keepdims=True)
    return _split((distance - usual) / max(usual.mean(), 1e-6)), np.ones(len(usual), bool)


def lag_products(
    scores: Scores, mean_terms: Floats, subject: Ints, time: Floats
) -> tuple[Scores, Bools]:
    """Each score times the subject's next one, about the subject's mean; and the rows that count.

    Adding e²/m makes the mean zero whatever constant correlation a subject's rows share.
    """
    order = np.lexsort((time, subject))
    n = np.bincount(subject)
    e = _without(_joined(scores), mean_terms)
    mean = sparse.csr_array((1 / n[subject], (subject, np.arange(len(subject)))), dtype=np.float32)
    e -= (mean @ e)[subject]
    products = np.square(e) / n[subject, None].astype(np.float32)
    follows = subject[order[:-1]] == subject[order[1:]]
    products[order[:-1][follows]] += e[order[:-1][follows]] * e[order[1:][follows]]
    products -= products[:, 1:].mean(axis=1, keepdims=True)
    return _split(products), n[subject] >= 4


def innovations(scores: Scores, subject: Ints, time: Floats) -> Scores:
    """Scores freed, in time order, of the correlation that the replicates show within subjects."""
    values = _joined(scores)
    for rows in rows_of(subject):
        if len(rows) > 1:
            rows = rows[np.argsort(time[rows], kind="stable")]
            # The ridge keeps a long series workable when replicates are few.
            ridge = max(len(rows) / values.shape[1], 1e-3) * np.eye(len(rows))
            values[rows] = whiten(values[rows], np.cov(values[rows]) + ridge, "cholesky")
    return _split(values)


def _without(values: Floats, terms: Floats) -> Floats:
    basis = linalg.orth(terms).astype(np.float32)
    values -= basis @ (basis.T @ values)
    return values


def _joined(scores: Scores) -> Floats:
    return np.column_stack([scores.observed.astype(np.float32), scores.reference])


def _split(values: Floats) -> Scores:
    return Scores(values[:, 0].astype(float), np.ascontiguousarray(values[:, 1:]))
