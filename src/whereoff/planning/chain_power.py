"""The error rates of `whereoff chain` on one chain file.

Each interface's observed side is drawn anew from its own prediction, given what was seen upstream.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from whereoff.chain.examination import Examined, Judged, judge
from whereoff.chain.pairs import Pairs
from whereoff.comparison.predictive import Discrete, Draws, Normal
from whereoff.planning.curve import Planting, detectable, runs_per_fault
from whereoff.planning.results import Detectable, Fault, Power, Score, named_first, rate
from whereoff.runtime.arrays import Floats, dense_codes
from whereoff.runtime.errors import InputError
from whereoff.runtime.jobs import each
from whereoff.runtime.seeds import generator

BASIS = "each interface's own prediction and errors, given what was observed upstream"
_PILOTS = 40


@dataclass(frozen=True)
class _Link:
    pairs: Pairs
    between: Floats
    within: Floats
    """By row: the SDs, of its cluster and its own, of the scatter beyond the stated errors."""

    @property
    def fault(self) -> Fault:
        spec, pairs = self.pairs.spec, self.pairs
        units = set(pairs.unit[pairs.used])
        if pairs.comparison.is_discrete or spec.compare == "ratio" or len(units) != 1:
            return Fault(
                spec.name, margin=(spec.margin if spec.compare == "ratio" else None) or 2.0
            )
        return Fault(spec.name, None, "difference", units.pop(), spec.margin)

    def drawn(self, rng: np.random.Generator, joint: int, size: float = 0.0) -> Pairs:
        """`joint` picks the same replicate at every interface."""
        comparison = self.pairs.comparison
        predictive = comparison.predictive
        if not len(comparison):
            return self.pairs
        if isinstance(predictive, Draws):
            at = joint % predictive.values.shape[1]
            y, predictive = (
                predictive.values[:, at],
                Draws(np.delete(predictive.values, at, axis=1)),
            )
        elif isinstance(predictive, Discrete):
            y = predictive.quantile(rng.random(len(comparison)))
        else:
            assert isinstance(predictive, Normal)
            t = rng.standard_t(np.minimum(predictive.df, 1e9), len(comparison))
            shared, own = rng.standard_normal((2, len(comparison)))
            y = predictive.mean + np.nan_to_num(predictive.sd) * t + self.within * own
            y += self.between * shared[dense_codes(comparison.subject)]
        y = self._shifted(y, size, rng) if size else y
        return replace(
            self.pairs, comparison=replace(comparison, observed=y, predictive=predictive)
        )

    def _shifted(self, y: Floats, size: float, rng: np.random.Generator) -> Floats:
        comparison = self.pairs.comparison
        if comparison.is_discrete:
            # Thinning keeps a count's distribution, so these always fall short.
            kept = np.exp(-abs(size))
            return 1.0 * rng.binomial(y.astype(int), kept) if (y % 1 == 0).all() else y * kept
        if comparison.scale == "log" or self.fault.measure == "difference":
            return y + size
        return y + comparison.predictive.mean * np.expm1(size)

    def standard_error(self, rng: np.random.Generator) -> float:
        """Roughly, of the size of a fault."""
        comparison = self.pairs.comparison
        means = [self.drawn(rng, i).comparison.observed.mean() for i in range(_PILOTS)]
        relative = comparison.scale != "log" and self.fault.measure == "fold"
        return float(np.std(means) / (np.abs(comparison.predictive.mean).mean() if relative else 1))


def _link(examined: Examined) -> _Link:
    comparison = examined.run.tested.comparison
    between, within = np.zeros((2, len(comparison)))
    for part in examined.parts:
        if part.sample and part.sample.yardstick.scatter:
            residual = (comparison.observed - comparison.predictive.mean)[part.rows]
            stated = np.mean(np.nan_to_num(comparison.predictive.sd[part.rows]) ** 2)
            cluster = dense_codes(comparison.subject[part.rows])
            n = np.bincount(cluster)
            means, spare = np.bincount(cluster, residual) / n, len(cluster) - len(n)
            own = max(((residual - means[cluster]) ** 2).sum() / max(spare, 1), stated)
            between[part.rows] = np.sqrt(max(means.var(ddof=1) - own * np.mean(1 / n), 0))
            within[part.rows] = np.sqrt(own - stated)
    return _Link(examined.run.tested, between, within)


def chain_scored(judged: Mapping[str, Judged], planted: Collection[str]) -> Score:
    """`judged` are the interfaces in order, and `planted` names those that have a fault."""
    verdicts = {name: one.judgement.verdict for name, one in judged.items()}
    misfits = [name for name, verdict in verdicts.items() if verdict == "misfit"]
    scores: Score = {"first": misfits[0] if misfits else "", "alarm": bool(misfits)}
    if not planted:
        return scores
    return scores | {
        "right first": misfits[:1] == [name for name in verdicts if name in planted][:1],
        "all found": set(planted) <= set(misfits),
        "innocent blamed": not set(misfits) <= set(planted),
        "cleared": any(verdicts[name] == "consistent" for name in planted),
    }


def _study(links: Sequence[_Link], seed: int, planting: Planting) -> Score:
    fault, index, size = planting
    rng, names = (
        generator(seed, "simulated chain", fault.where, index),
        [one.pairs.spec.name for one in links],
    )
    joint = int(rng.integers(2**31))
    tested = [one.drawn(rng, joint, size * (one.fault == fault)) for one in links]
    judged = judge(tested, seed + 1 + index)
    scores = chain_scored(dict(zip(names, judged, strict=True)), [fault.where] * bool(size))
    p = min([1.0, *(finding.p_adjusted for one in judged for finding in one.findings)])
    return scores | {"found": scores.get("right first"), "p": p}


def clean(examined: Sequence[Examined], runs: int, made_from: dict[str, Any]) -> list[Score]:
    if not any(part.sample for one in examined for part in one.parts):
        raise InputError(
            f"No interface can be tested: {examined[0].judgement.reason}. For a planned study, "
            "give the values that you expect on the observed side, with their errors or n."
        )
    study = partial(_study, [_link(one) for one in examined], made_from["seed"])
    plantings = [(Fault(""), index, 0.0) for index in range(runs)]
    return each("Diagnosing with no fault", study, plantings, made_from)


def power(examined: Sequence[Examined], runs: int, made_from: dict[str, Any]) -> Power:
    scores, links = clean(examined, runs, made_from), [_link(one) for one in examined]
    seed, errors, found = made_from["seed"], {}, {}
    for one, link in zip(examined, links, strict=True):
        tested = any(part.sample for part in one.parts)
        if tested and (se := link.standard_error(generator(seed, "pilot"))) > 1e-12:
            errors[link.fault] = se
        else:
            reason = "its rows have no scatter" if tested else one.judgement.reason
            found[link.fault.where] = Detectable(**asdict(link.fault), reason=reason)
    # These studies are quick, so each fault gets more of them.
    sized = detectable(partial(_study, links, seed), errors, runs_per_fault(2 * runs), made_from)
    found |= {one.where: one for one in sized}
    ordered = [found[link.fault.where] for link in links]
    return Power(
        "chain", BASIS, rate(scores, "alarm"), named_first(scores), ordered, [], [], made_from
    )
