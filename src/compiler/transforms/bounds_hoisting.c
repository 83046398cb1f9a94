#include "compiler/transforms/bounds_hoisting.h"

#include "compiler/analysis/counted_loop.h"
#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

enum { MAX_INDEX_DEPTH = 6, NOT_AFFINE = 2 };

typedef struct CheckHoister {
    const Ranges *r;
    CountedLoop loop;
    Builder b; /* At the end of the preheader. */
} CheckHoister;

/* The degree of `node` in the counter: 0, 1 or NOT_AFFINE. */
static int get_degree(const CheckHoister *h, const Node *node, int depth) {
    if (!is_defined_in_loop(&h->loop, node)) return 0;
    if (node == h->loop.counter) return 1;
    if (!depth || !is_arithmetic(node)) return NOT_AFFINE;
    int sum = 0, maximum = 0;
    for (int i = 0; i < node->arg_count; i++) {
        int degree = get_degree(h, node->args[i], depth - 1);
        sum += degree;
        maximum = degree > maximum ? degree : maximum;
    }
    if (!maximum) return 0;
    if (!scalar_is_integer(node->type) || !h->r->nodes[node->id].is_exact) return NOT_AFFINE;
    if (node->op == OP_MUL) return sum > 1 ? NOT_AFFINE : 1;
    return node->op == OP_ADD || node->op == OP_SUB || node->op == OP_NEG || node->op == OP_CONVERT ? maximum
                                                                                                    : NOT_AFFINE;
}

static bool can_hoist(const CheckHoister *h, const Node *check) {
    if (!runs_in_every_iteration(&h->loop, check->block)) return false;
    if (get_degree(h, get_unwrapped_index(check), MAX_INDEX_DEPTH) == NOT_AFFINE) return false;
    for (int i = 1; i < check->arg_count; i++)
        if (check->args[i] != get_unwrapped_index(check) && get_degree(h, check->args[i], MAX_INDEX_DEPTH))
            return false;
    return true;
}

static void add_check_for_iteration(CheckHoister *h, const Node *check, Node *counter_value) {
    Builder *b = &h->b;
    Node *source = get_unwrapped_index(check), *copy = node_copy(b->arena, check);
    /* A loop with no iteration tests index 0 against extent 1. The real extent may then be 0. */
    Node *has_iteration = build_binary(b, OP_LT, h->loop.start, h->loop.stop),
         *index =
             build_select(b, has_iteration, build_for_iteration(b, &h->loop, source, counter_value), build_int(b, 0));
    for (int i = 1; i < check->arg_count; i++)
        copy->args[i] = check->args[i] == source ? index : build_for_iteration(b, &h->loop, check->args[i], NULL);
    copy->args[1] = build_select(b, has_iteration, copy->args[1], build_int(b, 1));
    copy->args[0] = source == check->args[0] ? index : build_binary(b, OP_WRAP, index, copy->args[1]);
    copy->type = SCALAR_VOID;
    node_insert(b->block, b->before, copy);
}

static void hoist_from_loop(CheckHoister *h) {
    Builder *b = &h->b;
    EACH (block, h->loop.blocks)
        EACH_NODE (check, block) {
            if (!is_deferrable_check(check) || block == h->loop.header || !can_hoist(h, check)) continue;
            b->location = check->location;
            add_check_for_iteration(h, check, h->loop.start);
            if (get_degree(h, get_unwrapped_index(check), MAX_INDEX_DEPTH))
                add_check_for_iteration(
                    h, check, build_binary(b, OP_SUB, h->loop.stop, build_constant(b, h->loop.stop->type, 1)));
            node_replace(check, check->args[0]);
        }
}

static bool has_check_in_loop(const Function *function, Loop *const *loops) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_deferrable_check(node) && loops[block->id]) return true;
    return false;
}

void hoist_bounds_checks(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    Loop **loops = find_loops(p->arena, entry);
    if (!has_check_in_loop(entry, loops)) return;
    CheckHoister hoister = {analyse_ranges(p, entry, get_argument_ranges(p))};
    CountedLoops counted_loops = find_counted_loops(p->arena, entry, loops);
    EACH (loop, counted_loops) {
        if (!loop.is_innermost || !loop.has_unit_step || may_end_early(&loop)) continue;
        hoister.loop = loop;
        hoister.b = create_builder_before(p, entry, get_preheader(p->arena, entry, &loop)->last);
        hoist_from_loop(&hoister);
    }
    simplify_function(p, entry);
}
