"""Finds the smallest nonce for which the SHA-256 hash of a message and the nonce begins with `zero_bits` zero bits."""

import hashlib
import math

import numpy as np

from kernlet import cuda, uint32

PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
ROUND_KEYS = np.array([int(math.cbrt(p) % 1 * 2**32) for p in PRIMES], np.uint32)
INITIAL_HASH = tuple(np.uint32(int(math.sqrt(p) % 1 * 2**32)) for p in PRIMES[:8])
NOT_FOUND = 2**32 - 1


@cuda.jit("uint32(uint32, int32)", device=True)
def rotate_right(x, n):
    return x >> n | x << 32 - n


@cuda.jit(device=True)
def hash_first_word(w):
    for t in range(16, 64):
        x, y = w[t - 15], w[t - 2]
        w[t] = (
            w[t - 16]
            + w[t - 7]
            + (rotate_right(x, 7) ^ rotate_right(x, 18) ^ x >> 3)
            + (rotate_right(y, 17) ^ rotate_right(y, 19) ^ y >> 10)
        )
    a, b, c, d, e, f, g, h = INITIAL_HASH
    for key, word in zip(ROUND_KEYS, w):
        left = h + (rotate_right(e, 6) ^ rotate_right(e, 11) ^ rotate_right(e, 25)) + (e & f ^ ~e & g) + key + word
        right = (rotate_right(a, 2) ^ rotate_right(a, 13) ^ rotate_right(a, 22)) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = uint32(left + right), a, b, c, uint32(d + left), e, f, g
    return uint32(a + INITIAL_HASH[0])


@cuda.jit
def search_nonces(block, first, zero_bits, best):
    nonce = first + cuda.grid(1)
    w = cuda.local.array(64, uint32)
    w[:16] = block
    w[8] = nonce
    if cuda.clz(hash_first_word(w)) >= zero_bits:
        cuda.atomic.min(best, 0, nonce)


def find_nonce(message: bytes, zero_bits: int, batch_size: int = 1 << 16) -> int:
    padded = message + bytes(4) + b"\x80" + (36 * 8).to_bytes(27)
    block = cuda.to_device(np.frombuffer(padded, ">u4").astype(np.uint32))
    best = cuda.to_device(np.array([NOT_FOUND], np.uint32))
    for first in range(0, NOT_FOUND, batch_size):
        search_nonces.forall(batch_size)(block, first, zero_bits, best)
        if best[0] != NOT_FOUND:
            break
    return int(best[0])


if __name__ == "__main__":
    message = b"Kernels in Python, at full speed"
    nonce = find_nonce(message, 18)
    digests = [hashlib.sha256(message + n.to_bytes(4)).digest() for n in range(nonce + 1)]
    assert [int.from_bytes(digest) >> 256 - 18 for digest in digests].index(0) == nonce
    print(nonce, digests[-1].hex())
