/* Starting states for parallel xoroshiro128+ generators. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct RandomState {
    uint64_t s0, s1;
} RandomState;

/* `states[i]` is the state of `seed`, advanced by 2^64 * (`first` + i) steps. Thread-safe. */
void xoroshiro_fill(RandomState *states, size_t count, uint64_t seed, uint64_t first);
