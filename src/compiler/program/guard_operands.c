#include "compiler/program/guard_operands.h"

static void add_operands(Arena *arena, GuardOperands *operands, const Type *type, int component, const char *name) {
    if (type->kind == TYPE_OPTIONAL) {
        add_operands(arena, operands, type->element, component + 1, name);
    } else if (type_is_tuple_or_dataclass(type) || type->kind == TYPE_STRUCT) {
        for (int i = 0; i < type->member_count; i++) {
            const TypeMember *member = &type->members[i];
            add_operands(arena, operands, member->type, component,
                         member->name ? arena_format(arena, "%s.%s", name, member->name)
                                      : arena_format(arena, "%s[%d]", name, i));
            component += count_runtime_components(member->type);
        }
    } else if (type->kind == TYPE_INTEGER || (type->component_count && type->component_types[0] == SCALAR_PTR)) {
        PUSH(arena, *operands, ((GuardOperand){type, component, name}));
    }
}

GuardOperands list_guard_operands(Arena *arena, const Program *program) {
    GuardOperands operands = {0};
    for (int i = 0, component = 0; i < program->signature.parameter_count; i++) {
        const Type *type = program->signature.parameters[i];
        add_operands(arena, &operands, type, component, program->parameter_names[i]);
        component += count_runtime_components(type);
    }
    /* Captured host data is omitted: the kernel reads a private copy, which no other reference can overlap. */
    EACH (capture, program->captures)
        if (capture.constant_info->kind == CONSTANT_DEVICE_ARRAY)
            PUSH(arena, operands,
                 ((GuardOperand){capture.type, program->component_count + capture_index, capture.constant_info->name,
                                 capture.constant_info->components + 1}));
    return operands;
}

MemoryReference get_operand_reference(const GuardOperand *operand) {
    const Type *type = operand->type;
    if (type->kind == TYPE_ARRAY)
        return (MemoryReference){operand->component, type->ndim, type->element->size, operand->layout};
    if (type->kind == TYPE_RECORD || type->kind == TYPE_CHARS)
        return (MemoryReference){operand->component, .item_size = type->size};
    return (MemoryReference){operand->component, UNBOUNDED_NDIM};
}
