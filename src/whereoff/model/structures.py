"""Steps that a model may lack, each as a rewriting of the user's own equations."""

import ast
import copy
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Literal

from whereoff.model.anatomy import Anatomy, divisors, names_in
from whereoff.model.equations import parse_expression
from whereoff.model.model import Model
from whereoff.model.spec import Parameter

Dimension = Literal["time", "rate", "ratio", "concentration", "power"]
Where = tuple[str, str] | None
"""The column and the label of the one group that has the step."""


class NotApplicableError(Exception):
    """The equations have no place for this step. The message says why."""


class _Rewriter:
    """The equations as trees, to be changed and written out again."""

    def __init__(self, anatomy: Anatomy, where: Where) -> None:
        equations = anatomy.model.equations
        self.anatomy, self.where = anatomy, where
        self.taken = {*anatomy.model.defined, *anatomy.model.covariates}
        self.trees = {name: copy.deepcopy(one.tree) for name, one in anatomy.statements.items()}
        self.states = list(equations.rates)
        self.initial = {name: one.tree for name, one in equations.initial.items()}
        self.parameters: dict[str, Dimension] = {}

    def name(self, wanted: str) -> str:
        names = (f"{wanted}{i if i > 1 else ''}" for i in count(1))
        self.taken.add(name := next(name for name in names if name not in self.taken))
        return name

    def parameter(self, wanted: str, dimension: Dimension) -> str:
        self.parameters[name := self.name(wanted)] = dimension
        return name

    def define(self, wanted: str, text: str, state: bool = False) -> str:
        """In `text`, {} stands for the new name."""
        name = self.name(wanted)
        self.trees[name] = parse_expression(text.replace("{}", name), name).tree
        if state:
            self.states.append(name)
        return name

    def chosen(self, wanted: str, new: str, old: str) -> str:
        """A name for `new` where the step applies, and for `old` elsewhere."""
        if self.where is None:
            return new if new in self.taken else self.define(wanted, new)
        name, member = self.name(wanted), ast.Name("=".join(self.where))
        test = ast.Compare(member, [ast.Eq()], [ast.Constant(1.0)])
        sides = (parse_expression(text, name).tree for text in (new, old))
        self.trees[name] = ast.Call(ast.Name("ifelse"), [test, *sides], [])
        return name

    def rename(self, statements: Collection[str], names: Mapping[str, str]) -> None:
        for node in (node for name in statements for node in ast.walk(self.trees[name])):
            if isinstance(node, ast.Name):
                node.id = names.get(node.id, node.id)

    def lag(self, statements: Collection[str], levels: Collection[str], time: str) -> None:
        """Let the statements see each level through a first-order step."""
        for level in levels:
            late = self.define(f"{level}_late", f"({level} - {{}}) / {time}", state=True)
            self.rename(statements, {level: self.chosen(f"{level}_seen", late, level)})

    def text(self) -> str:
        lines = [
            *((f"d/dt({name})", self.trees[name]) for name in self.states),
            *((f"{name}(0)", tree) for name, tree in self.initial.items()),
            *((name, tree) for name, tree in self.trees.items() if name not in self.states),
        ]
        return "".join(f"{left} = {_written(tree)}\n" for left, tree in lines)


