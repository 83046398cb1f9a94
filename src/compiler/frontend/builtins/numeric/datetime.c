/* datetime64 and timedelta64, with NumPy's results. Each is a count of its unit, and INT64_MIN is NaT. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <math.h>
#include <string.h>

/* From coarsest to finest. `factor` is the number of that unit in one of the previous unit. */
static const struct {
    const char *name;
    int64_t factor;
} units[] = {{"", 0},   {"Y", 0},     {"M", 12},    {"W", 0},     {"D", 7},     {"h", 24},    {"m", 60},
             {"s", 60}, {"ms", 1000}, {"us", 1000}, {"ns", 1000}, {"ps", 1000}, {"fs", 1000}, {"as", 1000}};

enum { GENERIC = 0, MONTHS = 2, DAYS = 4 };

static int get_unit(Builder *b, const Type *type) {
    if (!type_is_time(type)) return GENERIC;
    for (int unit = 0; unit < COUNT_OF(units); unit++)
        if (!strcmp(units[unit].name, type->tag)) return unit;
    throw_unsupported(b, "kernels cannot compute with %s\nUse a plain unit, such as s or ms.", type->name);
}

static Node *build_nat(Builder *b) { return build_int(b, INT64_MIN); }

static Node *is_nat(Builder *b, Node *x) { return build_binary(b, OP_EQ, x, build_nat(b)); }

static Node *is_either_nat(Builder *b, Node *x, Node *y) { return build_binary(b, OP_OR, is_nat(b, x), is_nat(b, y)); }

static Value make_time_or_nat(Builder *b, TypeKind kind, int unit, Node *has_nat, Node *count) {
    return value_new(b, get_time_type(b->arena, kind, units[unit].name),
                     NODES(build_select(b, has_nat, build_nat(b), count)));
}

/* ---- Units ---- */

/* `from` and `to` must both be calendar units (years or months), or both be fixed-length units. Rounds down. */
static Node *rescale_count(Builder *b, Node *count, int from, int to) {
    int64_t factor = 1;
    for (int unit = (from < to ? from : to) + 1; unit <= (from < to ? to : from); unit++)
        if (__builtin_mul_overflow(factor, units[unit].factor, &factor))
            throw_type_error(b, "the units %s and %s are too far apart to be used together", units[from].name,
                             units[to].name);
    return build_binary(b, from < to ? OP_MUL : OP_FLOOR_DIV, count, build_int(b, factor));
}

/* The count of `time` in the unit `to`. An integer is a timedelta of any unit. */
static Node *convert_count(Builder *b, Value time, int to) {
    int from = get_unit(b, time.type);
    Node *original = build_convert(b, SCALAR_I64, time.components[0]), *count;
    if (from == GENERIC || from == to) return original;
    bool is_from_calendar = from <= MONTHS;
    if (is_from_calendar == (to <= MONTHS)) {
        count = rescale_count(b, original, from, to);
    } else if (time.type->kind == TYPE_TIMEDELTA) {
        throw_type_error(b, "%s cannot be given in the unit %s: months and years vary in length", time.type->name,
                         units[to].name);
    } else {
        count = rescale_count(b, original, from, is_from_calendar ? MONTHS : DAYS);
        count = build_intrinsic(b, is_from_calendar ? INTRINSIC_DAYS_FROM_MONTHS : INTRINSIC_MONTHS_FROM_DAYS,
                                SCALAR_I64, NODES(count));
        count = rescale_count(b, count, is_from_calendar ? DAYS : MONTHS, to);
    }
    return build_select(b, is_nat(b, original), original, count);
}

typedef struct TimeOperands { /* Two operands, in the finer of their units. */
    int unit;
    Node *x, *y, *has_nat;
} TimeOperands;

static TimeOperands convert_to_common_unit(Builder *b, const BuiltinCall *call) {
    int first = get_unit(b, call->args[0].type), second = get_unit(b, call->args[1].type);
    TimeOperands operands = {first > second ? first : second};
    operands.x = convert_count(b, call->args[0], operands.unit);
    operands.y = convert_count(b, call->args[1], operands.unit);
    operands.has_nat = is_either_nat(b, operands.x, operands.y);
    return operands;
}

static Value lower_convert(Builder *b, const BuiltinCall *call) {
    const Type *type = get_constant_info(call->args[1])->type;
    return value_new(b, type, NODES(convert_count(b, call->args[0], get_unit(b, type))));
}

