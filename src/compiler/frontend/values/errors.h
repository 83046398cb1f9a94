/* Compile-time errors that point at the user's source, and run-time exceptions. */
#pragma once

#include "compiler/frontend/values/value.h"
#include "compiler/program/object_resolver.h"

/* These report an error at `b->location`. A hint goes on the second line of the message. */
_Noreturn void throw_type_error(Builder *b, const char *format, ...) PRINTF(2, 3);
_Noreturn void throw_unsupported(Builder *b, const char *format, ...) PRINTF(2, 3);
_Noreturn void throw_value_error(Builder *b, const char *format, ...) PRINTF(2, 3);

/* Formats `location` and its source line, after a `prefix` such as "called from". */
const char *format_location(Arena *arena, ObjectResolver *resolver, const char *prefix, const SourceLocation *location,
                            bool has_caret);
/* The type of `value`, or its name if it is static, for an error message. */
const char *describe_value(Builder *b, Value value);
const char *describe_values(Builder *b, int count, const Value *values);

/* Raises the builtin `exception` at run time if `condition` is true. `values` fill in `text`, as in RaiseSite. */
void raise_if(Builder *b, Node *condition, const char *exception, const char *text, int count, Node *const *values);
/* Likewise for the class `exception`, whose name is `name`. */
void raise_object_if(Builder *b, Node *condition, Object *exception, const char *name, const char *text, int count,
                     Node *const *values);
