#include "compiler/targets/gpu/logarithms.h"

#include "compiler/analysis/loops.h"
#include "compiler/transforms/cleanup.h"

enum { MAX_DEPTH = 4 };

static bool is_power(const Node *node) { return is_intrinsic(node, INTRINSIC_POW) && node->type == SCALAR_F32; }

/* Recomputes `node` at `b`, before `loop`. NULL if it is not invariant. */
static Node *build_before_loop(Builder *b, Loop *const *loops, const Loop *loop, Node *node, int depth) {
    if (!loop_contains(loops, loop, node->block)) return node;
    if (depth == 0 || !scalar_is_float(node->type) || node->op < OP_ADD || node->op > OP_CONVERT) return NULL;
    Node *copy = node_copy(b->arena, node);
    for (int i = 0; i < node->arg_count; i++)
        if (!(copy->args[i] = build_before_loop(b, loops, loop, node->args[i], depth - 1))) return NULL;
    node_insert(b->block, b->before, copy);
    return copy;
}

void hoist_logarithms(PassContext *p, Function *function) {
    Loop **loops = find_loops(p->arena, function);
    bool changed = false;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            const Loop *loop = loops[block->id];
            if (!loop || !is_power(node) || node_is_constant(node->args[0])) continue;
            Builder b = create_builder_before(p, function, loop->header->immediate_dominator->last);
            Node *base = build_before_loop(&b, loops, loop, node->args[0], MAX_DEPTH);
            if (base) build_intrinsic(&b, INTRINSIC_PRECOMPUTE_POW, SCALAR_VOID, NODES(base));
            changed = true;
        }
    if (changed) clean_up_function(p, function);
}
