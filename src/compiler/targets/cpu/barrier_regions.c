#include "compiler/targets/cpu/barrier_regions.h"

#include "compiler/analysis/uniformity.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/ir/verify.h"
#include "compiler/targets/cpu/uniform_barriers.h"
#include "compiler/transforms/gvn.h"

#include <stddef.h>
#include <string.h>

enum { MAX_REMAT_COST = 12, FRAME_ALIGNMENT = 64 }; /* "remat" is rematerialisation. */

typedef struct CrossRegionValue { /* How other regions get the value of a node. */
    int remat_cost;               /* The operations needed to recompute it, or -1 if it must be spilled. */
    size_t spill_offset;          /* The offset in the frame of its per-thread array; 0 if it has none yet. */
    bool is_in_slot;              /* It is spilled once for the block, and `spill_offset` is that of the one value. */
    int cached_region;            /* 1 + the index of the last region that used it, */
    Node *region_value;           /* and its value in that region. */
} CrossRegionValue;

typedef struct RegionExit { /* An edge that leaves a region. `block` stores the thread's state and returns. */
    Block *from, *block, *target;
} RegionExit;

typedef struct RegionBody {
    LIST(Block *) blocks; /* Blocks of the kernel. The first is the region's entry. */
    Builder prologue;     /* Adds nodes that run before `blocks`. */
    LIST(RegionExit) exits;
    LIST(Node *) spilled; /* Its values that later regions reload. */
} RegionBody;

typedef struct RegionSplitter {
    PassContext *p;
    Function *kernel;
    CpuPlan *plan;
    /* Across the block under KL_UNIFORM_BARRIERS. Otherwise along x, or NULL if the threads will not be vectorised. */
    const UniformityInfo *uniformity;
    int slot_count;     /* The items of kl_cpu_frame.value that hold uniform values. */
    int *block_regions; /* By block id. */
    RegionBody *bodies;
    CrossRegionValue *values; /* By node id. */
} RegionSplitter;

static bool has_uniform_barriers(const RegionSplitter *splitter) {
    return splitter->plan->traits & KL_UNIFORM_BARRIERS;
}

static Node *build_thread_rank(Builder *b) {
    return build_convert(b, SCALAR_I64, get_special_register(b, SPECIAL_THREAD_RANK));
}

/* The current thread's element in the array at `offset` in the frame. */
static Node *build_frame_address(Builder *b, size_t offset, size_t size) {
    Node *array = build_offset_by(b, get_special_register(b, SPECIAL_FRAME), offset);
    return build_offset(b, array, build_thread_rank(b), build_int(b, (int64_t)size));
}

static void store_to_frame(Builder *b, size_t offset, Node *value) {
    build_store(b, build_frame_address(b, offset, (size_t)get_scalar_size(value->type)), value);
}

static Node *load_from_frame(Builder *b, size_t offset, ScalarType type) {
    return build_load(b, type, build_frame_address(b, offset, (size_t)get_scalar_size(type)));
}

/* Each thread's local arrays lie below the frame, with those of thread 0 at the highest address. */
static void move_locals_to_frame(RegionSplitter *splitter) {
    LIST(Node *) locals = {0};
    size_t size = 0;
    EACH (block, splitter->kernel->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_LOCAL) PUSH(splitter->p->arena, locals, node);
    EACH (local, locals) size = align_up(size + local->data->size, local->data->alignment);
    EACH (local, locals) size = align_up(size, local->data->alignment);
    splitter->plan->per_thread_size = size;
    size_t distance = 0;
    EACH (local, locals) {
        Builder b = create_builder_before(splitter->p, splitter->kernel, local);
        distance = align_up(distance + local->data->size, local->data->alignment);
        Node *first_thread_address = build_offset_by(&b, get_special_register(&b, SPECIAL_FRAME), -distance);
        node_replace(local,
                     build_offset(&b, first_thread_address, build_thread_rank(&b), build_int(&b, -(int64_t)size)));
    }
}

/* ---- Convergent operations ---- */

/* Replaces the convergent operation `node` by stores of its operands and a load of its result, and splits its block
 * between the two. Returns the second block. */