/* np.timedelta64(3, "s"), or the call of a type that has its unit. */
static Value lower_construct(Builder *b, const BuiltinCall *call) {
    const Type *type = get_constant_info(call->args[0])->type;
    Value x = call->args[1];
    if (!type_is_time(type)) return NO_VALUE;
    if (is_given(call->args[2]))
        type = get_time_type(b->arena, type->kind, require_string(b, call->args[2], "the unit"));
    int unit = get_unit(b, type);
    if (x.type->kind == type->kind && unit == GENERIC) return x;
    if (x.type == type_string && !strcasecmp(require_string(b, x, "the time"), "NaT"))
        return value_new(b, type, NODES(build_nat(b)));
    return x.type->kind == type->kind || type_is_integral(x.type) ? value_new(b, type, NODES(convert_count(b, x, unit)))
                                                                  : NO_VALUE;
}

/* ---- Operators ---- */

static bool is_timedelta(const Type *type) { return type->kind == TYPE_TIMEDELTA; }

static bool is_time_or_integer(const Type *type) { return type_is_time(type) || type_is_integral(type); }

static bool has_time_operands(const BuiltinCall *call) {
    return all_types_match(is_time_or_integer, 2, call->args) && !all_types_match(type_is_integral, 2, call->args);
}

static Value lower_add_or_subtract(Builder *b, const BuiltinCall *call) {
    if (!has_time_operands(call)) return NO_VALUE;
    Op op = call->builtin->int_data;
    int datetime_count = call->args[0].type->kind == TYPE_DATETIME;
    if (call->args[1].type->kind == TYPE_DATETIME) datetime_count += op == OP_ADD ? 1 : -1;
    if (datetime_count != 0 && datetime_count != 1) return NO_VALUE;
    TimeOperands operands = convert_to_common_unit(b, call);
    return make_time_or_nat(b, datetime_count ? TYPE_DATETIME : TYPE_TIMEDELTA, operands.unit, operands.has_nat,
                            build_binary(b, op, operands.x, operands.y));
}

/* Multiplies or divides a timedelta by a number. The result is truncated. */
static Value lower_scale(Builder *b, const BuiltinCall *call) {
    Op op = call->builtin->int_data;
    bool is_swapped = op == OP_MUL && !is_timedelta(call->args[0].type);
    Value timedelta = call->args[is_swapped], number = call->args[!is_swapped];
    if (!is_timedelta(timedelta.type) || !type_is_real(number.type)) return NO_VALUE;
    const Type *type = type_is_integral(number.type) ? type_int64 : type_float64;
    Node *factor = convert_to_scalar(b, number, type), *has_nat = is_nat(b, timedelta.components[0]);
    Node *result = build_binary(b, op, build_convert(b, type->scalar_type, timedelta.components[0]), factor);
    if (type == type_float64)
        has_nat = build_binary(b, OP_OR, has_nat, build_unary(b, OP_NOT, build_is_finite(b, result)));
    if (op == OP_DIV) has_nat = build_binary(b, OP_OR, has_nat, build_is_zero(b, factor));
    return make_time_or_nat(b, TYPE_TIMEDELTA, get_unit(b, timedelta.type), has_nat,
                            build_convert(b, SCALAR_I64, result));
}

static Value lower_timedelta_division(Builder *b, const BuiltinCall *call) {
    if (!all_types_match(is_timedelta, 2, call->args)) return NO_VALUE;
    Op op = call->builtin->int_data;
    TimeOperands operands = convert_to_common_unit(b, call);
    if (op == OP_DIV) {
        Node *ratio =
            build_binary(b, op, build_convert(b, SCALAR_F64, operands.x), build_convert(b, SCALAR_F64, operands.y));
        return value_from_node(b, build_select(b, operands.has_nat, build_real(b, SCALAR_F64, NAN), ratio));
    }
    Node *result = build_binary(b, op, operands.x, operands.y);
    if (op == OP_FLOOR_DIV) return value_from_node(b, build_select(b, operands.has_nat, build_int(b, 0), result));
    return make_time_or_nat(b, TYPE_TIMEDELTA, operands.unit,
                            build_binary(b, OP_OR, operands.has_nat, build_is_zero(b, operands.y)), result);
}

/* Negating NaT overflows to NaT. */
static Value lower_unary(Builder *b, const BuiltinCall *call) {
    Value timedelta = call->args[0];
    if (!is_timedelta(timedelta.type)) return NO_VALUE;
    return call->builtin->int_data
               ? value_new(b, timedelta.type, NODES(build_unary(b, call->builtin->int_data, timedelta.components[0])))
               : timedelta;
}

