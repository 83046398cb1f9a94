/* A value of the kernel language: a type, and one IR node for each of its scalar components. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/program/types.h"

typedef struct Value {
    const Type *type;
    Node **components;
    bool is_strong;            /* A NumPy scalar, as opposed to a weakly typed Python number (lowering/promotion.c). */
    const char *variable_name; /* If `type` is type_undefined: the unassigned variable, or NULL if that is unknown. */
} Value;

#define NO_VALUE ((Value){0})
#define NONE_VALUE ((Value){type_none})
/* Expands to two arguments: the count of the values, and an array of them. */
#define VALUES(...) (int)(sizeof((Value[]){__VA_ARGS__}) / sizeof(Value)), ((Value[]){__VA_ARGS__})

/* Whether an optional argument was passed, and is not None. */
static inline bool is_given(Value value) { return value.type && value.type != type_none; }

/* Copies `components`. */
Value value_new(Builder *b, const Type *type, int count, Node *const *components);
/* A scalar whose type corresponds to the ScalarType of `component`. */
Value value_from_node(Builder *b, Node *component);
Value make_zero(Builder *b, const Type *type);
Value make_string(Builder *b, const char *text);
Value make_tuple(Builder *b, int count, const Value *items);
Value make_struct(Builder *b, const char *tag, int count, const Value *items);
/* A tuple, vector or struct. Each of `members` must already have the type of that member of `type`. */
Value make_aggregate(Builder *b, const Type *type, const Value *members);
/* An aggregate with the kind, class and member names of `prototype`, and the types of `members`. */
Value make_instance(Builder *b, const Type *prototype, const Value *members);
/* Returns a new array of all the members of `value`. */
Value *list_members(Builder *b, Value value);
Value get_member(Value value, int index);
static inline Value get_optional_payload(Value optional) {
    return (Value){optional.type->element, optional.components + 1, optional.is_strong};
}
/* `if_true` and `if_false` must have the same type. */
Value value_select(Builder *b, Node *condition, Value if_true, Value if_false);
/* Likewise after build_end_if: the value from the arm that ran. */
Value merge_if_values(Builder *b, Value if_true, Value if_false);
