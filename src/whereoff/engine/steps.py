"""One step of all lanes, by each of the three methods.

Arrays are (1 + directions, states, lanes): the values, then their forward sensitivities. A step
reads `x`, `constants`, `inflow`, `t` and `h`, and writes `proposed` and `error`.
"""

import math
from typing import NamedTuple

import numpy as np

from whereoff.engine.layout import LANES, Code
from whereoff.engine.simd import (
    call,
    get,
    helper,
    inlined,
    larger,
    put,
    root,
    size,
    spread,
    where_less,
)
from whereoff.runtime.arrays import Floats

# Dormand and Prince's pair of orders 5 and 4. The last row of weights is also the solution.
_NODES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_ERRORS = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_EXTRAPOLATIONS = 6
# With a norm below 1/16, eight terms of the exponential series are exact to rounding.
_TERMS, _SMALL_NORM = 8, 1 / 16
_PROBE = 2.0**100


class Lanes(NamedTuple):
    x: Floats
    proposed: Floats
    inflow: Floats
    constants: Floats
    t: Floats
    h: Floats
    error: Floats
    """The mean square of the local error, over its tolerance."""
    peak: Floats
    stages: Floats
    matrices: Floats
    probe: Floats
    probe_constants: Floats
    scratch: Floats
    known_h: Floats
    known_inflow: Floats
    """What the last matrix exponential was made for. Regular doses use it again and again."""


def new_lanes(code: Code, directions: int) -> Lanes:
    n, duals = code.states, 1 + directions

    shapes = {
        **dict.fromkeys(("x", "proposed", "inflow", "known_inflow"), (duals, n)),
        **dict.fromkeys(("t", "h", "error", "scratch", "known_h"), ()),
        "constants": (duals, code.constants),
        "peak": (n,),
        "stages": (8, duals, n),
        "matrices": (4, max(duals, 2) if code.linear else 2, n + 1, n + 1),
        "probe": (1 + n, n),
        "probe_constants": (1 + n, code.constants),
    }
    space = np.zeros(LANES * sum(map(math.prod, shapes.values())) + 8)
    # A vector that straddles two cache lines is far slower to store and load again.
    start, arrays = -space.ctypes.data % 64 // 8, {}
    for name, shape in shapes.items():
        end = start + LANES * math.prod(shape)
        arrays[name], start = space[start:end].reshape(*shape, LANES), end
    return Lanes(**arrays)


@helper
def explicit_step(code: Code, w: Lanes, tolerance: float) -> None:
    rows, h, k = w.x.size // LANES, get(w.h, 0), w.stages
    # Written out, so that each stage is compiled with its own weights as constants.
    _stage(code, w, 0)
    _stage(code, w, 1)
    _stage(code, w, 2)
    _stage(code, w, 3)
    _stage(code, w, 4)
    _stage(code, w, 5)
    _stage(code, w, 6)
    for i in range(rows):
        slope = spread(0)
        for j in range(7):
            slope = slope + _ERRORS[j] * get(k, j * rows + i)
        put(k, 7 * rows + i, h * slope)
    _measure(code, w, k[7], tolerance)


@inlined
def _stage(code: Code, w: Lanes, stage: int) -> None:
    rows, h = w.x.size // LANES, get(w.h, 0)
    for i in range(rows):
        slope = _NODES[stage] * get(w.inflow, i)
        for j in range(stage):
            slope = slope + _WEIGHTS[stage, j] * get(w.stages, j * rows + i)
        put(w.proposed, i, get(w.x, i) + h * slope)
    _set_time(code, w, _NODES[stage])
    call(code.lane_rates, w.proposed, w.constants, w.stages[stage], len(w.x) - 1)


@inlined
def _set_time(code: Code, w: Lanes, share: float) -> None:
    """A hair inside the step, whose ends may lie on a jump or, at 0, on a pole of a hazard."""
    if code.timed:
        t, h = get(w.t, 0), get(w.h, 0)
        inset = where_less(h / 4, 1e-13 * size(t + h), h / 4, 1e-13 * size(t + h))
        put(w.constants, 0, t + 1e-20 + inset + share * (h - 2 * inset))


