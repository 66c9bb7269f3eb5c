"""Derives the polynomials and tables of the special functions, as `coefficients.py` does for the elementary ones.

Usage: python scripts/special_coefficients.py > nd-sci/src/special/coefficients.rs
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import mpmath as mp
from coefficients import PRECISIONS, Polynomial, Real, by_precision, odd_tail, shortest, split

# In units of 2^-precision. The sums that these polynomials enter round by more.
TARGET = 2.0
SERIES_TERMS = 80
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def stirling_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def digamma_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / z


def bessel(z: Real) -> Real:
    return mp.besseli(0, mp.sqrt(z))


def scaled_bessel(u: Real) -> Real:
    return mp.besseli(0, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)


def erfinv_of_log(w: Real) -> Real:
    """The x at which 1 - erf(x)^2 is exp(-w)."""
    complement = mp.exp(-w) / (1 + mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / complement), mp.sqrt(w))


def erfinv_tail(centre: float) -> Callable[[Real], Real]:
    return lambda u: erfinv_of_log(mp.exp(u + centre)) / mp.exp((u + centre) / 2)


def temme_series(count: int) -> list[list[Real]]:
    """The power series in eta of the coefficients of Temme's uniform expansion (DLMF 8.12.8 to 8.12.10)."""
    mu = [mp.mpf(0), mp.mpf(1)]  # lambda - 1, from mu * mu' = eta * (1 + mu)
    for n in range(2, SERIES_TERMS + 2):
        mu.append(mu[n - 1] / (n + 1) - mp.fsum(mu[k] * mu[n + 1 - k] for k in range(2, n)) / 2)
    quotient = [mp.mpf(1)]  # eta / mu
    for n in range(1, SERIES_TERMS + 1):
        quotient.append(-mp.fsum(mu[k + 1] * quotient[n - k] for k in range(1, n + 1)))
    series = [quotient[1:]]
    while len(series) < count:
        last = series[-1]
        series.append([(n + 2) * last[n + 2] - last[1] * series[0][n] for n in range(len(last) - 2)])
    return series


def relative(name: str, doc: str, function: Callable[[Real], Real], single: Real, double: Real = None) -> Polynomial:
    known = cache(function)
    return Polynomial(name, doc, known, lambda x: 1 / known(x), by_precision(single, double or single), TARGET)


def weighted(name: str, doc: str, function: Callable[[Real], Real], weight: Callable[[Real], Real],
             interval: Real) -> Polynomial:  # fmt: skip
    return Polynomial(name, doc, cache(function), cache(weight), lambda _: interval, TARGET)


def temme(order: int, series: list[Real]) -> Polynomial:
    doc = f"The coefficient of a^−{order} in Temme's expansion, by η, for a ≥ 100 and |x/a − 1| ≤ 0.4."
    return weighted(f"temme_{order}", doc, lambda eta: mp.polyval(series[::-1], eta), lambda _: 100.0**-order,
                    (-0.48, 0.36))  # fmt: skip


