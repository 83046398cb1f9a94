#include "compiler/transforms/array_unrolling.h"

#include "compiler/ir/patterns.h"
#include "compiler/program/temporaries.h"
#include "compiler/transforms/extents.h"
#include "compiler/transforms/loop_unrolling.h"

enum {
    MAX_PROMOTED_BYTES = 1024,  /* A larger temporary would not fit a GPU thread's registers. */
    MAX_PLAIN_NODES = 512,      /* In all the copies of a loop that indexes no temporary. */
    MAX_PROMOTING_NODES = 8192, /* In all the copies of one that does. */
    MAX_ADDED_NODES = 50000,    /* In the whole function. */
};

static bool depends_on_counter(const CountedLoop *loop, const Node *node, int depth) {
    if (node == loop->counter) return true;
    if (!depth || !is_defined_in_loop(loop, node) || !(is_arithmetic(node) || node->op == OP_BOUNDS)) return false;
    for (int i = 0; i < (node->op == OP_BOUNDS ? 1 : node->arg_count); i++)
        if (depends_on_counter(loop, node->args[i], depth - 1)) return true;
    return false;
}

static bool is_small_temporary(const Node *node) {
    return node->op == OP_LOCAL && node->flags & NODE_ARRAY && node->data->size <= MAX_PROMOTED_BYTES;
}

static bool may_be_temporary(const Node *base, int depth) {
    for (int i = 0; depth && base->op == OP_PHI && i < base->arg_count; i++)
        if (may_be_temporary(base->args[i], depth - 1)) return true;
    return is_small_temporary(base);
}

/* The number of nodes that unrolling `loop` adds, or -1 if it should stay. */
static int estimate_growth(const CountedLoop *loop) {
    enum { MAX_INDEX_DEPTH = 6, MAX_PHI_DEPTH = 3 };
    Int128 trip_count = count_loop_iterations(loop);
    if (!loop->is_innermost || loop->header->predecessors.count != 2 || trip_count < 0 ||
        trip_count > MAX_UNROLLED_EXTENT)
        return -1;
    int node_count = 0;
    bool indexes_temporary = false;
    EACH (block, loop->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL || (node->op == OP_INTRINSIC && node->intrinsic->effects & CONVERGENT)) return -1;
            node_count += (int)trip_count;
            indexes_temporary |= node->op == OP_OFFSET && may_be_temporary(get_base_address(node), MAX_PHI_DEPTH) &&
                                 depends_on_counter(loop, node->args[1], MAX_INDEX_DEPTH);
        }
    if (!indexes_temporary && !(loop->counter->flags & NODE_ARRAY)) return -1;
    return node_count <= (indexes_temporary ? MAX_PROMOTING_NODES : MAX_PLAIN_NODES) ? node_count : -1;
}

void unroll_array_loops(PassContext *p, Function *function) {
    if (!has_array_operations(function)) return;
    for (int max_node_count = function->node_count + MAX_ADDED_NODES;;) {
        CountedLoops loops = find_counted_loops(p->arena, function, find_loops(p->arena, function)), selected = {0};
        int node_count = function->node_count;
        EACH (loop, loops) {
            int growth = estimate_growth(&loop);
            if (growth < 0 || node_count + growth > max_node_count) continue;
            node_count += growth;
            PUSH(p->arena, selected, loop);
        }
        if (!selected.count) return;
        unroll_innermost_loops(p, function, selected);
    }
}
