"""A program as each peer's users would write it, and how a peer is timed."""

from __future__ import annotations

import math
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from program import DTYPES, Program

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# op: (NumPy, CuPy and JAX spelling, PyTorch spelling if it differs). a, b, c are operands.
SPELLINGS: dict[str, tuple[str, str | None]] = {
    "view.permute": ("{a}.transpose({axes})", "{a}.permute({axes})"),
    "view.slice": ("{a}[{index}]", None),
    "view.reshape": ("{a}.reshape({shape})", None),
    "contiguous": ("contiguous({a})", "{a}.contiguous()"),
    "cast": ("{a}.astype(dtypes['{dtype}'])", "{a}.to(dtypes['{dtype}'])"),
    "where": ("xp.where({a}, {b}, {c})", None),
    "transform.neg": ("-{a}", None),
    "transform.pow": ("{a} ** {exponent}", None),
    "transform.sigmoid": ("sp.expit({a})", None),
    "transform.softplus": ("xp.logaddexp({a}, 0)", "xp.nn.functional.softplus({a})"),
    "transform.erf": ("sp.erf({a})", None),
    "transform.acos": ("xp.arccos({a})", None),
    "transform.atan": ("xp.arctan({a})", None),
    "transform.setrange": ("xp.clip({a}, {low}, {high})", None),
    "pairwise.max": ("xp.maximum({a}, {b})", None),
    "pairwise.atan2": ("xp.arctan2({a}, {b})", None),
    "scalar.max": ("xp.maximum({a}, {value})", "{a}.clamp_min({value})"),
    "scalar.rdiv": ("{value} / {a}", None),
    "scalar.greaterthan": ("{a} > {value}", None),
    "reduce.max": ("{a}.max({over})", "{a}.amax({over})"),
    "reduce.var": ("{a}.var({over}, ddof={ddof})", "{a}.var({over}, correction={ddof})"),
    "reduce.std": ("{a}.std({over}, ddof={ddof})", "{a}.std({over}, correction={ddof})"),
    "reduce.norm1": ("abs({a}).sum({over})", "xp.linalg.vector_norm({a}, 1, {over})"),
    "reduce.norm2": ("xp.sqrt(dot({a}, {a}, axis={axis}))", "xp.linalg.vector_norm({a}, 2, {over})"),
    "reduce3.manhattan": ("abs({a} - {b}).sum({over})", "xp.linalg.vector_norm({a} - {b}, 1, {over})"),
    "reduce3.euclidean": ("xp.sqrt(dot(d := {a} - {b}, d, axis={axis}))", "xp.linalg.vector_norm({a} - {b}, 2, {over})"),
    "reduce3.cosinesimilarity": (
        "dot({a}, {b}, axis={axis}) / xp.sqrt(dot({a}, {a}, axis={axis}) * dot({b}, {b}, axis={axis}))",
        "xp.cosine_similarity({a}, {b}, {axis})",
    ),
    "index_reduce.imax": ("{a}.argmax({axis})", None),
    "index_reduce.imin": ("{a}.argmin({axis})", None),
    "all_pairs.manhattan": ("cityblock({a}, {b})", "xp.cdist({a}, {b}, p=1)"),
    "all_pairs.euclidean": (
        "xp.sqrt(xp.maximum(({a} * {a}).sum(1)[:, None] + ({b} * {b}).sum(1) - 2 * {a} @ {b}.T, 0))",
        "xp.cdist({a}, {b})",
    ),
    "concat": ("xp.concatenate([{a}, {b}], {axis})", None),
    "take": ("xp.take({a}, {b}, {axis})", "{a}.index_select({axis}, {b})"),
    "compress": ("{a}[{b}]", None),
    "scatter_add": ("scatter_add({a}, {b}, {c})", "{a}.index_add(0, {b}, {c})"),
    "sort": ("xp.sort({a}, axis={axis})", "{a}.sort({axis}).values"),
    "argsort": ("argsort({a}, {axis})", "{a}.argsort(dim={axis}, stable=True)"),
    "topk": ("topk({a}, {k})", "{a}.topk({k}).values"),
    "cumsum": ("xp.cumsum({a}, {axis})", None),
    "softmax": ("softmax({a}, axis={axis})", "{a}.softmax({axis})"),
    "matmul": ("{a} @ {b}", None),
    "special.igam": ("sp.gammainc({a}, {b})", None),
    "special.igami": ("sp.gammaincinv({a}, {b})", None),
    "special.lgamma": ("sp.gammaln({a})", None),
    "special.bessel_i0": ("sp.i0({a})", None),
    "special.log_bessel_i0": ("xp.log(sp.i0e({a})) + abs({a})", None),
}  # fmt: skip
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "gt": ">", "pow": "**"}


