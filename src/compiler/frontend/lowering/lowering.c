#include "compiler/frontend/lowering/lowering.h"

#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/constant_parameters.h"
#include "compiler/frontend/lowering/methods.h"
#include "compiler/frontend/lowering/nodes.h"
#include "compiler/frontend/lowering/objects.h"

static const LoweringCallbacks callbacks = {
    .call_builtin = dispatch_builtin,
    .try_builtin = try_dispatch_builtin,
    .call_value = dispatch_positional_call,
    .load_attribute = resolve_attribute,
    .try_attribute = try_resolve_attribute,
    .value_from_object = lower_object,
    .reject_special_method = require_no_special_method,
    .get_variable_name = find_operand_name,
    .get_result_name = find_result_name,
    .require_constant = require_constant_value,
};

FunctionLowering function_lowering_new(ProgramLowering *parent, FunctionInstance *instance) {
    LoweringContext context = {
        .builder = {.arena = parent->arena, .module = parent->module},
        .callbacks = &callbacks,
        .options = &instance->callee.options,
        .resolver = parent->resolver,
        .statics = &parent->statics,
        .distinguishes_numpy_scalars = &parent->program->distinguishes_numpy_scalars,
        .is_on_host = parent->program->convention == CONVENTION_HOST,
    };
    return (FunctionLowering){context, parent, instance, instance->callee.untyped};
}
