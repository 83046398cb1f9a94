/* Values that are known at compile time: static objects, and constant numbers and strings. */
#pragma once

#include "compiler/frontend/values/value.h"
#include "compiler/program/constant_info.h"

Value make_static_value(Builder *b, const ConstantInfo *info);
/* A static value that has no Python object. It is interned by the `kind`, `name` and `type` of `prototype`. */
Value intern_static_value(Builder *b, ConstantInfo prototype);
Value make_type_value(Builder *b, const Type *type);
/* The class of a named tuple, a dataclass or an enum. */
Value get_class_value(Builder *b, const Type *type);

/* These return NULL or false if `value` has another type, or is not constant. */
const ConstantInfo *get_constant_info(Value value);
const char *get_constant_string(Value value);
bool get_constant_integer(Value value, int64_t *out_integer);
/* Describes a static value, or a constant number or string, for the ObjectResolver. Otherwise returns NULL. */
const ConstantInfo *describe_constant(Builder *b, Value value);

/* These throw unless `value` is constant, and the message calls it `description`. If `value` derives from a parameter,
 * the caller then lowers the function again, specialised for its constant arguments. */
int64_t require_integer(Builder *b, Value value, const char *description);
const char *require_string(Builder *b, Value value, const char *description);
/* Accepts a type, a dtype or the name of a dtype. */
const Type *require_type(Builder *b, Value value, const char *description);
