/* The results of math.floor, ceil and trunc: floats, as in Numba, that serve as integers, as in Python.
 *
 * The user's call gives a rounded float (values/rounded_floats.h), and so does integer arithmetic on one. No builtin
 * sees that type. It gets the plain float, or the integer if it accepts no float there. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Calls a builtin or an overloaded function, or throws. */
typedef Value (*StaticCall)(Builder *b, const ConstantInfo *callee, CallArguments arguments);

/* Makes `result` a rounded float if `builtin` is floor, ceil or trunc of a float. */
Value mark_rounded_result(Builder *b, const char *builtin, CallArguments arguments, Value result);
/* Converts the rounded floats in `arguments` to plain ones, except in a tuple that `builtin` only stores or indexes. */
CallArguments demote_arguments(Builder *b, const char *builtin, CallArguments arguments);
/* Returns the result of `call`, for which rounded floats are converted to integers where `callee` requires that. */
Value call_with_rounded_floats(Builder *b, StaticCall call, const ConstantInfo *callee, CallArguments arguments);
