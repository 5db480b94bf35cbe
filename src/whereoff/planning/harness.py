"""One simulated study's diagnosis, scored against what was planted in it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from whereoff.chain.examination import Examined as Interface
from whereoff.estimation.refit import refit
from whereoff.patterns.sample import ALL
from whereoff.species.options import Options
from whereoff.species.transport.examination import Examined, examine
from whereoff.species.transport.explanations import Explanation
from whereoff.species.transport.setting import Setting
from whereoff.species.transport.sizes import profiled


@dataclass(frozen=True)
class Planted:
    """Any of `explanations` is a right answer."""

    explanations: tuple[Explanation, ...]
    fold: float | None = None


def diagnosed(setting: Setting, options: Options) -> Examined:
    """As `whereoff species --model` decides. A fit that starts at the truth needs no restarts."""
    return examine(refit(setting.study, None), setting, options, restarts=False)


def scored(found: Examined, planted: Sequence[Planted]) -> dict[str, float | str]:
    """What the diagnosis got right and wrong: 1, 0, or NaN where the question does not arise."""
    taken, judged = found.sequence.taken, found.judgements
    named = [one.explanation for one in taken]
    right = {one for fault in planted for one in fault.explanations}
    guilty = {one.group for one in right}
    blamed = {name for name, one in judged.items() if one.verdict == "misfit"}
    patterns = {one.where for one in found.left.findings if one.flagged}
    scores: dict[str, float | str] = {
        "first": named[0].label if named else "",
        "alarm": bool(named or patterns),
        "lead": bool(
            {one.group for one in named if one.kind != "structure" or one.group != ALL}
            | patterns - {ALL}
        ),
    }
    if not planted:
        return scores
    first, step = named[:1], found.sequence.steps[0]
    rivals = {rival.explanation for rival in step.rivals}
    hit = bool(first) and first[0] in right
    fold = next((one.fold for one in planted if hit and first[0] in one.explanations), None)
    interval = profiled(taken[0], found.setting).fold_interval if fold else None
    return scores | {
        "right group": bool(first) and first[0].group in guilty,
        "right first": hit,
        "right or rival": hit or bool(rivals & right),
        "all found": all(set(one.explanations) & {*named} for one in planted),
        "wrong alone": bool(first) and not hit and not rivals,
        "innocent blamed": bool(blamed - guilty - {ALL}),
        "cleared": any(judged[name].verdict == "consistent" for name in guilty & {*judged}),
        "covers": bool(interval and interval[0] <= fold <= interval[1]) if fold else np.nan,
    }


def chain_scored(examined: Sequence[Interface], planted: Collection[str]) -> dict[str, float | str]:
    """`planted` names the interfaces that have a fault."""
    names = [one.pairs.spec.name for one in examined]
    misfits = [
        name for name, one in zip(names, examined, strict=True) if one.judgement.verdict == "misfit"
    ]
    scores: dict[str, float | str] = {
        "first": misfits[0] if misfits else "",
        "alarm": bool(misfits),
    }
    if not planted:
        return scores
    return scores | {
        "right first": misfits[:1] == [name for name in names if name in planted][:1],
        "all found": set(planted) <= set(misfits),
        "innocent blamed": not set(misfits) <= set(planted),
        "cleared": any(
            one.judgement.verdict == "consistent"
            for name, one in zip(names, examined, strict=True)
            if name in planted
        ),
    }
