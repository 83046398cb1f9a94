/* numpy.linalg's det, inv and solve, by Gaussian elimination with partial pivoting, as in LAPACK.
 *
 * No index depends on the data: rows are exchanged by selects, and each loop covers a whole axis under a test of its
 * counter. So a small matrix stays in registers once the loops are unrolled. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/fusion.h"
#include "compiler/frontend/values/memory.h"
#include "compiler/frontend/values/temporary_arrays.h"

typedef struct LinearSystem {
    const Type *type;
    Node *order;
    Value matrix;
    Value right_sides;  /* A column for each; NO_VALUE for a determinant. */
    Accumulator is_odd; /* The parity of the row exchanges. */
} LinearSystem;

static Value load_entry(Builder *b, Value matrix, Node *row, Node *column) {
    return load_element(b, matrix, (Node *[]){row, column});
}

static void store_entry(Builder *b, Value matrix, Node *row, Node *column, Value value) {
    store_value(b, matrix.type->element, get_element_address(b, matrix, (Node *[]){row, column}), false, value);
}

/* A loop from `start` up to `stop`, whose trip count does not depend on `start`. */
typedef struct GuardedLoop {
    LoopNest nest;
    IfBlocks guard;
    Node *index;
} GuardedLoop;

static GuardedLoop begin_loop(Builder *b, Node *start, Node *stop) {
    GuardedLoop loop = {build_array_loops(b, (ArrayShape){1, &stop})};
    loop.index = loop.nest.indices[0];
    loop.guard = build_if(b, start ? build_binary(b, OP_LE, start, loop.index) : build_bool(b, true));
    return loop;
}

static void end_loop(Builder *b, GuardedLoop *loop) {
    build_end_if(b, &loop->guard);
    build_end_loops(b, &loop->nest);
}

static Node *build_successor(Builder *b, Node *index) { return build_binary(b, OP_ADD, index, build_int(b, 1)); }

/* ---- Operations on the columns of a row from `start`, or on all of them if that is NULL ---- */

static void exchange_rows_if(Builder *b, Node *condition, Value matrix, Node *row, Node *other_row, Node *start) {
    GuardedLoop columns = begin_loop(b, start, get_array_shape(matrix)[1]);
    Value x = load_entry(b, matrix, row, columns.index), y = load_entry(b, matrix, other_row, columns.index);
    store_entry(b, matrix, row, columns.index, value_select(b, condition, y, x));
    store_entry(b, matrix, other_row, columns.index, value_select(b, condition, x, y));
    end_loop(b, &columns);
}

static void subtract_scaled_row(Builder *b, Value matrix, Node *row, Value factor, Node *source_row, Node *start) {
    GuardedLoop columns = begin_loop(b, start, get_array_shape(matrix)[1]);
    Value product = CALL(b, "numpy.multiply", factor, load_entry(b, matrix, source_row, columns.index));
    store_entry(b, matrix, row, columns.index,
                CALL(b, "numpy.subtract", load_entry(b, matrix, row, columns.index), product));
    end_loop(b, &columns);
}

/* ---- Elimination ---- */

/* LAPACK's measure for choosing a pivot: the sum of the absolute values of the parts. */
static Node *get_pivot_magnitude(Builder *b, Value x) {
    Node *magnitude = build_unary(b, OP_ABS, x.components[0]);
    if (x.type->kind != TYPE_COMPLEX) return magnitude;
    return build_binary(b, OP_ADD, magnitude, build_unary(b, OP_ABS, x.components[1]));
}

/* Moves the largest entry of column `k` to the diagonal. */
static void choose_pivot(Builder *b, const LinearSystem *system, Node *k) {
    GuardedLoop rows = begin_loop(b, build_successor(b, k), system->order);
    Node *best = get_pivot_magnitude(b, load_entry(b, system->matrix, k, k));
    Node *candidate = get_pivot_magnitude(b, load_entry(b, system->matrix, rows.index, k));
    Node *is_better = build_binary(b, OP_LT, best, candidate);
    exchange_rows_if(b, is_better, system->matrix, k, rows.index, k);
    if (system->right_sides.type) exchange_rows_if(b, is_better, system->right_sides, k, rows.index, NULL);
    Node *is_odd = build_binary(b, OP_XOR, load_accumulator(b, system->is_odd).components[0], is_better);
    store_accumulator(b, system->is_odd, value_from_node(b, is_odd));
    end_loop(b, &rows);
}

static void raise_linalg_error_if(Builder *b, Node *condition, const char *text, int count, Node *const *values) {
    ObjectResolver *resolver = get_resolver(b);
    Object *module = resolver->import_module(resolver, b->arena, "numpy.linalg");
    Object *exception = resolver->get_attribute(resolver, b->arena, module, "LinAlgError");
    raise_object_if(b, condition, exception, "LinAlgError", text, count, values);
}

/* Makes the matrix upper triangular. Raises if it is singular and there are right sides. */
static void eliminate_columns(Builder *b, const LinearSystem *system) {
    GuardedLoop steps = begin_loop(b, NULL, system->order);
    Node *k = steps.index, *next = build_successor(b, k);
    choose_pivot(b, system, k);
    Value pivot = load_entry(b, system->matrix, k, k);
    Node *is_nonzero = convert_to_bool(b, pivot);
    if (system->right_sides.type)
        raise_linalg_error_if(b, build_unary(b, OP_NOT, is_nonzero), "Singular matrix", 0, NULL);
    else
        pivot = value_select(b, is_nonzero, pivot, make_real(b, system->type, 1));
    GuardedLoop rows = begin_loop(b, next, system->order);
    Value factor = CALL(b, "numpy.divide", load_entry(b, system->matrix, rows.index, k), pivot);
    subtract_scaled_row(b, system->matrix, rows.index, factor, k, next);
    if (system->right_sides.type) subtract_scaled_row(b, system->right_sides, rows.index, factor, k, NULL);
    end_loop(b, &rows);
    end_loop(b, &steps);
}