static Block *split_at_sync(RegionSplitter *splitter, Node *node, kl_sync_kind sync_kind) {
    Builder b = create_builder_before(splitter->p, splitter->kernel, node);
    Node *const *operand = node->args;
    if (sync_kind >= KL_SYNC_WARP) store_to_frame(&b, offsetof(kl_cpu_frame, mask), *operand++);
    if (operand < node->args + node->arg_count)
        store_to_frame(&b, offsetof(kl_cpu_frame, value), build_convert(&b, SCALAR_U64, *operand++));
    if (sync_kind >= KL_SYNC_SHUFFLE) store_to_frame(&b, offsetof(kl_cpu_frame, lane), *operand);

    Block *continuation = split_block_after(splitter->p->arena, splitter->kernel, node);
    b.before = NULL;
    build_jump(&b, continuation);
    b.block = continuation;
    b.before = continuation->first;
    if (node->type == SCALAR_VOID)
        node_remove(node);
    else
        node_replace(node,
                     build_convert(&b, node->type, load_from_frame(&b, offsetof(kl_cpu_frame, value), SCALAR_U64)));
    return continuation;
}

static CpuRegion *create_region_after(RegionSplitter *splitter, const Node *node, kl_sync_kind sync_kind) {
    CpuRegion *region = NEW(splitter->p->arena, CpuRegion);
    region->sync_kind = sync_kind;
    const char *text = sync_kind >= KL_SYNC_WARP
                           ? "this warp operation can never complete: thread {} of the block is in its mask, but is "
                             "blocked at a different barrier or warp operation"
                           : "this barrier can never complete: thread {} of the block is blocked at a different "
                             "barrier or warp operation";
    if (sync_kind > KL_SYNC_YIELD)
        region->deadlock_site = create_raise_site(splitter->p->arena, node->location, "RuntimeError", text);
    return region;
}

/* Sets the `scratch` of each block that begins a region to a new CpuRegion, and that of the others to NULL. */
static void split_at_syncs(RegionSplitter *splitter) {
    EACH (block, splitter->kernel->blocks) block->scratch = NULL;
    /* In reverse order, so that no node is moved twice. */
    for (int i = splitter->kernel->blocks.count - 1; i >= 0; i--) {
        Block *block = splitter->kernel->blocks.items[i];
        for (Node *node = block->last; node; node = node->previous) {
            kl_sync_kind sync_kind = node->op == OP_INTRINSIC ? node->intrinsic->sync_kind : KL_SYNC_NONE;
            if (!sync_kind) continue;
            CpuRegion *region = create_region_after(splitter, node, sync_kind);
            split_at_sync(splitter, node, sync_kind)->scratch = region;
            node = block->last;
        }
    }
    splitter->kernel->blocks.items[0]->scratch = NEW(splitter->p->arena, CpuRegion);
    function_resolve(splitter->kernel);
    cfg_order(splitter->p->arena, splitter->kernel);
    cfg_dominators(splitter->p->arena, splitter->kernel);
}

/* Such a block belongs to no region: each edge to it becomes a return. */
static bool is_return_block(const Block *block) { return block->first->op == OP_RETURN && !block->scratch; }

/* Assigns each block to a region. Returns whether a back edge began a new region, so that it must run again. */
static bool assign_regions(RegionSplitter *splitter) {
    bool changed = false;
    splitter->plan->regions.count = 0;
    EACH (block, splitter->kernel->blocks) {
        EACH (predecessor, block->predecessors) {
            bool joins_regions =
                predecessor->id < block->id &&
                splitter->block_regions[predecessor->id] != splitter->block_regions[block->immediate_dominator->id];
            if (joins_regions && !block->scratch && !is_return_block(block))
                block->scratch = NEW(splitter->p->arena, CpuRegion);
        }
        if (block->scratch) PUSH(splitter->p->arena, splitter->plan->regions, *(CpuRegion *)block->scratch);
        splitter->block_regions[block->id] = block->scratch ? splitter->plan->regions.count - 1
                                                            : splitter->block_regions[block->immediate_dominator->id];
    }
    EACH (block, splitter->kernel->blocks)
        EACH (predecessor, block->predecessors)
            if (!block->scratch && !is_return_block(block) &&
                splitter->block_regions[predecessor->id] != splitter->block_regions[block->id])
                changed = (block->scratch = NEW(splitter->p->arena, CpuRegion));
    return changed;
}