@helper
def _measure(code: Code, w: Lanes, estimate: Floats, tolerance: float) -> None:
    """Each state is held to a relative error, down to a floor that follows its own peak."""
    n, largest, total = code.states, spread(1e-250), spread(0)
    for i in range(n):
        put(w.peak, i, larger(get(w.peak, i), size(get(w.x, i))))
        largest = larger(largest, larger(get(w.peak, i), size(get(w.proposed, i))))
    for i in range(n):
        scale = larger(size(get(w.x, i)), size(get(w.proposed, i)))
        scale = scale + code.floor[i] * (get(w.peak, i) + 1e-6 * largest)
        for d in range(len(w.x)):
            row = d * n + i
            own = scale if d == 0 else 10 * (scale + size(get(w.proposed, row)))
            share = get(estimate, row) / own
            total = total + share * share
    put(w.error, 0, total / (n * tolerance * tolerance))


@helper
def stiff_step(code: Code, w: Lanes, tolerance: float) -> None:
    """Linearly implicit Euler steps, extrapolated to order 6.

    It keeps its order with an inexact Jacobian, so the states' one serves their sensitivities too.
    """
    n, directions, rows = code.states, len(w.x) - 1, w.x.size // LANES
    jacobian, factors, table, slope = w.matrices[0], w.matrices[1], w.stages, w.stages[7]
    _set_time(code, w, 0.0)
    for i in range(code.constants):
        put(w.probe_constants, i, get(w.constants, i))
    for i in range(n):
        put(w.probe, i, get(w.x, i))
        put(w.probe, (1 + i) * n + i, 1)
    call(code.lane_rates, w.probe, w.probe_constants, jacobian, n)
    for parts in range(1, _EXTRAPOLATIONS + 1):
        h = get(w.h, 0) / parts
        for i in range(n):
            for j in range(n):
                put(
                    factors,
                    i * n + j,
                    (1.0 if i == j else 0.0) - h * get(jacobian, (1 + j) * n + i),
                )
        _factorise(factors, n)
        for i in range(rows):
            put(w.proposed, i, get(w.x, i))
        for part in range(parts):
            _set_time(code, w, part / parts)
            call(code.lane_rates, w.proposed, w.constants, slope, directions)
            for i in range(rows):
                put(slope, i, h * (get(slope, i) + get(w.inflow, i)))
            for d in range(1 + directions):
                _solve(factors, slope[d], n)
            for i in range(rows):
                put(w.proposed, i, get(w.proposed, i) + get(slope, i))
        for i in range(rows):
            value, gain = get(w.proposed, i), spread(0)
            for j in range(1, parts):
                gain = (value - get(table, (j - 1) * rows + i)) * ((parts - j) / j)
                put(table, (j - 1) * rows + i, value)
                value = value + gain
            put(table, (parts - 1) * rows + i, value)
            put(w.proposed, i, value)
            put(slope, i, gain)
    _measure(code, w, slope, tolerance)


@helper
def _factorise(a: Floats, n: int) -> None:
    """LU without pivoting. Where that breaks down the step fails, and a shorter one does not."""
    for k in range(n):
        pivot = 1 / get(a, k * n + k)
        put(a, k * n + k, pivot)
        for i in range(k + 1, n):
            factor = get(a, i * n + k) * pivot
            put(a, i * n + k, factor)
            for j in range(k + 1, n):
                put(a, i * n + j, get(a, i * n + j) - factor * get(a, k * n + j))


@helper
def _solve(a: Floats, b: Floats, n: int) -> None:
    for i in range(n):
        value = get(b, i)
        for j in range(i):
            value = value - get(a, i * n + j) * get(b, j)
        put(b, i, value)
    for i in range(n - 1, -1, -1):
        value = get(b, i)
        for j in range(i + 1, n):
            value = value - get(a, i * n + j) * get(b, j)
        put(b, i, value * get(a, i * n + i))


