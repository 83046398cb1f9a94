/* The instructions that only a GPU has. Each is inline PTX there. On the CPU, which uses them only to test the GPU's
 * code, each calls its emulation in prelude/cpu/matrix_instructions.h.
 *
 * Each `offset` and `barrier` is a u32 offset from TileLowering.memory. */
#pragma once

#include "abi/tensor_maps.h"
#include "compiler/tiles/context.h"

/* On the CPU, raises unless `address` is a multiple of `size`, where a GPU would crash. */
void check_emulated_alignment(TileLowering *l, Node *address, int size);
/* The word of two 16-bit floats that were each just converted from float32, if one instruction gives it; or NULL. */
Node *try_convert_pair(TileLowering *l, Node *const *elements);
/* For a GPU only. */
void prefetch_sector(TileLowering *l, Node *address);
/* Must precede the other instructions of a block. */
void reset_emulation(TileLowering *l);

/* With these two, ptxas can tell that an operand is the same in a whole warp, and keeps it in a uniform register. */

/* The rank of the warp's first thread. */
Node *build_warp_rank(TileLowering *l);
/* True in one lane of the first warp, which must run it as a whole. */
Node *elect_lane(TileLowering *l);

/* ---- cp.async ---- */

/* Copies `size` bytes, a u32 of at most VECTOR_SIZE, and fills the rest of the vector with zeros. */
void build_async_copy(TileLowering *l, Node *offset, Node *source, Node *size);
void commit_async_copies(TileLowering *l);
/* Waits for this thread's copies, except those of the newest `pending_count` groups. */
void wait_for_async_copies(TileLowering *l, int pending_count);
/* Orders this thread's earlier accesses to shared memory before those of wgmma and TMA, if the kernel may use them. */
void build_async_proxy_fence(TileLowering *l);

/* ---- mma.sync ---- */

/* For each of `offsets`, loads four matrices of 8 rows of 16 bytes. Each lane gives the offset of one row, and gets a
 * word of each matrix. */
Node **load_matrices(TileLowering *l, int count, Node *const *offsets, bool is_transposed);

typedef struct WarpProduct { /* One step along K, of 32 bytes. */
    ScalarType types[2];
    int row_block_count, column_block_count; /* Of 16 rows, and of 8 columns. */
    Node **left_words, **right_words;        /* Four for each row block, and two for each column block. */
    Node **accumulators;                     /* Four for each pair of blocks, by row block first. They are updated. */
} WarpProduct;

void multiply_in_warp(TileLowering *l, const WarpProduct *product);

/* ---- wgmma ---- */

typedef struct WarpgroupProduct { /* 64 rows, in steps of 32 bytes along K. */
    ScalarType types[2];
    int column_count, step_count;
    Node **descriptors[2]; /* By operand and step. NULL for the left operand if it has `left_words`. */
    bool is_transposed[2]; /* The operand is contiguous along M or N, and not along K. */
    Node **left_words;     /* Four for each step. */
    bool ignores_accumulators;
    Node **accumulators; /* They are updated, but must not be read before wait_for_warpgroup. */
} WarpgroupProduct;

/* The u64 matrix descriptor of the operand that starts at `offset`. */
Node *build_matrix_descriptor(TileLowering *l, Node *offset, const SharedLayout *layout);
/* Starts the product, as one group. */
void multiply_in_warpgroup(TileLowering *l, const WarpgroupProduct *product);
/* Waits for all but the newest `pending_count` groups, and replaces each of `accumulators`. */
void wait_for_warpgroup(TileLowering *l, int pending_count, int accumulator_count, Node **accumulators);

/* ---- mbarrier and TMA ---- */

enum { MBARRIER_SIZE = 8 };

/* Each phase of the barrier then takes one expect_transfer, and the bytes that it announces. */
void initialise_mbarrier(TileLowering *l, Node *barrier);
void invalidate_mbarrier(TileLowering *l, Node *barrier);
void expect_transfer(TileLowering *l, Node *barrier, int size);
/* Waits until the phase with the u32 `parity` has completed. */
void wait_for_mbarrier(TileLowering *l, Node *barrier, Node *parity);
/* Copies one box of the specialisation's tensor map `map_index`. `coordinates` are i32, innermost first. */
void build_tensor_copy(TileLowering *l, Node *offset, Node *barrier, int map_index, Node *const *coordinates,
                       bool is_multicast);

/* ---- Pairs of blocks (block_pairs.h), on a GPU only ---- */

/* After this and wait_for_partner, the partner may copy to the mbarriers that this thread has initialised. */
void publish_mbarriers(TileLowering *l);
/* A barrier of both blocks that does not order their writes. */
void wait_for_partner(TileLowering *l);
