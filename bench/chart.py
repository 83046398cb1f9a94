"""Draws the README's chart from a run on a GPU.

python bench/run.py --json times.json
python bench/chart.py times.json "one H100" > docs/speed.svg
"""

import argparse
import html
import json
import math
import statistics
from pathlib import Path

from harness import Times, format_seconds

PEER = "numba-cuda"
# Each bar is the geometric mean of the rows whose names have this prefix.
BARS = {
    "Run 50 ordinary kernels": "kernels/",
    "Compile a kernel": "compile/launch/",
    "Copy 1 GiB to the GPU": "memory/copy/1GiB-to-device",
    "Launch a kernel": "launch/3-arrays",
    "Launch with torch tensors": "launch/3-torch-tensors",
    "Allocate and free": "memory/allocate-4KiB",
    "Ufunc on 1,024 elements": "ufunc/1K",
    "Sum 1 GiB": "reduce/256M",
    "Run a short script, cached": "start/script-cached",
    "STUMPY, unmodified": "stumpy/",
}
WIDTH, LEFT_MARGIN, DECADE_WIDTH, TOP_MARGIN, BAR_SPACING = 800, 200, 190, 40, 26


def compute_mean_times(results: dict[str, Times], prefix: str) -> tuple[float, float]:
    rows = [times for name, times in results.items() if name.startswith(prefix) and PEER in times]
    if not rows:
        raise SystemExit(f"the run has no row {prefix} with a time for {PEER}")
    kernlet_time, peer_time = (statistics.geometric_mean(times[name] for times in rows) for name in ("kernlet", PEER))
    return kernlet_time, peer_time


def format_text_element(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{html.escape(content)}</text>'


def draw_chart(results: dict[str, Times], hardware: str) -> str:
    bars = [(label, *compute_mean_times(results, prefix)) for label, prefix in BARS.items()]
    bars.sort(key=lambda bar: bar[2] / bar[1])
    bottom = TOP_MARGIN + BAR_SPACING * len(bars)
    parts = [format_text_element(LEFT_MARGIN, 22, f"Kernlet's speed as a multiple of {PEER}'s, on {hardware}")]
    for power in range(3):
        x = LEFT_MARGIN + DECADE_WIDTH * power
        parts += [
            f'<path d="M{x} {TOP_MARGIN - 4}V{bottom}" stroke="#e4e4e4"/>',
            format_text_element(x, bottom + 16, f"{10**power}x", "middle"),
        ]
    for index, (label, kernlet_time, peer_time) in enumerate(bars):
        y, end = TOP_MARGIN + BAR_SPACING * index, LEFT_MARGIN + DECADE_WIDTH * math.log10(peer_time / kernlet_time)
        times = " for ".join(format_seconds(float(f"{time:.2g}")) for time in (kernlet_time, peer_time))
        parts += [
            format_text_element(LEFT_MARGIN - 8, y + 14, label, "end"),
            f'<path d="M{LEFT_MARGIN} {y}H{end:.0f}v18H{LEFT_MARGIN}z" fill="#2f6fb0"/>',
            format_text_element(
                max(end, LEFT_MARGIN) + 6, y + 14, f"{float(f'{peer_time / kernlet_time:.2g}'):g}x ({times})"
            ),
        ]
    header = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 26}" font-family="sans-serif"'
    return "\n".join([f'{header} font-size="13">', '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("times", type=Path, help="the file that run.py --json wrote")
    parser.add_argument("hardware", help="what it ran on, for the title")
    options = parser.parse_args()
    print(draw_chart(json.loads(options.times.read_text()), options.hardware))
