"""Reconstructs an image from its X-ray projections, by iterations that are recorded once as a graph."""

import math

import numpy as np

from kernlet import cuda, guvectorize, vectorize


@cuda.jit(device=True)
def find_detectors(row, column, image, angle, width):
    """The two detector cells that a pixel projects onto, each with its weight."""
    y, x = row - image.shape[0] / 2, column - image.shape[1] / 2
    position = x * math.cos(angle) + y * math.sin(angle) + width / 2
    cell, weight = divmod(position, 1)
    return (int(cell), 1 - weight), (int(cell) + 1, weight)


@cuda.jit
def project(image, angles, projections):
    column, row, view = cuda.grid(3)
    if row < image.shape[0] and column < image.shape[1]:
        for cell, weight in find_detectors(row, column, image, angles[view], projections.shape[1]):
            cuda.atomic.add(projections, (view, cell), weight * image[row, column])


@cuda.jit
def correct_image(image, angles, errors):
    column, row = cuda.grid(2)
    if row < image.shape[0] and column < image.shape[1]:
        change = 0.0
        for angle, view in zip(angles, errors):
            for cell, weight in find_detectors(row, column, image, angle, len(view)):
                change += weight * view[cell]
        image[row, column] = max(image[row, column] + 1.5 * change / (len(angles) * len(image)), 0)


@vectorize(target="cuda")
def subtract(a, b):
    return a - b


@guvectorize(["float32[:], float32[:], float32[:]"], "(n),(n)->()", target="cuda")
def squared_distance(a, b, out):
    out[0] = 0
    for x, y in zip(a, b):
        out[0] += (x - y) ** 2


if __name__ == "__main__":
    y, x = np.mgrid[-1:1:60j, -1:1:60j]
    truth = np.float32((x**2 + y**2 < 0.7) + 0.5 * (np.hypot(x - 0.3, y) < 0.2))
    angles = cuda.to_device(np.linspace(0, np.pi, 48, endpoint=False))
    measured, projections = (cuda.to_device(np.zeros((48, 96), np.float32)) for _ in range(2))
    image, tiles = cuda.to_device(np.zeros_like(truth)), (4, 4)
    project[(*tiles, 48), (16, 16)](cuda.to_device(truth), angles, measured)

    with cuda.graph() as iteration:
        projections[:] = 0
        project[(*tiles, 48), (16, 16)](image, angles, projections)
        correct_image[tiles, (16, 16)](image, angles, subtract(measured, projections))
    for _ in range(100):
        iteration.launch()

    error = math.sqrt(cuda.reduce(lambda a, b: a + b)(squared_distance(image, truth)) / truth.size)
    assert error < 0.06 and np.isclose(error, np.sqrt(np.mean((image.copy_to_host() - truth) ** 2)))
    print(f"The root mean square error is {error:.3f}")
