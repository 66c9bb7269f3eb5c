"""The scoreboard: times the library beside its peers, in one run, worst gap first.

A case's goal is half the time of its best peer, or 90% of copy bandwidth where memory rules that out. Large matrix
products only have to draw level. It exits with 0 if no case is over 5% slower than a peer three times running, and the
geometric mean reaches that of the goals.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import re
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from cases import CASES, Builder, Case
from peers import PEERS, Peer, median_seconds
from program import Crashed, Refused, Runner

SIZES = {
    "cpu": {"small": 2**10, "medium": 2**18, "large": 2**24},
    "cuda": {"small": 2**12, "medium": 2**20, "large": 2**26},
}
DEFAULT_PEERS = {"cpu": "numpy,torch,jax", "cuda": "cupy,torch,jax"}
SHARE_OF_LIMIT = 0.9
NOISE = 1.05
TRIES = 3  # a case counts as slower than a peer only if it is so this many times running


@dataclass
class Row:
    suite: str
    name: str
    size: str
    peers: dict[str, float]
    first_calls: dict[str, float]
    floor: float
    vendor_bound: bool
    ours: float | None = None
    fault: str | None = None

    @property
    def best(self) -> float:
        return min(self.peers.values())

    @property
    def goal(self) -> float:
        """Half the best peer's time, unless memory bandwidth rules that out."""
        if self.vendor_bound:
            return self.best
        return min(self.best, max(self.best / 2, self.floor / SHARE_OF_LIMIT))

    @property
    def slower(self) -> bool:
        return self.ours is not None and self.ours > self.best * NOISE

    @property
    def gap(self) -> float:
        return (self.ours or float("inf")) / self.goal


def keep_freed_memory() -> None:
    """Let the peers reuse large buffers, so that page faults do not flatter the library."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def copy_bandwidth(device: str, elements: int) -> float:
    """Bytes read plus written per second by a plain copy of that many f32."""
    import torch

    source = torch.rand(elements, device=device)
    target = torch.empty_like(source)
    wait = (lambda _: torch.cuda.synchronize()) if device == "cuda" else (lambda _: None)
    return 8 * elements / median_seconds(lambda: target.copy_(source), wait, 0.5)


def agree(got: np.ndarray, want: np.ndarray) -> bool:
    """A coarse check that both did the same work. The tests judge accuracy."""
    if got.shape != want.shape:
        return False
    stride = max(1, got.size // 100_003)
    a, b = (x.reshape(-1)[::stride].astype(np.float64) for x in (got, want))
    return bool(np.isclose(a, b, rtol=2e-2, atol=2e-2 * np.abs(b).mean()).mean() >= 0.999)


def measure(
    case: Case,
    size: str,
    peers: dict[str, Peer],
    runner: Runner | None,
    bandwidth: float,
    options: argparse.Namespace,
) -> Row:
    program = Builder(SIZES[options.device][size], options.seed)
    case.build(program)
    row = Row(case.suite, case.name, size, {}, {}, 0.0, case.vendor_bound)
    results = {}
    for name, peer in peers.items():
        try:
            results[name], row.peers[name], row.first_calls[name] = peer.run(program, options.seconds)
        except Exception as error:  # noqa: BLE001 - a peer may lack the op or the dtype
            print(f"  {name} cannot run {case.name}: {error!r:.80}", file=sys.stderr)
    if not results:
        return row
    if size == "large":
        moved = sum(a.nbytes for a in program.data.values()) + min(r.nbytes for r in results.values())
        row.floor = moved / bandwidth
    if runner:
        try:
            got, seconds = runner.run(program, options.device, fused=case.suite == "fused", seconds=options.seconds)
            if any(agree(got, want) for want in results.values()):
                row.ours = seconds
            else:
                row.fault = "wrong result"
        except (Refused, Crashed) as error:
            row.fault = str(error)[:60]
    return row


def report(rows: list[Row], timed_ours: bool) -> bool:
    print(f"{'case':38}{'size':7}{'ours us':>10}{'goal us':>10}{'floor us':>10}  peers us")
    for row in sorted(rows, key=lambda row: -row.gap):
        peers = " ".join(f"{n} {t * 1e6:.1f}" for n, t in sorted(row.peers.items(), key=lambda p: p[1]))
        times = "".join(f"{t * 1e6:10.1f}" if t else f"{'-':>10}" for t in (row.ours, row.goal, row.floor))
        print(f"{row.name:38}{row.size:7}{times}  {peers} {row.fault or ''}")
    at_goal = statistics.geometric_mean(row.best / row.goal for row in rows)
    print(f"meeting every goal would be {at_goal:.2f}x the best peer of each case")
    if not timed_ours:
        return True
    ran = [row for row in rows if row.ours]
    ratio = statistics.geometric_mean(row.best / row.ours for row in ran if row.ours) if ran else 0
    slower = sum(row.slower for row in ran)
    met = sum(row.gap <= NOISE for row in rows)
    print(
        f"{ratio:.2f}x the best peer (geometric mean); {met} of {len(rows)} goals met; "
        f"{slower} slower than a peer; {len(rows) - len(ran)} did not run"
    )
    return len(ran) == len(rows) and slower == 0 and ratio * NOISE >= at_goal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", help="command of the library's runner; omit to time peers only")
    parser.add_argument("--device", choices=SIZES, default="cpu")
    parser.add_argument("--suite", default="ops,toolkit,fused,special")
    parser.add_argument("--size", default="small,medium,large")
    parser.add_argument("--only", default="", help="regular expression on the case name")
    parser.add_argument("--peers", help=f"from {', '.join(PEERS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.05, help="timing budget per contestant")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()

    if options.device == "cpu":
        keep_freed_memory()
    names = (options.peers or DEFAULT_PEERS[options.device]).split(",")
    peers = {name: PEERS[name](options.device) for name in names}
    runner = Runner(options.runner) if options.runner else None
    bandwidth = copy_bandwidth(options.device, SIZES[options.device]["large"])
    print(f"copy bandwidth {bandwidth / 1e9:.0f} GB/s")
    rows = []
    for case in CASES:
        if case.suite in options.suite.split(",") and re.search(options.only, case.name):
            for size in options.size.split(","):
                for _ in range(TRIES):
                    row = measure(case, size, peers, runner, bandwidth, options)
                    if not row.slower:
                        break
                if row.peers:
                    rows.append(row)
            if options.json:
                options.json.write_text(json.dumps([asdict(row) for row in rows]))
    if not rows:
        parser.error("no case ran")
    return 0 if report(rows, runner is not None) else 1


if __name__ == "__main__":
    sys.exit(main())
