/* Calls: binding arguments to parameters, and finding the builtin, overload or function that implements a call. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

Value dispatch_call(Builder *b, Value callee, CallArguments arguments);
Value dispatch_positional_call(Builder *b, Value callee, int count, const Value *args);
/* If no implementation accepts `args`, the first throws and the second returns NO_VALUE. */
Value dispatch_builtin(Builder *b, const char *name, int count, const Value *args);
Value try_dispatch_builtin(Builder *b, const char *name, int count, const Value *args);

/* Reads the bytecode at the first use, and caches the result. */
const UntypedFunction *get_untyped_function(ProgramLowering *lowering, Object *function_or_code);
/* Returns a value for each parameter, with capacity for one more. `closure` supplies the defaults of an inner function,
 * and is otherwise NO_VALUE. */
Value *bind_parameters(Builder *b, const CallTarget *callee, Value closure, CallArguments arguments, int *out_count);