/* The uniformity across the block, if all its threads enter each region together; otherwise NULL. */
static const UniformityInfo *prove_regions_convergent(RegionSplitter *splitter) {
    const UniformityInfo *info = analyse_uniformity(splitter->p, splitter->kernel, WHOLE_BLOCK);
    EACH (block, splitter->kernel->blocks)
        if (!info || (block->scratch && !info->schedule[info->block_positions[block->id]].is_convergent)) return NULL;
    return info;
}

/* ---- Functions ---- */

static void store_for_block(Builder *b, size_t offset, Node *value) {
    build_store(b, build_offset_by(b, get_special_register(b, SPECIAL_FRAME), offset), value);
}

static void store_state(Builder *b, int state) {
    store_to_frame(b, offsetof(kl_cpu_frame, state), build_constant(b, SCALAR_I32, (uint64_t)state));
}

static Block *start_block(RegionSplitter *splitter, Builder *b) {
    b->before = NULL;
    return b->block = block_new(splitter->p->arena, b->function);
}

static void return_unless(Builder *b, Node *condition) {
    Block *taken = block_new(b->arena, b->function), *not_taken = block_new(b->arena, b->function);
    build_branch(b, condition, taken, not_taken);
    b->block = not_taken;
    build_node(b, OP_RETURN, SCALAR_VOID, 0, NULL);
    b->block = taken;
}

static void create_region_function(RegionSplitter *splitter, int region_index, Block *start) {
    Function *function = clone_function_header(splitter->p->arena, splitter->kernel);
    splitter->plan->regions.items[region_index].function = function;
    memset(&function->parameters, 0, sizeof function->parameters); /* Each region appends its own inputs. */
    EACH (parameter, splitter->kernel->parameters) PUSH(splitter->p->arena, function->parameters, parameter);

    Builder b = {splitter->p->arena, splitter->p->module, function, .location = start->first->location};
    start_block(splitter, &b);
    if (region_index && !has_uniform_barriers(splitter)) {
        Node *state = load_from_frame(&b, offsetof(kl_cpu_frame, state), SCALAR_I32);
        return_unless(&b, build_binary(&b, OP_EQ, state, build_constant(&b, SCALAR_I32, (uint64_t)region_index)));
    }
    splitter->bodies[region_index] = (RegionBody){.prologue = b};
}

/* Turns each edge from `from` to the entry of a region, even its own region, into a return. */
static void lower_region_exits(RegionSplitter *splitter, Block *from) {
    int region_index = splitter->block_regions[from->id];
    for (int i = 0; i < 2 && from->successors[i]; i++) {
        Block *target = from->successors[i];
        if (!target->scratch && !is_return_block(target)) continue;
        Builder b = splitter->bodies[region_index].prologue;
        from->successors[i] = start_block(splitter, &b);
        PUSH(b.arena, b.block->predecessors, from);
        if (target->scratch) {
            int next = splitter->block_regions[target->id];
            if (has_uniform_barriers(splitter))
                store_for_block(&b, offsetof(kl_cpu_frame, state), build_constant(&b, SCALAR_I32, (uint64_t)next));
            else
                store_state(&b, next + (splitter->plan->regions.items[next].sync_kind ? KL_WAITING : 0));
            PUSH(b.arena, splitter->bodies[region_index].exits, ((RegionExit){from, b.block, target}));
        }
        build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
    }
}

/* ---- Values that are live across regions ---- */

/* False for a constant, a parameter, or a node that get_value_in_region added. */
static bool is_original_node(const Node *node) { return node->block && node->id >= 0; }

static bool is_region_entry_phi(const Node *node) { return node->op == OP_PHI && node->block->scratch; }

/* Unless the barriers are uniform, such a value is checked after it is reloaded, so that a SIMD group can keep it as
 * one scalar. */
static bool is_likely_uniform(const RegionSplitter *splitter, const Node *node, const Block *user) {
    bool is_index = node->type == SCALAR_PTR || scalar_is_integer(node->type);
    return splitter->uniformity && (is_index || has_uniform_barriers(splitter)) &&
           is_uniform(get_uniformity(splitter->uniformity, node, user));
}

static int compute_remat_cost(const RegionSplitter *splitter, const Node *node) {
    bool is_cheap = node->op >= OP_ADD && node->op <= OP_OFFSET && !scalar_is_float(node->type) && !is_division(node);
    int total = 1;
    for (int i = 0; is_cheap && i < node->arg_count; i++) {
        int operand_cost = is_original_node(node->args[i]) ? splitter->values[node->args[i]->id].remat_cost : 0;
        if (operand_cost < 0 && is_likely_uniform(splitter, node->args[i], node->block)) operand_cost = 1;
        is_cheap = operand_cost >= 0;
        total += operand_cost;
    }
    return is_cheap && total <= MAX_REMAT_COST ? total : -1;
}

