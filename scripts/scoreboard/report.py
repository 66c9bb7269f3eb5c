"""Turns the rows of `run.py --json` into the tables and the chart of docs/performance.md.

Usage: python scripts/scoreboard/report.py CHART.svg CPU=cpu.json GPU=gpu.json
"""

from __future__ import annotations

import json
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from run import Row

SIZES = ("small", "medium", "large")
SUITES = ("ops", "toolkit", "fused", "special")


def ratio(row: Row, peer: str | None = None) -> float:
    """A peer's time over ours, by default the best peer's."""
    if row.ours is None:
        sys.exit(f"{row.name} did not run: {row.fault}")
    return (row.peers[peer] if peer else row.best) / row.ours


def print_means(device: str, rows: list[Row]) -> None:
    peers = sorted({peer for row in rows for peer in row.peers})
    print(f"| {device} | cases | best peer | {' | '.join(SIZES)} | {' | '.join(peers)} |")
    print("| --- " * (3 + len(SIZES) + len(peers)) + "|")
    for suite in (*SUITES, "all"):
        own = [row for row in rows if suite in (row.suite, "all")]
        columns = [[ratio(row) for row in own]]
        columns += [[ratio(row) for row in own if row.size == size] for size in SIZES]
        columns += [[ratio(row, peer) for row in own if peer in row.peers] for peer in peers]
        means = (f"{statistics.geometric_mean(column):.1f}" if column else "" for column in columns)
        print(f"| {suite} | {len(own)} | {' | '.join(means)} |")
    print()


def print_losses(runs: dict[str, list[Row]]) -> None:
    print("| device | case | size | nd4rs | peer |\n| --- | --- | --- | --- | --- |")
    for device, rows in runs.items():
        for row in sorted((row for row in rows if row.slower), key=ratio):
            peer = min(row.peers, key=row.peers.__getitem__)
            print(
                f"| {device} | {row.name} | {row.size} | {row.best / ratio(row) * 1e6:,.1f} | {peer} {row.best * 1e6:,.1f} |"
            )


def draw(path: str, runs: dict[str, list[Row]]) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(runs), figsize=(4.5 * len(runs), 3.2), sharey=True, squeeze=False)
    for panel, (device, rows) in zip(panels[0], runs.items()):
        for size in SIZES:
            ratios = sorted(ratio(row) for row in rows if row.size == size)
            panel.plot(range(1, len(ratios) + 1), ratios, label=size)
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set(title=device, xlabel="cases, worst first", yscale="log")
        panel.set_yticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
        panel.grid(axis="y", alpha=0.3)
    panels[0][0].set_ylabel("best peer's time over ours")
    panels[0][0].legend(frameon=False)
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None})


def main() -> None:
    if len(sys.argv) < 3 or not all("=" in argument for argument in sys.argv[2:]):
        sys.exit(__doc__)
    files = dict(argument.split("=", 1) for argument in sys.argv[2:])
    runs = {device: [Row(**row) for row in json.loads(Path(file).read_text())] for device, file in files.items()}
    for device, rows in runs.items():
        print_means(device, rows)
    print_losses(runs)
    draw(sys.argv[1], runs)


if __name__ == "__main__":
    main()
