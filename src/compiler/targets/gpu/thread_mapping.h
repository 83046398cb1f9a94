/* How the logical threads of a box are assigned to hardware threads. */
#pragma once

#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/thread_space.h"

/* A hardware thread runs a patch: on each axis, `groups` runs of `widths` adjacent coordinates. The runs are far apart,
 * so that each one coalesces with those of the other lanes. */
typedef struct ThreadMapping {
    const ThreadSpace *whole, *interior;
    int order[AXIS_COUNT]; /* The axes, from the one along which lanes are adjacent. */
    int widths[AXIS_COUNT], groups[AXIS_COUNT];
    int block_size;
    /* A block is this many patches along `order[0]`, and the rest along `order[1]`. If 0, it is a run of patches. */
    int tile_width;
    int unroll_factor;       /* For the innermost loops. */
    bool is_staged;          /* It has only whole tiles, so that stage_accesses applies. */
    bool has_diagonal_order; /* Mirror-image tiles run at about the same time, so that they share the cache. */
    bool has_unrolled_loops; /* Another interior has the same kernel with less unrolling. */
    double code_size;        /* In instructions, estimated. */
    double cycles;           /* The estimated run time. */
} ThreadMapping;

static inline int get_patch_extent(const ThreadMapping *mapping, int axis) {
    return mapping->widths[axis] * mapping->groups[axis];
}

/* A multiple of the width, so that vector accesses are aligned. */
static inline int64_t get_first_coordinate(const ThreadMapping *mapping, int axis) {
    int64_t width = mapping->widths[axis];
    return ((int64_t)mapping->interior->box[axis].low + width - 1) / width * width;
}

static inline int64_t divide_rounding_up(int64_t x, int64_t y) { return (x + y - 1) / y; }

/* The patches that a block spans along `order[position]`, or 1 if it is not a tile. */
static inline int get_tile_extent(const ThreadMapping *mapping, int position) {
    if (!mapping->tile_width || position > 1) return 1;
    return position ? mapping->block_size / mapping->tile_width : mapping->tile_width;
}

static inline int64_t get_patch_count(const ThreadMapping *mapping, int axis) {
    int64_t extent = (int64_t)mapping->interior->box[axis].high + 1 - get_first_coordinate(mapping, axis);
    int position = axis == mapping->order[0] ? 0 : axis == mapping->order[1] ? 1 : 2;
    int multiple = mapping->is_staged ? get_tile_extent(mapping, position) : 1;
    return extent / get_patch_extent(mapping, axis) / multiple * multiple;
}

static inline int64_t count_patch_blocks(const ThreadMapping *mapping) {
    int64_t count = 1;
    for (int position = 0; position < AXIS_COUNT; position++)
        count *=
            divide_rounding_up(get_patch_count(mapping, mapping->order[position]), get_tile_extent(mapping, position));
    return mapping->tile_width ? count : divide_rounding_up(count, mapping->block_size);
}
