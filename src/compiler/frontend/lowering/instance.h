/* Monomorphisation: a Python function is lowered once for each signature that it is called with. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Finds or creates the instance for `arguments`. The caller must check its `failure`. With `specialise_constants`, the
 * instance is specialised for the constants among `arguments`. */
FunctionInstance *instantiate_function(ProgramLowering *lowering, const CallTarget *callee, int count,
                                       const Value *arguments, bool specialise_constants);
Value call_function(Builder *b, const CallTarget *callee, int count, const Value *arguments);
