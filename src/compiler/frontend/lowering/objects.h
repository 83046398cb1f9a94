/* Python objects as values: constants, globals and attributes. */
#pragma once

#include "compiler/frontend/values/value.h"
#include "compiler/program/constant_info.h"

/* A NULL `object` is None. */
Value lower_object(Builder *b, Object *object);
Value load_global(Builder *b, const char *name);
/* If `owner` has no attribute `name`, the first throws and the second returns NO_VALUE. */
Value resolve_attribute(Builder *b, Value owner, const char *name);
Value try_resolve_attribute(Builder *b, Value owner, const char *name);
void store_attribute(Builder *b, Value owner, const char *name, Value value);
