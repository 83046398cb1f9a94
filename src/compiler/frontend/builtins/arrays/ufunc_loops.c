#include "compiler/frontend/builtins/arrays/ufunc_loops.h"

#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

static UfuncFlags get_loop_flag(const Type *type) {
    switch (type->kind) {
    case TYPE_BOOL: return BOOLS;
    case TYPE_INTEGER: return INTEGERS;
    case TYPE_FLOAT: return type_is_narrow_float(type) ? HALVES : SINGLES_AND_DOUBLES;
    case TYPE_COMPLEX: return COMPLEXES;
    default: return type_is_time(type) ? TIMES : 0;
    }
}

/* ---- Numba's promotion ---- */

/* If `other` is a uint64, a non-negative Python integer constant is a uint64 too, as in NumPy 2. */
static const Type *get_operand_type(const ArrayExpression *operand, const ArrayExpression *other) {
    Value value = operand->value;
    int64_t constant;
    bool is_unsigned = other->element == type_uint64 && value.type == type_int64 && !value.is_strong &&
                       get_constant_integer(value, &constant) && constant >= 0;
    return is_unsigned ? type_uint64 : operand->element;
}

static const Type *promote_as_numba(const ArrayExpression *left, const ArrayExpression *right) {
    const Type *x = get_operand_type(left, right), *y = get_operand_type(right, left);
    if (type_is_integral(x) != type_is_integral(y)) return type_is_integral(x) ? y : x;
    return type_promote(x, y);
}

/* ---- NumPy's promotion ---- */

static bool is_python_number(const ArrayExpression *operand) {
    const Type *type = operand->value.type;
    return type && !operand->value.is_strong &&
           (type->kind == TYPE_INTEGER || type == type_float64 || type == type_complex128);
}

const Type *get_result_type(int count, const ArrayExpression *const *operands) {
    const Type *type = type_bool;
    TypeKind python_kind = TYPE_BOOL;
    for (int i = 0; i < count; i++) {
        const Type *element = operands[i]->element;
        if (!type_is_number(element)) return NULL;
        if (!is_python_number(operands[i]))
            type = type == type_bool ? element : element == type_bool ? type : type_promote(type, element);
        else if (element->kind > python_kind)
            python_kind = element->kind;
    }
    if (python_kind <= type->kind) return type;
    if (type->kind == TYPE_FLOAT) return type == type_float64 ? type_complex128 : type_complex64;
    return python_kind == TYPE_INTEGER ? type_int64 : python_kind == TYPE_FLOAT ? type_float64 : type_complex128;
}

const ArrayExpression *cast_operand(Builder *b, const ArrayExpression *operand, const Type *type) {
    if (!is_python_number(operand)) return convert_expression(b, operand, type);
    Value value = operand->value, result = convert_value(b, value, type);
    for (int i = 0; value.type != type && i < value.type->component_count; i++)
        *get_lowering_context(b)->distinguishes_numpy_scalars |= !node_is_constant(value.components[i]);
    if (type->kind == TYPE_INTEGER && value.type->kind == TYPE_INTEGER && value.type != type)
        raise_if(b, convert_to_bool(b, CALL(b, "operator.ne", value, result)), "OverflowError",
                 arena_format(b->arena, "Python integer %s out of bounds for %s",
                              value.type == type_uint64 ? "{u}" : "{}", type->name),
                 NODES(convert_to_scalar(b, value, type_int64)));
    result.is_strong = true;
    return make_leaf_expression(b, result);
}

/* ---- Loops ---- */

/* The narrowest float loop that holds each integer operand. */
static const Type *choose_float_loop(UfuncFlags flags, PromotionRules rules, const Type *promoted, const Type *x,
                                     const Type *y) {
    if (flags & WIDE_INTEGERS || promoted->size > (rules == NUMBA_PROMOTION ? 2 : 4)) return type_float64;
    if (rules == NUMBA_PROMOTION) return type_float32;
    size_t size = x->size > y->size ? x->size : y->size;
    if (size > promoted->size) size = promoted->size;
    return size == 1 && flags & HALVES ? type_float16 : size <= 2 ? type_float32 : type_float64;
}

