"""Measures the largest error of each elementary function, in ULP, against 80-bit floats and mpmath.

Usage: python scripts/accuracy.py target/release/examples/runner [SAMPLES] [NAME...]
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath
import numpy as np

Array = Any
WIDE = np.longdouble
MPMATH_SAMPLES = 40_000


def by_mpmath(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
    def one(x: float) -> Any:
        return WIDE(mpmath.nstr(function(mpmath.mpf(min(max(float(x), -30), 30))), 25))

    return np.vectorize(one, otypes=[WIDE])


NUMPY_NAMES = "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh cbrt"
UNARY: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in NUMPY_NAMES.split()},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "erf": by_mpmath(mpmath.erf),
    "erfc": by_mpmath(mpmath.erfc),
}
BINARY: dict[str, Callable[..., Array]] = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot}


def draw(rng: np.random.Generator, dtype: Any, count: int) -> Array:
    """Numbers of every magnitude, with most where the functions change their method."""
    info = np.finfo(dtype)
    limit = np.log(float(info.max)) * 1.2
    exponents = [rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, count), rng.uniform(-30, 45, count)]
    sizes = [rng.uniform(0, end, count) for end in (1, 2, 6, 30, limit)] + [np.exp2(e) for e in exponents]
    sizes.append(1 + rng.choice([-1, 1], count) * np.exp2(rng.uniform(-info.nmant, 0, count)))
    return (np.choose(rng.integers(len(sizes), size=count), sizes) * rng.choice([-1, 1, 1], count)).astype(dtype)


def operands(name: str, rng: np.random.Generator, dtype: Any, count: int) -> list[Array]:
    x = draw(rng, dtype, count)
    if name == "pow":  # exponents that spread the results over the whole range
        spread = rng.uniform(-1.1, 1, count) * np.log(float(np.finfo(dtype).max)) / np.log(abs(x))
        return [x, np.where(rng.random(count) < 0.7, spread, draw(rng, dtype, count)).astype(dtype)]
    return [x, draw(rng, dtype, count)] if name in BINARY else [x]


def run(runner: str, op: str, arrays: list[Array]) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        steps: list[dict[str, Any]] = []
        for at, array in enumerate(arrays):
            array.tofile(file := Path(folder, f"{at}.bin"))
            steps.append({"op": "input", "dtype": f"f{8 * array.itemsize}", "shape": [array.size], "file": str(file)})
        steps.append({"op": op, "in": list(range(len(arrays)))})
        request = json.dumps({"device": "cpu", "steps": steps, "output": (output := f"{folder}/result.bin")})
        subprocess.run([runner], input=request, text=True, check=True, capture_output=True)
        return np.fromfile(output, arrays[0].dtype)


def largest_error(runner: str, name: str, dtype: Any, count: int) -> float:
    arrays = operands(name, np.random.default_rng(0), dtype, min(count, MPMATH_SAMPLES) if "erf" in name else count)
    got = run(runner, f"{'pairwise' if name in BINARY else 'transform'}.{name}", arrays)
    exact, info = (UNARY | BINARY)[name](*(array.astype(WIDE) for array in arrays)), np.finfo(dtype)
    ulp = np.ldexp(WIDE(1), np.frexp(np.maximum(abs(exact), info.smallest_normal))[1] - 1 - info.nmant)
    alike = (np.isinf(got) & (got == exact.astype(dtype))) | (np.isnan(got) & np.isnan(exact))
    return float(np.nan_to_num(np.where(alike, 0, abs(got - exact) / ulp), nan=np.inf).max())


def main() -> None:
    runner, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 4_000_000
    mpmath.mp.dps = 40
    np.seterr(all="ignore")
    print("| function | f32 | f64 |\n| --- | --- | --- |")
    for name in sys.argv[3:] or UNARY | BINARY:
        single, double = (largest_error(runner, name, dtype, count) for dtype in (np.float32, np.float64))
        print(f"| `{name}` | {single:.2f} | {double:.2f} |", flush=True)


if __name__ == "__main__":
    main()