/* Allocates the frame's space for `node` at the first call. `user` is the entry of a region that needs it. */
static const CrossRegionValue *get_spill(RegionSplitter *splitter, Node *node, const Block *user) {
    CrossRegionValue *value = &splitter->values[node->id];
    if (value->spill_offset) return value;
    value->is_in_slot = has_uniform_barriers(splitter) && splitter->slot_count < KL_FRAME_THREADS &&
                        is_likely_uniform(splitter, node, user);
    if (value->is_in_slot) {
        value->spill_offset = offsetof(kl_cpu_frame, value) + (size_t)splitter->slot_count++ * sizeof(uint64_t);
    } else {
        value->spill_offset = splitter->plan->frame_size;
        splitter->plan->frame_size += align_up(KL_FRAME_THREADS * (size_t)get_scalar_size(node->type), FRAME_ALIGNMENT);
    }
    if (!is_region_entry_phi(node))
        PUSH(splitter->p->arena, splitter->bodies[splitter->block_regions[node->block->id]].spilled, node);
    return value;
}

static void store_spill(Builder *b, const CrossRegionValue *spill, Node *value) {
    (spill->is_in_slot ? store_for_block : store_to_frame)(b, spill->spill_offset, value);
}

/* A slot becomes a parameter, since one thread may overwrite it before the next starts. It is never an address, so
 * that every address parameter is one of the kernel's. */
static Node *add_region_input(Builder *b, CpuRegion *region, const Node *node, size_t spill_offset) {
    Node *parameter = node_new(b->arena, OP_PARAMETER, node->type == SCALAR_PTR ? SCALAR_U64 : node->type, 0, NULL);
    parameter->index = b->function->parameters.count;
    PUSH(b->arena, b->function->parameters, parameter);
    PUSH(b->arena, region->input_slots, (int)((spill_offset - offsetof(kl_cpu_frame, value)) / sizeof(uint64_t)));
    return build_convert(b, node->type, parameter);
}

static Node *reload_spill(RegionSplitter *splitter, int region_index, Node *node) {
    Builder *b = &splitter->bodies[region_index].prologue;
    const Block *user = splitter->bodies[region_index].blocks.items[0];
    const CrossRegionValue *spill = get_spill(splitter, node, user);
    if (spill->is_in_slot)
        return add_region_input(b, &splitter->plan->regions.items[region_index], node, spill->spill_offset);
    Node *value = load_from_frame(b, spill->spill_offset, node->type);
    if (has_uniform_barriers(splitter) || !is_likely_uniform(splitter, node, user)) return value;
    return_unless(b, build_intrinsic(b, INTRINSIC_EQUALS_FIRST_LANE, SCALAR_BOOL, NODES(value)));
    return build_intrinsic(b, INTRINSIC_READ_FIRST_LANE, node->type, NODES(value));
}

static Node *get_value_in_region(RegionSplitter *splitter, int region_index, Node *node) {
    if (!is_original_node(node)) return node;
    if (splitter->block_regions[node->block->id] == region_index && !is_region_entry_phi(node)) return node;
    CrossRegionValue *value = &splitter->values[node->id];
    if (value->cached_region == region_index + 1) return value->region_value;
    Builder *b = &splitter->bodies[region_index].prologue;
    Node *region_value;
    if (value->remat_cost < 0) {
        region_value = reload_spill(splitter, region_index, node);
    } else {
        region_value = node_copy(b->arena, node);
        for (int i = 0; i < node->arg_count; i++)
            region_value->args[i] = get_value_in_region(splitter, region_index, node->args[i]);
        node_insert(b->block, NULL, region_value);
    }
    region_value->id = -1;
    region_value->name = node->name;
    value->cached_region = region_index + 1;
    return value->region_value = region_value;
}

