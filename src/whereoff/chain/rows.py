"""An interface's residuals, one row for each row of its table."""

import numpy as np
import pandas as pd

from whereoff.chain.pairs import Pairs
from whereoff.chain.summaries import folds
from whereoff.comparison import residuals
from whereoff.readers.observations import first_reasons
from whereoff.runtime.arrays import Bools, Floats

_ALWAYS = ("residual", "se", "standardized", "tail")


def row_table(pairs: Pairs, inherited: Floats, set_aside: Bools) -> pd.DataFrame:
    spec, comparison = pairs.spec, pairs.comparison
    residual, se = residuals.raw(comparison), comparison.predictive.sd
    computed = {
        "observed": comparison.natural(comparison.observed),
        "predicted": comparison.natural(comparison.predictive.mean),
        "residual": residual,
        "se": se,
        "standardized": residuals.standardized(comparison),
        "tail": np.where(np.isnan(se), np.nan, residuals.tail(comparison)),
        "fold": folds(pairs),
        "inherited": inherited,
        "new": residual - inherited,
    }
    table = pd.DataFrame({name: pairs.spread_out(values) for name, values in computed.items()})
    if spec.family == "normal":
        for name, side in (("observed", pairs.observed), ("predicted", pairs.predicted)):
            table[name] = table[name].fillna(pd.Series(side.value))
    reason = pairs.reason.copy()
    reason[pairs.used] = first_reasons(
        len(se),
        {
            "likely unit error: left out of the patterns": set_aside,
            "no uncertainty is stated": np.isnan(se),
        },
    )
    table = table.assign(
        scale=comparison.scale,
        unit=pairs.unit if spec.family == "normal" else "events",
        endpoint=pairs.part,
        window=pairs.window,
        reason=reason,
    )
    table = table[[name for name in table if name in _ALWAYS or table[name].notna().any()]]
    keys = {name: pairs.fields.labels(name) for name in (spec.cluster, spec.id) if name}
    design = pairs.design.assign(**keys)[list(dict.fromkeys([*keys, *pairs.design]))]
    table.insert(0, "row", np.flatnonzero(pairs.fields.used) + 1)
    # The user's columns keep their names, unless one of ours has the same.
    design = design.rename(
        columns=lambda name: f"{name} (table)" if name in {*table, "interface"} else name
    )
    return pd.concat([table[["row"]], design, table.drop(columns="row")], axis=1)
