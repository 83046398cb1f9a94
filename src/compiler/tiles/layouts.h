/* Where the elements of a tile are: in which thread's registers, or at which address in shared memory.
 *
 * Each extent is padded to a power of two, so an element's index in C order is a string of bits, and each axis is a
 * range of them. A layout assigns each of those index bits to one bit of a thread's rank, or of an address. Transposing
 * and broadcasting then only renumber bits. Padding elements have arbitrary values, which every consumer masks. */
#pragma once

#include "compiler/program/tile_operations.h"

enum { LANE_BITS = 5, MAX_THREAD_BITS = 10, NO_BIT = -1 };
enum { VECTOR_SIZE = 16, SECTOR_SIZE = 32, MAX_ROW_SIZE = 128 }; /* In bytes. */

typedef struct PaddedShape {
    int ndim, bit_count;
    int extents[MAX_TILE_NDIM], first_bits[MAX_TILE_NDIM], bit_counts[MAX_TILE_NDIM];
} PaddedShape;

/* `type` is a tile type, and `thread_count` replaces BLOCK_EXTENT. */
PaddedShape get_tile_shape(const Type *type, int thread_count);
int count_tile_elements(const PaddedShape *shape);
/* The axis of an index bit. */
int get_bit_axis(const PaddedShape *shape, int bit);
static inline unsigned get_axis_mask(const PaddedShape *shape, int axis) {
    return ((1U << shape->bit_counts[axis]) - 1) << shape->first_bits[axis];
}
static inline int get_coordinate(const PaddedShape *shape, int axis, unsigned index) {
    return (int)((index & get_axis_mask(shape, axis)) >> shape->first_bits[axis]);
}
bool is_shape_padded(const PaddedShape *shape);

/* ---- Bits ---- */

typedef struct BitMap { /* Where each bit of a number goes, or NO_BIT if it is dropped. */
    int16_t targets[MAX_TILE_BITS];
} BitMap;

BitMap make_empty_bit_map(void);
unsigned map_bits(const BitMap *map, unsigned bits);
/* Applies `first`, and then `second`. */
BitMap compose_bit_maps(const BitMap *first, const BitMap *second);
BitMap invert_bit_map(const BitMap *map);
/* Moves the bits of `mask` together, at the low end. */
BitMap make_compressing_map(unsigned mask);
/* From an index of `shape` to its coordinate on `axis`. */
BitMap make_coordinate_map(const PaddedShape *shape, int axis);
/* From an index of the view `result` to one of `source`. `source_axes` is as in TileOperation. */
BitMap make_view_map(const PaddedShape *result, const PaddedShape *source, const int *source_axes);
/* map_bits for a u32 node. */
Node *build_mapped_bits(Builder *b, const BitMap *map, Node *bits);

/* Visits, in ascending order, each `index` that has no bit outside `mask`. */
#define EACH_INDEX(index, mask) \
    for (unsigned index = 0, index##_is_valid = 1; index##_is_valid; \
         index##_is_valid = ((index) = ((index) - (mask)) & (mask)))

/* ---- Registers ---- */

/* Maps each bit of a thread's rank to an index bit. Threads that differ only in a dropped bit hold copies of the same
 * elements. The remaining index bits select among one thread's registers. */
typedef BitMap RegisterLayout;

static inline unsigned get_register_mask(const PaddedShape *shape, const RegisterLayout *layout) {
    return ((1U << shape->bit_count) - 1) & ~map_bits(layout, ~0U);
}
/* Each thread holds runs of 2^run_bit_count elements along `inner_axis`, and neighbouring threads hold the next. */
RegisterLayout make_layout_of_runs(const PaddedShape *shape, int inner_axis, int run_bit_count, int thread_bit_count);
/* The same, with runs of up to VECTOR_SIZE bytes that leave elements for every thread. */
RegisterLayout make_coalesced_layout(const PaddedShape *shape, int inner_axis, int item_size, int thread_bit_count);
/* Whether a warp's accesses use whole sectors of memory that is contiguous along `inner_axis`. */
bool is_coalesced(const PaddedShape *shape, const RegisterLayout *layout, int inner_axis, int item_size);

/* ---- Shared memory ---- */

/* Rows of up to MAX_ROW_SIZE bytes run along the inner axis. The rows for all indices of the other axes form a panel,
 * and a longer inner axis takes several panels. The 16-byte chunks of each row are swizzled, as TMA and wgmma do it. */
typedef struct SharedLayout {
    BitMap address_bits; /* From an index to an offset in bytes, before the swizzle. */
    int item_size, row_size, panel_size, size;
} SharedLayout;

SharedLayout make_shared_layout(const PaddedShape *shape, int inner_axis, int item_size);
enum { SWIZZLE_SHIFT = 3, SWIZZLE_PERIOD = MAX_ROW_SIZE << SWIZZLE_SHIFT };
/* An offset is swizzled by the exclusive or with these bits of itself shifted right by SWIZZLE_SHIFT. */
static inline unsigned get_swizzle_mask(const SharedLayout *layout) {
    return (unsigned)(layout->row_size - 1) & -(unsigned)VECTOR_SIZE;
}