POLYNOMIALS = [
    relative("lgamma_near", "ln Γ(1 + t) = t(t − 1)·P(t − ¾) for 0 ≤ t ≤ 1.5.",
             lambda u: mp.loggamma(1.75 + u) / ((u + 0.75) * (u - 0.25)), (-0.75, 0.75)),
    weighted("lgamma_far", "ln Γ(x) = (x − ½) ln x − x + ½ ln 2π + P(1/x²)/x for x ≥ 2.5.", stirling_rest,
             lambda z: 3 * mp.sqrt(z), (0, 0.16)),
    relative("digamma_near", "ψ(x) = (x − its root)·P(x − 1.75) for 1 ≤ x ≤ 2.5.",
             lambda u: mp.digamma(1.75 + u) / (1.75 + u - DIGAMMA_ROOT), (-0.75, 0.75)),
    weighted("digamma_far", "ψ(x) = ln x − 1/2x − P(1/x²)/x² for x ≥ 2.5.", digamma_rest, lambda z: 2 * z, (0, 0.16)),
    weighted("atanh_rest", "atanh(s) = s + s³·P(s²) for |s| ≤ ⅓.", odd_tail(mp.atanh), lambda z: 2 * mp.sqrt(z),
             (0, 0.112)),
    relative("log_cosh_near", "ln cosh x = x²·P(x²) for |x| ≤ 1.", lambda z: mp.log(mp.cosh(mp.sqrt(z))) / z, (0, 1)),
    weighted("bessel_near", "I₀(x) = 1 + x²·P(x²) for |x| ≤ 8.", lambda z: (bessel(z) - 1) / z,
             lambda z: z / bessel(z), (0, 64)),
    relative("bessel_far", "I₀(x) = eˣ·P(1/x)/√x for x ≥ 8.", scaled_bessel, (0, 0.125)),
    relative("log_bessel_near", "ln I₀(x) = x²·P(x²) for |x| ≤ 1.", lambda z: mp.log(bessel(z)) / z, (0, 1)),
    weighted("log_bessel_far", "ln I₀(x) = x − ½ ln x + P(1/x) for x ≥ 8.", lambda u: mp.log(scaled_bessel(u)),
             lambda _: 0.5, (0, 0.125)),
    relative("erfinv_near", "erfinv(p) = p·P(w − 2.5) for w = −ln(1 − p²) ≤ 5.",
             lambda u: erfinv_of_log(u + 2.5) / mp.sqrt(-mp.expm1(-u - 2.5)), (-2.5, 2.5)),
    relative("erfinv_middle", "erfinv(p) = √w·P(ln w − 2.5) for 5 ≤ w ≤ 30.", erfinv_tail(2.5), (-0.9, 0.91)),
    relative("erfinv_far", "erfinv(p) = √w·P(ln w − 5) from w = 30 to where 1 − p underflows.", erfinv_tail(5),
             (-1.6, -0.35), (-1.6, 1.62)),
    *(temme(order, series) for order, series in enumerate(temme_series(7))),
]  # fmt: skip


def lgamma_root(half: int) -> Real:
    """How far the root of ln |Γ| between -half / 2 and -(half + 1) / 2 is from the nearest integer."""
    pole, side = -((half + 1) // 2), 1 if half % 2 else -1
    log_distance = mp.findroot(lambda u: mp.log(abs(mp.gamma(pole + side * mp.exp(u)))), (-60, -0.7), "illinois")
    return side * mp.exp(log_distance)


def print_list(opening: str, texts: list[str], columns: int, closing: str) -> None:
    print(opening)
    for start in range(0, len(texts), columns):
        print("    " + " ".join(f"{text}," for text in texts[start : start + columns]))
    print(closing)


def pair(value: Real) -> str:
    return "[" + ", ".join(f"{float(term):.16e}" for term in split(value, [53, 53])) + "]"


def main() -> None:
    print(
        "//! Generated by `scripts/special_coefficients.py`. Polynomials list their lowest term first, for f32 and f64."
    )
    print("\n#![allow(clippy::approx_constant, clippy::excessive_precision)]")
    print("\n/// The positive root of ψ as two terms.")
    print(f"pub const DIGAMMA_ROOT: [f64; 2] = {pair(DIGAMMA_ROOT)};")
    print("\n/// The root of ln |Γ| in each half of a unit below −2, less the nearest integer, as two terms.")
    roots = [pair(lgamma_root(half)) for half in range(4, 36)]
    print_list(f"pub const LGAMMA_ROOTS: [[f64; 2]; {len(roots)}] = [", roots, 2, "];")
    for polynomial in POLYNOMIALS:
        print(f"\npolynomial! {{\n/// {polynomial.doc}\n{polynomial.name}")
        for precision in PRECISIONS.values():
            digits = 8 if precision == 24 else 16
            print_list("[", [f"{float(term):.{digits}e}" for term in shortest(polynomial, precision)], 4, "]")
        print("}", flush=True)


if __name__ == "__main__":
    main()