class _Writer(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if isinstance(node.left, ast.Name) and "=" in node.left.id:
            column, _, level = node.left.id.partition("=")
            quote = "'" if '"' in level else '"'
            return ast.Compare(ast.Name(column), node.ops, [ast.Name(quote + level + quote)])
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Name(repr(node.value).removesuffix(".0"))


def _written(tree: ast.expr) -> str:
    text = ast.unparse(_Writer().visit(copy.deepcopy(tree)))
    return re.sub(r"""("[^"]*"|'[^']*')| \*\* """, lambda match: match[1] or "^", text)


def _delay(draft: _Rewriter) -> None:
    anatomy = draft.anatomy
    used = {name for one in anatomy.responses for name in anatomy.statements[one].names}
    if not (levels := [name for name in anatomy.levels if name in used]):
        raise NotApplicableError("no response depends on a dosed drug")
    draft.lag(anatomy.responses, levels, draft.parameter("TDELAY", "time"))


def _turnover(draft: _Rewriter) -> None:
    anatomy, model = draft.anatomy, draft.anatomy.model
    direct = [
        name
        for name in model.spec.observations
        if name in anatomy.responses
        and set() < anatomy.sources(name) & {*model.states} <= {*anatomy.drug}
    ]
    if not direct:
        raise NotApplicableError("no response follows a dosed drug directly")
    time = draft.parameter("TTURN", "time")
    for name in direct:
        copies: dict[str, str] = dict.fromkeys(anatomy.levels, "0")
        for source in model.equations.variables:
            if source in anatomy.sources(name) & model.changing and source not in copies:
                copies[source] = draft.name(f"{source}_undosed")
                draft.trees[copies[source]] = copy.deepcopy(draft.trees[source])
                draft.rename([copies[source]], copies)
        now, base = draft.name(f"{name}_direct"), copies[name]
        draft.trees[now] = draft.trees[name]
        change = draft.define(f"{name}_change", f"({now} - {base} - {{}}) / {time}", state=True)
        draft.trees[name] = draft.trees.pop(draft.chosen("chosen", f"{base} + {change}", now))


def _absorbed(anatomy: Anatomy) -> tuple[str, list[str]]:
    """Return the central state, and the levels of the depots that flow into it."""
    central = anatomy.central or ""
    used = anatomy.statements[central].names if central else ()
    levels = [n for n in used if n in anatomy.levels and anatomy.states(n) <= {*anatomy.depots}]
    if not levels:
        raise NotApplicableError("no dose is absorbed from a depot")
    return central, levels


def _transit(draft: _Rewriter) -> None:
    central, levels = _absorbed(draft.anatomy)
    draft.lag([central], levels, draft.parameter("TTRANSIT", "time"))


def _slow_absorption(draft: _Rewriter) -> None:
    """Part of what leaves a depot takes one more step. Two depots side by side give that curve."""
    central, levels = _absorbed(draft.anatomy)
    odds, rate = draft.parameter("RSLOW", "ratio"), draft.parameter("KSLOW", "rate")
    for level in levels:
        slow = draft.define(f"{level}_slow", f"{rate} * ({level} - {{}})", state=True)
        mixed = draft.chosen(f"{level}_seen", f"({level} + {odds} * {slow}) / (1 + {odds})", level)
        draft.rename([central], {level: mixed})


def _hill(draft: _Rewriter) -> None:
    anatomy, power = draft.anatomy, ""
    moving = anatomy.model.changing | {*anatomy.model.covariates}

    def varies(node: ast.expr) -> bool:
        return any(anatomy.sources(name) & moving for name in names_in(node))

    for node in [node for name in anatomy.responses for node in ast.walk(draft.trees[name])]:
        match node:
            case ast.BinOp(top, ast.Div(), ast.BinOp(a, ast.Add(), b)) if varies(a) != varies(b):
                level, half = (a, b) if varies(a) else (b, a)
                if isinstance(level, ast.BinOp) and isinstance(level.op, ast.Pow):
                    continue
                power = power or draft.chosen("hill", draft.parameter("HILL", "power"), "1")
                # C / (C50 + C), C50 / (C50 + C) and 1 / (1 + C / C50) all raise both terms.
                node.left = _with_power(top, (ast.dump(level), ast.dump(half)), power)
                if varies(top) and ast.dump(node.left) == ast.dump(top):
                    rest = f"max({_written(level)}, 1e-100)^({power} - 1)"
                    node.left = ast.BinOp(top, ast.Mult(), parse_expression(rest, power).tree)
                node.right = ast.BinOp(_raised(a, power), ast.Add(), _raised(b, power))
    if not power:
        raise NotApplicableError("no response has an Emax term without a slope")


def _with_power(node: ast.expr, twins: Collection[str], power: str) -> ast.expr:
    """The product, with those of its factors raised that are among the twins."""
    if ast.dump(node) in twins:
        return _raised(node, power)
    if isinstance(node, ast.UnaryOp):
        return ast.UnaryOp(node.op, _with_power(node.operand, twins, power))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        left, right = (_with_power(side, twins, power) for side in (node.left, node.right))
        return ast.BinOp(left, ast.Mult(), right)
    return node


def _raised(node: ast.expr, power: str) -> ast.expr:
    is_one = isinstance(node, ast.Constant) and node.value == 1
    return node if is_one else ast.BinOp(node, ast.Pow(), ast.Name(power))


def _saturation(draft: _Rewriter) -> None:
    anatomy, central, own = draft.anatomy, draft.anatomy.central, draft.anatomy.clearance
    if central is None or anatomy.concentration is None:
        raise NotApplicableError("no variable is the concentration of a dosed drug")
    if not all(map(anatomy.is_constant, divisors(anatomy.statements[central].tree))):
        raise NotApplicableError("the elimination is not linear")
    if own is None:
        raise NotApplicableError(f"no one constant in d/dt({central}) is its clearance")
    half = draft.parameter("KM", "concentration")
    saturated = f"{own} / (1 + {anatomy.concentration} / {half})"
    draft.rename([central], {own: draft.chosen(f"{own}_now", saturated, own)})


def _compartment(draft: _Rewriter) -> None:
    if (central := draft.anatomy.central) is None:
        raise NotApplicableError("no state holds a dosed drug")
    ratio, back = draft.parameter("VDEEP", "ratio"), draft.parameter("KDEEP", "rate")
    deep = draft.name("deep")
    flow = draft.chosen("to_deep", f"{back} * ({ratio} * {central} - {deep})", "0")
    draft.trees[central] = ast.BinOp(draft.trees[central], ast.Sub(), ast.Name(flow))
    draft.trees[deep], draft.states = ast.Name(flow), [*draft.states, deep]


def _dose_scale(draft: _Rewriter) -> None:
    """A dosed state keeps its amounts as recorded, and all that uses it sees the true ones."""
    dosed, model = draft.anatomy.dosed, draft.anatomy.model
    if not dosed or {*dosed} & {*model.spec.observations, *model.equations.initial}:
        raise NotApplicableError("no state holds doses alone, unobserved")
    users, factor = list(draft.trees), draft.parameter("DOSE_SCALE", "power")
    draft.rename(
        users, {name: draft.define(f"{name}_given", f"{factor} * {name}") for name in dosed}
    )
    for name in dosed:
        draft.trees[name] = ast.BinOp(draft.trees[name], ast.Div(), ast.Name(factor))


def _observed_scale(draft: _Rewriter, name: str, parameter: str) -> None:
    true = draft.name(f"{name}_true")
    draft.rename(list(draft.trees), {name: true})
    draft.trees[true] = draft.trees.pop(name)
    draft.states = [true if one == name else one for one in draft.states]
    draft.initial = {true if one == name else one: tree for one, tree in draft.initial.items()}
    factor = draft.parameter(parameter, "power")
    draft.trees[name] = ast.BinOp(ast.Name(factor), ast.Mult(), ast.Name(true))


DOSE_SCALE, ASSAY_SCALE = "dose scale", "assay scale"
HILL_SLOPE, FURTHER_COMPARTMENT = "Hill slope", "further compartment"
SATURATION = "saturable clearance"


def scales(model: Model, dosed: Collection[str]) -> dict[str, str | None]:
    """Factors on some data as they were recorded, and the observation in which each shows."""
    level, observations = Anatomy(model, dosed).concentration, model.spec.observations
    found: dict[str, str | None] = {DOSE_SCALE: level if level in observations else None}
    return found | {
        ASSAY_SCALE if name == level else f"{name} scale": name
        for name, one in observations.items()
        if one.family.is_continuous and name not in dosed
    }


STRUCTURES: dict[str, Callable[[_Rewriter], None]] = {
    "effect delay": _delay,
    "turnover step": _turnover,
    HILL_SLOPE: _hill,
    "absorption delay": _transit,
    "slow absorption phase": _slow_absorption,
    SATURATION: _saturation,
    FURTHER_COMPARTMENT: _compartment,
}


@dataclass(frozen=True)
class Rewriting:
    equations: str
    parameters: dict[str, Dimension]
    """The new ones. The first is the size of the step."""


def rewrite(
    model: Model,
    dosed: Collection[str],
    structure: str,
    where: Where = None,
    reserved: Collection[str] = (),
) -> Rewriting:
    """Return the equations with the step. It takes none of the `reserved` names."""
    draft = _Rewriter(Anatomy(model, dosed), where)
    draft.taken.update(reserved)
    if structure in STRUCTURES:
        STRUCTURES[structure](draft)
    elif structure == DOSE_SCALE:
        _dose_scale(draft)
    elif name := scales(model, dosed).get(structure):
        _observed_scale(draft, name, structure.upper().replace(" ", "_"))
    else:
        raise NotApplicableError("the model has no such observation")
    return Rewriting(draft.text(), draft.parameters)


def with_scale(model: Model, dosed: Collection[str], scale: str) -> tuple[Model, str]:
    """Return the model with a factor of 1 on its doses or an observation, and its name."""
    one, name = Parameter(value=1.0, fixed=True), scale.upper().replace(" ", "_")
    if model.spec.parameters.get(name) == one:
        return model, name
    found = rewrite(model, dosed, scale)
    (name,) = found.parameters
    parameters = model.spec.parameters | {name: one}
    return model.revised(equations=found.equations, parameters=parameters), name