/* Stores the incoming values of the next region's phis, and the spilled values of this region. */
static void spill_at_exit(RegionSplitter *splitter, int region_index, RegionExit edge) {
    Builder b =
        create_builder_before(splitter->p, splitter->plan->regions.items[region_index].function, edge.block->last);
    int predecessor_index = get_predecessor_index(edge.target, edge.from);
    for (Node *phi = edge.target->first; phi->op == OP_PHI; phi = phi->next)
        store_spill(&b, get_spill(splitter, phi, edge.target),
                    get_value_in_region(splitter, region_index, phi->args[predecessor_index]));
    EACH (node, splitter->bodies[region_index].spilled)
        if (block_dominates(node->block, edge.from)) store_spill(&b, &splitter->values[node->id], node);
}

static void resolve_live_values(RegionSplitter *splitter, int region_index) {
    RegionBody *body = &splitter->bodies[region_index];
    EACH (edge, body->exits) spill_at_exit(splitter, region_index, edge);
    EACH (block, body->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count && !is_region_entry_phi(node); i++)
                node->args[i] = get_value_in_region(splitter, region_index, node->args[i]);
}

static void finish_region_function(RegionSplitter *splitter, RegionBody *body) {
    Block *start = body->blocks.items[0];
    Function *function = body->prologue.function;
    while (start->first->op == OP_PHI) node_remove(start->first);
    start->predecessors.count = 0;
    /* The state is KL_EXITED while the thread runs, so that a `return` or a `raise` need not store it. */
    if (!has_uniform_barriers(splitter)) store_state(&body->prologue, KL_EXITED);
    build_jump(&body->prologue, start);
    EACH (block, body->blocks) PUSH(splitter->p->arena, function->blocks, block);
    simplify_function(splitter->p, function);
    verify_function(splitter->p->arena, function);
    PUSH(splitter->p->arena, splitter->p->module->functions, function);
}

static void split_kernel(PassContext *p, Function *kernel) {
    CpuPlan *plan = p->cpu_plan;
    RegionSplitter *splitter = &(RegionSplitter){p, kernel, plan};
    bool may_be_uniform = has_only_plain_barriers(p, kernel);
    plan->frame_size = sizeof(kl_cpu_frame);
    move_locals_to_frame(splitter);
    split_at_syncs(splitter);
    splitter->block_regions = NEW_ARRAY(p->arena, int, kernel->blocks.count);
    while (assign_regions(splitter)) continue;

    function_number(kernel);
    if (may_be_uniform && (splitter->uniformity = prove_regions_convergent(splitter))) {
        plan->traits |= KL_UNIFORM_BARRIERS;
    } else {
        splitter->uniformity = p->target->vector_size ? analyse_uniformity(p, kernel, 0) : NULL;
        plan->max_merged_size = 0; /* The runtime schedules the threads of only one block. */
    }
    splitter->values = NEW_ARRAY(p->arena, CrossRegionValue, kernel->node_count);
    splitter->bodies = NEW_ARRAY(p->arena, RegionBody, plan->regions.count);
    Loop **loops = find_loops(p->arena, kernel);
    EACH (block, kernel->blocks) {
        if (is_return_block(block)) continue;
        if (block->scratch && loops[block->id])
            plan->regions.items[splitter->block_regions[block->id]].loop_depth = loops[block->id]->depth;
        if (block->scratch) create_region_function(splitter, splitter->block_regions[block->id], block);
        PUSH(p->arena, splitter->bodies[splitter->block_regions[block->id]].blocks, block);
        EACH_NODE (node, block) splitter->values[node->id].remat_cost = compute_remat_cost(splitter, node);
        lower_region_exits(splitter, block);
    }
    /* In reverse order: rematerialisation copies nodes of earlier regions, whose operands must still be the
     * originals. */
    for (int region_index = plan->regions.count - 1; region_index >= 0; region_index--)
        resolve_live_values(splitter, region_index);
    p->module->functions.count--;
    for (int region_index = 0; region_index < plan->regions.count; region_index++)
        finish_region_function(splitter, &splitter->bodies[region_index]);
    for (int region_index = 0; has_uniform_barriers(splitter) && region_index < plan->regions.count; region_index++)
        restrict_region_threads(p, &plan->regions.items[region_index]);
}

void split_barrier_regions(PassContext *p) {
    CpuPlan *plan = p->cpu_plan;
    Function *kernel = get_entry_function(p->module);
    if (kernel->effects & CONVERGENT)
        split_kernel(p, kernel);
    else
        PUSH(p->arena, plan->regions, ((CpuRegion){kernel}));
    if ((plan->regions.items[0].setup = plan->setup)) add_region_helper(p->module, plan, plan->setup);
}