/* NaT is unordered, and unequal to everything. `int_data` is the result if an operand is NaT. */
static Value lower_compare(Builder *b, const BuiltinCall *call) {
    if (!has_time_operands(call)) return NO_VALUE;
    if ((call->args[0].type->kind == TYPE_DATETIME) != (call->args[1].type->kind == TYPE_DATETIME)) return NO_VALUE;
    TimeOperands operands = convert_to_common_unit(b, call);
    Node *result =
        CALL(b, call->builtin->name, value_from_node(b, operands.x), value_from_node(b, operands.y)).components[0];
    return value_from_node(b, build_select(b, operands.has_nat, build_bool(b, call->builtin->int_data), result));
}

static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    return all_types_match(type_is_time, 2, call->args) ? try_builtin(b, call->builtin->string_data, 2, call->args)
                                                        : NO_VALUE;
}

/* Bit 0 of `int_data` is the result for NaT, and bit 1 is the result for any other time. */
static Value lower_classify(Builder *b, const BuiltinCall *call) {
    Node *has_nat = is_nat(b, call->args[0].components[0]);
    return value_from_node(b, build_select(b, has_nat, build_bool(b, call->builtin->int_data & 1),
                                           build_bool(b, call->builtin->int_data & 2)));
}

static Value lower_sign(Builder *b, const BuiltinCall *call) {
    Value timedelta = call->args[0];
    if (!is_timedelta(timedelta.type)) return NO_VALUE;
    Node *count = timedelta.components[0], *signum = CALL(b, "$sign", value_from_node(b, count)).components[0];
    return value_new(b, timedelta.type, NODES(build_select(b, is_nat(b, count), count, signum)));
}

/* np.int64(time) */
static Value lower_construct_number(Builder *b, const BuiltinCall *call) {
    const Type *type = get_constant_info(call->args[0])->type;
    if (!type_is_real(type) || !type_is_time(call->args[1].type)) return NO_VALUE;
    return convert_value(b, value_from_node(b, call->args[1].components[0]), type);
}

/* `int_data` is the ScalarType to convert the count to. */
static Value lower_count_conversion(Builder *b, const BuiltinCall *call) {
    Value time = call->args[0];
    return type_is_time(time.type) ? value_from_node(b, build_convert(b, call->builtin->int_data, time.components[0]))
                                   : NO_VALUE;
}

const Builtin datetime_builtins[] = {
    {"$convert", "value, type", lower_convert},
    {"$construct", "type, x, unit=", lower_construct},
    {"operator.add", "a, b", lower_add_or_subtract, .int_data = OP_ADD},
    {"operator.sub", "a, b", lower_add_or_subtract, .int_data = OP_SUB},
    {"operator.mul", "a, b", lower_scale, .int_data = OP_MUL},
    {"operator.truediv", "a, b", lower_scale, .int_data = OP_DIV},
    {"operator.floordiv", "a, b", lower_scale, .int_data = OP_DIV},
    {"operator.truediv", "a, b", lower_timedelta_division, .int_data = OP_DIV},
    {"operator.floordiv", "a, b", lower_timedelta_division, .int_data = OP_FLOOR_DIV},
    {"operator.mod", "a, b", lower_timedelta_division, .int_data = OP_FLOOR_MOD},
    {"operator.pos", "a", lower_unary},
    {"operator.neg", "a", lower_unary, .int_data = OP_NEG},
    {"abs", "x", lower_unary, .int_data = OP_ABS},
    {"operator.eq", "a, b", lower_compare},
    {"operator.ne", "a, b", lower_compare, .int_data = true},
    {"operator.lt", "a, b", lower_compare},
    {"operator.le", "a, b", lower_compare},
    {"operator.gt", "a, b", lower_compare},
    {"operator.ge", "a, b", lower_compare},
    {"min", "a, b", lower_min_max, "$minimum"},
    {"max", "a, b", lower_min_max, "$maximum"},
    {"$construct", "type, x", lower_construct_number},
    {"$sign", "x", lower_sign},
    {"$isnat", "x", lower_classify, .int_data = 1},
    {"$time_is_finite", "x", lower_classify, .int_data = 2},
    {"$time_is_infinite", "x", lower_classify},
    {"int", "x", lower_count_conversion, .int_data = SCALAR_I64},
    {"bool", "x", lower_count_conversion, .int_data = SCALAR_BOOL},
    {0},
};
