/* How the front end describes `cuda.tile` to lower_tiles.
 *
 * In the IR a tile is one scalar node, which stands for each of its elements. Elementwise arithmetic, phis and calls
 * are therefore ordinary nodes, and a node is a tile if an operand is. A scalar that is used as a tile has that value
 * in every element. The other operations are the intrinsics with TRAIT_TILE, whose Intrinsic is a TileOperation. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/program/types.h"

enum {
    MAX_TILE_NDIM = 4,
    MAX_TILE_BITS = 18, /* A tile has at most 2^18 elements, with each extent rounded up to a power of two. */
    BLOCK_EXTENT = -1,  /* An extent that equals the number of threads in a block, which only a launch determines. */
    NEW_AXIS = -1,
};

/* The operands of a load, a store or an atomic addition. For each axis of the array, AXIS_OPERAND_COUNT i64 operands
 * follow FIRST_AXIS_OPERAND. The tile spans the last axes. */
enum { TILE_VALUE_OPERAND, TILE_DATA_OPERAND, FIRST_AXIS_OPERAND };
enum { AXIS_OFFSET, AXIS_EXTENT, AXIS_STRIDE, AXIS_OPERAND_COUNT };

typedef enum TileReduction { TILE_SUM, TILE_MAX, TILE_MIN } TileReduction;

typedef struct TileOperation {
    Intrinsic intrinsic;
    const Type *result, *source;    /* The tile types of the result and of the first operand, or NULL for a scalar. */
    int source_axes[MAX_TILE_NDIM]; /* For a view, by axis of the result: an axis of the source, or NEW_AXIS. */
    unsigned reduced_axes;          /* A mask. The result, unless it is a scalar, keeps them with extent 1. */
    TileReduction reduction;
    int inner_axis; /* For an access: the axis of the tile that the array's type suggests is contiguous. */
    bool allows_tf32;
} TileOperation;

const Type *get_tile_type(Arena *arena, const Type *element, int ndim, const int64_t *shape);
/* Ignores `operation.intrinsic`. */
Node *build_tile_operation(Builder *b, IntrinsicId id, TileOperation operation, ScalarType type, int count,
                           Node *const *args);

static inline bool type_is_tile(const Type *type) { return type->kind == TYPE_TILE; }
static inline const TileOperation *get_tile_operation(const Node *node) {
    return (const TileOperation *)node->intrinsic;
}
/* The smallest `n` such that 2^n is at least `count`. */
static inline int count_index_bits(int64_t count) { return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0; }
