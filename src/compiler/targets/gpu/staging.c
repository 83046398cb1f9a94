#include "compiler/targets/gpu/staging.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/analysis/divergent_regions.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/access_groups.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/tile_layout.h"
#include "compiler/targets/gpu/workload.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/load_elimination.h"
#include "compiler/transforms/narrow.h"

typedef struct Stager {
    PassContext *p;
    Function *function;
    DivergentRegions regions;
    Loop **loops;
    CountedLoops counted_loops;
    int thread_bit_count;
    Data *scratch;   /* For the tiles that are used at once, between two barriers. */
    int buffer_size; /* Of the others, which live for an iteration. */
    Node **barriers; /* By block id: the barrier after which the prefetched tiles are complete, or NULL. */
} Stager;

typedef struct StagedTile {
    const AccessGroup *group;
    ElementAccesses accesses;
    ElementAccess anchor; /* The first of them. */
    TileShape shape;
    TileLayout layout;
    Node *buffer;
    const CountedLoop *prefetching_loop; /* Or NULL. */
} StagedTile;

/* ---- Shapes ---- */

/* If `atom` is a field of bits of threadIdx.x, adds `stride` to its lowest bit, twice that to the next, and so on. */
static bool add_thread_field(TileShape *shape, Node *atom, int64_t stride) {
    int first = 0, length = shape->thread_bit_count;
    if (atom->op == OP_AND && node_is_constant(atom->args[1])) {
        uint64_t mask = atom->args[1]->bits;
        if (mask & (mask + 1)) return false;
        length = __builtin_popcountll(mask);
        atom = atom->args[0];
    }
    while (atom->op == OP_CONVERT && scalar_is_integer(atom->type) && get_scalar_size(atom->type) >= 4)
        atom = atom->args[0];
    if (atom->op == OP_SHR && node_is_constant(atom->args[1]) && atom->args[1]->bits < MAX_THREAD_BITS) {
        first = (int)atom->args[1]->bits;
        atom = atom->args[0];
    }
    while (atom->op == OP_CONVERT && scalar_is_integer(atom->type) && get_scalar_size(atom->type) >= 4)
        atom = atom->args[0];
    if (!is_special(atom, SPECIAL_THREAD_INDEX) || stride <= 0 || stride > INT32_MAX) return false;
    for (int i = 0; i < length && first + i < shape->thread_bit_count; i++)
        shape->thread_strides[first + i] += stride << i;
    return true;
}

static bool find_shape(const Stager *s, StagedTile *tile) {
    const AccessGroup *group = tile->group;
    TileShape *shape = &tile->shape;
    *shape = (TileShape){get_scalar_size(group->type),
                         reduce_alignment(get_base_alignment(s->p, group->base), tile->accesses.items[0].offset),
                         s->thread_bit_count};
    for (const AffineTerm *term = group->form.terms; term < group->form.terms + group->form.count; term++) {
        if (!get_dependence_mask(&s->regions, term->atom)) {
            if (term->atom != group->base) shape->alignment = reduce_alignment(shape->alignment, term->coefficient);
        } else if (!add_thread_field(shape, term->atom, term->coefficient)) {
            return false;
        }
    }
    int64_t *offsets = NEW_ARRAY(s->p->arena, int64_t, tile->accesses.count);
    EACH (access, tile->accesses) offsets[access_index] = access.offset;
    return find_access_strides(shape, offsets, tile->accesses.count);
}

/* ---- Copies ---- */

static void build_barrier(Builder *b) { build_intrinsic(b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL); }

static Node *build_thread_address(Builder *b, const StagedTile *tile, Node *address, const int64_t *thread_strides) {
    int unit = tile->shape.element_size;
    return build_offset(b, address, build_thread_offset(b, thread_strides, tile->shape.thread_bit_count, unit),
                        build_int(b, unit));
}

static Node *build_element_address(Builder *b, Node *thread_address, const BitStrides *strides, int index) {
    return build_offset(b, thread_address, build_int(b, sum_strides(strides->access, index)), build_int(b, 1));
}

/* The first element that this thread copies, given the address of its own first access. */
static Node *build_copy_address(Builder *b, const StagedTile *tile, Node *anchor_address) {
    const TileShape *shape = &tile->shape;
    int unit = shape->element_size;
    Node *copied = build_thread_offset(b, tile->layout.copy_global.thread, shape->thread_bit_count, unit);
    Node *own = build_thread_offset(b, shape->thread_strides, shape->thread_bit_count, unit);
    Node *distance = build_binary(b, OP_ADD, build_binary(b, OP_SUB, copied, own),
                                  build_int(b, (tile->accesses.items[0].offset - tile->anchor.offset) / unit));
    return build_offset(b, anchor_address, distance, build_int(b, unit));
}

