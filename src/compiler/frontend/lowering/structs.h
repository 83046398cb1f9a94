/* Creating instances of named tuples and frozen dataclasses. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Calls `class`, which is a CONSTANT_CLASS. */
Value construct_instance(Builder *b, const ConstantInfo *class, CallArguments arguments);
/* Calls dataclasses.replace, copy.replace or a named tuple's _replace. Returns NO_VALUE if `builtin` is none of them.
 */
Value try_replace_fields(Builder *b, const char *builtin, CallArguments arguments);
