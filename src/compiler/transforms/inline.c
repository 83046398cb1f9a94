#include "compiler/transforms/inline.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/local_storage.h"

enum { /* In nodes. */
       ALWAYS_INLINED_SIZE = 24,
       MAX_CALLEE_SIZE = 1000,
       GROWTH_BUDGET = 20 * 1000,
       PREFERRED_GROWTH_BUDGET = 100 * 1000, /* For a callee with INLINE_ALWAYS, or with one call. */
       MAX_GROWTH = 2 * 1000 * 1000,
};

typedef struct CalleeInfo {
    int call_count;
    bool is_recursive, returns_local;
} CalleeInfo;

typedef struct Inliner {
    PassContext *p;
    CalleeInfo *callees; /* By id. */
    int copied_node_count;
} Inliner;

static bool should_inline(const Inliner *inliner, const Function *function) {
    const CalleeInfo *callee = &inliner->callees[function->id];
    if (function->external || callee->is_recursive) return false;
    if (function->effects & CONVERGENT || callee->returns_local) return true;
    if (function->inlining == INLINE_NEVER) return false;
    int total = inliner->copied_node_count + function->node_count;
    if (function->inlining == INLINE_ALWAYS) return total <= PREFERRED_GROWTH_BUDGET;
    if (!inliner->p->target->optimise) return false;
    if (callee->call_count == 1) return total <= PREFERRED_GROWTH_BUDGET;
    return function->node_count <= ALWAYS_INLINED_SIZE ||
           (function->node_count <= MAX_CALLEE_SIZE && total <= GROWTH_BUDGET);
}

/* Appends a copy of the callee's blocks to `caller`, and returns the index of the first. */
static int copy_body(PassContext *p, Function *caller, const Node *call) {
    const Function *callee = call->callee;
    int first_index = caller->blocks.count;
    Node **node_map = NEW_ARRAY(p->arena, Node *, callee->node_count);
    EACH (parameter, callee->parameters) node_map[parameter->id] = call->args[parameter_index];
    clone_blocks(p->arena, caller, callee->blocks.items, callee->blocks.count,
                 NEW_ARRAY(p->arena, Block *, callee->blocks.count), node_map);
    return first_index;
}

/* Replaces each RESULT at the start of `tail` by a phi of the returned values. */
static void merge_results(PassContext *p, Block *tail, const Node *call) {
    EACH_NODE (result, tail) {
        if (result->op != OP_RESULT || result->args[0] != call) break;
        Node *phi = node_new(p->arena, OP_PHI, result->type, tail->predecessors.count, NULL);
        EACH (predecessor, tail->predecessors) phi->args[predecessor_index] = predecessor->last->args[result->index];
        phi->location = result->location;
        phi->name = result->name;
        node_insert(tail, result, phi);
        node_replace(result, phi);
    }
}

static void inline_call(PassContext *p, Function *caller, Node *call) {
    Builder b = create_builder_before(p, caller, call);
    Block *tail = split_block_after(p->arena, caller, call);
    int first_index = copy_body(p, caller, call);
    node_remove(call);
    b.before = NULL;
    build_jump(&b, caller->blocks.items[first_index]);

    for (int i = first_index; i < caller->blocks.count; i++)
        if (caller->blocks.items[i]->last->op == OP_RETURN) PUSH(p->arena, tail->predecessors, caller->blocks.items[i]);
    merge_results(p, tail, call);
    EACH (returning, tail->predecessors) {
        returning->last->op = OP_JUMP;
        returning->last->arg_count = 0;
        returning->successors[0] = tail;
    }
}

/* Each block is traversed backwards, so that splitting moves each node only once. */
static void inline_into(Inliner *inliner, Function *caller) {
    for (int i = 0, count = caller->blocks.count; i < count; i++)
        for (Node *node = caller->blocks.items[i]->last, *previous; node; node = previous) {
            previous = node->previous;
            if (node->op != OP_CALL || !should_inline(inliner, node->callee)) continue;
            inliner->copied_node_count += node->callee->node_count;
            if (inliner->copied_node_count > MAX_GROWTH)
                arena_throw(inliner->p->arena,
                            status_new(KL_UNSUPPORTED,
                                       "%s is too large: with a copy of each device function that waits for other "
                                       "threads or returns a local array, it has over %d operations",
                                       inliner->p->program->name, MAX_GROWTH));
            inline_call(inliner->p, caller, node);
        }
}

void inline_calls(PassContext *p) {
    Inliner inliner = {p, NEW_ARRAY(p->arena, CalleeInfo, p->module->functions.count)};
    EACH (function, p->module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block) {
                if (node->op != OP_CALL) continue;
                inliner.callees[node->callee->id].call_count++;
                inliner.callees[node->callee->id].is_recursive |= is_recursive_call(function, node);
            }
    EACH (function, p->module->functions) {
        if (function->external) continue;
        inline_into(&inliner, function);
        simplify_function(p, function);
        inliner.callees[function->id].returns_local = find_returned_local(p, function) != NULL;
    }
    order_functions(p);
}
