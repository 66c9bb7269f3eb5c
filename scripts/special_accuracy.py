"""Measures the largest relative error of each special function against mpmath.

Usage: python scripts/special_accuracy.py target/release/examples/runner [SAMPLES] [NAME...]
       python scripts/special_accuracy.py --values > tests/sci/special_values.txt
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np
from accuracy import Array, run

Real = Any
LANCZOS_G = 6.024680040776729583740234375
# The exact series has about that many terms.
LARGEST_SHAPE = 2e4


@dataclass
class Draws:
    """Arguments of every magnitude, with most where the functions change their method."""

    rng: np.random.Generator
    dtype: Any
    count: int

    def mix(self, *choices: Array) -> Array:
        return np.choose(self.rng.integers(len(choices), size=self.count), choices)

    def even(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, self.count)

    def spread(self, low: float, high: float) -> Array:
        return np.exp(self.even(np.log(low), np.log(high)))

    def signs(self) -> Array:
        return self.rng.choice([-1.0, 1.0], self.count)

    def tiny(self) -> Array:
        return self.spread(float(np.finfo(self.dtype).tiny), 1)

    def near_zero(self) -> Array:
        return self.spread(float(np.finfo(self.dtype).eps), 1)

    def positive(self) -> Array:
        return self.mix(self.tiny(), 1 / self.tiny(), *(self.even(0, end) for end in (1, 3, 10, 40, 180, 720)))

    def signed(self) -> Array:
        return self.positive() * self.signs()

    def around(self, *points: float) -> Array:
        return self.rng.choice(points, self.count) + self.signs() * self.near_zero()

    def gamma_like(self) -> Array:
        roots = (-2.457024738220801, -2.747682646727413, -3.14358088834998, -3.955294284858598, 1.461632144968362)
        return self.mix(self.positive(), self.signed(), self.around(*range(-20, 3)), self.around(*roots))

    def probability(self) -> Array:
        return self.mix(self.tiny(), self.even(0, 1), self.near_zero(), 1 - self.near_zero())

    def shape(self) -> Array:
        return self.mix(self.spread(1e-8, 1), self.even(0, 3), self.even(0, 120), self.spread(1, LARGEST_SHAPE))

    def shape_and_x(self) -> list[Array]:
        a = self.shape()
        near = abs(a + np.sqrt(a) * self.signs() * self.mix(self.even(0, 3), self.even(0, 38)))
        return [a, self.mix(near, near, a * self.even(0, 3), self.even(0, 4), self.tiny(), self.even(0, 720))]

    def normal(self) -> list[Array]:
        mean, std = self.even(-10, 10), self.spread(1e-3, 1e3)
        return [mean + std * self.signs() * self.mix(self.even(0, 3), self.even(0, 14), self.even(0, 39)), mean, std]

    def gamma(self) -> list[Array]:
        (a, x), scale = self.shape_and_x(), self.spread(1e-3, 1e3)
        return [x * scale, a, scale]


def lower(a: Real, x: Real) -> Real:
    if x > a + 1:
        return 1 - upper(a, x)
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def upper(a: Real, x: Real) -> Real:
    with mp.extraprec(1200 if x > a + 1 else 60):
        log_size = a * mp.log(x) - x - mp.loggamma(a + 1)
        if x > a + 1 and log_size < -780:
            return mp.mpf(0)
        return 1 - mp.exp(log_size) * mp.hyp1f1(1, a + 1, x, maxterms=10**6, maxprec=10**5)


def gamma_log_pdf(x: Real, a: Real, scale: Real) -> Real:
    return a * mp.log(x / scale) - x / scale - mp.loggamma(a) - mp.log(x)


def gamma_root(a: Real, p: Real, is_upper: bool) -> Real:
    """By Newton's method on the logarithm of the smaller tail, which is concave in ln x."""
    tail, is_upper = (1 - p, not is_upper) if p > 0.5 else (p, is_upper)
    u = (mp.log1p(-tail) if is_upper else mp.log(tail)) / a + mp.loggamma(a + 1) / a
    if u < -800:
        return mp.mpf(0)
    u = max(u, mp.log(a)) if is_upper else u
    while True:
        value = (upper if is_upper else lower)(a, mp.exp(u))
        rate = mp.exp(gamma_log_pdf(mp.exp(u), a, 1) + u) / value
        step = min((mp.log(value / tail) if is_upper else mp.log(tail / value)) / rate, 1) if value else 0
        while is_upper and not upper(a, mp.exp(u + step)):
            step /= 2
        u += step
        if abs(step) < 1e-13:
            return mp.exp(u)


def erfcinv(q: Real) -> Real:
    if q > 1e-5:
        return mp.erfinv(1 - q)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / q), mp.sqrt(-mp.log(q)))


