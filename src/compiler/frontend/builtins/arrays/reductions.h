/* Applying a reduction along some axes of an array. */
#pragma once

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/array_expressions.h"

/* Reduces all the elements of `source` to a scalar. */
typedef Value (*ReductionFunction)(Builder *b, const BuiltinCall *call, const ArrayExpression *source);

/* Calls `reduce`. If `source` is a small window, there is a second copy with a constant shape, for a whole window. */
Value apply_reduction(Builder *b, const BuiltinCall *call, const ArrayExpression *source, ReductionFunction reduce);
/* `axis` and `keepdims` are NumPy's arguments, which must be constants if they are given. */
const ArrayExpression *make_reduction_expression(Builder *b, const BuiltinCall *call, const ArrayExpression *source,
                                                 Value axis, Value keepdims, ReductionFunction reduce);
