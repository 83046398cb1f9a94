/* cuda.consteval(expression), whose argument Python evaluates at compile time.
 *
 * The argument's untyped nodes are those that are assigned to no variable, and whose chain of users ends at the call.
 * They may therefore use any Python function or object. In them, a parameter that is known only at run time stands for
 * its type, as in numba-cuda-mlir. A node with an operand that has no Python object is lowered as usual. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* Call this with the value of each untyped node. It enables the next function once the builtin is named. */
void note_consteval_reference(FunctionLowering *f, Value value);
/* Returns NO_VALUE unless `node` is a call of consteval, or is part of its argument and Python can evaluate it. */
Value try_constant_evaluation(FunctionLowering *f, const Node *node);
