#include "compiler/frontend/lowering/custom_derivatives.h"

#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/rounded_floats.h"

typedef struct DerivativeOperands {
    Builder *b;
    const char *name;
    LIST(Node *) nodes; /* Those of a custom_derivative. */
} DerivativeOperands;

Value find_derivative_function(Builder *b, const ConstantInfo *callee) {
    ProgramLowering *lowering = get_program_lowering(b);
    /* A derivative is not differentiated, and it often calls its own function. */
    Object *const *caller = &get_function_lowering(b)->instance->callee.function;
    if (!lowering->is_differentiated || !callee->object ||
        map_get(&lowering->derivative_functions, caller, sizeof(Object *)))
        return NO_VALUE;
    Object *object = lowering->resolver->get_attribute(lowering->resolver, b->arena, callee->object, "_derivative");
    if (!object) return NO_VALUE;
    Value derivative = lower_object(b, object);
    const ConstantInfo *info = get_constant_info(derivative);
    if (info) map_put(b->arena, &lowering->derivative_functions, &info->function, sizeof(Object *), info);
    return derivative;
}

static bool has_component(const Type *type, bool (*predicate)(ScalarType type)) {
    for (int i = 0; i < type->component_count; i++)
        if (predicate(type->component_types[i])) return true;
    return false;
}

static bool is_address_type(ScalarType type) { return type == SCALAR_PTR; }

/* Returns the members of `partials`, which must have one for each of the `count` items of a tuple. */
static const Value *unpack_partials(Builder *b, const char *name, Value partials, int count, const char *item_name) {
    if (!type_is_tuple_or_dataclass(partials.type) || partials.type->member_count != count)
        throw_type_error(b,
                         "the derivative of %s() must return a tuple with an item for each %s, of which there are %d, "
                         "not %s",
                         name, item_name, count, describe_value(b, partials));
    return list_members(b, partials);
}

static void add_partials(DerivativeOperands *operands, Value argument, Value partial) {
    Builder *b = operands->b;
    if (partial.type == type_none || !has_component(argument.type, scalar_is_float)) return;
    if (type_is_tuple_or_dataclass(argument.type)) {
        const Value *members = unpack_partials(b, operands->name, partial, argument.type->member_count, "member");
        for (int i = 0; i < argument.type->member_count; i++)
            add_partials(operands, get_member(argument, i), members[i]);
        return;
    }
    argument = demote_to_floats(b, argument);
    partial = unwrap_value(b, demote_to_floats(b, partial));
    if (argument.type->kind != TYPE_FLOAT || !type_is_real(partial.type))
        throw_type_error(b, "the derivative of %s() gives %s as the partial derivative by an argument of type %s",
                         operands->name, describe_value(b, partial), argument.type->name);
    PUSH(b->arena, operands->nodes, argument.components[0]);
    PUSH(b->arena, operands->nodes, partial.components[0]);
}

Value attach_partial_derivatives(Builder *b, const char *name, Value result, int count, const Value *arguments,
                                 Value partials) {
    for (int i = 0; i < count; i++)
        if (arguments[i].type != type_string && has_component(arguments[i].type, is_address_type))
            throw_unsupported(b, "%s() has a cuda.derivative, so it cannot take %s\nPass it the elements.", name,
                              arguments[i].type->name);
    if (!has_component(result.type, scalar_is_float)) return result;
    if (type_is_tuple_or_dataclass(result.type)) {
        const Value *rows = unpack_partials(b, name, partials, result.type->member_count, "result");
        Value *members = list_members(b, result);
        for (int i = 0; i < result.type->member_count; i++)
            members[i] = attach_partial_derivatives(b, name, members[i], count, arguments, rows[i]);
        Value tuple = make_aggregate(b, result.type, members);
        tuple.is_strong = result.is_strong;
        return tuple;
    }
    if (get_nominal_type(result.type)->kind != TYPE_FLOAT)
        throw_unsupported(b, "%s() has a cuda.derivative, so it cannot return %s", name, result.type->name);
    DerivativeOperands operands = {b, name};
    PUSH(b->arena, operands.nodes, result.components[0]);
    const Value *row = count == 1 ? &partials : unpack_partials(b, name, partials, count, "parameter");
    for (int i = 0; i < count; i++) add_partials(&operands, arguments[i], row[i]);
    result.components = arena_copy(b->arena, result.components, sizeof(Node *) * (size_t)result.type->component_count);
    result.components[0] = build_intrinsic(b, INTRINSIC_CUSTOM_DERIVATIVE, result.components[0]->type,
                                           operands.nodes.count, operands.nodes.items);
    return result;
}
