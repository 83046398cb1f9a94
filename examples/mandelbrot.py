"""Draws the Mandelbrot set, on the GPU if there is one: python examples/mandelbrot.py [picture.png]"""

import math
import struct
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kernlet import cuda

WIDTH, HEIGHT, MAX_STEPS = 1920, 1280, 500


@cuda.jit(device=True)
def compute_escape_time(c: complex) -> float:
    """The smoothed number of iterations until the orbit of c diverges; 0 if it stays bounded."""
    z = 0j
    for step in range(MAX_STEPS):
        z = z * z + c
        squared_modulus = z.real * z.real + z.imag * z.imag
        if squared_modulus > 256:
            return step + 3 - math.log2(math.log(squared_modulus))
    return 0.0


@cuda.jit
def draw(image: Any) -> None:
    x, y = cuda.grid(2)
    height, width, _ = image.shape
    if x < width and y < height:
        steps = compute_escape_time(complex(x - 0.72 * width, y - 0.5 * height) * (3.4 / width))
        for channel in range(3):
            image[y, x, channel] = 127.5 - 127.5 * math.cos(math.sqrt(steps) * (0.35 + 0.12 * channel))


def save_png(path: Path, image: Any) -> None:
    def make_chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", image.shape[1], image.shape[0], 8, 2, 0, 0, 0)  # 8 bits each of red, green, blue.
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + make_chunk(b"IHDR" + header) + make_chunk(b"IDAT" + rows) + make_chunk(b"IEND")
    )


def main() -> None:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.png")
    image = cuda.device_array((HEIGHT, WIDTH, 3), np.uint8)
    print("Device:", cuda.get_current_device().name)
    for label in ("Compiled and drew", "Drew again"):
        start = time.perf_counter()
        draw[(WIDTH // 16, HEIGHT // 16), (16, 16)](image)
        cuda.synchronize()
        print(f"{label} {WIDTH} x {HEIGHT} pixels in {(time.perf_counter() - start) * 1e3:.1f} ms")
    save_png(path, image.copy_to_host())
    print("Saved", path)


if __name__ == "__main__":
    main()
