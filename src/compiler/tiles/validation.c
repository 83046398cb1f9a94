#include "compiler/tiles/validation.h"

#include "compiler/analysis/divergence.h"
#include "compiler/ir/patterns.h"

enum { MAX_REGISTER_BITS = 8 }; /* A thread holds at most 2^8 elements of a tile. */

/* ---- Shapes ---- */

static bool try_add_tile_info(TileLowering *l, Node *node) {
    TileInfo info = {0};
    if (has_trait(node, TRAIT_TILE) && !is_intrinsic(node, INTRINSIC_TILE_LOOP_RESULT)) {
        const TileOperation *operation = get_tile_operation(node);
        if (!operation->result && !operation->source) return false;
        info =
            (TileInfo){operation->result, resolve_shape(l, operation->result ? operation->result : operation->source)};
    } else {
        for (int i = 0; i < node->arg_count; i++)
            if (is_tile(node->args[i])) info = (TileInfo){true, get_tile_info(node->args[i])->shape};
        if (!info.is_tile) return false;
    }
    node->scratch = arena_copy(l->p->arena, &info, sizeof info);
    return true;
}

void find_tile_nodes(TileLowering *l) {
    EACH (parameter, l->function->parameters) parameter->scratch = NULL;
    EACH (block, l->function->blocks)
        EACH_NODE (node, block) node->scratch = NULL;
    for (bool changed = true; changed;) {
        changed = false;
        EACH (block, l->function->blocks)
            EACH_NODE (node, block) changed |= !node->scratch && try_add_tile_info(l, node);
    }
}

int count_required_threads(const Function *function) {
    int bit_count = MAX_REGISTER_BITS;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            const Type *type = has_trait(node, TRAIT_TILE) ? get_tile_operation(node)->result : NULL;
            if (type && get_tile_shape(type, 1).bit_count > bit_count) bit_count = get_tile_shape(type, 1).bit_count;
        }
    return 1 << (bit_count - MAX_REGISTER_BITS);
}

/* Whether the extents that the front end took to equal the block's size do. */
static bool matches_block_size(const TileLowering *l, const Node *node) {
    const PaddedShape *shape = &get_tile_info(node)->shape;
    if (is_intrinsic(node, INTRINSIC_TILE_TO_THREADS)) return count_tile_elements(shape) == l->thread_count;
    if (!is_intrinsic(node, INTRINSIC_TILE_VIEW) && !is_intrinsic(node, INTRINSIC_TILE_RESHAPE)) return true;
    const TileOperation *operation = get_tile_operation(node);
    PaddedShape source = resolve_shape(l, operation->source);
    if (is_intrinsic(node, INTRINSIC_TILE_RESHAPE)) return count_tile_elements(shape) == count_tile_elements(&source);
    for (int axis = 0; axis < shape->ndim; axis++) {
        int extent = operation->source_axes[axis] == NEW_AXIS ? 1 : source.extents[operation->source_axes[axis]];
        if (extent != 1 && extent != shape->extents[axis]) return false;
    }
    return true;
}

void check_tile_shapes(TileLowering *l) {
    EACH (block, l->function->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL && node->callee->effects & SYNC_BLOCK)
                reject_tile_code(l->p, node->location,
                                 "a recursive function cannot use tiles, or synchronise a kernel that does");
            bool is_elementwise = node->op == OP_CALL || node->op == OP_CHECK || !get_node_effects(node);
            if (is_tile(node) && !has_trait(node, TRAIT_TILE) && !is_elementwise)
                reject_tile_code(l->p, node->location, "this operation takes a scalar, and not a tile");
            if (!has_trait(node, TRAIT_TILE) || !get_tile_info(node) || is_intrinsic(node, INTRINSIC_TILE_LOOP_RESULT))
                continue;
            const TileOperation *operation = get_tile_operation(node);
            const char *name = (operation->result ? operation->result : operation->source)->name;
            int bit_count = get_tile_info(node)->shape.bit_count;
            if (bit_count > l->thread_bit_count + MAX_REGISTER_BITS)
                reject_tile_code(l->p, node->location,
                                 "%s is too large for a block of %d threads: the limit is %d elements for each thread, "
                                 "with each extent rounded up to a power of two. It needs %d threads",
                                 name, l->thread_count, 1 << MAX_REGISTER_BITS, 1 << (bit_count - MAX_REGISTER_BITS));
            if (!matches_block_size(l, node))
                reject_tile_code(l->p, node->location, "%s does not match the block, which has %d threads", name,
                                 l->thread_count);
        }
}