@helper
def exact_step(code: Code, w: Lanes) -> None:
    """dx/dt = A x + b by the matrix exponential, which equal rate constants do not trouble."""
    n, duals, m, e = code.states, len(w.x), code.states + 1, w.matrices[1]
    changed = size(get(w.h, 0) - get(w.known_h, 0))
    for i in range(duals * n):
        changed = changed + size(get(w.inflow, i) - get(w.known_inflow, i))
        put(w.known_inflow, i, get(w.inflow, i))
    put(w.scratch, 0, changed)
    known = True
    for lane in range(LANES):
        known &= w.h[lane] == 0 or w.scratch[lane] == 0
    if not known:
        put(w.known_h, 0, get(w.h, 0))
        _exponentiate(code, w)
    total = spread(0)
    for row in range(duals * n):
        d, i, value = row // n, row % n, get(e, row * m + n)
        for j in range(n):
            value = value + get(e, row * m + j) * get(w.x, j)
            if d:
                value = value + get(e, i * m + j) * get(w.x, d * n + j)
        put(w.proposed, row, value)
        total = total + 0 * value
    put(w.error, 0, total)  # 0, or NaN where a value has overflowed.


@helper
def _exponentiate(code: Code, w: Lanes) -> None:
    n, duals, m = code.states, len(w.x), code.states + 1
    a, e, spare, slope = w.matrices[0], w.matrices[1], w.matrices[2], w.stages[0]
    for i in range(duals * n):
        put(w.proposed, i, 0)
    norm = spread(0)
    for j in range(m):
        # Beside so large a state, b vanishes without being subtracted.
        if j < n:
            put(w.proposed, j, _PROBE)
        call(code.lane_rates, w.proposed, w.constants, slope, duals - 1)
        if j < n:
            put(w.proposed, j, 0)
            norm = larger(norm, size(get(slope, j)) / _PROBE)
        for i in range(duals * n):
            put(
                a,
                i * m + j,
                get(slope, i) * (1 / _PROBE) if j < n else get(slope, i) + get(w.inflow, i),
            )
    # Units scale the entries off the diagonal at will; only a loop through them makes a rate.
    for i in range(n):
        for j in range(i):
            norm = larger(norm, root(size(get(a, i * m + j) * get(a, j * m + i))))
    put(w.scratch, 0, norm * get(w.h, 0))
    halvings = 0
    for lane in range(LANES):
        own, w.error[lane] = 0, w.h[lane]
        while own < 200 and (w.scratch[lane] > _SMALL_NORM or (1 << min(own, 8)) < n - 3):
            own, w.scratch[lane], w.error[lane] = own + 1, w.scratch[lane] / 2, w.error[lane] / 2
        w.scratch[lane], halvings = own, max(halvings, own)
    _series(w, n, duals)
    for done in range(halvings):
        _multiply(e, e, spare, n, duals)
        for i in range(duals * n * m):
            put(e, i, where_less(done, get(w.scratch, 0), get(spare, i), get(e, i)))


@helper
def _series(w: Lanes, n: int, duals: int) -> None:
    """exp(A h) by Horner's rule in (A h)², which takes half as many products as in A h."""
    a, e, spare, square = w.matrices[0], w.matrices[1], w.matrices[2], w.matrices[3]
    h, m = get(w.error, 0), n + 1
    for i in range(duals * n * m):
        put(a, i, get(a, i) * h)
        put(e, i, get(a, i))
    for i in range(n):
        put(e, i * m + i, get(e, i * m + i) + 1)
    _multiply(a, e, square, n, duals)
    for i in range(duals * n * m):
        put(square, i, get(square, i) - get(a, i))
        put(spare, i, get(square, i))
    for term in range(_TERMS, 0, -2):
        if term < _TERMS:
            _multiply(square, e, spare, n, duals)
        for i in range(duals * n * m):
            put(e, i, (get(a, i) + get(spare, i) * (1 / term)) * (1 / (term - 1)))
        for i in range(n):
            put(e, i * m + i, get(e, i * m + i) + 1)


@helper
def _multiply(a: Floats, b: Floats, out: Floats, n: int, duals: int) -> None:
    """Of matrices with n + 1 columns, where b has a last row (0, ..., 0, 1) that is not stored."""
    m = n + 1
    for d in range(duals):
        for i in range(n):
            row = (d * n + i) * m
            for j in range(m):
                value = get(a, row + n) if j == n else spread(0)
                other = spread(0)
                for k in range(n if d else 0):
                    value = value + get(a, row + k) * get(b, k * m + j)
                    other = other + get(a, i * m + k) * get(b, (d * n + k) * m + j)
                for k in range(0 if d else n):
                    value = value + get(a, row + k) * get(b, k * m + j)
                put(out, row + j, value + other)
