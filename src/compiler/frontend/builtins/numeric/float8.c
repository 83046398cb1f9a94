/* The constructors fp8_e4m3 and fp8_e5m2, which saturate as CUDA's do. Every other conversion overflows as NumPy's
 * does, and arithmetic is in half_precision.c. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/numeric/numeric.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/ir/bits.h"

static Value lower_construct(Builder *b, const BuiltinCall *call) {
    const ConstantInfo *callee = get_constant_info(call->args[0]);
    ScalarType type = callee->type->scalar_type;
    Value argument = call->args[1];
    if (!callee->is_type_object || !scalar_is_float8(type) || !type_is_real(argument.type)) return NO_VALUE;
    /* float32 holds every integer that does not saturate. */
    Node *x = convert_to_scalar(b, argument, argument.type == type_float64 ? type_float64 : type_float32);
    double max_value = get_max_finite(type);
    Node *high = build_real(b, x->type, max_value), *low = build_real(b, x->type, -max_value);
    x = build_select(b, build_binary(b, OP_LT, high, x), high, build_select(b, build_binary(b, OP_LT, x, low), low, x));
    return value_from_node(b, build_convert(b, type, x));
}

const Builtin float8_builtins[] = {
    {"$construct", "type, x", lower_construct},
    {0},
};