/* A time is not promoted: datetime.c has its own rules. */
const Type *choose_ufunc_loop(const Builtin *ufunc, PromotionRules rules, const ArrayExpression *const *operands) {
    UfuncFlags flags = ufunc->int_data;
    int count = count_ufunc_inputs(ufunc);
    const Type *x = operands[0]->element, *y = operands[count - 1]->element;
    if (!get_loop_flag(x) || !get_loop_flag(y)) return NULL;
    if (type_is_time(x) || type_is_time(y)) return flags & TIMES ? (type_is_time(x) ? x : y) : NULL;
    const Type *type = rules == NUMBA_PROMOTION ? promote_as_numba(operands[0], operands[count - 1])
                                                : get_result_type(count, operands);
    if (flags & get_loop_flag(type)) return type;
    /* NumPy does not subtract or negate bools. */
    bool rejects_bools = rules == NUMPY_PROMOTION && (flags & ALL) == (NUMBERS | TIMES);
    if (type == type_bool && flags & INTEGERS) return rejects_bools ? NULL : type_int8;
    return type_is_integral(type) && flags & FLOATS ? choose_float_loop(flags, rules, type, x, y) : NULL;
}

typedef struct ChosenLoop {
    const Builtin *ufunc;
    const Type *type;
    bool keeps_exponent; /* The second input is an integer constant, which `**` expands into products. */
} ChosenLoop;

/* Halves are computed as float32. */
static Value apply_ufunc_loop(Builder *b, const ArrayExpression *expression, Value *inputs) {
    const ChosenLoop *loop = expression->context;
    const Type *type = loop->type;
    UfuncFlags flags = loop->ufunc->int_data;
    const char *name = loop->ufunc->string_data;
    if (flags & KEEPS_INTEGERS && type_is_integral(type)) return inputs[0];
    if (type->kind == TYPE_COMPLEX && !strncmp(name, "math.", strlen("math.")))
        name = arena_format(b->arena, "c%s", name);
    bool converts_inputs = !(flags & KEEPS_INPUT_TYPES) && !type_is_time(type);
    for (int i = 0; converts_inputs && i < expression->operand_count - loop->keeps_exponent; i++)
        inputs[i] =
            convert_value(b, convert_value(b, inputs[i], type), type_is_narrow_float(type) ? type_float32 : type);
    Value result = call_builtin(b, name, expression->operand_count, inputs);
    bool converts_result = (converts_inputs && !(flags & KEEPS_RESULT_TYPE)) ||
                           (type_is_narrow_float(type) && result.type == type_float32);
    return converts_result ? convert_value(b, result, type) : result;
}

/* As in NumPy, a comparison of integers is exact, and so accepts a Python integer of any size. */
static bool casts_python_numbers(UfuncFlags flags, const Type *loop) {
    if (!type_is_number(loop)) return false;
    return !(flags & KEEPS_INPUT_TYPES) || ((flags & ALL) == ALL && !type_is_integral(loop));
}

const ArrayExpression *make_ufunc_expression(Builder *b, const Builtin *ufunc, PromotionRules rules,
                                             const ArrayExpression *const *operands) {
    ChosenLoop loop = {ufunc, choose_ufunc_loop(ufunc, rules, operands)};
    if (!loop.type) return NULL;
    int count = count_ufunc_inputs(ufunc);
    const ArrayExpression *inputs[] = {operands[0], operands[count - 1]};
    if (rules == NUMPY_PROMOTION && casts_python_numbers(ufunc->int_data, loop.type)) {
        int64_t exponent;
        loop.keeps_exponent = !strcmp(ufunc->string_data, "$power") && loop.type->kind == TYPE_FLOAT &&
                              is_python_number(inputs[1]) && get_constant_integer(inputs[1]->value, &exponent);
        for (int i = 0; i < count - loop.keeps_exponent; i++)
            if (is_python_number(inputs[i])) inputs[i] = cast_operand(b, inputs[i], loop.type);
    }
    return make_elementwise_expression(b, apply_ufunc_loop, arena_copy(b->arena, &loop, sizeof loop), count, inputs);
}
