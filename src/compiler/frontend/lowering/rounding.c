#include "compiler/frontend/lowering/rounding.h"

#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/rounded_floats.h"

#include <string.h>

/* Whether `name` is one of the space-separated `names`, which start and end with a space. */
static bool is_listed(Builder *b, const char *name, const char *names) {
    return strstr(names, arena_format(b->arena, " %s ", name));
}

static bool contains_rounded_float(Value value) { return type_contains(value.type, type_is_rounded_float); }

static bool has_rounded_argument(CallArguments arguments, int start) {
    for (int i = start; i < arguments.count; i++)
        if (contains_rounded_float(arguments.values[i])) return true;
    return false;
}

/* The index of the first argument that is not a tuple whose items `builtin` passes on unchanged. */
static int skip_container(const char *builtin) {
    return !strcmp(builtin, "operator.getitem") || !strcmp(builtin, "$list");
}

CallArguments demote_arguments(Builder *b, const char *builtin, CallArguments arguments) {
    if (!has_rounded_argument(arguments, skip_container(builtin))) return arguments;
    Value *values = arena_copy(b->arena, arguments.values, (size_t)arguments.count * sizeof *values);
    for (int i = skip_container(builtin); i < arguments.count; i++) values[i] = demote_to_floats(b, values[i]);
    arguments.values = values;
    return arguments;
}

/* Converts the arguments in [start, end). */
static CallArguments promote_arguments(Builder *b, CallArguments arguments, int start, int end, OverflowMode mode) {
    Value *values = arena_copy(b->arena, arguments.values, (size_t)arguments.count * sizeof *values);
    for (int i = start; i < end; i++) values[i] = promote_to_integers(b, values[i], mode);
    arguments.values = values;
    return arguments;
}

/* ---- Results ---- */

Value mark_rounded_result(Builder *b, const char *builtin, CallArguments arguments, Value result) {
    if (result.type->kind != TYPE_FLOAT || !is_listed(b, builtin, " math.floor math.ceil math.trunc ")) return result;
    Value operand = arguments.values[0];
    return make_rounded_float(b, result,
                              type_is_rounded_float(operand.type) ? get_rounded_flags(operand)
                                                                  : build_non_finite_flags(b, result.components[0]));
}

typedef enum IntegerOperation { /* By the operations' conditions for an exact result in floats. */
                                NOT_INTEGER_OPERATION,
                                ALWAYS_EXACT,
                                SUM,
                                PRODUCT,
                                DIVISION,
} IntegerOperation;

static IntegerOperation classify_operation(Builder *b, const char *builtin) {
    static const char *const names[] = {
        [ALWAYS_EXACT] = " min max abs operator.neg operator.pos ",
        [SUM] = " operator.add operator.iadd operator.sub operator.isub ",
        [PRODUCT] = " operator.mul operator.imul ",
        [DIVISION] = " operator.floordiv operator.ifloordiv operator.mod operator.imod divmod ",
    };
    for (int operation = ALWAYS_EXACT; operation < COUNT_OF(names); operation++)
        if (is_listed(b, builtin, names[operation])) return (IntegerOperation)operation;
    return NOT_INTEGER_OPERATION;
}

