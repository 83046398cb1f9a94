#include "compiler/targets/gpu/mapping_code.h"

#include <string.h>

typedef struct KernelBuilder {
    Builder b;
    const ThreadMapping *mapping;
    Node *thread_index, *block_index; /* Every index in this file is a u32, until it becomes a coordinate. */
    Block *exit;
} KernelBuilder;

/* Returns the lowest digit of `*number`, and removes it. */
static Node *take_digit(Builder *b, Node **number, int64_t radix) {
    Node *digit = build_with_constant(b, OP_REM, *number, radix);
    *number = build_with_constant(b, OP_DIV, *number, radix);
    return digit;
}

/* Continues in a new block if `index < limit`, and otherwise goes to `otherwise`. */
static void continue_if_below(Builder *b, Node *index, int64_t limit, Block *otherwise) {
    Block *next = block_new(b->arena, b->function);
    build_branch(b, build_with_constant(b, OP_LT, index, limit), next, otherwise);
    b->block = next;
}

static Node *build_linear_index(KernelBuilder *s) {
    return build_binary(&s->b, OP_ADD, build_with_constant(&s->b, OP_MUL, s->block_index, s->mapping->block_size),
                        s->thread_index);
}

/* ---- The remainder ---- */

static int64_t get_covered_extent(const ThreadMapping *mapping, int axis) {
    return get_patch_count(mapping, axis) * get_patch_extent(mapping, axis);
}

/* The remainder is a slab for each position in the order. The threads of a slab are uncovered on the axis at that
 * position, are covered on the later axes, and have any coordinate on the earlier ones. */
static int64_t get_slab_extent(const KernelBuilder *s, int slab, int position) {
    int axis = s->mapping->order[position];
    int64_t whole = get_axis_extent(s->mapping->whole, axis), covered = get_covered_extent(s->mapping, axis);
    return position < slab ? whole : position == slab ? whole - covered : covered;
}

static int64_t count_slab_threads(const KernelBuilder *s, int slab) {
    int64_t count = 1;
    for (int position = 0; position < AXIS_COUNT; position++) count *= get_slab_extent(s, slab, position);
    return count;
}

static void build_slab_coordinates(KernelBuilder *s, int slab, Node *index, Node **out_coordinates) {
    Builder *b = &s->b;
    for (int position = 0; position < AXIS_COUNT; position++) {
        int axis = s->mapping->order[position];
        int64_t first = get_first_coordinate(s->mapping, axis);
        Node *coordinate = take_digit(b, &index, get_slab_extent(s, slab, position));
        coordinate = build_with_constant(b, OP_ADD, coordinate,
                                         position > slab ? first : (int64_t)s->mapping->whole->box[axis].low);
        if (position == slab)
            coordinate = build_select(b, build_with_constant(b, OP_LT, coordinate, first), coordinate,
                                      build_with_constant(b, OP_ADD, coordinate, get_covered_extent(s->mapping, axis)));
        out_coordinates[axis] = build_convert(b, SCALAR_I32, coordinate);
    }
}

static void build_remainder(KernelBuilder *s) {
    Builder *b = &s->b;
    Block *merge = block_new(b->arena, b->function);
    Node *index = build_linear_index(s), *by_slab[AXIS_COUNT][AXIS_COUNT], *coordinates[AXIS_COUNT];
    for (int slab = AXIS_COUNT - 1; slab >= 0; slab--) {
        int64_t count = count_slab_threads(s, slab);
        if (!count) continue;
        Block *next_slab = block_new(b->arena, b->function);
        continue_if_below(b, index, count, next_slab);
        build_slab_coordinates(s, slab, index, by_slab[merge->predecessors.count]);
        build_jump(b, merge);
        b->block = next_slab;
        index = build_with_constant(b, OP_SUB, index, count);
    }
    build_jump(b, s->exit);
    b->block = merge;
    CopyValues copies = {s->mapping->whole->axes, AXIS_COUNT};
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        coordinates[axis] = build_node(b, OP_PHI, SCALAR_I32, merge->predecessors.count, NULL);
        for (int i = 0; i < merge->predecessors.count; i++) coordinates[axis]->args[i] = by_slab[i][axis];
        copies.counts[axis] = 1;
        copies.values[axis] = &coordinates[axis];
    }
    build_interleaved_copies(b, s->mapping->whole->function, &copies);
}

/* ---- The patches ---- */

/* Renumbers the tiles, so that they run by wrapped diagonals in the order 0, -1, 1, -2, 2... */
static Node *build_diagonal_order(Builder *b, const ThreadMapping *mapping, Node *index) {
    int64_t counts[2];
    for (int position = 0; position < 2; position++)
        counts[position] =
            divide_rounding_up(get_patch_count(mapping, mapping->order[position]), get_tile_extent(mapping, position));
    Node *row = take_digit(b, &index, counts[1]), *step = take_digit(b, &index, counts[0]);
    Node *is_negative = build_convert(b, SCALAR_BOOL, take_digit(b, &step, 2));
    Node *diagonal = build_select(
        b, is_negative, build_binary(b, OP_SUB, build_constant(b, SCALAR_U32, (uint64_t)counts[0] - 1), step), step);
    Node *row_start = build_with_constant(b, OP_MUL, row, counts[0]);
    Node *column = build_binary(b, OP_ADD, build_with_constant(b, OP_DIV, row_start, counts[1]), diagonal);
    Node *tile = build_binary(b, OP_ADD, row_start, build_with_constant(b, OP_REM, column, counts[0]));
    return build_binary(b, OP_ADD, build_with_constant(b, OP_MUL, index, counts[0] * counts[1]), tile);
}

