/* Loops and unpacking, over ranges, arrays, tuples, strings and iterators such as enumerate and zip. */
#pragma once

#include "compiler/frontend/values/value.h"

/* The state of a loop is a value. These four implement PY_ITERATE, PY_MORE, PY_CURRENT and PY_ADVANCE. */
Value start_loop(Builder *b, Value iterable);
Node *has_next_item(Builder *b, Value state);
/* In an unrolled loop, `unrolled_index` is the index of this copy of the body; otherwise it is -1. */
Value get_loop_item(Builder *b, Value state, int unrolled_index);
Value advance_loop(Builder *b, Value state);

/* Records the hint of cuda.unroll, if `state` has one, in the location of `branch`, which ends the loop's header. */
void attach_unroll_hint(Builder *b, Node *branch, Value state);
/* The number of copies of its body that a loop needs because its items differ at compile time; 0 for no unrolling. */
int get_unroll_count(Value state);
/* In an unrolled loop, the index of the current iteration. */
static inline Node *get_loop_counter(Value state) { return state.components[0]; }
/* Whether a loop may change this component of a variable of `type`. In a loop state, only the first changes. */
bool is_loop_variant_component(const Type *type, int component_index);
/* Whether `type` is that of a generator expression, which only the reductions in generators.c accept. */
static inline bool is_generator(const Type *type) { return type_is_struct(type, "$generator expression"); }
/* Whether `type` is an iterator, which a loop would exhaust in Python. */
bool is_iterator(const Type *type);

/* The items of `iterable`, whose length must be known at compile time. */
Value *unpack_all_items(Builder *b, Value iterable, int *out_count);
/* The items of `iterable`, whose length must be `count`. That is checked at run time if it is not constant. */
Value *unpack_items(Builder *b, Value iterable, int count);
