/* A builtin is a row of a table, and a function that both types a call and builds its IR with the helpers in values/.
 *
 * Several rows may share a name. A function that does not accept its arguments returns NO_VALUE without adding IR, and
 * the next row is tried, and then the user's overloads. If none accepts, the arguments go through unwrap_value and the
 * search is repeated. If that fails too, the error lists the argument types.
 *
 * Each subdirectory may include only those before it: numeric/, python/, arrays/, cuda/. */
#pragma once

#include "compiler/ir/intrinsics.h"

struct Builder;
struct Value;
typedef struct Builtin Builtin;

typedef struct BuiltinCall {
    const Builtin *builtin;
    /* One for each parameter, with NO_VALUE for an omitted optional one. A *parameter takes zero or more. */
    const struct Value *args;
    int count;
} BuiltinCall;

struct Builtin {
    /* The qualified Python name: "len", "math.sqrt", "numpy.sin", "operator.add", "cuda.atomic.add". ".name" is an
     * attribute of the first argument, ".name=" is its setter, and ".name()" is a method. An in-place operator such as
     * "operator.iadd" falls back on "operator.add". Names that begin with $ are internal to the compiler. */
    const char *name;
    /* In "x, y=, *rest", y is optional. NULL for a value such as cuda.laneid, which is lowered where it is named. */
    const char *parameters;
    struct Value (*lower)(struct Builder *b, const BuiltinCall *call);
    /* These two and `intrinsic` parameterise a `lower` function that several rows share. It defines their meaning. */
    const char *string_data;
    int int_data;
    const char *doc; /* For help(), if the name exists only in kernels. */
    IntrinsicId intrinsic;
};
