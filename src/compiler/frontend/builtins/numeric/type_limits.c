/* np.finfo and np.iinfo. Each returns a named tuple of constants. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/ir/bits.h"

#include <math.h>

typedef struct LimitField {
    const char *name;
    Value value;
} LimitField;

static Value make_named_tuple(Builder *b, const char *tag, int count, const LimitField *fields) {
    TypeMember *members = NEW_ARRAY(b->arena, TypeMember, count);
    Value *values = NEW_ARRAY(b->arena, Value, count);
    for (int i = 0; i < count; i++) {
        members[i] = (TypeMember){fields[i].name, fields[i].value.type};
        values[i] = fields[i].value;
    }
    Type prototype = {TYPE_TUPLE, .members = members, .member_count = count, .tag = tag};
    return make_aggregate(b, type_intern(b->arena, &prototype), values);
}

static const Type *get_argument_type(Builder *b, Value value) {
    return type_is_number(value.type) ? value.type : require_type(b, value, "the type");
}

static Value lower_finfo(Builder *b, const BuiltinCall *call) {
    const Type *type = get_argument_type(b, call->args[0]);
    if (type->kind == TYPE_COMPLEX) type = type->element;
    if (type->kind != TYPE_FLOAT) throw_type_error(b, "np.finfo needs a float or complex type, not %s", type->name);
    int bits = 8 * (int)type->size, fraction_bits = get_fraction_bits(type->scalar_type);
    int exponent_bits = bits - 1 - fraction_bits, min_exponent = 2 - (1 << (exponent_bits - 1));
    double epsilon = ldexp(1, -fraction_bits), max_value = get_max_finite(type->scalar_type);
    int max_exponent = ilogb(max_value) + 1, precision = (int)fmax(1, -log10(epsilon));
#define REAL(name, x) {name, make_real(b, type, x)}
#define INTEGER(name, x) \
    { name, value_from_node(b, build_int(b, x)) }
    LimitField fields[] = {
        REAL("eps", epsilon),
        REAL("epsneg", epsilon / 2),
        REAL("max", max_value),
        REAL("min", -max_value),
        REAL("tiny", ldexp(1, min_exponent)),
        REAL("smallest_normal", ldexp(1, min_exponent)),
        REAL("smallest_subnormal", ldexp(epsilon, min_exponent)),
        REAL("resolution", pow(10, -precision)),
        INTEGER("bits", bits),
        INTEGER("precision", precision),
        INTEGER("nmant", fraction_bits),
        INTEGER("nexp", exponent_bits),
        INTEGER("iexp", exponent_bits),
        INTEGER("maxexp", max_exponent),
        INTEGER("minexp", min_exponent),
        INTEGER("machep", -fraction_bits),
        INTEGER("negep", -fraction_bits - 1),
    };
    return make_named_tuple(b, "finfo", COUNT_OF(fields), fields);
}

static Value lower_iinfo(Builder *b, const BuiltinCall *call) {
    const Type *type = get_argument_type(b, call->args[0]);
    if (type->kind != TYPE_INTEGER) throw_type_error(b, "np.iinfo needs an integer type, not %s", type->name);
    int bits = 8 * (int)type->size;
    uint64_t max_value = UINT64_MAX >> (64 - bits + scalar_is_signed(type->scalar_type));
    ScalarType scalar_type = type == type_uint64 ? SCALAR_U64 : SCALAR_I64;
    LimitField fields[] = {
        {"min",
         value_from_node(b, build_constant(b, scalar_type, scalar_is_signed(type->scalar_type) ? ~max_value : 0))},
        {"max", value_from_node(b, build_constant(b, scalar_type, max_value))},
        INTEGER("bits", bits),
    };
    return make_named_tuple(b, "iinfo", COUNT_OF(fields), fields);
}

const Builtin type_limit_builtins[] = {
    {"numpy.finfo", "dtype", lower_finfo},
    {"numpy.iinfo", "int_type", lower_iinfo},
    {0},
};
