/* cuda.atomic: operations on one element of an array or a pointer. Each returns the element's old value. */
#include "base/text.h"
#include "compiler/frontend/builtins/arrays/indexing.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

/* A row's `int_data`: the element types that it accepts, and how it treats its operand. */
typedef enum AtomicFlags {
    BOOLEAN = 1 << 0,
    SIGNED = 1 << 1,
    UNSIGNED = 1 << 2,
    REAL = 1 << 3,
    NEGATES = 1 << 4,
    IGNORES_NAN = 1 << 5,
    INTEGRAL = BOOLEAN | SIGNED | UNSIGNED,
    ANY_ELEMENT = INTEGRAL | REAL,
} AtomicFlags;

static bool moves_bits(IntrinsicId id) { return id == INTRINSIC_ATOMIC_EXCHANGE || id == INTRINSIC_ATOMIC_CAS; }

static bool accepts_element(const Builtin *row, const Type *element) {
    if (!element || !type_is_real(element)) return false;
    ScalarType type = element->scalar_type;
    if (scalar_is_float8(type)) return moves_bits(row->intrinsic) && row->int_data & REAL;
    return row->int_data & (type == SCALAR_BOOL      ? BOOLEAN
                            : scalar_is_float(type)  ? REAL
                            : scalar_is_signed(type) ? SIGNED
                                                     : UNSIGNED);
}

static _Noreturn void throw_target_error(Builder *b, const Builtin *row, Value target) {
    static const char *const names[] = {"bool", "int8 to int64", "uint8 to uint64",
                                        "float16, bfloat16, float32, float64"};
    Text accepted = {b->arena};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (row->int_data & 1 << i) text_format(&accepted, "%s%s", accepted.length ? ", " : "", names[i]);
    const Type *element = target.type->element;
    bool has_parts = element && element->kind == TYPE_COMPLEX && row->intrinsic == INTRINSIC_ATOMIC_ADD;
    throw_type_error(b, "%s() cannot update %s\nIt takes an array or a pointer of: %s.%s", row->name,
                     describe_value(b, target), text_get_string(&accepted),
                     has_parts ? " Update the array's .real and .imag separately." : "");
}

/* Returns false if another attempt may accept the call: with an unwrapped argument, or by the user's overload. */
static bool check_target(Builder *b, const Builtin *row, Value target) {
    TypeKind kind = target.type->kind;
    if ((kind == TYPE_ARRAY || kind == TYPE_POINTER) && accepts_element(row, target.type->element)) return true;
    ObjectResolver *resolver = get_resolver(b);
    const ConstantInfo callee = {CONSTANT_BUILTIN, .name = row->name};
    if (kind == TYPE_OPTIONAL || resolver->resolve_overload(resolver, b->arena, &callee, -1, NULL)) return false;
    throw_target_error(b, row, target);
}

static IntrinsicId select_intrinsic(const Builtin *row, ScalarType type) {
    IntrinsicId id = row->intrinsic;
    bool is_min = id == INTRINSIC_ATOMIC_MIN, is_max = id == INTRINSIC_ATOMIC_MAX;
    if (type == SCALAR_BOOL && (is_min || is_max || id == INTRINSIC_ATOMIC_ADD))
        return is_min ? INTRINSIC_ATOMIC_AND : INTRINSIC_ATOMIC_OR;
    if (!scalar_is_float(type) || !(is_min || is_max)) return id;
    if (row->int_data & IGNORES_NAN) return is_min ? INTRINSIC_ATOMIC_NANMIN : INTRINSIC_ATOMIC_NANMAX;
    return is_min ? INTRINSIC_ATOMIC_REAL_MIN : INTRINSIC_ATOMIC_REAL_MAX;
}

/* The prelude has each operation that needs only the bits of a float or of a narrow type for unsigned integers only. */
static ScalarType select_operand_type(IntrinsicId id, ScalarType type) {
    bool needs_sign = id == INTRINSIC_ATOMIC_MIN || id == INTRINSIC_ATOMIC_MAX;
    bool uses_bits = scalar_is_float(type) ? moves_bits(id) : get_scalar_size(type) < 4 && !needs_sign;
    return uses_bits ? get_integer_scalar(get_scalar_size(type), false) : type;
}

