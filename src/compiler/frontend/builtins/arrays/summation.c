#include "compiler/frontend/builtins/arrays/summation.h"

#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/temporary_arrays.h"

enum { CHUNK_SIZE = 128 };

const Type *get_accumulator_type(const Type *element) {
    if (type_is_integral(element)) return scalar_is_unsigned(element->scalar_type) ? type_uint64 : type_int64;
    return type_is_narrow_float(element) ? type_float32 : element;
}

static void add_term(Builder *b, Accumulator total, Value term) {
    term = convert_value(b, term, total.type);
    store_accumulator(b, total, CALL(b, "operator.add", load_accumulator(b, total), term));
}

/* The rounding error of a sequential sum grows with its length, to 1% for a million float32 terms. So single precision
 * is used only within chunks of the last axis, and the chunks are added in double precision. */
static Value sum_in_chunks(Builder *b, const ArrayExpression *terms, const Type *type) {
    int last_axis = terms->shape.ndim - 1;
    Node *length = terms->shape.extents[last_axis], *chunk_size = build_int(b, CHUNK_SIZE);
    Node **outer_shape = arena_copy(b->arena, terms->shape.extents, (size_t)(last_axis + 1) * sizeof(Node *));
    outer_shape[last_axis] =
        build_binary(b, OP_FLOOR_DIV, build_binary(b, OP_ADD, length, build_int(b, CHUNK_SIZE - 1)), chunk_size);
    Accumulator total = make_accumulator(b, make_zero(b, type == type_float32 ? type_float64 : type_complex128));
    LoopNest outer = build_array_loops(b, (ArrayShape){last_axis + 1, outer_shape});
    Node *first = build_binary(b, OP_MUL, outer.indices[last_axis], chunk_size);
    Accumulator partial = make_accumulator(b, make_zero(b, type));
    LoopNest inner = build_array_loops(
        b, (ArrayShape){NODES(build_binary(b, OP_MIN, build_binary(b, OP_SUB, length, first), chunk_size))});
    Node **indices = arena_copy(b->arena, outer.indices, (size_t)(last_axis + 1) * sizeof(Node *));
    indices[last_axis] = build_binary(b, OP_ADD, first, inner.indices[0]);
    add_term(b, partial, evaluate_element(b, terms, indices));
    build_end_loops(b, &inner);
    add_term(b, total, load_accumulator(b, partial));
    build_end_loops(b, &outer);
    return convert_value(b, load_accumulator(b, total), type);
}

static Value sum_in_order(Builder *b, const ArrayExpression *terms, const Type *type) {
    Accumulator total = make_accumulator(b, make_zero(b, type));
    LoopNest loops = build_array_loops(b, terms->shape);
    add_term(b, total, evaluate_element(b, terms, loops.indices));
    build_end_loops(b, &loops);
    return load_accumulator(b, total);
}

static Value accumulate_terms(Builder *b, const ArrayExpression *terms, const Type *type) {
    if (type != type_float32 && type != type_complex64) return sum_in_order(b, terms, type);
    Node *is_short = is_size_at_most(b, terms->shape, CHUNK_SIZE);
    if (node_is_constant(is_short)) return (is_short->bits ? sum_in_order : sum_in_chunks)(b, terms, type);
    IfBlocks if_blocks = build_if(b, is_short);
    Value short_sum = sum_in_order(b, terms, type);
    build_else(b, &if_blocks);
    Value long_sum = sum_in_chunks(b, terms, type);
    build_end_if(b, &if_blocks);
    return merge_if_values(b, short_sum, long_sum);
}

Value sum_elements(Builder *b, const ArrayExpression *terms, const Type *type) {
    return convert_value(b, accumulate_terms(b, terms, get_accumulator_type(type)), type);
}