def spell(step: dict[str, Any], torch: bool) -> str:
    family, _, name = step["op"].partition(".")
    if step["op"] in SPELLINGS:
        usual, for_torch = SPELLINGS[step["op"]]
        template = for_torch if torch and for_torch else usual
    else:
        template = {
            "transform": f"xp.{name}({{a}})",
            "pairwise": f"{{a}} {INFIX.get(name)} {{b}}",
            "scalar": f"{{a}} {INFIX.get(name)} {{value}}",
            "broadcast": f"{{a}} {INFIX.get(name)} {{b}}{'[:, None]' * (step.get('axes') == [0])}",
            "reduce": f"{{a}}.{name}({{over}})",
        }[family]
    axes = step.get("axes") and tuple(step["axes"])
    keep = step.get("keepdims", False)
    fields = {
        "axis": axes and axes[0],
        **step,
        **{letter: f"v{i}" for letter, i in zip("abc", step["in"])},
        "over": f"dim={axes}, keepdim={keep}" if torch else f"axis={axes}, keepdims={keep}",
        "index": ",".join(
            ":".join("" if part is None else str(part) for part in parts) for parts in step.get("slices", [])
        ),
    }
    return template.format(**fields)


def median_seconds(call: Callable[[], Any], wait: Callable[[Any], Any], budget: float) -> float:
    """The median of five batches of back-to-back calls."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / calls

    batch(1)
    calls = min(5000, math.ceil(budget / 5 / batch(2)))
    return statistics.median(batch(calls) for _ in range(5))


class Peer:
    """NumPy with SciPy. The other peers override what differs."""

    torch = False

    def __init__(self, device: str) -> None:
        import scipy.spatial
        import scipy.special

        self.names = self.numpy_like(np, scipy.special)
        self.names["dot"] = np.vecdot
        self.names["cityblock"] = lambda a, b: scipy.spatial.distance.cdist(a, b, "cityblock")

    @staticmethod
    def numpy_like(xp: Any, special: Any) -> dict[str, Any]:
        def scatter_add(base: Any, index: Any, values: Any) -> Any:
            result = base.copy()
            xp.add.at(result, index, values)
            return result

        return {
            "xp": xp, "sp": special, "dtypes": DTYPES,
            "scatter_add": scatter_add, "softmax": special.softmax,
            "contiguous": lambda a: xp.ascontiguousarray(a),
            "dot": lambda a, b, axis: (a * b).sum(axis),
            "argsort": lambda a, axis: xp.argsort(a, axis=axis, kind="stable"),
            "topk": lambda a, k: xp.sort(xp.partition(a, -k, axis=-1)[..., -k:])[..., ::-1],
        }  # fmt: skip

    def upload(self, array: np.ndarray) -> Any:
        return array

    def download(self, result: Any) -> np.ndarray:
        return np.asarray(result)

    def wait(self, result: Any) -> None:
        pass

    def compile(self, function: Callable[..., Any]) -> Any:
        return function

    def run(self, program: Program, budget: float) -> tuple[np.ndarray, float, float]:
        """The result, the steady time of one evaluation, and the time of the first."""
        function = self.compile(self.function(program))
        inputs = [self.upload(array) for array in program.data.values()]
        start = time.perf_counter()
        self.wait(result := function(*inputs))
        first = time.perf_counter() - start
        steady = median_seconds(lambda: function(*inputs), self.wait, budget)
        return self.download(result), steady, first

    def function(self, program: Program) -> Any:
        """Python source for the program, freeing each temporary after its last use."""
        last_use = {i: at for at, step in enumerate(program.steps) for i in step["in"]}
        lines = [f"def f({', '.join(f'v{i}' for i in program.data)}):"]
        for at, step in enumerate(program.steps):
            if at not in program.data:
                lines.append(f"    v{at} = {spell(step, self.torch)}")
                lines += [f"    del v{i}" for i in set(step["in"]) if last_use[i] == at]
        lines.append(f"    return v{len(program.steps) - 1}")
        scope = dict(self.names)
        exec("\n".join(lines), scope)  # noqa: S102
        return scope["f"]


class CuPy(Peer):
    def __init__(self, device: str) -> None:
        import cupy
        import cupyx.scipy.special

        self.names = self.numpy_like(cupy, cupyx.scipy.special)

    def upload(self, array: np.ndarray) -> Any:
        return self.names["xp"].asarray(array)

    def download(self, result: Any) -> np.ndarray:
        return np.asarray(result.get())

    def wait(self, result: Any) -> None:
        self.names["xp"].cuda.runtime.deviceSynchronize()


class Jax(Peer):
    """Always under jax.jit, at full f32 precision."""

    def __init__(self, device: str) -> None:
        import jax
        import jax.numpy as jnp
        import jax.scipy.special

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        self.names = self.numpy_like(jnp, jax.scipy.special) | {
            "contiguous": lambda a: a,
            "argsort": lambda a, axis: jnp.argsort(a, axis=axis, stable=True),
            "topk": lambda a, k: jax.lax.top_k(a, k)[0],
            "scatter_add": lambda base, index, values: base.at[index].add(values),
            "cityblock": lambda a, b: abs(a[:, None] - b).sum(-1),
        }
        self.jax: Any = jax
        self.device = jax.devices(device)[0]

    def upload(self, array: np.ndarray) -> Any:
        return self.jax.device_put(array, self.device).block_until_ready()

    def wait(self, result: Any) -> None:
        self.jax.block_until_ready(result)

    def compile(self, function: Callable[..., Any]) -> Any:
        return self.jax.jit(function)


class Torch(Peer):
    torch = True

    def __init__(self, device: str) -> None:
        import torch

        dtypes = {name: getattr(torch, np.dtype(d).name) for name, d in DTYPES.items()}
        self.names = {"xp": torch, "sp": torch.special, "dtypes": dtypes}
        self.device = device

    def wait(self, result: Any) -> None:
        if self.device == "cuda":
            self.names["xp"].cuda.synchronize()

    def upload(self, array: np.ndarray) -> Any:
        torch = self.names["xp"]
        if array.dtype == DTYPES["bf16"]:
            return torch.tensor(array.view(np.int16), device=self.device).view(torch.bfloat16)
        return torch.tensor(array, device=self.device)

    def download(self, result: Any) -> np.ndarray:
        torch = self.names["xp"]
        if result.dtype == torch.bfloat16:
            return np.asarray(result.view(torch.int16).cpu().numpy().view(DTYPES["bf16"]))
        return np.asarray(result.cpu().numpy())


class TorchCompile(Torch):
    def compile(self, function: Callable[..., Any]) -> Any:
        self.names["xp"].compiler.reset()
        return self.names["xp"].compile(function, dynamic=False)


PEERS = {"numpy": Peer, "cupy": CuPy, "jax": Jax, "torch": Torch, "inductor": TorchCompile}
