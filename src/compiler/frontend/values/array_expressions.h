/* Array expressions: a shape, and a function that builds the IR for one element. An expression has no storage, and
 * creating one adds no loop, so any value that has elements can be an operand. fusion.h connects them to arrays. */
#pragma once

#include "compiler/frontend/values/broadcasting.h"

typedef struct ArrayExpression ArrayExpression;

/* Computes an element from the corresponding one of each operand. It may modify `elements`. */
typedef Value (*ElementFunction)(Builder *b, const ArrayExpression *expression, Value *elements);
/* Computes the element at `indices`, from any elements of the operands. */
typedef Value (*IndexFunction)(Builder *b, const ArrayExpression *expression, Node *const *indices);

/* At most one of `combine` and `compute` is set. With neither, it is a leaf. */
struct ArrayExpression {
    const Type *element;
    ArrayShape shape;
    Value value; /* A leaf's scalar or array. Otherwise NO_VALUE, or an array that holds the same elements. */
    ElementFunction combine;
    IndexFunction compute;
    const void *context; /* For `combine` or `compute`. */
    int operand_count;
    const ArrayExpression *const *operands; /* Must include every array that the expression reads. */
    int operation_count;                    /* In the whole tree. */
    bool is_costly;                         /* Computing one element takes a loop. */
};

/* `value` is a scalar or an array. */
const ArrayExpression *make_leaf_expression(Builder *b, Value value);
/* Broadcasts `operands`, which may raise ValueError. `context` must outlive the lowering of the function. */
const ArrayExpression *make_elementwise_expression(Builder *b, ElementFunction combine, const void *context, int count,
                                                   const ArrayExpression *const *operands);
/* `prototype` has a `shape`, a `compute` function, and optionally `context`, `operands` and `is_costly`. */
const ArrayExpression *make_indexed_expression(Builder *b, ArrayExpression prototype);
/* Converts each element as a store does. */
const ArrayExpression *convert_expression(Builder *b, const ArrayExpression *expression, const Type *element);
/* The expression over the axes whose `indices` are NULL, with each other axis fixed at its index. */
const ArrayExpression *select_subexpression(Builder *b, const ArrayExpression *expression, Node *const *indices);
/* The same expression, where each extent is known to equal that of `shape`. */
const ArrayExpression *replace_shape(Builder *b, const ArrayExpression *expression, ArrayShape shape);
/* Reads the array that holds `expression`, if it has one. For an operand whose elements are each used many times. */
const ArrayExpression *prefer_stored(Builder *b, const ArrayExpression *expression);

/* Expands to two arguments: the count of the expressions, and an array of them. */
#define EXPRESSIONS(...) \
    (int)(sizeof((const ArrayExpression *[]){__VA_ARGS__}) / sizeof(void *)), ((const ArrayExpression *[]){__VA_ARGS__})

/* `indices` must be in bounds. */
Value evaluate_element(Builder *b, const ArrayExpression *expression, Node *const *indices);
/* Likewise, after broadcasting `expression` to `shape`. */
Value evaluate_broadcast_element(Builder *b, const ArrayExpression *expression, ArrayShape shape, Node *const *indices);
/* Converts each element into the array `target`, in C order. `source` must broadcast to it, and not depend on it. */
void store_expression(Builder *b, Value target, const ArrayExpression *source);
