/* The part of the lowering state that values/ and builtins/ may use.
 *
 * A builtin may call another builtin, an overload or a user's function, and only lowering/ can resolve such a call. It
 * supplies those operations as callbacks, so that no lower directory depends on it. */
#pragma once

#include "compiler/frontend/values/value.h"
#include "compiler/program/object_resolver.h"

/* The wrappers below document each entry. */
typedef struct LoweringCallbacks {
    Value (*call_builtin)(Builder *b, const char *name, int count, const Value *args);
    Value (*try_builtin)(Builder *b, const char *name, int count, const Value *args);
    Value (*call_value)(Builder *b, Value callee, int count, const Value *args);
    Value (*load_attribute)(Builder *b, Value owner, const char *name);
    Value (*try_attribute)(Builder *b, Value owner, const char *name);
    Value (*value_from_object)(Builder *b, Object *object);
    void (*reject_special_method)(Builder *b, const Type *type, const char *name);
    const char *(*get_variable_name)(Builder *b, Value value);
    const char *(*get_result_name)(Builder *b);
    void (*require_constant)(Builder *b, Value value);
} LoweringCallbacks;

typedef struct LoweringContext {
    Builder builder; /* Must be first: see get_lowering_context. */
    const LoweringCallbacks *callbacks;
    const FunctionOptions *options; /* Of the function being lowered. */
    ObjectResolver *resolver;
    Map *statics; /* Interns the ConstantInfos that the compiler creates. Shared by the whole program. */
    bool *distinguishes_numpy_scalars; /* Points into the Program. */
    bool is_on_host;                   /* The program is an njit function. */
    int loop_count; /* The number of times that lowering has entered the header of a user's loop in this function. */
    /* The function should be lowered again for the constants among its arguments, although it has not failed. */
    bool prefers_constants;
} LoweringContext;

/* Every Builder that is passed to a function of the front end is the `builder` of a LoweringContext. */
static inline LoweringContext *get_lowering_context(Builder *b) { return (LoweringContext *)b; }

static inline const FunctionOptions *get_options(Builder *b) { return get_lowering_context(b)->options; }
static inline ObjectResolver *get_resolver(Builder *b) { return get_lowering_context(b)->resolver; }

/* Calls the builtin `name`. Throws if no implementation accepts `args`. */
static inline Value call_builtin(Builder *b, const char *name, int count, const Value *args) {
    return get_lowering_context(b)->callbacks->call_builtin(b, name, count, args);
}

#define CALL(b, name, ...) call_builtin(b, name, VALUES(__VA_ARGS__))

/* Like call_builtin, but returns NO_VALUE if no implementation accepts `args`. */
static inline Value try_builtin(Builder *b, const char *name, int count, const Value *args) {
    return get_lowering_context(b)->callbacks->try_builtin(b, name, count, args);
}

/* Calls any callable. A call of a type becomes the builtin "$construct" (type, args...). */
static inline Value call_value(Builder *b, Value callee, int count, const Value *args) {
    return get_lowering_context(b)->callbacks->call_value(b, callee, count, args);
}

/* Throws if `owner` has no attribute `name`. */
static inline Value load_attribute(Builder *b, Value owner, const char *name) {
    return get_lowering_context(b)->callbacks->load_attribute(b, owner, name);
}

/* Returns NO_VALUE if `owner` has no attribute `name`. */
static inline Value try_attribute(Builder *b, Value owner, const char *name) {
    return get_lowering_context(b)->callbacks->try_attribute(b, owner, name);
}

/* A NULL `object` is None. */
static inline Value value_from_object(Builder *b, Object *object) {
    return get_lowering_context(b)->callbacks->value_from_object(b, object);
}

/* Throws if the user's class of `type` defines the special method `name`. */
static inline void reject_special_method(Builder *b, const Type *type, const char *name) {
    get_lowering_context(b)->callbacks->reject_special_method(b, type, name);
}

/* Throws unless `value` is constant. The function is then lowered again with the arguments that it derives from as
 * constants, even if those are arguments of the launch. */
static inline void require_constant(Builder *b, Value value) {
    get_lowering_context(b)->callbacks->require_constant(b, value);
}

/* The user's variable that holds `value`, which is an operand of the current operation; or NULL. */
static inline const char *get_variable_name(Builder *b, Value value) {
    return get_lowering_context(b)->callbacks->get_variable_name(b, value);
}

/* The user's variable to which the result of the current operation is assigned, or NULL. */
static inline const char *get_result_name(Builder *b) { return get_lowering_context(b)->callbacks->get_result_name(b); }
