/* An integer that holds the bits of a varied float is varied too. Bitcasts and shuffles pass its adjoint on, and any
 * other operation on it is rejected if it is useful. So no derivative is lost in an integer. */
#include "compiler/transforms/autodiff/activity.h"

#include "compiler/transforms/autodiff/formulas.h"
#include "compiler/transforms/autodiff/memory_objects.h"
#include "compiler/transforms/autodiff/shuffles.h"

static bool is_decomposition(const Node *node) {
    return is_intrinsic(node, INTRINSIC_FREXP) || is_intrinsic(node, INTRINSIC_MODF);
}

bool carries_derivative(const Node *node, int index) {
    if (node->type == SCALAR_BOOL || node->type == SCALAR_PTR) return false;
    if (node->op == OP_CONVERT) return scalar_is_float(node->type) || !scalar_is_float(node->args[0]->type);
    if (node->op == OP_RESULT) return !node->index || !is_decomposition(node->args[0]);
    if (node->op != OP_INTRINSIC) return true;
    if (is_intrinsic(node, INTRINSIC_CUSTOM_DERIVATIVE)) return index % 2;
    if (node->intrinsic->effects & CONVERGENT) return is_shuffle(node) && index == SHUFFLE_VALUE;
    return !node->intrinsic->derivatives || !is_zero_formula(node->intrinsic->derivatives, index);
}

static bool set_flag(bool *flag, bool value) {
    bool changes = value && !*flag;
    *flag |= value;
    return changes;
}

static bool writes_varied_value(const Differentiator *d, const Node *access) {
    return access->op != OP_LOAD && get_value_info(d, access->args[access->arg_count - 1])->is_varied;
}

static bool is_load_varied(const Differentiator *d, const Node *load) {
    const AccessedObject *object = get_memory_object(d, load);
    if (object->input_gradient) return true;
    if (!object->is_mutable || !object->is_varied || load->type == SCALAR_BOOL) return false;
    if (scalar_is_float(load->type)) return true;
    EACH (access, object->accesses)
        if (writes_varied_value(d, access) && may_accesses_overlap(load, access)) return true;
    return false;
}

static bool propagate_varied(const Differentiator *d, Node *node) {
    ValueInfo *info = get_value_info(d, node);
    if (info->is_varied) return false;
    if (node->op == OP_LOAD) return info->is_varied = is_load_varied(d, node);
    if (is_access(node)) return set_flag(&get_memory_object(d, node)->is_varied, writes_varied_value(d, node));
    for (int i = 0; i < node->arg_count; i++)
        info->is_varied |= get_value_info(d, node->args[i])->is_varied && carries_derivative(node, i);
    return info->is_varied;
}

static bool mark_useful(const Differentiator *d, Node *node) {
    ValueInfo *info = get_value_info(d, node);
    return set_flag(&info->is_useful, info->is_varied);
}

static bool propagate_useful(const Differentiator *d, Node *node) {
    bool is_useful = get_value_info(d, node)->is_useful, changed = false;
    if (is_access(node)) {
        AccessedObject *object = get_memory_object(d, node);
        if (node->op == OP_LOAD) return set_flag(&object->is_useful, is_useful);
        bool is_observed = object->is_mutable ? object->is_useful : object->output_gradient != NULL;
        return is_observed && mark_useful(d, node->args[node->arg_count - 1]);
    }
    for (int i = 0; is_useful && i < node->arg_count; i++)
        changed |= carries_derivative(node, i) && mark_useful(d, node->args[i]);
    return changed;
}

static bool has_derivative(const Node *node) {
    switch (node->op) {
    case OP_PHI:
    case OP_SELECT:
    case OP_BITCAST: return true;
    case OP_CALL: return false;
    case OP_CONVERT: return scalar_is_float(node->args[0]->type);
    case OP_RESULT: return is_decomposition(node->args[0]);
    case OP_INTRINSIC:
        return node->intrinsic->derivatives || is_shuffle(node) || is_decomposition(node) ||
               is_intrinsic(node, INTRINSIC_CUSTOM_DERIVATIVE);
    case OP_LOAD: return scalar_is_float(node->type);
    default: return scalar_is_float(node->type) && node->op >= OP_ADD && node->op <= OP_DIV;
    }
}

static void check_derivative(const Differentiator *d, Node *node) {
    if (!is_active(d, node) || has_derivative(node)) return;
    bool is_function = node->op == OP_CALL || node->op == OP_INTRINSIC;
    reject_node(d, node, "%s%s", describe_operation(d, node),
                is_function ? "\nCall it from a device function that has a cuda.derivative." : "");
}

void analyse_activity(Differentiator *d) {
    for (int i = 0; i < d->gradient->input_count; i++) {
        Node *argument = d->function->parameters.items[get_differentiated_component(d, i)];
        get_value_info(d, argument)->is_varied = argument->type != SCALAR_PTR;
    }
    EACH (object, d->objects) {
        object->is_varied = object->input_gradient;
        object->is_useful = object->output_gradient;
    }
    for (bool changed = true; changed;) {
        changed = false;
        EACH (block, d->function->blocks)
            EACH_NODE (node, block) changed |= propagate_varied(d, node);
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = d->block_count - 1; i >= 0; i--)
            for (Node *node = d->function->blocks.items[i]->last; node; node = node->previous)
                changed |= propagate_useful(d, node);
    }
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) check_derivative(d, node);
    EACH (object, d->objects) d->has_communication |= is_communicating_object(object);
}
