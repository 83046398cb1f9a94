/* The state of lower_tiles, and the positions at which it adds code.
 *
 * Lowering is driven by demand: a store asks for its operand in some layout, which asks for its own operands, and each
 * result is cached. The code for a node goes at that node's anchor, whenever it is requested, so that it dominates
 * every use and reads memory at the right time. */
#pragma once

#include "compiler/program/pass_context.h"
#include "compiler/tiles/layouts.h"

typedef struct TileRegisters { /* One thread's part of a tile. */
    RegisterLayout layout;
    unsigned mask; /* The index bits that select a register. */
    BitMap slots;  /* From an index to a position in `elements`. */
    Node **elements;
} TileRegisters;

typedef struct SharedBuffer {
    Node *offset; /* A u32 from TileLowering.memory. A placeholder until allocate_shared_buffers. */
    int size;
    int first_position, last_position; /* The ids of the anchors between which it is live. */
    const SourceLocation *location;
} SharedBuffer;

typedef struct SharedTile {
    SharedBuffer *buffer;
    Node *offset; /* A u32 from TileLowering.memory. */
    SharedLayout layout;
} SharedTile;

/* How costly it is to get a tile in another layout than its own. An elementwise result follows its highest operand. */
typedef enum LayoutPriority { ANY_LAYOUT, LOADED_LAYOUT, COMPUTED_LAYOUT, PRODUCT_LAYOUT } LayoutPriority;

typedef struct NextLoad { /* A load as its loop's next iteration will run it. */
    Node *will_run;
    Node **operands;
} NextLoad;

typedef struct TileInfo { /* The `scratch` of each node that is a tile, or that consumes one. */
    bool is_tile;
    PaddedShape shape; /* Of the result; or if that is not a tile, of the operand. */
    LayoutPriority priority;
    RegisterLayout layout;
    Node *anchor;
    LIST(const TileRegisters *) registers;
    const SharedTile *shared[MAX_TILE_NDIM]; /* By inner axis. */
    struct ProductPlan *plan;                /* For an mma. */
    NextLoad next_load;                      /* For a load. Its members are NULL unless it is to be prefetched. */
    bool is_pending;                         /* For a loop's result: see ProductPlan.is_left_pending. */
} TileInfo;

typedef struct PositionRange {
    int first, last;
} PositionRange;

typedef struct TileLowering {
    PassContext *p;
    Function *function;
    TilePath path;
    int thread_count;
    int thread_bit_count;  /* Layouts use 2^thread_bit_count threads. Any others hold copies, and write nothing. */
    Node *rank;            /* The thread's u32 index in its block. */
    Node *warp_rank;       /* That of its warp's first thread. Set only if a product may use wgmma or TMA. */
    Node *memory;          /* The address of the shared memory for tiles. */
    bool *may_raise_alone; /* By node id: whether it may raise in some threads while others continue. */
    bool may_lose_threads; /* Whether any node may. */
    LIST(SharedBuffer *) buffers;
    LIST(PositionRange) loops;

    Builder builder; /* Valid between begin_code and end_code, as are the next two. */
    Node *anchor;
    Block *continuation;
} TileLowering;

static inline TileInfo *get_tile_info(const Node *node) { return node_is_interned(node) ? NULL : node->scratch; }
static inline bool is_tile(const Node *node) { return get_tile_info(node) && get_tile_info(node)->is_tile; }
static inline PaddedShape resolve_shape(const TileLowering *l, const Type *type) {
    return get_tile_shape(type, l->thread_count);
}

_Noreturn void reject_tile_code(const PassContext *p, const SourceLocation *location, const char *format, ...)
    PRINTF(3, 4);

/* ---- Adding code ---- */

/* Inserts an anchor before `next`. Its id is `position`, and its source location is `location`. */
Node *insert_anchor(TileLowering *l, Node *next, int position, const SourceLocation *location);
/* Code goes after any that is already at `anchor`, and may have control flow. These two calls do not nest. */
Builder *begin_code(TileLowering *l, Node *anchor);
void end_code(TileLowering *l);

static inline Node *build_u32(Builder *b, int64_t value) { return build_constant(b, SCALAR_U32, (uint64_t)value); }
static inline void build_barrier(Builder *b) { build_intrinsic(b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL); }
/* Raises RuntimeError if `condition` is true. */
void raise_tile_error(Builder *b, Node *condition, const char *text);
/* Ends every thread if one has raised, since tensor-core instructions and TMA could wait for it forever. */
void require_whole_block(TileLowering *l);
/* `x` limited to the range from `low` to `high`. */
Node *build_clamped(Builder *b, Node *x, int64_t low, int64_t high);
/* Like build_if and build_end_if, but they add no branch for a condition that is always true. */
IfBlocks begin_guard(Builder *b, Node *condition);
void end_guard(Builder *b, IfBlocks *blocks);
/* After end_guard: `value` if the guarded code ran, and else `otherwise`. */
Node *merge_guarded_value(Builder *b, const IfBlocks *blocks, Node *value, Node *otherwise);

/* ---- Registers ---- */

TileRegisters *create_registers(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout);
static inline int count_registers(const TileRegisters *registers) { return 1 << __builtin_popcount(registers->mask); }
/* Ignores the bits of `index` that select a thread. */
static inline Node **get_register(const TileRegisters *registers, unsigned index) {
    return &registers->elements[map_bits(&registers->slots, index)];
}
RegisterLayout get_coalesced_layout(const TileLowering *l, const PaddedShape *shape, int inner_axis, ScalarType type);
/* The u32 that this thread adds to the coordinate on `axis` of each of its registers. */
Node *build_thread_coordinate(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout, int axis);
/* Whether this thread is the first of those that hold the same elements. */
Node *build_is_owner(TileLowering *l, const RegisterLayout *layout);
/* Whether this thread's element at register `index` is not padding. */
Node *build_is_element(TileLowering *l, const PaddedShape *shape, const RegisterLayout *layout, unsigned index);
