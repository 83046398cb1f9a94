/* Indexing an array with a user's index. */
#pragma once

#include "compiler/frontend/values/value.h"

/* The address of array[index], where `index` is an integer or a tuple of them, which are wrapped and bounds-checked.
 * Throws unless it selects a single element. `array` may also be a typed pointer. */
Node *lower_element_address(Builder *b, Value array, Value index);
