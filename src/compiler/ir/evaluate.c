/* Operations on constants, with the edge cases that ir.h defines. The prelude must give the same results at run
 * time, because a value that is a constant in one specialisation is an argument in another. */
#include "compiler/ir/evaluate.h"

#include "compiler/ir/bits.h"
#include "compiler/ir/interval.h"

#include <math.h>
#include <string.h>

static double get_float_value(const Node *constant) { return bits_to_real(constant->type, constant->bits); }

static Node *evaluate_convert(Builder *b, ScalarType type, const Node *x) {
    if (scalar_is_float(x->type) && scalar_is_integer(type) && isnan(get_float_value(x))) return NULL;
    bool rounds_twice = !scalar_is_float(x->type) && scalar_is_float(type) && get_scalar_size(type) == 2 &&
                        (Int128)(double)get_integer_value(x) != get_integer_value(x);
    return rounds_twice ? NULL : build_constant(b, type, bits_convert(x->bits, x->type, type));
}

static Node *evaluate_bitcast(Builder *b, ScalarType type, const Node *x) {
    if (!scalar_is_float(type)) return build_constant(b, type, x->bits);
    return module_intern(b->module, OP_CONSTANT, type, x->bits & UINT64_MAX >> (64 - 8 * get_scalar_size(type)));
}

/* A double has more than twice the digits of the narrower formats, so + - * / may round through it. */
static Node *evaluate_real(Builder *b, Op op, ScalarType type, Node *const *args) {
    double x = get_float_value(args[0]);
    if (op == OP_NEG || op == OP_ABS) {
        uint64_t sign = (uint64_t)1 << (8 * get_scalar_size(type) - 1), bits = args[0]->bits;
        return module_intern(b->module, OP_CONSTANT, type, op == OP_NEG ? bits ^ sign : bits & ~sign);
    }
    double y = get_float_value(args[1]);
    switch (op) {
    case OP_ADD: return build_real(b, type, x + y);
    case OP_SUB: return build_real(b, type, x - y);
    case OP_MUL: return build_real(b, type, x * y);
    case OP_DIV: return build_real(b, type, x / y);
    case OP_EQ: return build_bool(b, x == y);
    case OP_NE: return build_bool(b, x != y);
    case OP_LT: return build_bool(b, x < y);
    case OP_LE: return build_bool(b, x <= y);
    case OP_FMA:
        if (type == SCALAR_F32) return build_real(b, type, fmaf((float)x, (float)y, (float)get_float_value(args[2])));
        return type == SCALAR_F64 ? build_real(b, type, fma(x, y, get_float_value(args[2]))) : NULL;
    default: return NULL;
    }
}

/* Sets the mathematical result, or one that equals it in the low 64 bits. */
static bool evaluate_integer(Op op, ScalarType type, Int128 x, Int128 y, Int128 *out) {
    int width = 8 * get_scalar_size(type);
    bool shifts_all = y < 0 || y >= width;
    Interval limits = get_type_range(type);
    switch (op) {
    case OP_NEG: *out = -x; break;
    case OP_ABS: *out = x < 0 ? -x : x; break;
    case OP_NOT: *out = type == SCALAR_BOOL ? !x : ~x; break;
    case OP_ADD: *out = x + y; break;
    case OP_SUB: *out = x - y; break;
    case OP_MUL: *out = (uint64_t)x * (uint64_t)y; break;
    case OP_DIV: *out = y ? x / y : 0; break;
    case OP_REM: *out = y ? x % y : 0; break;
    case OP_FLOOR_DIV: *out = y ? int128_floor_div(x, y) : 0; break;
    case OP_FLOOR_MOD: *out = y ? x - y * int128_floor_div(x, y) : 0; break;
    case OP_STEP: *out = int128_min(int128_max(x + y, limits.low), limits.high); break;
    case OP_MIN: *out = int128_min(x, y); break;
    case OP_MAX: *out = int128_max(x, y); break;
    case OP_AND: *out = x & y; break;
    case OP_OR: *out = x | y; break;
    case OP_XOR: *out = x ^ y; break;
    case OP_SHL: *out = shifts_all ? 0 : (uint64_t)x << y; break;
    case OP_SHR: *out = x >> (shifts_all ? width : y); break;
    case OP_EQ: *out = x == y; break;
    case OP_NE: *out = x != y; break;
    case OP_LT: *out = x < y; break;
    case OP_LE: *out = x <= y; break;
    case OP_WRAP: *out = x < 0 ? x + y : x; break;
    default: return false;
    }
    return true;
}

Node *evaluate_constant(Builder *b, Op op, ScalarType type, Node *const *args) {
    if (op == OP_CONVERT) return evaluate_convert(b, type, args[0]);
    if (op == OP_BITCAST) return evaluate_bitcast(b, type, args[0]);
    if (scalar_is_float(args[0]->type)) return evaluate_real(b, op, type, args);
    bool is_unary = op == OP_NEG || op == OP_ABS || op == OP_NOT;
    Int128 result;
    if (!evaluate_integer(op, args[0]->type, get_integer_value(args[0]), is_unary ? 0 : get_integer_value(args[1]),
                          &result))
        return NULL;
    return build_constant(b, type, (uint64_t)result);
}
