/* Complex numbers: their operators, the parts of any number, and the cmath module. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"

/* The common type of a binary operator's operands, or NULL unless one is complex. */
static const Type *get_operand_type(const BuiltinCall *call) {
    return all_types_match(type_is_real, 2, call->args) ? NULL : get_common_complex(2, call->args);
}

static Value make_complex(Builder *b, Node *real, Node *imaginary) {
    return value_new(b, real->type == SCALAR_F32 ? type_complex64 : type_complex128, NODES(real, imaginary));
}

/* Calls the prelude's function kl_c<name>_<type>. */
static Value call_complex_function(Builder *b, const char *name, int count, Node *const *operands) {
    const char *c_template = arena_format(b->arena, "kl_c%s_$T($*, &$a, &$b)", name);
    ScalarType scalar_types[] = {operands[0]->type, operands[0]->type};
    Node **parts = build_results(
        b, build_intrinsic_with_template(b, INTRINSIC_LIBRARY_FUNCTION, c_template, SCALAR_VOID, count, operands), 2,
        scalar_types);
    return make_complex(b, parts[0], parts[1]);
}

/* ---- Operators ---- */

static Value lower_add_or_subtract(Builder *b, const BuiltinCall *call) {
    const Type *type = get_operand_type(call);
    if (!type) return NO_VALUE;
    Node **x = convert_to_components(b, type, 2, call->args);
    Op op = call->builtin->int_data;
    Node *real = build_binary(b, op, x[0], x[2]);
    return make_complex(b, real, build_binary(b, op, x[1], x[3]));
}

static Node *combine_products(Builder *b, Op op, Node *p, Node *q, Node *r, Node *s) {
    Node *first = build_binary(b, OP_MUL, p, q);
    return build_binary(b, op, first, build_binary(b, OP_MUL, r, s));
}

static Value lower_multiply(Builder *b, const BuiltinCall *call) {
    const Type *type = get_operand_type(call);
    if (!type) return NO_VALUE;
    Node **x = convert_to_components(b, type, 2, call->args);
    Node *real = combine_products(b, OP_SUB, x[0], x[2], x[1], x[3]);
    return make_complex(b, real, combine_products(b, OP_ADD, x[0], x[3], x[1], x[2]));
}

static Value lower_divide(Builder *b, const BuiltinCall *call) {
    const Type *type = get_operand_type(call);
    if (!type) return NO_VALUE;
    Node **x = convert_to_components(b, type, 2, call->args);
    check_divisor(b, build_binary(b, OP_AND, build_is_zero(b, x[2]), build_is_zero(b, x[3])),
                  "complex division by zero");
    return call_complex_function(b, "div", 4, x);
}

static Value lower_compare(Builder *b, const BuiltinCall *call) {
    const Type *type = get_operand_type(call);
    if (!type) return NO_VALUE;
    Node **x = convert_to_components(b, type, 2, call->args);
    Op op = call->builtin->int_data;
    return value_from_node(b, build_binary(b, op == OP_EQ ? OP_AND : OP_OR, build_binary(b, op, x[0], x[2]),
                                           build_binary(b, op, x[1], x[3])));
}

enum { NEGATE_REAL = 1, NEGATE_IMAGINARY = 2 };

static Value lower_negate_parts(Builder *b, const BuiltinCall *call) {
    Value z = call->args[0];
    int negated_parts = call->builtin->int_data;
    if (z.type->kind != TYPE_COMPLEX) return negated_parts == NEGATE_IMAGINARY && type_is_real(z.type) ? z : NO_VALUE;
    Node *real = negated_parts & NEGATE_REAL ? build_unary(b, OP_NEG, z.components[0]) : z.components[0];
    return make_complex(b, real,
                        negated_parts & NEGATE_IMAGINARY ? build_unary(b, OP_NEG, z.components[1]) : z.components[1]);
}

static Value lower_abs(Builder *b, const BuiltinCall *call) {
    Value z = call->args[0];
    return z.type->kind == TYPE_COMPLEX ? value_from_node(b, build_math(b, INTRINSIC_HYPOT, 2, z.components))
                                        : NO_VALUE;
}

/* Applies the builtin of the same name to the real and the imaginary part, with any further argument. */
static Value lower_componentwise(Builder *b, const BuiltinCall *call) {
    Value z = call->args[0], args[] = {NO_VALUE, call->args[call->count - 1]};
    if (z.type->kind != TYPE_COMPLEX) return NO_VALUE;
    Node *parts[2];
    for (int i = 0; i < 2; i++) {
        args[0] = value_from_node(b, z.components[i]);
        parts[i] = call_builtin(b, call->builtin->name, call->count - !args[1].type, args).components[0];
    }
    return make_complex(b, parts[0], parts[1]);
}

static Value lower_part(Builder *b, const BuiltinCall *call) {
    Value z = call->args[0];
    if (z.type->kind == TYPE_COMPLEX) return value_from_node(b, z.components[call->builtin->int_data]);
    if (!type_is_real(z.type)) return NO_VALUE;
    return call->builtin->int_data ? make_zero(b, z.type) : z;
}

static bool is_float32(const Type *type) { return type == type_float32; }

static Value lower_complex(Builder *b, const BuiltinCall *call) {
    Value parts[2];
    for (int i = 0; i < 2; i++) parts[i] = call->args[i].type ? call->args[i] : make_zero(b, type_float32);
    if (parts[0].type->kind == TYPE_COMPLEX && !call->args[1].type) return convert_value(b, parts[0], type_complex128);
    if (!all_types_match(type_is_real, 2, parts)) return NO_VALUE;
    bool is_single_precision = (call->args[0].type || call->args[1].type) && all_types_match(is_float32, 2, parts);
    Node **x = convert_to_components(b, is_single_precision ? type_float32 : type_float64, 2, parts);
    return make_complex(b, x[0], x[1]);
}