/* ---- Uniformity ---- */

/* Whether `function`, or one that it calls, can give different results for the same arguments. */
static bool may_depend_on_thread(const Function *function, int depth) {
    enum { MAX_DEPTH = 8 };
    if (function->external || function->effects & ORDERS_MEMORY || depth > MAX_DEPTH) return true;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL && node->callee != function && may_depend_on_thread(node->callee, depth + 1))
                return true;
            for (int i = 0; i < node->arg_count; i++)
                if (is_thread_index(node->args[i])) return true;
        }
    return false;
}

/* A local array is the same in every thread if only uniform loads and stores use it. */
static bool is_divergent_local(const Divergence *divergence, const Node *local) {
    EACH (block, get_divergence_function(divergence)->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                if (get_base_address(node->args[i]) != local || node->op == OP_OFFSET || node->op == OP_LOAD) continue;
                if (node->op != OP_STORE || i || is_value_divergent(divergence, node)) return true;
            }
    return false;
}

/* A tile is one value of the whole block. A load from a uniform address is uniform, unless the kernel has a race. */
static DivergenceSource classify_node(const Divergence *divergence, const Node *node) {
    if (is_intrinsic(node, INTRINSIC_TILE_TO_THREADS)) return ALWAYS_DIVERGENT;
    if (is_intrinsic(node, INTRINSIC_TILE_FROM_THREADS)) return NEVER_DIVERGENT;
    Effects effects = get_node_effects(node);
    if (effects & SYNC_BLOCK) return NEVER_DIVERGENT;
    bool is_divergent = node->op == OP_LOCAL  ? is_divergent_local(divergence, node)
                        : node->op == OP_CALL ? may_depend_on_thread(node->callee, 0)
                                              : effects & ORDERS_MEMORY;
    return is_divergent ? ALWAYS_DIVERGENT : DIVERGENT_BY_OPERANDS;
}

void check_uniformity(TileLowering *l) {
    const Divergence *divergence = analyse_block_divergence(l->p, classify_node);
    EACH (block, l->function->blocks)
        EACH_NODE (node, block)
            if (has_trait(node, TRAIT_TILE) && is_block_divergent(divergence, block))
                reject_tile_code(l->p, node->location,
                                 "every thread of the block must reach a tile operation, but this one follows a branch "
                                 "or a return that depends on the thread");
    l->may_raise_alone = NEW_ARRAY(l->p->arena, bool, l->function->node_count);
    EACH (block, l->function->blocks)
        EACH_NODE (node, block) {
            bool is_divergent = is_value_divergent(divergence, node);
            if (is_intrinsic(node, INTRINSIC_TILE_TO_THREADS))
                is_divergent = is_value_divergent(divergence, node->args[0]);
            if (get_tile_info(node) && is_divergent)
                reject_tile_code(l->p, node->location,
                                 "a tile is one value of the whole block, but this one depends on the thread. Use "
                                 "cuda.tile.from_threads() for values that differ between threads");
            if (node->op == OP_BOUNDS) is_divergent |= is_value_divergent(divergence, node->args[1]);
            l->may_raise_alone[node->id] = node->op == OP_CALL ? node->callee->effects & OBSERVABLE
                                                               : is_check(node) && (is_divergent || is_tile(node));
            l->may_lose_threads |= l->may_raise_alone[node->id];
        }
}