/* Replaces the right sides by the solutions. `uses_reciprocals` saves divisions where there are several columns. */
static void substitute_backwards(Builder *b, const LinearSystem *system, bool uses_reciprocals) {
    Value solutions = system->right_sides;
    GuardedLoop steps = begin_loop(b, NULL, system->order);
    Node *k = build_binary(b, OP_SUB, system->order, build_successor(b, steps.index));
    GuardedLoop solved_rows = begin_loop(b, build_successor(b, k), system->order);
    subtract_scaled_row(b, solutions, k, load_entry(b, system->matrix, k, solved_rows.index), solved_rows.index, NULL);
    end_loop(b, &solved_rows);
    Value scale = load_entry(b, system->matrix, k, k);
    if (uses_reciprocals) scale = CALL(b, "numpy.reciprocal", scale);
    GuardedLoop columns = begin_loop(b, NULL, get_array_shape(solutions)[1]);
    Value entry = load_entry(b, solutions, k, columns.index);
    store_entry(b, solutions, k, columns.index,
                CALL(b, uses_reciprocals ? "numpy.multiply" : "numpy.divide", entry, scale));
    end_loop(b, &columns);
    end_loop(b, &steps);
}

/* ---- Builtins ---- */

static const Type *get_float_type(Builder *b, const BuiltinCall *call, const Type *element) {
    if (!type_is_number(element) || type_is_narrow_float(element))
        throw_type_error(b, "%s() does not support arrays of %s", call->builtin->name, element->name);
    return type_is_integral(element) ? type_float64 : element;
}

/* Copies the first argument. `other_type` is NULL, or a type that the entries must also hold. */
static LinearSystem create_system(Builder *b, const BuiltinCall *call, const Type *other_type) {
    const ArrayExpression *source = get_expression(b, call->args[0]);
    const Type *type = get_float_type(b, call, source->element);
    if (source->shape.ndim != 2)
        throw_type_error(b, "%s() takes a matrix of 2 dimensions, not %d%s", call->builtin->name, source->shape.ndim,
                         source->shape.ndim > 2 ? "\nIndex the others." : "");
    Node *const *extents = source->shape.extents;
    raise_linalg_error_if(b, compare_extents(b, OP_NE, extents[0], extents[1]),
                          "the matrix must be square, but has shape ({}, {})", 2, extents);
    LinearSystem system = {other_type ? type_promote(type, other_type) : type, extents[node_is_constant(extents[1])]};
    system.matrix = make_temporary_array(b, system.type, (ArrayShape){NODES(system.order, system.order)});
    store_expression(b, system.matrix, source);
    system.is_odd = make_accumulator(b, make_zero(b, type_bool));
    return system;
}

static Value lower_determinant(Builder *b, const BuiltinCall *call) {
    LinearSystem system = create_system(b, call, NULL);
    eliminate_columns(b, &system);
    Accumulator product = make_accumulator(b, make_real(b, system.type, 1));
    GuardedLoop steps = begin_loop(b, NULL, system.order);
    Value pivot = load_entry(b, system.matrix, steps.index, steps.index);
    store_accumulator(b, product, CALL(b, "numpy.multiply", load_accumulator(b, product), pivot));
    end_loop(b, &steps);
    Value result = load_accumulator(b, product);
    return value_select(b, load_accumulator(b, system.is_odd).components[0], CALL(b, "numpy.negative", result), result);
}

static Value lower_inverse(Builder *b, const BuiltinCall *call) {
    LinearSystem system = create_system(b, call, NULL);
    system.right_sides = CALL(b, "numpy.identity", value_from_node(b, system.order), make_type_value(b, system.type));
    eliminate_columns(b, &system);
    substitute_backwards(b, &system, true);
    return system.right_sides;
}

static Value lower_solve(Builder *b, const BuiltinCall *call) {
    const ArrayExpression *source = get_expression(b, call->args[1]);
    int ndim = source->shape.ndim;
    if (ndim != 1 && ndim != 2)
        throw_type_error(b, "%s() takes a right side of 1 or 2 dimensions, not %d", call->builtin->name, ndim);
    LinearSystem system = create_system(b, call, get_float_type(b, call, source->element));
    raise_if(b, compare_extents(b, OP_NE, source->shape.extents[0], system.order), "ValueError",
             "the right side has {} rows, but the matrix has {}", NODES(source->shape.extents[0], system.order));
    Node *extents[] = {system.order, ndim == 2 ? source->shape.extents[1] : build_int(b, 1)};
    Value solution = make_temporary_array(b, system.type, (ArrayShape){ndim, extents});
    store_expression(b, solution, source);
    system.right_sides =
        array_new(b, get_array_type(b->arena, system.type, 2, 'C'), get_array_data(solution), extents, NULL);
    eliminate_columns(b, &system);
    substitute_backwards(b, &system, false);
    return solution;
}

const Builtin linear_system_builtins[] = {
    {"numpy.linalg.det", "a", lower_determinant},
    {"numpy.linalg.inv", "a", lower_inverse},
    {"numpy.linalg.solve", "a, b", lower_solve},
    {0},
};
