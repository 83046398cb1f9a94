/* The methods, properties and operators that a user's named tuple, dataclass or enum defines. They take precedence over
 * the builtins of tuples and integers, as they do in Python. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Returns NO_VALUE if the class of `owner` does not define `name`. */
Value try_class_attribute(Builder *b, Value owner, const char *name);
/* The method `name`, read from a class and not from an instance. Returns NO_VALUE if `owner` is not such a class. */
Value try_method_of_class(Builder *b, Value owner, const char *name);
/* Whether the class of `type` defines `name` as a method of any kind. */
bool has_method(Builder *b, const Type *type, const char *name);
/* A plain Python function that belongs to a class is compiled without a decorator. Other values are unchanged. */
Value make_compilable(Builder *b, Value value);
/* Calls the special method that implements `builtin`, such as __add__ for "operator.add". Returns NO_VALUE if no
 * argument's class defines it. */
Value try_special_method(Builder *b, const char *builtin, CallArguments arguments);
/* Throws if the class of `type` defines the special method `name`. */
void require_no_special_method(Builder *b, const Type *type, const char *name);