static Node **load_copied_elements(Builder *b, const StagedTile *tile, Node *address, const BitStrides *strides) {
    Node **values = NEW_ARRAY(b->arena, Node *, 1 << tile->layout.copy_bit_count);
    for (int i = 0; i < 1 << tile->layout.copy_bit_count; i++)
        values[i] = build_load(b, tile->group->type, build_element_address(b, address, strides, i));
    return values;
}

static void store_copied_elements(Builder *b, const StagedTile *tile, Node *address, const BitStrides *strides,
                                  Node *const *values) {
    for (int i = 0; i < 1 << tile->layout.copy_bit_count; i++)
        build_store(b, build_element_address(b, address, strides, i), values[i]);
}

static Node **load_from_global(Builder *b, const StagedTile *tile, Node *anchor_address) {
    return load_copied_elements(b, tile, build_copy_address(b, tile, anchor_address), &tile->layout.copy_global);
}

static void store_to_buffer(Builder *b, const StagedTile *tile, Node *const *values) {
    const BitStrides *strides = &tile->layout.copy_shared;
    store_copied_elements(b, tile, build_thread_address(b, tile, tile->buffer, strides->thread), strides, values);
}

/* Redirects the kernel's own accesses to the buffer. If `should_move`, they also move to the builder. */
static void redirect_accesses(Builder *b, const StagedTile *tile, bool should_move) {
    Node *address = build_thread_address(b, tile, tile->buffer, tile->layout.use.thread);
    EACH (access, tile->accesses) {
        access.node->args[0] = build_element_address(b, address, &tile->layout.use, access_index);
        if (!should_move) continue;
        node_remove(access.node);
        node_insert(b->block, b->before, access.node);
    }
}

/* A placeholder that stays where `node` was. It is dead code. */
static Builder create_builder_at(const Stager *s, Node *node) {
    Builder b = create_builder_before(s->p, s->function, node);
    b.before = build_node(&b, OP_UNASSIGNED, SCALAR_BOOL, 0, NULL);
    return b;
}

/* The first barrier frees the buffer, and completes the other threads' stores to the array. */
static void stage_loads(const Stager *s, const StagedTile *tile) {
    Builder b = create_builder_at(s, tile->anchor.node);
    build_barrier(&b);
    store_to_buffer(&b, tile, load_from_global(&b, tile, tile->anchor.node->args[0]));
    build_barrier(&b);
    redirect_accesses(&b, tile, true);
}

/* The last barrier keeps a thread from accessing its elements before another has stored them. */
static void stage_stores(const Stager *s, const StagedTile *tile) {
    Builder b = create_builder_at(s, find_outermost_access(tile->accesses.items, tile->accesses.count, false).node);
    const TileLayout *layout = &tile->layout;
    Node *address = build_copy_address(&b, tile, tile->anchor.node->args[0]);
    build_barrier(&b);
    redirect_accesses(&b, tile, true);
    build_barrier(&b);
    Node *source = build_thread_address(&b, tile, tile->buffer, layout->copy_shared.thread);
    store_copied_elements(&b, tile, address, &layout->copy_global,
                          load_copied_elements(&b, tile, source, &layout->copy_shared));
    build_barrier(&b);
}

/* ---- Prefetching ---- */

static const CountedLoop *find_prefetching_loop(const Stager *s, const StagedTile *tile) {
    const Node *load = tile->anchor.node;
    if (!is_repeatable(s->p, load)) return NULL;
    EACH (loop, s->counted_loops)
        if (is_unrollable_loop(&loop) && loop.blocks.items[1] == load->block &&
            !loop.header->predecessors.items[loop.entry_index]->successors[1] &&
            is_function_of_counter(&loop, load->args[0]))
            return &s->counted_loops.items[loop_index];
    return NULL;
}

/* The last iteration loads its own tile again, so every load is one that the kernel makes. */
static void prefetch_loads(const Stager *s, const StagedTile *tile, const CountedLoop *loop) {
    Block *body = tile->anchor.node->block;
    Node *address = tile->anchor.node->args[0], **barrier = &s->barriers[body->id];
    Builder b = create_builder_before(s->p, s->function, loop->header->predecessors.items[loop->entry_index]->last);
    Node **values = load_from_global(&b, tile, build_for_iteration(&b, loop, address, loop->start));
    b = create_builder_before(s->p, s->function, body->first);
    if (!*barrier) {
        build_barrier(&b);
        build_barrier(&b);
        *barrier = b.before->previous;
    }
    b.before = *barrier;
    int count = 1 << tile->layout.copy_bit_count;
    Node **phis = NEW_ARRAY(b.arena, Node *, count);
    for (int i = 0; i < count; i++)
        node_insert(loop->header, loop->header->first, phis[i] = node_new(b.arena, OP_PHI, tile->group->type, 2, NULL));
    store_to_buffer(&b, tile, phis);
    /* After the barrier, ptxas would sink these loads to the end of the iteration. */
    uint64_t last = loop->start->bits + (uint64_t)(get_constant_trip_count(loop) - 1) * loop->step->bits;
    Node *next = build_binary(&b, OP_MIN, build_binary(&b, OP_STEP, loop->counter, loop->step),
                              build_constant(&b, loop->counter->type, last));
    Node **next_values = load_from_global(&b, tile, build_for_iteration(&b, loop, address, next));
    for (int i = 0; i < count; i++) {
        phis[i]->args[loop->entry_index] = values[i];
        phis[i]->args[!loop->entry_index] = next_values[i];
    }
    b.before = (*barrier)->next;
    redirect_accesses(&b, tile, false);
}

