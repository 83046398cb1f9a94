#include "compiler/targets/cpu/private_sums.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/cpu/plan.h"
#include "compiler/transforms/gvn.h"

/* A fence or a grid barrier would publish the sums, and an unknown address might read them. */
static bool may_observe_sums(const Function *kernel) {
    EACH (block, kernel->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL || has_trait(node, TRAIT_FENCE) || get_node_effects(node) & SYNC_GRID) return true;
            const Node *base = is_access(node) ? get_base_address(node->args[0]) : NULL;
            if (base && base->block && base->op != OP_LOCAL) return true;
        }
    return false;
}

static bool is_derived_from(Node *node, const Node *array) {
    return node->type == SCALAR_PTR && get_base_address(node) == array;
}

/* Whether `array` is used only by atomic additions of `type`, whose results are unused. */
static bool is_only_added_to(const Function *kernel, const Node *array, ScalarType type) {
    EACH (block, kernel->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                Node *operand = node->args[i];
                if (is_intrinsic(operand, INTRINSIC_ATOMIC_ADD) && is_derived_from(operand->args[0], array))
                    return false;
                bool is_sum = is_intrinsic(node, INTRINSIC_ATOMIC_ADD) && node->type == type;
                if (is_derived_from(operand, array) && node->op != OP_OFFSET && !is_sum) return false;
            }
    return true;
}

static bool can_privatise(const PassContext *p, const Function *kernel, const GuardOperand *operand) {
    if (operand->type->kind != TYPE_ARRAY || operand->component >= kernel->parameters.count) return false;
    const Type *element = operand->type->element;
    return p->access_info.written[operand->component] && !p->given->may_alias[operand->component] &&
           element->size >= 4 && element->size == (size_t)get_scalar_size(element->scalar_type) &&
           is_only_added_to(kernel, kernel->parameters.items[operand->component], element->scalar_type);
}

static void redirect_additions(PassContext *p, Function *kernel, const Node *array, int index) {
    EACH (block, kernel->blocks)
        EACH_NODE (node, block) {
            if (!is_intrinsic(node, INTRINSIC_ATOMIC_ADD) || !is_derived_from(node->args[0], array)) continue;
            Builder b = create_builder_before(p, kernel, node);
            build_intrinsic(&b, INTRINSIC_ADD_PRIVATE, SCALAR_VOID,
                            NODES(node->args[1], node->args[0], get_special_register(&b, SPECIAL_WORK),
                                  build_constant(&b, SCALAR_I32, (uint64_t)index), build_bool(&b, true)));
            node_remove(node);
        }
}

static void build_privatise_call(Builder *b, const GuardOperand *operand, int index) {
    Node *const *components = b->function->parameters.items + operand->component;
    Node *item_count = build_int(b, 1);
    for (int axis = 0; axis < operand->type->ndim; axis++)
        item_count = build_binary(b, OP_MUL, item_count, build_convert(b, SCALAR_I64, components[1 + axis]));
    const Type *element = operand->type->element;
    build_intrinsic(b, INTRINSIC_PRIVATISE, SCALAR_VOID,
                    NODES(get_special_register(b, SPECIAL_WORK), build_constant(b, SCALAR_I32, (uint64_t)index),
                          components[0], item_count, build_constant(b, SCALAR_I32, element->size),
                          build_bool(b, scalar_is_float(element->scalar_type))));
}

void privatise_atomic_sums(PassContext *p) {
    Function *kernel = get_entry_function(p->module);
    if (!p->assumptions || p->target->check_races || !(kernel->effects & ORDERS_MEMORY) || may_observe_sums(kernel))
        return;
    Function *setup = clone_function_header(p->arena, kernel);
    Builder b = {p->arena, p->module, setup, block_new(p->arena, setup), .location = kernel->location};
    int count = 0;
    GuardOperands operands = list_guard_operands(p->arena, p->program);
    EACH (operand, operands) {
        if (count == KL_MAX_PRIVATE_ARRAYS || !can_privatise(p, kernel, &operand)) continue;
        p->assumptions->noalias[operand.component] = true;
        redirect_additions(p, kernel, kernel->parameters.items[operand.component], count);
        build_privatise_call(&b, &operand, count++);
    }
    if (!count) return;
    build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
    simplify_function(p, setup);
    simplify_function(p, kernel);
    p->cpu_plan->setup = setup;
}
