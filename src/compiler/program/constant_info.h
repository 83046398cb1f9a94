/* What the compiler knows about a Python object that is constant at compile time. */
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/program/options.h"

typedef enum ConstantKind {
    /* These are lowered to ordinary values. The comments name the members that are set. */
    CONSTANT_VALUE,        /* `type`, and `components` in the encoding of ir/bits.h. Also None. */
    CONSTANT_STRING,       /* `bytes` */
    CONSTANT_TUPLE,        /* `items`. For a named tuple or a frozen dataclass, `type` is as for its class. */
    CONSTANT_LIST,         /* `items` */
    CONSTANT_SLICE,        /* `items`: start, stop, step. */
    CONSTANT_HOST_DATA,    /* An array, record or chars: `type`, `components` except the address, and `bytes`. */
    CONSTANT_DEVICE_ARRAY, /* `type`, and `components` except the address. */
    /* These are lowered to values of type_static. */
    CONSTANT_ELLIPSIS,
    CONSTANT_TYPE,      /* `type`: a Kernlet, Numba or NumPy type. Calling it converts. */
    CONSTANT_BUILTIN,   /* `name` is that of a builtin, or of a namespace of them: "cuda.atomic". */
    CONSTANT_FUNCTION,  /* `function`, with `options`, `inlining` and any declared `signatures`. */
    CONSTANT_EXTERNAL,  /* `external` */
    CONSTANT_CLASS,     /* A named tuple or frozen dataclass: `fields`, and a `type` whose members are type_none. */
    CONSTANT_ENUM,      /* A class: `type` is that of its members. */
    CONSTANT_EXCEPTION, /* A class. */
    CONSTANT_OTHER,     /* A module or any other object. It may have attributes, items and overloads. */
    CONSTANT_CLOSURE,   /* `closure`: an inner function. Only the front end creates these. */
} ConstantKind;

typedef struct FieldInfo {                   /* How the constructor of a class sets one field. */
    Object *default_value, *default_factory; /* NULL if absent. */
    bool is_keyword_only, is_excluded_from_init;
} FieldInfo;

typedef struct ConstantInfo {
    ConstantKind kind;
    Object *object;   /* NULL if the compiler synthesised this, as for an array's dtype. */
    const char *name; /* Never NULL: error messages use it. */
    const char *hint; /* For the error if a kernel calls this CONSTANT_OTHER, or cannot call this CONSTANT_CLASS. */
    const Type *type; /* Also set for the builtins bool, int, float and complex, which serve as dtypes. */
    const uint64_t *components;
    bool is_numpy_scalar;
    bool is_type_object; /* A CONSTANT_TYPE that is Kernlet's or Numba's, not a dtype or a NumPy scalar class. */
    const void *bytes;   /* A contiguous copy. */
    size_t size;
    Object **items;
    int item_count;
    const FieldInfo *fields; /* One for each member of `type`. */
    Object *function;        /* The plain Python function; also for a CONSTANT_OTHER that is one. */
    FunctionOptions options;
    Inlining inlining;
    const Signature *signatures;
    int signature_count;
    const ExternalFunction *external;
    const struct Closure *closure;
} ConstantInfo;
