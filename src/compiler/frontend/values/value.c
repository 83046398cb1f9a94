#include "compiler/frontend/values/value.h"

#include "compiler/frontend/values/errors.h"

#include <assert.h>

static Value allocate_value(Builder *b, const Type *type) {
    return (Value){type, NEW_ARRAY(b->arena, Node *, type->component_count)};
}

Value value_new(Builder *b, const Type *type, int count, Node *const *components) {
    assert(count == type->component_count);
    return (Value){type, arena_copy(b->arena, components, (size_t)count * sizeof(Node *))};
}

Value value_from_node(Builder *b, Node *component) {
    return value_new(b, get_scalar_value_type(component->type), 1, &component);
}

Value make_zero(Builder *b, const Type *type) {
    Value value = allocate_value(b, type);
    for (int i = 0; i < type->component_count; i++)
        value.components[i] = build_constant(b, type->component_types[i], 0);
    return value;
}

Value make_aggregate(Builder *b, const Type *type, const Value *members) {
    Value value = allocate_value(b, type);
    for (int m = 0; m < type->member_count; m++) {
        assert(members[m].type == type->members[m].type);
        for (int i = 0; i < members[m].type->component_count; i++)
            value.components[type->members[m].first_component + i] = members[m].components[i];
        value.is_strong |= members[m].is_strong;
    }
    return value;
}

static const Type **get_item_types(Builder *b, int count, const Value *items) {
    const Type **types = NEW_ARRAY(b->arena, const Type *, count);
    for (int i = 0; i < count; i++) types[i] = items[i].type;
    return types;
}

Value make_tuple(Builder *b, int count, const Value *items) {
    return make_aggregate(b, get_tuple_type(b->arena, count, get_item_types(b, count, items)), items);
}

Value make_struct(Builder *b, const char *tag, int count, const Value *items) {
    return make_aggregate(b, get_struct_type(b->arena, tag, count, get_item_types(b, count, items)), items);
}

Value make_instance(Builder *b, const Type *prototype, const Value *members) {
    const Type **types = get_item_types(b, prototype->member_count, members);
    return make_aggregate(b, replace_member_types(b->arena, prototype, types), members);
}

Value *list_members(Builder *b, Value value) {
    Value *members = NEW_ARRAY(b->arena, Value, value.type->member_count);
    for (int i = 0; i < value.type->member_count; i++) members[i] = get_member(value, i);
    return members;
}

Value get_member(Value value, int index) {
    const TypeMember *member = &value.type->members[index];
    return (Value){member->type, member->type->component_count ? value.components + member->first_component : NULL,
                   value.is_strong};
}

Value value_select(Builder *b, Node *condition, Value if_true, Value if_false) {
    Value value = allocate_value(b, if_true.type);
    value.is_strong = if_true.is_strong || if_false.is_strong;
    for (int i = 0; i < value.type->component_count; i++) {
        Node *x = if_true.components[i], *y = if_false.components[i];
        if (x != y && x->type == SCALAR_STATIC && !node_is_constant(condition))
            throw_unsupported(b, "a choice among functions, types or modules must be made at compile time");
        value.components[i] = x == y ? x : build_select(b, condition, x, y);
    }
    return value;
}

Value merge_if_values(Builder *b, Value if_true, Value if_false) {
    Value value = allocate_value(b, if_true.type);
    value.is_strong = if_true.is_strong || if_false.is_strong;
    for (int i = 0; i < value.type->component_count; i++)
        value.components[i] = build_if_result(b, if_true.components[i], if_false.components[i]);
    return value;
}

Value make_string(Builder *b, const char *text) { return value_new(b, type_string, NODES(build_string(b, text))); }
