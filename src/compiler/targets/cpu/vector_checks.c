#include "compiler/targets/cpu/vector_checks.h"

#include "compiler/ir/cfg.h"
#include "compiler/targets/cpu/speculation.h"
#include "compiler/targets/cpu/vector_builder.h"
#include "compiler/targets/cpu/vector_speculation.h"
#include "compiler/targets/cpu/vector_values.h"
#include "compiler/transforms/gvn.h"

void expand_raising_checks(PassContext *p, Function *function) {
    for (int i = function->blocks.count - 1; i >= 0; i--)
        for (Node *node = function->blocks.items[i]->last, *previous; node; node = previous) {
            previous = node->previous;
            if ((node->op != OP_CHECK && node->op != OP_BOUNDS) || stops_whole_group(node)) continue;
            Builder b = create_builder_before(p, function, node);
            Node *is_failing = node->args[0];
            if (node->op == OP_BOUNDS) {
                is_failing = build_bounds_failure(&b, node);
                node->args++;
                node->arg_count--;
            }
            node->op = OP_CHECK;
            node->args[0] = build_bool(&b, true);
            Block *continuation = split_block_after(p->arena, function, node),
                  *raise_block = block_new(p->arena, function);
            node_remove(node);
            b.before = NULL;
            build_branch(&b, is_failing, raise_block, continuation);
            node_insert(b.block = raise_block, NULL, node);
            build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
        }
    simplify_function(p, function);
}

/* Raises in the first lane of `failing_mask`. The operands of `node` from `first_value_index` on go in the message. */
static void build_raise(Vectoriser *v, const Node *node, Node *failing_mask, int first_value_index) {
    Builder *b = &v->b;
    Node *lane = build_first_lane_index(v, failing_mask);
    Node *rank = lane;
    for (int axis = 0; axis < v->uniformity_info->axis; axis++)
        rank = build_binary(b, OP_MUL, rank, get_special_register(b, SPECIAL_BLOCK_SIZE + axis));
    int count = node->arg_count - first_value_index;
    Node **args = NEW_ARRAY(b->arena, Node *, 4 + count);
    args[0] = get_special_register(b, SPECIAL_WORK);
    args[1] = build_binary(b, OP_ADD, get_special_register(b, SPECIAL_THREAD_RANK), rank);
    args[2] = build_constant(b, SCALAR_I32, (uint64_t)add_raise_site(v->p->specialisation, node->site));
    args[3] = build_constant(b, SCALAR_I32, (uint64_t)count);
    for (int i = 0; i < count; i++) {
        Node *value = get_lane_value(v, node->args[first_value_index + i], lane);
        args[4 + i] = scalar_is_float(value->type) ? build_bitcast(b, SCALAR_I64, build_convert(b, SCALAR_F64, value))
                                                   : build_convert(b, SCALAR_I64, value);
    }
    build_intrinsic(b, INTRINSIC_RAISE_IN_LANE, SCALAR_VOID, 4 + count, args);
}

static Node *build_failing_mask(Vectoriser *v, const Node *node) {
    Node *x = get_vector_value(v, node->args[0]);
    if (node->op == OP_BOUNDS)
        x = build_vector_compare(v, OP_LE, build_unsigned_vector(v, get_vector_value(v, node->args[1])),
                                 build_unsigned_vector(v, x));
    return build_binary(&v->b, OP_AND, v->mask, x);
}

void vectorise_check(Vectoriser *v, const Node *node) {
    Builder *b = &v->b;
    int first_value_index = node->op == OP_BOUNDS ? 2 : 1;
    if (!stops_whole_group(node)) {
        build_raise(v, node, v->mask, first_value_index);
        return;
    }
    Node *failing_mask = v->mask, *passes;
    if (node->site == &restart_site && node->op == OP_BOUNDS && (passes = build_strided_bounds_test(v, node))) {
        restart_unless(v, passes);
        return;
    }
    if (!is_uniform(get_current_uniformity(v, node->args[0])) ||
        !is_uniform(get_current_uniformity(v, node->args[first_value_index - 1]))) {
        passes = build_is_mask_empty(v, failing_mask = build_failing_mask(v, node));
    } else if (node->op == OP_CHECK) {
        passes = build_unary(b, OP_NOT, get_scalar_value(v, node->args[0]));
    } else {
        ScalarType type = get_integer_scalar(get_scalar_size(node->args[0]->type), false);
        passes = build_binary(b, OP_LT, build_convert(b, type, get_scalar_value(v, node->args[0])),
                              build_convert(b, type, get_scalar_value(v, node->args[1])));
    }
    if (node->site == &restart_site) {
        restart_unless(v, passes);
        return;
    }
    Block *failure_block = block_new(b->arena, b->function), *success_block = block_new(b->arena, b->function);
    build_branch(b, passes, success_block, failure_block);
    b->block = failure_block;
    if (node->site) build_raise(v, node, failing_mask, first_value_index);
    build_group_return(v);
    b->block = success_block;
}
