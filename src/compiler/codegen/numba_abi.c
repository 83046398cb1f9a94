#include "compiler/codegen/numba_abi.h"

static void add_slots(Arena *arena, AbiSlots *slots, const Type *type) {
    if (type_is_tuple_or_dataclass(type)) {
        for (int i = 0; i < type->member_count; i++) add_slots(arena, slots, type->members[i].type);
        return;
    }
    if (type->kind == TYPE_OPTIONAL) {
        int has_value_component = slots->component_count++;
        add_slots(arena, slots, type->element);
        PUSH(arena, slots->list, ((AbiSlot){SCALAR_BOOL, has_value_component}));
        return;
    }
    if (type->kind == TYPE_ARRAY) { /* Before its data: the meminfo and parent pointers, nitems and itemsize. */
        AbiSlot leading[] = {
            {SCALAR_PTR, -1}, {SCALAR_PTR, -1}, {SCALAR_I64, -1, type}, {SCALAR_I64, -1, NULL, type->element->size}};
        for (int i = 0; i < COUNT_OF(leading); i++) PUSH(arena, slots->list, leading[i]);
    }
    for (int i = 0; i < type->component_count; i++)
        if (type->component_types[i] != SCALAR_STATIC)
            PUSH(arena, slots->list, ((AbiSlot){type->component_types[i], slots->component_count++}));
}

AbiSlots list_abi_slots(Arena *arena, int count, const Type *const *types) {
    AbiSlots slots = {0};
    for (int i = 0; i < count; i++)
        if (types[i]) add_slots(arena, &slots, types[i]);
    return slots;
}

const char *format_slot_values(Arena *arena, const AbiSlots *slots, const char *const *components) {
    Text list = {arena};
    EACH (slot, slots->list) {
        if (slot.component >= 0)
            append_list_item(&list, "%s", components[slot.component]);
        else
            append_list_item(&list, "%zu", slot.array ? 1 : slot.constant);
        for (int axis = 0; slot.array && axis < slot.array->ndim; axis++)
            text_format(&list, " * %s", components[slots->list.items[slot_index + 3 + axis].component]);
    }
    return text_get_string(&list);
}

const char *declare_result_type(CPrinter *printer, const AbiSlots *slots, const Type *type) {
    if (slots->list.count < 2) return slots->list.count ? get_scalar_name(slots->list.items[0].type) : "void";
    const char *name = name_scope_create_name(&printer->file_scope, "Result");
    text_add(&printer->out, "\ntypedef struct {");
    EACH (slot, slots->list) text_format(&printer->out, " %s member%d;", get_scalar_name(slot.type), slot_index);
    text_format(&printer->out, " } __attribute__((aligned(%zu))) %s;\n", type->alignment ? type->alignment : 1, name);
    return name;
}

const char **list_result_components(Arena *arena, const AbiSlots *slots) {
    const char **components = NEW_ARRAY(arena, const char *, slots->component_count);
    EACH (slot, slots->list)
        if (slot.component >= 0)
            components[slot.component] =
                slots->list.count > 1 ? arena_format(arena, "result.member%d", slot_index) : "result";
    return components;
}