/* Makes `result` a rounded float, with the flags of its operands and of any rounding in `operation`. */
static Value mark_arithmetic_result(Builder *b, IntegerOperation operation, CallArguments arguments, Value result) {
    if (result.type->kind == TYPE_TUPLE) { /* From divmod. */
        Value quotient = mark_arithmetic_result(b, operation, arguments, get_member(result, 0));
        return make_tuple(b,
                          VALUES(quotient, make_rounded_float(b, get_member(result, 1), get_rounded_flags(quotient))));
    }
    Node *flags = build_constant(b, SCALAR_U8, 0), *magnitude = NULL;
    for (int i = 0; i < arguments.count; i++) {
        Value operand = convert_value(b, arguments.values[i], get_rounded_float_type(b->arena, result.type));
        flags = build_binary(b, OP_OR, flags, get_rounded_flags(operand));
        if (operation == DIVISION)
            flags = build_binary(b, OP_OR, flags, build_magnitude_flags(b, operand.components[0]));
        if (operation != PRODUCT) continue;
        /* The product is recomputed, because another use of `result` would keep it from being fused with a sum. */
        Node *factor = build_unary(b, OP_ABS, operand.components[0]);
        magnitude = magnitude ? build_binary(b, OP_MUL, magnitude, factor) : factor;
    }
    if (operation != ALWAYS_EXACT)
        flags = build_binary(b, OP_OR, flags, build_magnitude_flags(b, magnitude ? magnitude : result.components[0]));
    return make_rounded_float(b, result, flags);
}

/* ---- Calls ---- */

typedef struct CallAttempt {
    Builder *b;
    StaticCall call;
    const ConstantInfo *callee;
    CallArguments arguments;
    int promoted_start, promoted_end;
    Value result;
} CallAttempt;

static void run_attempt(void *context) {
    CallAttempt *attempt = context;
    CallArguments arguments = promote_arguments(attempt->b, attempt->arguments, attempt->promoted_start,
                                                attempt->promoted_end, OVERFLOW_RAISES);
    attempt->result = attempt->call(attempt->b, attempt->callee, arguments);
}

/* Tries floats; then an integer for the second argument, which is the index of an atomic; then integers for all. Each
 * attempt starts a block of its own, so that a failed one becomes unreachable. */
static Value call_until_accepted(Builder *b, StaticCall call, const ConstantInfo *callee, CallArguments arguments) {
    const int promoted_ranges[][2] = {{0, 0}, {1, arguments.count > 1 ? 2 : 1}, {0, arguments.count}};
    Block *start = b->block;
    const SourceLocation *location = b->location;
    LoweringFailure first_failure = {0};
    for (int i = 0; i < COUNT_OF(promoted_ranges); i++) {
        Block *block = block_new(b->arena, b->function);
        build_jump(b, block);
        b->block = block;
        CallAttempt attempt = {b, call, callee, arguments, promoted_ranges[i][0], promoted_ranges[i][1]};
        LoweringFailure failure = catch_failure(b->arena, run_attempt, &attempt);
        if (!failure.code) return attempt.result;
        if (!first_failure.code) first_failure = failure;
        node_remove(start->last);
        start->successors[0] = NULL;
        b->block = start;
        b->before = NULL;
        b->location = location;
    }
    throw_failure(b->arena, first_failure);
}

Value call_with_rounded_floats(Builder *b, StaticCall call, const ConstantInfo *callee, CallArguments arguments) {
    const char *name = callee->kind == CONSTANT_BUILTIN ? callee->name : "?";
    if (!has_rounded_argument(arguments, skip_container(name))) return call(b, callee, arguments);
    /* A saturated index is out of bounds, and a saturated bound of a slice is clamped. */
    if (is_listed(b, name, " operator.getitem operator.setitem ") && arguments.count > 1)
        return call(b, callee, promote_arguments(b, arguments, 1, 2, OVERFLOW_SATURATES));
    /* These two would truncate a float without a check. */
    if (is_listed(b, name, " slice range prange ")) {
        OverflowMode mode = strcmp(name, "slice") ? OVERFLOW_RAISES : OVERFLOW_SATURATES;
        return call(b, callee, promote_arguments(b, arguments, 0, arguments.count, mode));
    }
    IntegerOperation operation = classify_operation(b, name);
    for (int i = 0; i < arguments.count; i++)
        if (!type_is_python_integer(arguments.values[i].type)) operation = NOT_INTEGER_OPERATION;
    if (operation == NOT_INTEGER_OPERATION) return call_until_accepted(b, call, callee, arguments);
    return mark_arithmetic_result(b, operation, arguments, call(b, callee, arguments));
}
