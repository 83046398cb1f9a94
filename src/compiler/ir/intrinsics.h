/* Operations that have no Op of their own. A pass identifies one by its IntrinsicId, effects and traits, never by
 * its C text. intrinsics.def has a row for each. */
#pragma once

#include "abi/kernel_abi.h"
#include "base/arena.h"

typedef enum Effects {
    PURE = 0,
    READS = 1 << 0,         /* Through its address operands. */
    WRITES = 1 << 1,        /* Through its address operands. */
    OBSERVABLE = 1 << 2,    /* Must run where and as often as written: it prints, raises, or reads a clock. */
    ORDERS_MEMORY = 1 << 3, /* May order threads through memory: an atomic, a fence or a convergent operation. */
    SYNC_WARP = 1 << 4,     /* A convergent operation: it waits for the other threads of its warp, */
    SYNC_BLOCK = 1 << 5,    /* of its block, */
    SYNC_GRID = 1 << 6,     /* or of its cluster or grid. */
    CONVERGENT = SYNC_WARP | SYNC_BLOCK | SYNC_GRID,
} Effects;

typedef enum IntrinsicTraits {
    TRAIT_ATOMIC = 1 << 0,  /* Reads and writes the element at its first operand, atomically. */
    TRAIT_FENCE = 1 << 1,   /* A memory fence. */
    TRAIT_UNIFORM = 1 << 2, /* On the CPU, running it once serves all the threads of a SIMD group. */
    TRAIT_TILE = 1 << 3,    /* Its Intrinsic is a TileOperation (program/tile_operations.h). */
} IntrinsicTraits;

typedef enum IntrinsicId {
#define INTRINSIC(id, ...) INTRINSIC_##id,
#include "compiler/ir/intrinsics.def"
#undef INTRINSIC
    INTRINSIC_COUNT
} IntrinsicId;

/* A template is a C expression. $0 to $9 are the operands, and $* is all of them. $T is the suffix of the first
 * operand's type, and $R that of the node's. If the node is void, $a, $b... are the variables of its RESULT nodes.
 * ${12} is the operand, and $[12] the result, with any index. */
typedef struct Intrinsic {
    IntrinsicId id;
    const char *name; /* In the text form of the IR. */
    Effects effects;
    /* Both are NULL in the row of an intrinsic whose nodes each bring their own: see build_intrinsic_with_template. */
    const char *gpu_template, *cpu_template;
    const char *vector_template; /* The template for a SIMD group of floats on the CPU, or NULL. */
    bool has_only_float32_vector;
    IntrinsicTraits traits;
    kl_sync_kind sync_kind;     /* For a convergent operation: how the CPU runtime completes it. */
    unsigned readonly_operands; /* A bit for each address operand to which WRITES does not apply. */
    const char *derivatives;    /* NULL, or the partial derivatives: see transforms/autodiff/formulas.h. */
} Intrinsic;

const Intrinsic *get_intrinsic(IntrinsicId id);
/* The row whose name is the first `length` bytes of `name`, or NULL. */
const Intrinsic *find_intrinsic(const char *name, size_t length);
/* A copy of the row for `id`, with `c_template` for both targets. */
const Intrinsic *create_intrinsic(Arena *arena, IntrinsicId id, const char *c_template);
