/* The typing of ufuncs: which of NumPy's loops serves given operands, and how one element is computed.
 *
 * A ufunc is a row of ufuncs.c. Its `string_data` is the builtin for one element, and its `int_data` has UfuncFlags. */
#pragma once

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/array_expressions.h"

typedef enum UfuncFlags {
    BOOLS = 1 << 0,
    INTEGERS = 1 << 1,
    HALVES = 1 << 2,
    SINGLES_AND_DOUBLES = 1 << 3,
    COMPLEXES = 1 << 4,
    TIMES = 1 << 5,
    FLOATS = HALVES | SINGLES_AND_DOUBLES,
    INEXACT = FLOATS | COMPLEXES,
    REALS = INTEGERS | FLOATS,
    NUMBERS = INTEGERS | INEXACT,
    ALL = BOOLS | NUMBERS | TIMES,

    TWO_INPUTS = 1 << 6,
    KEEPS_RESULT_TYPE = 1 << 7, /* The result is not converted to the loop's type. */
    KEEPS_INPUT_TYPES = 1 << 8, /* Neither the inputs nor the result are converted to the loop's type. */
    KEEPS_INTEGERS = 1 << 9,    /* An integer input is returned unchanged. */
    WIDE_INTEGERS = 1 << 10,    /* Even 8- and 16-bit integers use the float64 loop. */
} UfuncFlags;

typedef enum PromotionRules {
    NUMBA_PROMOTION, /* An integer never widens a float, and a Python number has its own type. */
    NUMPY_PROMOTION, /* NumPy 2's, in which a Python number takes the type of the other operand. */
} PromotionRules;

/* The dtype of numpy.result_type for `operands`, or NULL unless all are numbers. */
const Type *get_result_type(int count, const ArrayExpression *const *operands);
/* Converts an operand to `type`. A Python integer that does not fit raises OverflowError. */
const ArrayExpression *cast_operand(Builder *b, const ArrayExpression *operand, const Type *type);

/* The type of the loop of `ufunc` for its one or two `operands`, or NULL if there is none. */
const Type *choose_ufunc_loop(const Builtin *ufunc, PromotionRules rules, const ArrayExpression *const *operands);
/* Applies that loop with broadcasting. Returns NULL if there is none. */
const ArrayExpression *make_ufunc_expression(Builder *b, const Builtin *ufunc, PromotionRules rules,
                                             const ArrayExpression *const *operands);

static inline int count_ufunc_inputs(const Builtin *ufunc) { return ufunc->int_data & TWO_INPUTS ? 2 : 1; }
