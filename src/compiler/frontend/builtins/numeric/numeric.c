#include "compiler/frontend/builtins/numeric/numeric.h"

#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <math.h>

bool all_types_match(bool (*predicate)(const Type *), int count, const Value *values) {
    for (int i = 0; i < count; i++)
        if (!predicate(values[i].type)) return false;
    return true;
}

/* Numba has no safe conversion from uint16 to float32, although it is exact. */
static bool fits_complex64(const Type *type) {
    return type != type_uint16 && classify_conversion(type, type_complex64) <= CONVERSION_SAFE;
}

const Type *get_common_complex(int count, const Value *values) {
    if (!all_types_match(type_is_number, count, values)) return NULL;
    bool is_single_precision =
        all_types_match(fits_complex64, count, values) && !all_types_match(type_is_integral, count, values);
    return is_single_precision ? type_complex64 : type_complex128;
}

const Type *get_common_float(int count, const Value *values) {
    return all_types_match(type_is_real, count, values) ? get_common_complex(count, values)->element : NULL;
}

Node **convert_to_components(Builder *b, const Type *type, int count, const Value *values) {
    Node **components = NEW_ARRAY(b->arena, Node *, count * type->component_count);
    for (int i = 0; i < count; i++) {
        Value converted = convert_value(b, values[i], type);
        for (int component = 0; component < type->component_count; component++)
            components[i * type->component_count + component] = converted.components[component];
    }
    return components;
}

Value make_real(Builder *b, const Type *type, double real) {
    return convert_value(b, value_from_node(b, build_real(b, SCALAR_F64, real)), type);
}

Node *build_math(Builder *b, IntrinsicId id, int count, Node *const *args) {
    return build_intrinsic(b, id, args[0]->type, count, args);
}

Node *build_is_nan(Builder *b, Node *x) { return build_binary(b, OP_NE, x, x); }

/* e4m3 has no infinity to compare with. */
static Node *compare_with_infinity(Builder *b, Op op, Node *x) {
    if (x->type == SCALAR_E4M3) x = build_convert(b, SCALAR_F32, x);
    return build_binary(b, op, build_unary(b, OP_ABS, x), build_real(b, x->type, INFINITY));
}

Node *build_is_infinite(Builder *b, Node *x) { return compare_with_infinity(b, OP_EQ, x); }

Node *build_is_finite(Builder *b, Node *x) { return compare_with_infinity(b, OP_LT, x); }

Node *build_is_negative(Builder *b, Node *x) { return build_binary(b, OP_LT, x, build_constant(b, x->type, 0)); }

Node *build_is_zero(Builder *b, Node *x) { return build_binary(b, OP_EQ, x, build_constant(b, x->type, 0)); }

Node *build_magnitude(Builder *b, Node *x) {
    return build_convert(b, get_integer_scalar(get_scalar_size(x->type), false),
                         scalar_is_signed(x->type) ? build_unary(b, OP_ABS, x) : x);
}

void check_divisor(Builder *b, Node *condition, const char *text) {
    if (get_options(b)->debug) raise_if(b, condition, "ZeroDivisionError", text, 0, NULL);
}
