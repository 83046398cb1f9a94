"""Kernels that use array expressions, each beside the same computation written out in scalars."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from harness import (
    Times,
    assert_results_match,
    is_using_gpu,
    register_mean,
    register_row,
    require_within,
    time_interleaved,
    warm_up,
)

from kernlet import cuda, float32

BLOCK_SIZE = 128
STEP_COUNT = 64


def sum_forces(out: Any, x: Any, others: Any) -> None:
    i = cuda.grid(1)
    force = np.zeros(3, float32)
    for j in range(others.shape[0]):
        delta = others[j] - x[i]
        distance_squared = (delta * delta).sum() + float32(0.01)
        if distance_squared < float32(4):
            force += delta * (float32(1) / (distance_squared * math.sqrt(distance_squared)))
    out[i] = force


def sum_forces_in_scalars(out: Any, x: Any, others: Any) -> None:
    i = cuda.grid(1)
    fx = fy = fz = float32(0)
    for j in range(others.shape[0]):
        dx, dy, dz = others[j, 0] - x[i, 0], others[j, 1] - x[i, 1], others[j, 2] - x[i, 2]
        distance_squared = dx * dx + dy * dy + dz * dz + float32(0.01)
        if distance_squared < float32(4):
            scale = float32(1) / (distance_squared * math.sqrt(distance_squared))
            fx, fy, fz = fx + dx * scale, fy + dy * scale, fz + dz * scale
    out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz


def scale_rows(out: Any, a: Any, bias: Any) -> None:
    i = cuda.grid(1)
    out[i] = a[i] * 0.5 + bias


def scale_rows_in_scalars(out: Any, a: Any, bias: Any) -> None:
    i = cuda.grid(1)
    for k in range(a.shape[1]):
        out[i, k] = a[i, k] * float32(0.5) + bias[k]


def find_nearest(out: Any, a: Any, centres: Any) -> None:
    i, best = cuda.grid(1), float32(np.inf)
    for j in range(centres.shape[0]):
        best = min(best, ((a[i] - centres[j]) ** 2).sum())
    out[i] = best


def find_nearest_in_scalars(out: Any, a: Any, centres: Any) -> None:
    i, best = cuda.grid(1), float32(np.inf)
    for j in range(centres.shape[0]):
        total = float32(0)
        for k in range(a.shape[1]):
            total += (a[i, k] - centres[j, k]) ** 2
        best = min(best, total)
    out[i] = best


def rotate_points(out: Any, x: Any, m: Any) -> None:
    i = cuda.grid(1)
    point = x[i]
    for _ in range(STEP_COUNT):
        point = m @ point
        point = point / np.linalg.norm(point)
    out[i] = point


def rotate_points_in_scalars(out: Any, x: Any, m: Any) -> None:
    i = cuda.grid(1)
    a, b, c = x[i, 0], x[i, 1], x[i, 2]
    for _ in range(STEP_COUNT):
        a, b, c = (
            m[0, 0] * a + m[0, 1] * b + m[0, 2] * c,
            m[1, 0] * a + m[1, 1] * b + m[1, 2] * c,
            m[2, 0] * a + m[2, 1] * b + m[2, 2] * c,
        )
        norm = math.sqrt(a * a + b * b + c * c)
        a, b, c = a / norm, b / norm, c / norm
    out[i, 0], out[i, 1], out[i, 2] = a, b, c


def compute_normals(out: Any, corners: Any) -> None:
    i = cuda.grid(1)
    out[i] = np.cross(corners[i, 1] - corners[i, 0], corners[i, 2] - corners[i, 0])


def compute_normals_in_scalars(out: Any, corners: Any) -> None:
    i = cuda.grid(1)
    x, y, z = corners[i, 0, 0], corners[i, 0, 1], corners[i, 0, 2]
    ux, uy, uz = corners[i, 1, 0] - x, corners[i, 1, 1] - y, corners[i, 1, 2] - z
    vx, vy, vz = corners[i, 2, 0] - x, corners[i, 2, 1] - y, corners[i, 2, 2] - z
    out[i, 0], out[i, 1], out[i, 2] = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


def solve_systems(out: Any, m: Any, v: Any) -> None:
    i = cuda.grid(1)
    out[i] = np.linalg.solve(m[i] + 4 * np.eye(3, dtype=float32), v[i])


def solve_systems_in_scalars(out: Any, m: Any, v: Any) -> None:
    i, four = cuda.grid(1), float32(4)
    p = m[i, 0, 0] + four, m[i, 0, 1], m[i, 0, 2], v[i, 0]
    q = m[i, 1, 0], m[i, 1, 1] + four, m[i, 1, 2], v[i, 1]
    r = m[i, 2, 0], m[i, 2, 1], m[i, 2, 2] + four, v[i, 2]
    if abs(q[0]) > abs(p[0]):
        p, q = q, p
    if abs(r[0]) > abs(p[0]):
        p, r = r, p
    f, g = q[0] / p[0], r[0] / p[0]
    s = q[1] - f * p[1], q[2] - f * p[2], q[3] - f * p[3]
    t = r[1] - g * p[1], r[2] - g * p[2], r[3] - g * p[3]
    if abs(t[0]) > abs(s[0]):
        s, t = t, s
    h = t[0] / s[0]
    last_pivot = t[1] - h * s[1]
    if p[0] == 0 or s[0] == 0 or last_pivot == 0:
        raise ValueError("Singular matrix")
    z = (t[2] - h * s[2]) / last_pivot
    y = (s[2] - s[1] * z) / s[0]
    out[i, 0], out[i, 1], out[i, 2] = (p[3] - p[1] * y - p[2] * z) / p[0], y, z


def filter_medians(out: Any, signal: Any) -> None:
    i = cuda.grid(1)
    if i + 5 <= signal.size:
        out[i] = np.median(signal[i : i + 5])


def filter_medians_in_scalars(out: Any, signal: Any) -> None:
    def order(x: Any, y: Any) -> Any:
        return (y, x) if x > y or math.isnan(x) else (x, y)

    i = cuda.grid(1)
    if i + 5 <= signal.size:
        (a, b), (c, d) = order(signal[i], signal[i + 1]), order(signal[i + 2], signal[i + 3])
        (a, c), (b, d) = order(a, c), order(b, d)
        (b, c), (a, e) = order(b, c), order(a, signal[i + 4])
        c, e = order(c, e)
        (b, c), (d, e) = order(b, c), order(d, e)
        out[i] = e if math.isnan(e) else c


@dataclass(frozen=True)
class KernelPair:
    with_arrays: Callable[..., None]
    with_scalars: Callable[..., None]
    shapes: tuple[tuple[int | None, ...], ...]  # Of the float32 arguments, output first. None is the thread count.


PAIRS = {
    "forces": KernelPair(sum_forces, sum_forces_in_scalars, ((None, 3), (None, 3), (256, 3))),
    "short-rows": KernelPair(scale_rows, scale_rows_in_scalars, ((None, 4), (None, 4), (4,))),
    "long-rows": KernelPair(scale_rows, scale_rows_in_scalars, ((None, 24), (None, 24), (24,))),
    "short-distances": KernelPair(find_nearest, find_nearest_in_scalars, ((None,), (None, 8), (64, 8))),
    "long-distances": KernelPair(find_nearest, find_nearest_in_scalars, ((None,), (None, 24), (32, 24))),
    "matrix-vector": KernelPair(rotate_points, rotate_points_in_scalars, ((None, 3), (None, 3), (3, 3))),
    "cross": KernelPair(compute_normals, compute_normals_in_scalars, ((None, 3), (None, 3, 3))),
    "solve": KernelPair(solve_systems, solve_systems_in_scalars, ((None, 3), (None, 3, 3), (None, 3))),
    "median": KernelPair(filter_medians, filter_medians_in_scalars, ((None,), (None,))),
}


def time_pair(pair: KernelPair) -> Times:
    thread_count, rng = 1 << (20 if is_using_gpu() else 14), np.random.default_rng(0)
    output_shape, *shapes = ([extent or thread_count for extent in shape] for shape in pair.shapes)
    inputs = [cuda.to_device(rng.random(shape, np.float32)) for shape in shapes]
    functions = {"kernlet": pair.with_arrays, "scalars": pair.with_scalars}
    outputs = {name: cuda.to_device(np.zeros(output_shape, np.float32)) for name in functions}
    launches: dict[str, Callable[[], object]] = {
        name: functools.partial(cuda.jit(function)[thread_count // BLOCK_SIZE, BLOCK_SIZE], outputs[name], *inputs)
        for name, function in functions.items()
    }
    for launch in launches.values():
        launch()
        warm_up(launch, cuda.synchronize)
    assert_results_match({name: output.copy_to_host() for name, output in outputs.items()}, 1e-4)
    return time_interleaved(launches, cuda.synchronize)


for name, pair in PAIRS.items():
    register_row(f"expressions/{name}", require_within("scalars", 5))(functools.partial(time_pair, pair))
register_mean("expressions", require_within("scalars", 2))
