/* The memory that the kernel accesses, and the layout of its arrays. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

/* Needs resolve_base_addresses. Call it again after accesses were added or removed. */
void collect_memory_objects(Differentiator *d);
AccessedObject *get_memory_object(const Differentiator *d, const Node *access);
static inline bool is_active_object(const AccessedObject *object) { return object->is_varied && object->is_useful; }
/* Whether several threads may exchange differentiated values through `object`. */
static inline bool is_communicating_object(const AccessedObject *object) {
    return object->is_mutable && is_active_object(object) && !object->is_thread_private;
}
/* False if two accesses to one object never touch the same bytes, as for different fields of its items. */
bool may_accesses_overlap(const Node *first, const Node *second);

/* Gradient array `index` of the program, and the first component of the argument that it belongs to. */
const GuardOperand *get_gradient_array(const Differentiator *d, int index);
int get_differentiated_component(const Differentiator *d, int index);

/* These treat a record as an array with no dimensions. */
static inline const Type *get_item_type(const GuardOperand *array) {
    return array->type->kind == TYPE_ARRAY ? array->type->element : array->type;
}
/* The address, the extents and the strides, in that order. */
Node *get_array_component(const Differentiator *d, const GuardOperand *array, int index);
static inline Node *get_array_extent(const Differentiator *d, const GuardOperand *array, int axis) {
    return get_array_component(d, array, 1 + axis);
}
static inline Node *get_stride_component(const Differentiator *d, const GuardOperand *array, int axis) {
    return get_array_component(d, array, 1 + array->type->ndim + axis);
}
/* The axis that is at `rank` from the innermost, in the order `layout`. */
static inline int get_axis_by_rank(const GuardOperand *array, char layout, int rank) {
    return layout == 'F' ? rank : array->type->ndim - 1 - rank;
}
Node *build_item_count(const Differentiator *d, Builder *b, const GuardOperand *array);
/* The strides that `array` has if it is laid out as `layout`. For 'A' they are its own. */
Node **build_strides(const Differentiator *d, Builder *b, const GuardOperand *array, char layout);