/* ---- The pass ---- */

static Node *get_shared_address(const Stager *s, const Data *data) {
    return module_intern(s->p->module, OP_SHARED, SCALAR_PTR, (uintptr_t)data);
}

static Data *create_buffer(PassContext *p, int size) {
    return arena_copy(p->arena, &(Data){"tile", (size_t)size, MAX_ACCESS_SIZE}, sizeof(Data));
}

/* Gives the tile a buffer, if it should be staged. */
static bool plan_tile(Stager *s, StagedTile *tile) {
    if (!tile->accesses.count || tile->group->base->op != OP_PARAMETER) return false;
    tile->anchor = find_outermost_access(tile->accesses.items, tile->accesses.count, true);
    const Block *block = tile->anchor.node->block;
    if (s->regions.by_member[block->id] || !find_shape(s, tile) ||
        !benefits_from_staging(&tile->shape, tile->anchor.node->op == OP_STORE, s->loops[block->id]))
        return false;
    tile->layout = lay_out_tile(&tile->shape);
    tile->prefetching_loop = find_prefetching_loop(s, tile);
    bool is_prefetched = tile->prefetching_loop;
    int size = tile->layout.size, scratch_size = (int)s->scratch->size;
    if (!is_prefetched && size > scratch_size) scratch_size = size;
    if (scratch_size + s->buffer_size + (is_prefetched ? size : 0) > MAX_STAGING_SIZE) return false;
    s->scratch->size = (size_t)scratch_size;
    s->buffer_size += is_prefetched ? size : 0;
    tile->buffer = get_shared_address(s, is_prefetched ? create_buffer(s->p, size) : s->scratch);
    return true;
}

static void stage_tile(const Stager *s, const StagedTile *tile) {
    if (tile->prefetching_loop)
        prefetch_loads(s, tile, tile->prefetching_loop);
    else
        (tile->anchor.node->op == OP_LOAD ? stage_loads : stage_stores)(s, tile);
}

/* With any `__restrict__`, the GPU's compiler moves accesses across the barriers. The guards stay. */
static void drop_restrict(PassContext *p) {
    for (int component = 0; component < p->assumptions->component_count; component++) {
        p->assumptions->noalias[component] |= p->access_info.noalias[component];
        p->access_info.noalias[component] = false;
    }
}

/* A thread that raises would not copy its part of a tile. */
static bool may_raise(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_check(node)) return true;
    return false;
}

/* Threads that race on an element may load different values from one address, and then diverge. */
static bool has_racing_load(const Stager *s) {
    EACH (block, s->function->blocks)
        EACH_NODE (node, block)
            if (get_node_effects(node) & READS && !get_dependence_mask(&s->regions, node) && !is_repeatable(s->p, node))
                return true;
    return false;
}

void stage_accesses(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (may_raise(entry)) return;
    unify_exits(p->arena, entry);
    clean_up_function(p, entry);
    Stager s = {p,
                entry,
                find_divergent_regions(p->arena, entry, NULL, 0, THREAD_INDEX_MASK),
                find_loops(p->arena, entry),
                .thread_bit_count = __builtin_ctz(p->specialisation->geometry.block[0]),
                .scratch = create_buffer(p, 0),
                .barriers = NEW_ARRAY(p->arena, Node *, entry->blocks.count)};
    if (has_racing_load(&s)) return;
    s.counted_loops = find_counted_loops(p->arena, entry, s.loops);
    AccessGroups groups = group_accesses(p);
    function_resolve(entry);
    LIST(StagedTile) tiles = {0};
    EACH (group, groups)
        for (int is_store = 0; is_store < 2; is_store++) {
            StagedTile tile = {group, is_store ? group->stores : group->loads};
            if (plan_tile(&s, &tile)) PUSH(p->arena, tiles, tile);
        }
    EACH (tile, tiles) stage_tile(&s, &tile);
    simplify_function(p, entry);
    if (!tiles.count) return;
    drop_restrict(p);
    order_functions(p);
    narrow_function(p, entry, get_argument_ranges(p));
    add_optimisation_note(p, "stages %d tile%s in shared memory", tiles.count, tiles.count > 1 ? "s" : "");
}
