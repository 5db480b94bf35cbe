"""The error rates of `whereoff chain` on one chain file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from whereoff.chain.examination import Examined, Judged, judge
from whereoff.planning.chain_studies import Link, link_of
from whereoff.planning.curve import Planting, detectable, runs_per_fault
from whereoff.planning.results import Detectable, Fault, Power, Score, named_first, rate
from whereoff.runtime.errors import InputError
from whereoff.runtime.jobs import each
from whereoff.runtime.seeds import generator

BASIS = "each interface's own prediction and errors, given what was observed upstream"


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


def _study(links: Sequence[Link], seed: int, planting: Planting) -> Score:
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
    study = partial(_study, [link_of(one) for one in examined], made_from["seed"])
    plantings = [(Fault(""), index, 0.0) for index in range(runs)]
    return each("Diagnosing with no fault", study, plantings, made_from)


def power(examined: Sequence[Examined], runs: int, made_from: dict[str, Any]) -> Power:
    scores, links = clean(examined, runs, made_from), [link_of(one) for one in examined]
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
