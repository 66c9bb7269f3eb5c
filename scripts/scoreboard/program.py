"""A tiny array program, and the client that hands it to the library's runner."""

from __future__ import annotations

import contextlib
import json
import select
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

DTYPES = {
    "bool": np.bool_, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "f32": np.float32, "f64": np.float64,
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64,
}  # fmt: skip
PATIENCE = 300  # seconds for one answer
_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


def dtype_name(array: np.ndarray) -> str:
    return _NAMES[array.dtype]


@dataclass
class Program:
    """Steps in order. Step i defines value i, and the last value is the result."""

    steps: list[dict[str, Any]] = field(default_factory=list)
    data: dict[int, np.ndarray] = field(default_factory=dict)

    def input(self, array: np.ndarray) -> int:
        value = self.op("input", dtype=dtype_name(array), shape=list(array.shape))
        self.data[value] = array
        return value

    def op(self, name: str, /, *operands: int, **arguments: Any) -> int:
        self.steps.append({"op": name, "in": list(operands), **arguments})
        return len(self.steps) - 1


class Refused(Exception):
    """The program is invalid, and whoever ran it said so."""


class Crashed(Exception):
    """The runner died, hung or broke the protocol."""


class Runner:
    """The library behind the protocol of examples/runner. Restarts after a crash."""

    def __init__(self, command: str) -> None:
        self.command = shlex.split(command)
        self.folder = tempfile.TemporaryDirectory(prefix="scoreboard-")
        self.process: subprocess.Popen[str] | None = None

    def run(
        self, program: Program, device: str, *, fused: bool = False, seconds: float = 0
    ) -> tuple[np.ndarray, float | None]:
        """The result and, if `seconds` > 0, the time of one evaluation."""
        folder = Path(self.folder.name)
        steps = [dict(step) for step in program.steps]
        for value, array in program.data.items():
            steps[value]["file"] = str(folder / f"{value}.bin")
            Path(steps[value]["file"]).write_bytes(array.tobytes())
        output = folder / "result.bin"
        output.unlink(missing_ok=True)
        reply = self._ask(
            {"device": device, "fused": fused, "seconds": seconds,
             "steps": steps, "output": str(output)}
        )  # fmt: skip
        if "error" in reply:
            raise Refused(reply["error"])
        try:
            result = np.fromfile(output, DTYPES[reply["dtype"]]).reshape(reply["shape"])
        except (OSError, KeyError, ValueError) as error:
            raise Crashed(f"the output file does not match the answer {reply}: {error}") from error
        if result.dtype == np.bool_ and np.any(result.view(np.uint8) > 1):
            raise Crashed("the output holds a bool that is neither 0 nor 1")
        return result, reply.get("seconds")

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if self.process is None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, text=True)
        assert self.process.stdin and self.process.stdout
        try:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            line = self.process.stdout.readline() if ready else None
        except BrokenPipeError:
            line = ""
        with contextlib.suppress(ValueError):
            if line and isinstance(reply := json.loads(line), dict):
                return reply
        process, self.process = self.process, None
        if line == "":
            raise Crashed(f"the runner exited with status {process.wait()}")
        process.kill()
        process.wait()
        raise Crashed(f"the runner printed {line!r:.80}" if line else f"no answer in {PATIENCE} s")
