"""Times the draws of benches/random.rs in NumPy and PyTorch, in microseconds a call.

Usage: python scripts/random_peers.py [cpu|cuda] [PART_OF_A_NAME]
"""

from __future__ import annotations

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SIZES = (1 << 10, 1 << 24)
Draw = Callable[[int], object]


def numpy_cases() -> dict[str, Draw]:
    rng = np.random.default_rng(0)
    return {
        "uniform f32": lambda n: rng.random(n, dtype=np.float32),
        "uniform f64": lambda n: rng.random(n),
        "normal f32": lambda n: rng.standard_normal(n, dtype=np.float32),
        "normal f64": lambda n: rng.standard_normal(n),
        "log_normal f32": lambda n: np.exp(rng.standard_normal(n, dtype=np.float32)),
        "exponential f32": lambda n: rng.standard_exponential(n, dtype=np.float32),
        "gamma 0.5 f32": lambda n: rng.standard_gamma(0.5, n, dtype=np.float32),
        "gamma 3 f64": lambda n: rng.standard_gamma(3.0, n),
        "integers i32": lambda n: rng.integers(0, 1000, n, dtype=np.int32),
        "integers i64": lambda n: rng.integers(0, 1000, n),
        "bernoulli": lambda n: rng.random(n, dtype=np.float32) < 0.3,
        "binomial 20": lambda n: rng.binomial(20, 0.3, n),
        "binomial 1000": lambda n: rng.binomial(1000, 0.3, n),
        "poisson 4": lambda n: rng.poisson(4.0, n),
        "poisson 100": lambda n: rng.poisson(100.0, n),
        "permutation": lambda n: rng.permutation(n),
    }


def torch_cases(torch: Any) -> dict[str, Draw]:
    half, alpha = torch.tensor(0.5), torch.tensor(3.0, dtype=torch.float64)
    p, few, many, low, high = (torch.tensor(value) for value in (0.3, 20.0, 1000.0, 4.0, 100.0))

    return {
        "uniform f16": lambda n: torch.rand(n, dtype=torch.float16),
        "uniform f32": lambda n: torch.rand(n),
        "uniform f64": lambda n: torch.rand(n, dtype=torch.float64),
        "normal f16": lambda n: torch.randn(n, dtype=torch.float16),
        "normal f32": lambda n: torch.randn(n),
        "normal f64": lambda n: torch.randn(n, dtype=torch.float64),
        "log_normal f32": lambda n: torch.empty(n).log_normal_(0.0, 1.0),
        "exponential f32": lambda n: torch.empty(n).exponential_(),
        "gamma 0.5 f32": lambda n: torch._standard_gamma(half.expand(n)),
        "gamma 3 f64": lambda n: torch._standard_gamma(alpha.expand(n)),
        "integers i32": lambda n: torch.randint(1000, (n,), dtype=torch.int32),
        "integers i64": lambda n: torch.randint(1000, (n,)),
        "bernoulli": lambda n: torch.empty(n, dtype=torch.bool).bernoulli_(0.3),
        "binomial 20": lambda n: torch.binomial(few.expand(n), p.expand(n)),
        "binomial 1000": lambda n: torch.binomial(many.expand(n), p.expand(n)),
        "poisson 4": lambda n: torch.poisson(low.expand(n)),
        "poisson 100": lambda n: torch.poisson(high.expand(n)),
        "permutation": lambda n: torch.randperm(n),
    }


def microseconds(draw: Draw, size: int, wait: Callable[[], object]) -> float:
    """The median of five batches, each of at least 20 ms."""

    def batch(rounds: int) -> float:
        start = time.perf_counter()
        for _ in range(rounds):
            draw(size)
        wait()
        return time.perf_counter() - start

    batch(1)
    rounds = 1
    while batch(rounds) < 0.02:
        rounds *= 2
    return statistics.median(batch(rounds) for _ in range(5)) / rounds * 1e6


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    wanted = sys.argv[2] if len(sys.argv) > 2 else ""
    torch = importlib.import_module("torch")
    # A default device costs each call some microseconds of Python, and a default tensor type does not.
    if device == "cuda":
        torch.set_default_tensor_type(torch.cuda.FloatTensor)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    peers = {"PyTorch": torch_cases(torch)} | ({"NumPy": numpy_cases()} if device == "cpu" else {})
    print("| draw | elements |", " | ".join(peers), "|\n|" + " --- |" * (2 + len(peers)))
    for name in (name for name in peers["PyTorch"] if wanted in name):
        for size in SIZES:
            times = (
                f"{microseconds(cases[name], size, wait):.1f}" if name in cases else "" for cases in peers.values()
            )
            print(f"| {name} | {size} |", " | ".join(times), "|", flush=True)


if __name__ == "__main__":
    main()
