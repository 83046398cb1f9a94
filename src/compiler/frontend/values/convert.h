/* Converting a value to another type. classify_conversion decides which conversions exist. */
#pragma once

#include "compiler/frontend/values/value.h"

/* Converts as an assignment does, even if that is unsafe. Throws if there is no conversion. Between units of time it
 * calls the builtin "$convert" (value, type). */
Value convert_value(Builder *b, Value value, const Type *type);
/* Like convert_value, but a Python integer constant with more bits than `type` raises OverflowError, as in NumPy 2. */
Value convert_for_store(Builder *b, Value value, const Type *type);
/* Converts to a `type` that has one component, and returns that component. */
Node *convert_to_scalar(Builder *b, Value value, const Type *type);
/* Python's truth test. */
Node *convert_to_bool(Builder *b, Value value);
/* Returns the payload of an optional (checked at run time), an IntEnum or a 0-d array; an exact integer in a machine
 * type (also checked); or a large integer as a float64. Any other value is returned unchanged. */
Value unwrap_value(Builder *b, Value value);