/* ---- cmath ---- */

/* The real and imaginary parts of the first argument, or NULL if it is not a number. */
static Node **get_argument_parts(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_complex(1, call->args);
    return type ? convert_to_components(b, type, 1, call->args) : NULL;
}

static Value lower_function(Builder *b, const BuiltinCall *call) {
    Node **z = get_argument_parts(b, call);
    return z ? call_complex_function(b, call->builtin->string_data, 2, z) : NO_VALUE;
}

static Value lower_log(Builder *b, const BuiltinCall *call) {
    if (!call->args[1].type) return lower_function(b, call);
    const Type *type = get_common_complex(2, call->args);
    if (!type) return NO_VALUE;
    Node **x = convert_to_components(b, type, 2, call->args);
    Value numerator = call_complex_function(b, "log", 2, x);
    return CALL(b, "operator.truediv", numerator, call_complex_function(b, "log", 2, x + 2));
}

static Value lower_phase(Builder *b, const BuiltinCall *call) {
    Node **z = get_argument_parts(b, call);
    return z ? value_from_node(b, build_math(b, INTRINSIC_ATAN2, NODES(z[1], z[0]))) : NO_VALUE;
}

static Value lower_polar(Builder *b, const BuiltinCall *call) {
    Node **z = get_argument_parts(b, call);
    return z ? make_tuple(b, VALUES(value_from_node(b, build_math(b, INTRINSIC_HYPOT, 2, z)), lower_phase(b, call)))
             : NO_VALUE;
}

static Value lower_rect(Builder *b, const BuiltinCall *call) {
    const Type *type = get_common_float(2, call->args);
    return type ? call_complex_function(b, "rect", 2, convert_to_components(b, type, 2, call->args)) : NO_VALUE;
}

/* Applies the builtin `string_data` to each part, and combines the results with the Op `int_data`. */
static Value lower_classify(Builder *b, const BuiltinCall *call) {
    Node **z = get_argument_parts(b, call), *results[2];
    if (!z) return NO_VALUE;
    for (int i = 0; i < 2; i++)
        results[i] = CALL(b, call->builtin->string_data, value_from_node(b, z[i])).components[0];
    return value_from_node(b, build_binary(b, call->builtin->int_data, results[0], results[1]));
}

const Builtin complex_builtins[] = {
    {"operator.add", "a, b", lower_add_or_subtract, .int_data = OP_ADD},
    {"operator.sub", "a, b", lower_add_or_subtract, .int_data = OP_SUB},
    {"operator.mul", "a, b", lower_multiply},
    {"operator.truediv", "a, b", lower_divide},
    {"operator.eq", "a, b", lower_compare, .int_data = OP_EQ},
    {"operator.ne", "a, b", lower_compare, .int_data = OP_NE},
    {"operator.pos", "a", lower_negate_parts},
    {"operator.neg", "a", lower_negate_parts, .int_data = NEGATE_REAL | NEGATE_IMAGINARY},
    {".conjugate()", "self", lower_negate_parts, .int_data = NEGATE_IMAGINARY},
    {".conj()", "self", lower_negate_parts, .int_data = NEGATE_IMAGINARY},
    {"abs", "x", lower_abs},
    {"$rint", "x", lower_componentwise},
    {"numpy.round", "a, decimals=", lower_componentwise},
    {"numpy.around", "a, decimals=", lower_componentwise},
    {"numpy.nan_to_num", "x", lower_componentwise},
    {".real", "self", lower_part},
    {".imag", "self", lower_part, .int_data = 1},
    {"complex", "real=, imag=", lower_complex},
    {"cmath.acos", "z", lower_function, "acos"},
    {"cmath.acosh", "z", lower_function, "acosh"},
    {"cmath.asin", "z", lower_function, "asin"},
    {"cmath.asinh", "z", lower_function, "asinh"},
    {"cmath.atan", "z", lower_function, "atan"},
    {"cmath.atanh", "z", lower_function, "atanh"},
    {"cmath.cos", "z", lower_function, "cos"},
    {"cmath.cosh", "z", lower_function, "cosh"},
    {"cmath.exp", "z", lower_function, "exp"},
    {"cmath.log", "z, base=", lower_log, "log"},
    {"cmath.log10", "z", lower_function, "log10"},
    {"cmath.sin", "z", lower_function, "sin"},
    {"cmath.sinh", "z", lower_function, "sinh"},
    {"cmath.sqrt", "z", lower_function, "sqrt"},
    {"cmath.tan", "z", lower_function, "tan"},
    {"cmath.tanh", "z", lower_function, "tanh"},
    {"cmath.phase", "z", lower_phase},
    {"cmath.polar", "z", lower_polar},
    {"cmath.rect", "r, phi", lower_rect},
    {"cmath.isnan", "z", lower_classify, "math.isnan", OP_OR},
    {"cmath.isinf", "z", lower_classify, "math.isinf", OP_OR},
    {"cmath.isfinite", "z", lower_classify, "math.isfinite", OP_AND},
    /* Python's module lacks these, but the complex loops of the ufuncs call them. */
    {"cmath.exp2", "z", lower_function, "exp2"},
    {"cmath.expm1", "z", lower_function, "expm1"},
    {"cmath.log1p", "z", lower_function, "log1p"},
    {"cmath.log2", "z", lower_function, "log2"},
    {0},
};
