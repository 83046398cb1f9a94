/* Reductions over generator expressions.
 *
 * A generator is a struct of its closure and the loop state of its outermost iterable. Its code is compiled as a left
 * fold (see untyped_function.h), whose reducer is the name of the builtin that combines two values. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

enum { CLOSURE, LOOP_STATE };        /* The members of a generator. */
enum { REDUCER, ACCUMULATOR, ITEM }; /* The arguments of $accumulate. */

static Value fold_generator(Builder *b, const BuiltinCall *call, Value initial) {
    Value generator = call->args[0];
    return call_value(b, get_member(generator, CLOSURE),
                      VALUES(get_member(generator, LOOP_STATE), make_string(b, call->builtin->string_data), initial));
}

static bool is_search(const char *reducer) { return !strcmp(reducer, "any") || !strcmp(reducer, "all"); }

/* The `best` of min or max is None until the first item. */
static Value accumulate_extremum(Builder *b, const char *reducer, Value best, Value item) {
    if (item.type->kind == TYPE_OPTIONAL) item = unwrap_value(b, item);
    if (best.type == type_none) return item;
    if (best.type->kind != TYPE_OPTIONAL) return CALL(b, reducer, best, item);
    IfBlocks blocks = build_if(b, best.components[0]);
    Value combined = CALL(b, reducer, get_optional_payload(best), item);
    build_else(b, &blocks);
    Value first = convert_value(b, item, combined.type);
    build_end_if(b, &blocks);
    return merge_if_values(b, combined, first);
}

static Value lower_accumulate(Builder *b, const BuiltinCall *call) {
    const char *reducer = get_constant_string(call->args[REDUCER]);
    Value accumulator = call->args[ACCUMULATOR], item = call->args[ITEM];
    if (is_search(reducer)) return value_from_node(b, convert_to_bool(b, item));
    if (!strcmp(reducer, "min") || !strcmp(reducer, "max")) return accumulate_extremum(b, reducer, accumulator, item);
    Value result = CALL(b, reducer, accumulator, item);
    if (!type_unify(b->arena, accumulator.type, result.type))
        throw_type_error(b,
                         "Cannot unify the start of this reduction, %s, and its result, %s\nPass a start of that type.",
                         describe_value(b, accumulator), describe_value(b, result));
    return result;
}

static Value lower_is_decided(Builder *b, const BuiltinCall *call) {
    const char *reducer = get_constant_string(call->args[REDUCER]);
    if (!is_search(reducer)) return value_from_node(b, build_bool(b, false));
    return strcmp(reducer, "any") ? CALL(b, "operator.not_", call->args[ACCUMULATOR]) : call->args[ACCUMULATOR];
}

/* Also implements math.prod. `int_data` is the default start. */
static Value lower_sum(Builder *b, const BuiltinCall *call) {
    if (!is_generator(call->args[0].type)) return NO_VALUE;
    Value start = call->args[1].type ? call->args[1] : value_from_node(b, build_int(b, call->builtin->int_data));
    return fold_generator(b, call, start);
}

/* Implements any and all. `int_data` is the result for no items. */
static Value lower_search(Builder *b, const BuiltinCall *call) {
    if (!is_generator(call->args[0].type)) return NO_VALUE;
    return fold_generator(b, call, value_from_node(b, build_bool(b, call->builtin->int_data)));
}

static Value lower_min_max(Builder *b, const BuiltinCall *call) {
    if (!is_generator(call->args[0].type)) return NO_VALUE;
    if (call->count > 2) throw_type_error(b, "%s() cannot compare a generator expression", call->builtin->name);
    Value best = fold_generator(b, call, NONE_VALUE), fallback = call->args[1];
    const char *message = arena_format(b->arena, "%s() argument is an empty sequence", call->builtin->name);
    if (best.type == type_none && !fallback.type) throw_type_error(b, "%s", message);
    if (best.type->kind != TYPE_OPTIONAL) return best.type == type_none ? fallback : best;
    Value payload = get_optional_payload(best);
    if (!fallback.type) {
        raise_if(b, build_unary(b, OP_NOT, best.components[0]), "ValueError", message, 0, NULL);
        return payload;
    }
    const Type *type = type_unify(b->arena, payload.type, fallback.type);
    if (!type)
        throw_type_error(b, "Cannot unify %s and the default of %s(), %s", describe_value(b, payload),
                         call->builtin->name, describe_value(b, fallback));
    best = convert_value(b, best, get_optional_type(b->arena, type));
    return value_select(b, best.components[0], type->kind == TYPE_OPTIONAL ? best : get_optional_payload(best),
                        convert_value(b, fallback, type));
}

const Builtin generator_builtins[] = {
    {"$accumulate", "reducer, accumulator, item", lower_accumulate},
    {"$is_decided", "reducer, accumulator", lower_is_decided},
    {"sum", "iterable, start=", lower_sum, "operator.add", 0},
    {"math.prod", "iterable, start=", lower_sum, "operator.mul", 1},
    {"any", "iterable", lower_search, "any", false},
    {"all", "iterable", lower_search, "all", true},
    {"min", "iterable, *others, default=", lower_min_max, "min"},
    {"max", "iterable, *others, default=", lower_min_max, "max"},
    {0},
};
