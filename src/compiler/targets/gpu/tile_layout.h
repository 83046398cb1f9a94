/* The layout in shared memory of the elements that a whole block accesses with one AccessGroup.
 *
 * An element's index is a vector of bits: some are bits of threadIdx.x, and the others select one of a thread's
 * accesses. Each bit adds a constant to the global address, and another to the shared one. To copy the tile, the
 * threads take the bits in the order of their global strides, so the copy coalesces whatever the kernel's pattern. */
#pragma once

#include "compiler/ir/builder.h"

enum { MAX_THREAD_BITS = 10, MAX_ACCESS_BITS = 8, MAX_TILE_BITS = MAX_THREAD_BITS + MAX_ACCESS_BITS };

typedef struct TileShape { /* Strides are in bytes of global memory. */
    int element_size;
    int alignment; /* Of the tile's first element. */
    int thread_bit_count, access_bit_count;
    int64_t thread_strides[MAX_THREAD_BITS]; /* 0 where threads share the elements. */
    int64_t access_strides[MAX_ACCESS_BITS];
} TileShape;

/* The strides of a thread's bits and of its accesses' bits, for one side of one role. */
typedef struct BitStrides {
    int64_t thread[MAX_THREAD_BITS], access[MAX_TILE_BITS];
} BitStrides;

typedef struct TileLayout {
    int size;           /* In bytes. */
    int copy_bit_count; /* Each thread copies 2 to this power elements. */
    BitStrides use;     /* Into shared memory, for the kernel's own accesses. */
    BitStrides copy_shared, copy_global;
} TileLayout;

/* Sets `access_strides`, if the sorted `offsets` are all the sums of a few strides. */
bool find_access_strides(TileShape *shape, const int64_t *offsets, int count);
/* Whether staging would save bandwidth, through reuse in a loop or through coalescing. */
bool benefits_from_staging(const TileShape *shape, bool is_store, bool is_in_loop);
/* `shape` must benefit from staging. */
TileLayout lay_out_tile(const TileShape *shape);

/* The sum of the strides of the bits that are set in `index`. */
int64_t sum_strides(const int64_t *strides, int index);
/* The same for threadIdx.x, as an i64 that counts units of `unit` bytes. */
Node *build_thread_offset(Builder *b, const int64_t *strides, int bit_count, int unit);