def precisely(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """For a formula that cancels as many digits as its argument is far from 1, or twice that."""

    def one(x: Real) -> Real:
        with mp.extraprec(2 * abs(mp.mag(x))):
            return function(x)

    return one


def lgamma(x: Real) -> Real:
    return mp.re(mp.loggamma(x))


def lanczos(x: Real) -> Real:
    return mp.exp(mp.loggamma(x) - (x - 0.5) * (mp.log(x + LANCZOS_G - 0.5) - 1))


@dataclass
class Case:
    exact: Callable[..., Real]
    arguments: Callable[[Draws], list[Array]]
    floor: Callable[..., Real] = lambda *_: 0  # the least size that an error is relative to


CASES = {
    "gamma": Case(mp.gamma, lambda d: [d.gamma_like()]),
    "lgamma": Case(lgamma, lambda d: [d.gamma_like()]),
    "digamma": Case(mp.digamma, lambda d: [np.maximum(d.gamma_like(), -999.9)], lambda x: 1e-3 * (x < 0)),
    "lgam1p": Case(precisely(lambda x: lgamma(1 + x)), lambda d: [d.gamma_like()]),
    "lanczos_sum_scaled": Case(precisely(lanczos), lambda d: [d.positive()]),
    "erfinv": Case(mp.erfinv, lambda d: [d.probability() * d.signs()]),
    "erfcinv": Case(erfcinv, lambda d: [2 * d.probability()]),
    "log1pmx": Case(precisely(lambda x: mp.log1p(x) - x), lambda d: [d.mix(d.positive(), -d.probability())]),
    "log_cosh": Case(precisely(lambda x: mp.log(mp.cosh(x))), lambda d: [d.signed()]),
    "bessel_i0": Case(lambda x: mp.besseli(0, x), lambda d: [d.signed()]),
    "bessel_i0e": Case(precisely(lambda x: mp.besseli(0, x) * mp.exp(-abs(x))), lambda d: [d.signed()]),
    "log_bessel_i0": Case(precisely(lambda x: mp.log(mp.besseli(0, x))), lambda d: [d.signed()]),
    "log_bessel_i0e": Case(precisely(lambda x: mp.log(mp.besseli(0, x)) - abs(x)), lambda d: [d.signed()]),
    "igam": Case(lower, Draws.shape_and_x),
    "igamc": Case(upper, Draws.shape_and_x),
    "igami": Case(lambda a, p: gamma_root(a, p, False), lambda d: [d.shape(), d.probability()]),
    "igamci": Case(lambda a, q: gamma_root(a, q, True), lambda d: [d.shape(), d.probability()]),
    "normal_pdf": Case(mp.npdf, Draws.normal),
    "normal_log_pdf": Case(lambda *x: mp.log(mp.npdf(*x)), Draws.normal, lambda x, _, std: max(1, abs(mp.log(std)))),
    "normal_cdf": Case(mp.ncdf, Draws.normal),
    "normal_quantile": Case(lambda p, _, std: -mp.sqrt(2) * std * erfcinv(2 * p),
                            lambda d: [d.probability(), d.even(0, 0), d.spread(1e-3, 1e3)]),
    "gamma_pdf": Case(lambda *x: mp.exp(gamma_log_pdf(*x)), Draws.gamma),
    "gamma_log_pdf": Case(gamma_log_pdf, Draws.gamma, lambda x, *_: max(1, abs(mp.log(x)))),
    "gamma_cdf": Case(lambda x, a, scale: lower(a, x / scale), Draws.gamma),
    "legendre": Case(mp.legendre, lambda d: [d.even(0, 201).astype(int), d.mix(d.even(-1, 1), d.even(-1.5, 1.5))]),
}  # fmt: skip


def samples(name: str, dtype: Any, count: int) -> tuple[list[Array], list[tuple[int, Real, Real]]]:
    """The arguments, and for each position with a normal result that and the size that its error is relative to."""
    case, info, known = CASES[name], np.finfo(dtype), []
    arrays = [array.astype(dtype) for array in case.arguments(Draws(np.random.default_rng(0), dtype, count))]
    for at in range(count):
        arguments = [mp.mpf(float(array[at])) for array in arrays]
        try:
            exact = case.exact(*arguments) if all(map(mp.isfinite, arguments)) else mp.nan
        except (ValueError, ZeroDivisionError):  # a pole
            continue
        if float(info.tiny) <= abs(exact) <= float(info.max):
            known.append((at, exact, max(abs(exact), case.floor(*arguments))))
    return arrays, known


def largest_error(runner: str, name: str, dtype: Any, count: int) -> str:
    arrays, known = samples(name, dtype, count)
    got = run(runner, f"special.{name}", arrays)
    errors = [(np.nan_to_num(float(abs(float(got[at]) - exact) / size), nan=np.inf), at) for at, exact, size in known]
    error, at = max(errors)
    return f"{error:.1e} at {', '.join(str(array[at]) for array in arrays)}"


def print_values() -> None:
    print("# By scripts/special_accuracy.py: a name, a dtype, arguments, the result, and the size of its error's unit.")
    for name in CASES:
        for dtype in (np.float32, np.float64):
            arrays, known = samples(name, dtype, 32)
            for at, exact, size in known:
                arguments = " ".join(str(array[at]) for array in arrays)
                print(name, f"f{np.finfo(dtype).bits}", arguments, float(exact), f"{float(size):.1e}")


def main() -> None:
    mp.mp.dps = 40
    np.seterr(all="ignore")
    if sys.argv[1] == "--values":
        return print_values()
    runner, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 10_000
    for name in sys.argv[3:] or CASES:
        single, double = (largest_error(runner, name, dtype, count) for dtype in (np.float32, np.float64))
        print(f"{name}: {single} in f32; {double} in f64", flush=True)


if __name__ == "__main__":
    main()
