"""Derives the constants and polynomials of the elementary functions.

Usage: python scripts/coefficients.py > nd-core/src/formula/math/coefficients.rs

A polynomial is a weighted minimax fit (Lawson's iteration) of the lowest degree that meets its
target. Coefficients are rounded one at a time, lowest first, and the rest are fitted again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.dps = 120
Real = Any
PRECISIONS = {"single": 24, "double": 53}
NODES = 160


@dataclass
class Polynomial:
    name: str
    doc: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # turns the fit's error into the relative error of the result
    interval: Callable[[int], tuple[Real, Real]]  # by precision
    target: float  # in units of 2^-precision
    terms: int | None = None  # a fixed length in place of the target


def rounded(value: Real, precision: int) -> Real:
    with mp.workprec(precision):
        return +value


def least_squares(powers: list[list[Real]], values: list[Real], weights: list[Real], terms: range) -> list[Real]:
    moments = [mp.fdot(weights, row) for row in powers[: 2 * terms.stop - 1]]
    weighted = [w * v for w, v in zip(weights, values)]
    normal = mp.matrix([[moments[i + j] for j in terms] for i in terms])
    return list(mp.lu_solve(normal, mp.matrix([mp.fdot(weighted, powers[i]) for i in terms])))


def fit(polynomial: Polynomial, precision: int, terms: int) -> tuple[list[Real], Real]:
    """The rounded coefficients, lowest first, and the largest weighted error."""
    low, high = map(mp.mpf, polynomial.interval(precision))
    nodes = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / NODES / 2) ** 2 for i in range(NODES)]
    values, scales = [polynomial.function(x) for x in nodes], [abs(polynomial.weight(x)) for x in nodes]
    powers = [[x**i for x in nodes] for i in range(2 * terms - 1)]
    weights = [scale**2 for scale in scales]
    for _ in range(12):
        exact = least_squares(powers, values, weights, range(terms))[::-1]
        errors = [scale * abs(mp.polyval(exact, x) - v) for x, v, scale in zip(nodes, values, scales)]
        worst = max(errors)
        weights = [weight * (error / worst + 0.05) for weight, error in zip(weights, errors)]
    coefficients: list[Real] = []
    for term in range(terms):
        coefficients.append(rounded(least_squares(powers, values, weights, range(term, terms))[0], precision))
        values = [value - coefficients[-1] * power for value, power in zip(values, powers[term])]
    return coefficients, max(abs(value) * scale for value, scale in zip(values, scales)) * 2**precision


def shortest(polynomial: Polynomial, precision: int) -> list[Real]:
    for terms in range(2, 32):
        coefficients, error = fit(polynomial, precision, terms)
        if error <= polynomial.target:
            return coefficients
    raise ValueError(f"{polynomial.name} does not reach its target")


def split(value: Real, precisions: list[int]) -> list[Real]:
    """Terms of the given precisions whose sum is `value`. A short term is rounded down."""
    parts: list[Real] = []
    for precision in precisions:
        rounding = "d" if precision < max(precisions) else "n"
        parts.append(mp.fsub(value, mp.fsum(parts), prec=precision, rounding=rounding))
    return parts


def odd_tail(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def odd_polynomial(name: str, function: Callable[[Real], Real], end: Real, target: float) -> Polynomial:
    doc = f"{name.lower()}(x) = x + x³·P(x²) for |x| ≤ {mp.nstr(mp.mpf(end), 3)}."
    return Polynomial(name, doc, odd_tail(function), lambda z: z**1.5 / function(mp.sqrt(z)),
                      lambda _: (0, end**2), target)  # fmt: skip


def exp_tail(r: Real) -> Real:
    return (mp.expm1(r) - r) / r**2


def log_tail(f: Real) -> Real:
    return (mp.log1p(f) - f) / f**2


def scaled_erfc(t: Real) -> Real:
    x = 2 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def by_precision(single: Real, double: Real) -> Callable[[int], Real]:
    return lambda precision: single if precision == 24 else double


HALF_LN_2, QUARTER_TURN = mp.log(2) / 2 * 1.0001, mp.pi / 4 + 0.015
POLYNOMIALS = [
    Polynomial("EXP", "eʳ = 1 + r + r²·P(r) for |r| ≤ ln 2 / 2.", exp_tail,
               lambda r: r**2 / mp.exp(r), lambda _: (-HALF_LN_2, HALF_LN_2), 0.15),
    Polynomial("EXPM1", "As [`EXP`], with a small relative error in eʳ − 1.", exp_tail,
               lambda r: r**2 / mp.expm1(r), lambda _: (-HALF_LN_2, HALF_LN_2), 0.3),
    Polynomial("EXP2", "2ʳ = 1 + r·P(r) for |r| ≤ 1/2.", lambda r: (2**r - 1) / r,
               lambda r: r / 2**r, lambda _: (-0.5, 0.5), 0.3),
    Polynomial("LOG", "ln(1 + f) = f + f²·P(f) for √½ ≤ 1 + f ≤ √2.", log_tail,
               lambda f: f**2 / mp.log1p(f), lambda _: (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1), 0.2),
    Polynomial("LOG1P_UNIT", "ln(1 + f) = f + f²·P(f) for 0 ≤ f ≤ 1.", log_tail,
               lambda f: f**2 / mp.log1p(f), lambda _: (0, 1), 0.6),
    Polynomial("ATANH", "atanh(s) = s + s³/3 + s⁵·P(s²) for |s| ≤ 3 − 2√2, to ten extra bits.",
               lambda z: (odd_tail(mp.atanh)(z) - mp.mpf(1) / 3) / z,
               lambda z: z**2, lambda _: (0, (3 - 2 * mp.sqrt(2)) ** 2), 2**-11),
    odd_polynomial("SIN", mp.sin, QUARTER_TURN, 0.15),
    Polynomial("COS", "cos(x) = 1 + x²·P(x²) for |x| ≤ 0.8.", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
               lambda z: z / mp.cos(mp.sqrt(z)), lambda _: (0, QUARTER_TURN**2), 0.1),
    odd_polynomial("ASIN", mp.asin, 0.5, 0.15),
    odd_polynomial("ATAN", mp.atan, 1, 0.12),
    Polynomial("CBRT", "∛v to three digits for √⅛ ≤ v ≤ √8.", mp.cbrt, lambda v: 1 / mp.cbrt(v),
               lambda _: (mp.sqrt(0.125), mp.sqrt(8)), 0, terms=6),
    Polynomial("RECIPROCAL", "1 / (2 + f) to nine bits for √½ ≤ 1 + f ≤ √2.", lambda f: 1 / (2 + f), lambda f: 2 + f,
               lambda _: (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1), 0, terms=3),
    Polynomial("ERF_NEAR", "erf(x) = x + x·P(x²) for |x| ≤ 1.", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
               lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)), lambda _: (0, 1), 0.2),
    Polynomial("ERF_FAR", "erf(x) = 1 − P(x − 1)⁴ from 1 to where it rounds to 1: 4, or 6 in f64.",
               lambda u: mp.erfc(1 + u) ** 0.25, lambda u: 4 * mp.erfc(1 + u) ** 0.75,
               by_precision((0, 3), (0, 5)), 0.25),
    Polynomial("ERFC", "(1 + 2x)·exp(x²)·erfc(x) = 1 + P((x − 2) / (x + 2)) until erfc underflows.",
               lambda t: scaled_erfc(t) - 1, lambda t: 1 / scaled_erfc(t), by_precision((-1, 0.68), (-1, 0.865)), 0.4),
]  # fmt: skip
CONSTANTS = [
    ("LN_2", "ln 2 as two positive terms. The first times an exponent is exact.", mp.log(2), [-12, 0]),
    ("LOG2_E", "log₂ e as two terms.", 1 / mp.log(2), [0, 0]),
    ("LOG10_E", "log₁₀ e as two terms.", 1 / mp.log(10), [0, 0]),
    ("LOG10_2", "log₁₀ 2 as two positive terms.", mp.log10(2), [-12, 0]),
    ("HALF_PI", "π/2 as three terms.", mp.pi / 2, [0, 0, 0]),
    ("THIRD", "1/3 as two terms.", mp.mpf(1) / 3, [0, 0]),
]


def print_table(name: str, doc: str, values: dict[str, list[Real]]) -> None:
    print(f"\n/// {doc}\npub const {name}: Terms = Terms {{")
    for field, terms in values.items():
        texts = [f"{float(term):.{8 if field == 'single' else 16}e}," for term in terms]
        print(f"    {field}: &[")
        for start in range(0, len(texts), 4):
            print("        " + " ".join(texts[start : start + 4]))
        print("    ],")
    print("};")


def main() -> None:
    print("//! Generated by `scripts/coefficients.py`. Polynomials list their lowest term first.\n")
    print("#![allow(clippy::approx_constant, clippy::excessive_precision)]\n\nuse super::Terms;")
    for name, doc, value, spare_bits in CONSTANTS:
        print_table(name, doc, {f: split(value, [p + spare for spare in spare_bits]) for f, p in PRECISIONS.items()})
    for polynomial in POLYNOMIALS:
        fits = {f: fit(polynomial, p, polynomial.terms)[0] if polynomial.terms else shortest(polynomial, p)
                for f, p in PRECISIONS.items()}  # fmt: skip
        print_table(polynomial.name, polynomial.doc, fits)
    with mp.workprec(1400):
        words = [int(mp.floor(mp.ldexp(2 / mp.pi, 64 * i))) % 2**64 for i in range(20)]
    print("\n/// 2/π in fixed point: one word before the binary point, then the fraction.")
    print("pub const TWO_OVER_PI: [u64; 20] = [")
    for start in range(0, len(words), 4):
        print("    " + " ".join(f"0x{word:016x}," for word in words[start : start + 4]))
    print("];")


if __name__ == "__main__":
    main()
