/* Finds the element with the same indices in another array of the same shape: a gradient, or a copy. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

typedef struct ArrayMapping {
    const GuardOperand *array; /* Gives the shape and the item size. NULL for local or shared memory. */
    Node *base;                /* Of the other array, which has this layout and these strides. */
    char layout;
    Node **strides;
    Map mapped_values; /* From each integer that depends on the strides of `array` to its counterpart, or to itself. */
    bool has_found_dependents;
} ArrayMapping;

/* To the array `target` itself. */
ArrayMapping *map_to_argument(Differentiator *d, const GuardOperand *array, const GuardOperand *target);
/* To contiguous memory at `base`, which has the order that get_copy_layout gives. */
ArrayMapping *map_to_copy(Differentiator *d, const GuardOperand *array, Node *base);
static inline char get_copy_layout(const GuardOperand *array) { return array->type->layout == 'F' ? 'F' : 'C'; }

/* Adds the counterpart of the address of `access` before it. */
Node *map_access_address(Differentiator *d, ArrayMapping *mapping, Node *access);
/* The address of item `index`, counted in the order that get_copy_layout gives. */
Node *map_item_index(const Differentiator *d, Builder *b, const ArrayMapping *mapping, Node *index);