/* `type` has the size of the type of `x`. */
static Node *reinterpret_scalar(Builder *b, ScalarType type, Node *x) {
    if (x->type == type) return x;
    return (scalar_is_float(type) || scalar_is_float(x->type) ? build_bitcast : build_convert)(b, type, x);
}

static Node *negate_operand(Builder *b, Node *x) {
    return scalar_is_half(x->type) ? CALL(b, "operator.neg", value_from_node(b, x)).components[0]
                                   : build_unary(b, OP_NEG, x);
}

static Value build_atomic(Builder *b, const Builtin *row, Value target, Value index, int count, const Value *operands) {
    if (!check_target(b, row, target)) return NO_VALUE;
    require_writable(b, target);
    if (target.type->is_unaligned && target.type->element->size > 1)
        throw_unsupported(b, "%s() needs an aligned array; this one is in a packed record", row->name);
    const Type *element = target.type->element;
    IntrinsicId id = select_intrinsic(row, element->scalar_type);
    ScalarType operand_type = select_operand_type(id, element->scalar_type);
    Node *args[3];
    for (int i = 0; i < count; i++)
        args[i + 1] = reinterpret_scalar(b, operand_type, convert_to_scalar(b, operands[i], element));
    if (row->int_data & NEGATES) args[1] = negate_operand(b, args[1]);
    args[0] = lower_element_address(b, target, index);
    Node *old = build_intrinsic(b, id, operand_type, count + 1, args);
    return value_from_node(b, reinterpret_scalar(b, element->scalar_type, old));
}

static Value lower_atomic(Builder *b, const BuiltinCall *call) {
    return build_atomic(b, call->builtin, call->args[0], call->args[1], call->count - 2, call->args + 2);
}

static Value lower_compare_and_swap(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type->kind == TYPE_ARRAY && call->args[0].type->ndim != 1) return NO_VALUE;
    return build_atomic(b, call->builtin, call->args[0], make_zero(b, type_int64), 2, call->args + 1);
}

#define ATOMIC(name, operation, flags, doc) \
    { "cuda.atomic." name, "ary, idx, val", lower_atomic, NULL, flags, doc, INTRINSIC_ATOMIC_##operation }

const Builtin atomic_builtins[] = {
    ATOMIC("add", ADD, ANY_ELEMENT, "ary[idx] += val, atomically. Returns the old value."),
    ATOMIC("sub", ADD, SIGNED | UNSIGNED | REAL | NEGATES, "ary[idx] -= val, atomically. Returns the old value."),
    ATOMIC("and_", AND, INTEGRAL, "ary[idx] &= val, atomically. Returns the old value."),
    ATOMIC("or_", OR, INTEGRAL, "ary[idx] |= val, atomically. Returns the old value."),
    ATOMIC("xor", XOR, INTEGRAL, "ary[idx] ^= val, atomically. Returns the old value."),
    ATOMIC("exch", EXCHANGE, ANY_ELEMENT, "ary[idx] = val, atomically. Returns the old value."),
    ATOMIC("inc", INC, UNSIGNED, "Adds 1 to ary[idx], or from val upwards sets it to 0. Returns the old value."),
    ATOMIC("dec", DEC, UNSIGNED, "Takes 1 from ary[idx], or at 0 or above val sets it to val. Returns the old value."),
    ATOMIC("min", MIN, ANY_ELEMENT, "ary[idx] = min(ary[idx], val), atomically. Returns the old value."),
    ATOMIC("max", MAX, ANY_ELEMENT, "ary[idx] = max(ary[idx], val), atomically. Returns the old value."),
    ATOMIC("nanmin", MIN, ANY_ELEMENT | IGNORES_NAN, "Like min, but any number replaces a NaN."),
    ATOMIC("nanmax", MAX, ANY_ELEMENT | IGNORES_NAN, "Like max, but any number replaces a NaN."),
    {"cuda.atomic.cas", "ary, idx, old, val", lower_atomic, NULL, ANY_ELEMENT,
     "If ary[idx] has the bits of old, sets it to val, atomically. Returns the value that it had.",
     INTRINSIC_ATOMIC_CAS},
    {"cuda.atomic.compare_and_swap", "ary, old, val", lower_compare_and_swap, NULL, ANY_ELEMENT,
     "cas() on the first element of a pointer, or of an array of one dimension.", INTRINSIC_ATOMIC_CAS},
    {0},
};
