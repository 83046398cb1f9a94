#include "compiler/targets/cpu/uniform_barriers.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

enum { MAX_LIMIT_DEPTH = 6 };

bool has_only_plain_barriers(const PassContext *p, const Function *kernel) {
    EACH (block, kernel->blocks)
        EACH_NODE (node, block) {
            Effects effects = get_node_effects(node);
            if ((effects & CONVERGENT && !is_intrinsic(node, INTRINSIC_BARRIER)) ||
                (node->op == OP_CALL && effects & OBSERVABLE) ||
                (is_check(node) && node->site && !node->site->optional))
                return false;
        }
    return !p->target->check_races;
}

/* Any thread makes the same stores to the block's state and to its uniform values, at constant offsets. */
static bool is_block_store(const Node *node) {
    if (node->op != OP_STORE) return false;
    const Node *address = node->args[0];
    while (address->op == OP_OFFSET && node_is_constant(address->args[1]) && node_is_constant(address->args[2]))
        address = address->args[0];
    return is_special(address, SPECIAL_FRAME);
}

static bool has_thread_effect(const Block *block) {
    for (const Node *node = block->first; node != block->last; node = node->next) {
        bool is_interrupt_check = is_intrinsic(node->op == OP_CHECK ? node->args[0] : node, INTRINSIC_IS_INTERRUPTED);
        if (get_node_effects(node) & ~READS && !is_interrupt_check && !is_block_store(node)) return true;
    }
    return false;
}

/* Whether `node` is the same in all threads, and can be computed before any runs. */
static bool is_block_arithmetic(const Node *node, int depth) {
    if (node->op == OP_SPECIAL) return node->index >= SPECIAL_BLOCK_INDEX && node->index < SPECIAL_LANE;
    if (!node->block) return true;
    if (!depth || !is_arithmetic(node)) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_block_arithmetic(node->args[i], depth - 1)) return false;
    return true;
}

static Node *copy_arithmetic(Builder *b, Node *node) {
    if (!node->block) return node;
    Node *operands[3];
    for (int i = 0; i < node->arg_count; i++) operands[i] = copy_arithmetic(b, node->args[i]);
    return build_operation(b, node->op, node->type, node->arg_count, operands);
}

typedef struct ThreadBound { /* threadIdx.x < value, or <= value. */
    Node *value;             /* NULL if there is none. */
    bool is_inclusive;
} ThreadBound;

/* What the edge into `block` implies, if it has only one. */
static ThreadBound find_thread_bound(const Block *block) {
    const Block *predecessor = block->predecessors.count == 1 ? block->predecessors.items[0] : NULL;
    const Node *test = predecessor && predecessor->successors[1] ? predecessor->last->args[0] : NULL;
    if (!test || !is_comparison(test)) return (ThreadBound){0};
    bool is_negated = predecessor->successors[1] == block, is_equality = test->op == OP_EQ || test->op == OP_NE;
    int thread_operand = is_negated && !is_equality;
    Node *value = test->args[!thread_operand];
    if ((is_equality && is_negated != (test->op == OP_NE)) || value->type == SCALAR_U64 ||
        !is_extended_special(test->args[thread_operand], SPECIAL_THREAD_INDEX) ||
        !is_block_arithmetic(value, MAX_LIMIT_DEPTH))
        return (ThreadBound){0};
    return (ThreadBound){value, is_equality || (test->op == OP_LE) != is_negated};
}

typedef LIST(ThreadBound) ThreadBounds;

static Function *create_limit_function(PassContext *p, const Function *region_function, ThreadBounds bounds) {
    enum { MAX_LIMIT = 1 << 20 };
    Function *function = clone_function_header(p->arena, region_function);
    PUSH(p->arena, function->results, SCALAR_I32);
    Builder b = {p->arena, p->module, function, block_new(p->arena, function), .location = function->location};
    Node *limit = build_int(&b, 1);
    EACH (bound, bounds) {
        Node *value = build_convert(&b, SCALAR_I64, copy_arithmetic(&b, bound.value));
        value = build_binary(&b, OP_MIN, value, build_int(&b, MAX_LIMIT));
        limit = build_binary(&b, OP_MAX, limit, build_binary(&b, OP_ADD, value, build_int(&b, bound.is_inclusive)));
    }
    build_node(&b, OP_RETURN, SCALAR_VOID, NODES(build_convert(&b, SCALAR_I32, limit)));
    simplify_function(p, function);
    return function;
}

void restrict_region_threads(PassContext *p, CpuRegion *region) {
    ThreadBounds bounds = {0};
    EACH (block, region->function->blocks) {
        if (!has_thread_effect(block)) continue;
        ThreadBound bound = {0};
        for (const Block *dominator = block; dominator->id && !bound.value; dominator = dominator->immediate_dominator)
            bound = find_thread_bound(dominator);
        if (!bound.value) return;
        PUSH(p->arena, bounds, bound);
    }
    if (!bounds.count) {
        region->loop = LOOP_ONE_THREAD;
        return;
    }
    region->x_limit = create_limit_function(p, region->function, bounds);
    add_region_helper(p->module, p->cpu_plan, region->x_limit);
}