/* Gives the index of the thread's patch on each axis. A thread that has no patch returns. */
static void build_patch_indices(KernelBuilder *s, Node **out_indices) {
    Builder *b = &s->b;
    const ThreadMapping *mapping = s->mapping;
    Node *index = mapping->tile_width ? s->block_index : build_linear_index(s), *lane = s->thread_index;
    if (mapping->tile_width && mapping->has_diagonal_order) index = build_diagonal_order(b, mapping, index);
    int64_t total_count = 1;
    for (int axis = 0; axis < AXIS_COUNT; axis++) total_count *= get_patch_count(mapping, axis);
    if (!mapping->tile_width && total_count % mapping->block_size) continue_if_below(b, index, total_count, s->exit);
    for (int position = 0; position < AXIS_COUNT; position++) {
        int axis = mapping->order[position], tile_extent = get_tile_extent(mapping, position);
        int64_t count = get_patch_count(mapping, axis);
        Node *tile = take_digit(b, &index, divide_rounding_up(count, tile_extent));
        out_indices[axis] = build_binary(b, OP_ADD, build_with_constant(b, OP_MUL, tile, tile_extent),
                                         take_digit(b, &lane, tile_extent));
        if (count % tile_extent) continue_if_below(b, out_indices[axis], count, s->exit);
    }
}

static void build_patches(KernelBuilder *s) {
    Builder *b = &s->b;
    const ThreadMapping *mapping = s->mapping;
    Node *indices[AXIS_COUNT];
    build_patch_indices(s, indices);
    CopyValues copies = {mapping->interior->axes, AXIS_COUNT};
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        int width = mapping->widths[axis], count = copies.counts[axis] = get_patch_extent(mapping, axis);
        Node *start = build_convert(b, SCALAR_I32, build_with_constant(b, OP_MUL, indices[axis], width));
        copies.values[axis] = NEW_ARRAY(b->arena, Node *, count);
        for (int i = 0; i < count; i++) {
            int64_t offset =
                get_first_coordinate(mapping, axis) + i / width * get_patch_count(mapping, axis) * width + i % width;
            copies.values[axis][i] = build_binary(b, OP_ADD, start, build_constant(b, SCALAR_I32, (uint64_t)offset));
        }
    }
    build_interleaved_copies(b, mapping->interior->function, &copies);
}

/* ---- The blocks ---- */

/* The number of remainder blocks among the first `index`, if `remainder_count` of `total_count` are spread evenly. */
static Node *build_even_share(Builder *b, Node *index, int64_t remainder_count, int64_t total_count) {
    Node *fraction = build_constant(b, SCALAR_U64, (uint64_t)divide_rounding_up(remainder_count << 32, total_count));
    Node *product = build_binary(b, OP_MUL, build_convert(b, SCALAR_U64, index), fraction);
    return build_convert(b, SCALAR_U32, build_binary(b, OP_SHR, product, build_constant(b, SCALAR_U64, 32)));
}

/* The remainder's blocks come first, except those of the ends of rows. Those run among the patches, because they share
 * cache sectors with them. Returns the number of blocks, and leaves `s` at the start of a block of patches. */
static int64_t build_block_dispatch(KernelBuilder *s) {
    Builder *b = &s->b;
    int64_t thread_count = 0, block_size = s->mapping->block_size, patch_count = count_patch_blocks(s->mapping);
    for (int slab = 0; slab < AXIS_COUNT; slab++) thread_count += count_slab_threads(s, slab);
    if (!thread_count) return patch_count;
    int64_t remainder_count = divide_rounding_up(thread_count, block_size);
    bool has_rows = get_axis_extent(s->mapping->whole, s->mapping->order[1]) > 1;
    int64_t spread_count = has_rows ? count_slab_threads(s, 0) / block_size : 0;
    int64_t leading_count = remainder_count - spread_count, later_count = spread_count + patch_count;
    Node *is_leading = build_with_constant(b, OP_LT, s->block_index, leading_count);
    Node *later_index = build_with_constant(b, OP_SUB, s->block_index, leading_count);
    Node *share = build_even_share(b, later_index, spread_count, later_count);
    Node *next_share = build_even_share(b, build_with_constant(b, OP_ADD, later_index, 1), spread_count, later_count);
    Block *remainder = block_new(b->arena, b->function), *patches = block_new(b->arena, b->function);
    build_branch(b, build_binary(b, OP_OR, is_leading, build_binary(b, OP_NE, share, next_share)), remainder, patches);
    b->block = remainder;
    if (spread_count)
        s->block_index =
            build_select(b, is_leading, s->block_index, build_with_constant(b, OP_ADD, share, leading_count));
    build_remainder(s);
    b->block = patches;
    s->block_index = build_binary(b, OP_SUB, later_index, share);
    return remainder_count + patch_count;
}

LaunchGeometry build_mapped_kernel(PassContext *p, const ThreadMapping *mapping) {
    Function *entry = get_entry_function(p->module);
    const SourceLocation *location = entry->blocks.items[0]->first->location;
    memset(&entry->blocks, 0, sizeof entry->blocks);
    KernelBuilder s = {{p->arena, p->module, entry, block_new(p->arena, entry), .location = location}, mapping};
    Builder *b = &s.b;
    s.exit = block_new(p->arena, entry);
    s.thread_index = build_convert(b, SCALAR_U32, get_special_register(b, SPECIAL_THREAD_INDEX));
    s.block_index = build_convert(b, SCALAR_U32, get_special_register(b, SPECIAL_BLOCK_INDEX));
    int64_t block_count = build_block_dispatch(&s);
    build_patches(&s);
    b->block = s.exit;
    build_node(b, OP_RETURN, SCALAR_VOID, 0, NULL);
    return (LaunchGeometry){{(unsigned)block_count, 1, 1}, {(unsigned)mapping->block_size, 1, 1}};
}
