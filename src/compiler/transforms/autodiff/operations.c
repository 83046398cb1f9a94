#include "compiler/transforms/autodiff/operations.h"

#include "compiler/transforms/autodiff/integers.h"
#include "compiler/transforms/gvn.h"

static bool is_overlapping_copy(const Node *node) {
    return is_intrinsic(node, INTRINSIC_MOVE_OVERLAPPING) || is_intrinsic(node, INTRINSIC_HEAP_ALLOCATE);
}

/* Most assignments between views of one array have this path, and few take it, so it is rejected at run time. */
static void cut_overlapping_copy(Builder *b, Node *node) {
    split_block_before(b, node);
    build_rejection(b, build_bool(b, true), "an assignment between views that overlap");
    build_node(b, OP_UNREACHABLE, SCALAR_VOID, 0, NULL);
}

static void rewrite_operation(Builder *b, Node *node) {
    if (is_intrinsic(node, INTRINSIC_PRINT) || is_intrinsic(node, INTRINSIC_SLEEP) ||
        is_intrinsic(node, INTRINSIC_BREAKPOINT)) {
        node_remove(node);
    } else if (is_intrinsic(node, INTRINSIC_SELP)) {
        node_replace(node, build_select(b, node->args[2], node->args[0], node->args[1]));
    } else if (is_intrinsic(node, INTRINSIC_POW) && node->args[0]->op == OP_ABS) {
        /* The derivative of abs is 0 at 0, but that of x ** 1, which is copysign(abs(x) ** 1, x), is 1. */
        ScalarType type = node->type;
        node->args[0] =
            build_intrinsic(b, INTRINSIC_COPYSIGN, type, NODES(node->args[0]->args[0], build_real(b, type, 1)));
    } else if (node->op == OP_LT && node->args[1] == build_int(b, 0) && is_non_negative(NULL, node->args[0])) {
        node_replace(node, build_bool(b, false)); /* The sign of a range's step. */
    }
}

static void check_call(const Differentiator *d, const Node *call) {
    if (!call->callee->external && call->callee->effects & ~OBSERVABLE)
        reject_node(d, call, "%s, which is recursive and accesses memory", describe_operation(d, call));
    for (int i = 0; i < call->arg_count; i++)
        if (call->args[i]->type == SCALAR_PTR)
            reject_node(d, call, "%s, which takes an address", describe_operation(d, call));
}

static bool is_supported_synchronisation(const Node *node) {
    IntrinsicId id = node->intrinsic->id;
    return id >= INTRINSIC_BARRIER && id <= INTRINSIC_SHUFFLE_XOR && id != INTRINSIC_ACTIVE_MASK;
}

static void check_effects(const Differentiator *d, const Node *node) {
    if (node->op == OP_CALL) check_call(d, node);
    if (node->op == OP_INTRINSIC && node->intrinsic->effects && !has_trait(node, TRAIT_ATOMIC) &&
        !is_supported_synchronisation(node))
        reject_node(d, node, "%s", describe_operation(d, node));
    for (int i = 0; i < node->arg_count; i++)
        if (has_trait(node->args[i], TRAIT_ATOMIC))
            reject_node(d, node->args[i],
                        "an atomic operation whose result is used\nThe result depends on the order of the threads, "
                        "which may differ between the forward and the backward launch.");
}

void normalise_operations(Differentiator *d) {
    EACH (block, d->function->blocks)
        for (Node *node = block->last, *previous; node; node = previous) {
            previous = node->previous;
            Builder b = create_builder_before(d->p, d->function, node);
            if (!is_overlapping_copy(node))
                rewrite_operation(&b, node);
            else if (block->predecessors.count)
                cut_overlapping_copy(&b, node);
        }
    simplify_function(d->p, d->function);
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) check_effects(d, node);
}

static void hoist_indices(const Function *function, const Node *address) {
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        Node *index = address->args[1];
        while (index->op == OP_BOUNDS || index->op == OP_WRAP) index = index->args[0];
        hoist_integer_arithmetic(function, index);
    }
}

static void hoist_operands(const Function *function, const Node *node) {
    for (int i = 0; is_arithmetic(node) && i < node->arg_count; i++) hoist_integer_arithmetic(function, node->args[i]);
}

void hoist_index_arithmetic(Differentiator *d) {
    NodeList accesses = {0};
    bool *is_written = NEW_ARRAY(d->arena, bool, d->function->parameters.count);
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) {
            if (!is_access(node) || get_base_address(node->args[0])->op != OP_PARAMETER) continue;
            is_written[get_base_address(node->args[0])->id] |= node->op != OP_LOAD;
            PUSH(d->arena, accesses, node);
        }
    EACH (access, accesses)
        if (is_written[get_base_address(access->args[0])->id]) hoist_indices(d->function, access->args[0]);
    Loop **loops = find_loops(d->arena, d->function);
    EACH (block, d->function->blocks) {
        const Node *condition = get_exit_condition(loops, block);
        if (condition) hoist_operands(d->function, condition);
        if (!loops[block->id] || loops[block->id]->header != block) continue;
        for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
            for (int i = 0; scalar_is_integer(phi->type) && i < phi->arg_count; i++)
                hoist_operands(d->function, phi->args[i]);
    }
    simplify_function(d->p, d->function);
}

void make_bounds_checks_immediate(Differentiator *d) {
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) {
            if (!is_deferrable_check(node)) continue;
            Node *check = node_copy(d->arena, node);
            check->type = SCALAR_VOID;
            node_insert(block, node, check);
            node_replace(node, node->args[0]);
        }
    function_resolve(d->function);
}
