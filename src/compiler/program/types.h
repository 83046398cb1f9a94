/* The types of the kernel language.
 *
 * Types are interned for the life of the process, so equal types are the same pointer, and any thread may create or
 * read them. A value of any type is a fixed sequence of machine scalars, its components. The IR sees only those. */
#pragma once

#include "base/arena.h"
#include "compiler/ir/scalar_type.h"

/* Each comment lists the components of that kind. */
typedef enum TypeKind {
    TYPE_UNDEFINED, /* No components. The type of an unassigned variable. */
    TYPE_NONE,      /* No components. */
    TYPE_BOOL,
    TYPE_INTEGER,
    TYPE_FLOAT,
    TYPE_COMPLEX,   /* Real, imaginary. */
    TYPE_DATETIME,  /* An i64. The tag is NumPy's unit, such as "ms", or "". */
    TYPE_TIMEDELTA, /* Likewise. */
    TYPE_ENUM,      /* Those of its element. */
    TYPE_VECTOR,    /* Those of its members x, y, z, w. */
    TYPE_TUPLE,     /* Those of its members. A named tuple has a tag, and member names. */
    TYPE_DATACLASS, /* Those of its members. A frozen dataclass: it has a tag, an identity and member names. */
    TYPE_OPTIONAL,  /* A bool that is false for None; then those of its element. */
    TYPE_ARRAY,     /* The address; each extent; each stride in bytes. */
    TYPE_RECORD,    /* The address. */
    TYPE_CHARS,     /* The address. NumPy's S (element uint8) and U (uint32), padded with zeros unless it has a tag. */
    TYPE_POINTER,   /* The address. */
    TYPE_STRING,    /* The address of constant, null-terminated UTF-8. */
    TYPE_STATIC,    /* One static component: a function, module, type or other compile-time object. */
    TYPE_STRUCT,    /* Those of its members. Builtins recognise it by its tag: "range", "slice". */
    TYPE_TILE,      /* One of its element, which stands for all the elements: see tile_operations.h. */
} TypeKind;

typedef struct Type Type;

typedef struct TypeMember {
    const char *name; /* NULL in a plain tuple. */
    const Type *type;
    size_t offset;       /* In bytes. The caller sets it for a record; otherwise type_intern does. */
    int first_component; /* The index of its first component in the enclosing type. Set by type_intern. */
} TypeMember;

enum { MAX_DIMENSIONS = 64, MAX_COMPONENTS = 1 << 16 };

struct Type {
    TypeKind kind;
    const Type *element; /* Of a container, pointer or enum; also of a complex number and a vector. */
    const TypeMember *members;
    int member_count;
    const char *tag;
    uint64_t identity; /* Distinguishes enums and dataclasses of one name, and named tuples that define methods. */
    int ndim;
    char layout;          /* 'C', 'F' or 'A'. */
    const int64_t *shape; /* NULL, except for a tile, and for a nested array: one that is a field of a record. */
    bool is_readonly;
    bool is_unaligned; /* An array whose elements may be misaligned; a packed record. */
    bool is_int_enum;  /* An IntEnum, which acts as its element in arithmetic. */
    size_t size;       /* In bytes; 0 if it cannot be stored. The caller sets it for a record or chars. */

    /* type_intern computes the remaining members. */
    size_t alignment;
    const char *name;       /* As Numba prints it. */
    ScalarType scalar_type; /* If it has exactly one component; otherwise SCALAR_VOID. */
    int component_count;
    const ScalarType *component_types;
};

/* The predefined types. */
extern const Type *const type_undefined;
extern const Type *const type_none;
extern const Type *const type_bool;
extern const Type *const type_int8;
extern const Type *const type_int16;
extern const Type *const type_int32;
extern const Type *const type_int64;
extern const Type *const type_uint8;
extern const Type *const type_uint16;
extern const Type *const type_uint32;
extern const Type *const type_uint64;
extern const Type *const type_fp8_e4m3;
extern const Type *const type_fp8_e5m2;
extern const Type *const type_float16;
extern const Type *const type_bfloat16;
extern const Type *const type_float32;
extern const Type *const type_float64;
extern const Type *const type_complex64;
extern const Type *const type_complex128;
extern const Type *const type_voidptr;
extern const Type *const type_string;
extern const Type *const type_static;

/* The bool, integer or float type that corresponds to `scalar_type`; voidptr for SCALAR_PTR. */
const Type *get_scalar_value_type(ScalarType scalar_type);

/* Returns the interned copy of `prototype`, which must not be one of the predefined types above. `arena` is for
 * temporary memory and for throwing. The get_*_type functions below are wrappers. */
const Type *type_intern(Arena *arena, const Type *prototype);
const Type *get_array_type(Arena *arena, const Type *element, int ndim, char layout);
/* An array type with the element type and flags of `array`. */
const Type *get_view_type(Arena *arena, const Type *array, int ndim, char layout);
const Type *get_tuple_type(Arena *arena, int count, const Type *const *items);
const Type *get_homogeneous_tuple_type(Arena *arena, const Type *item, int count);
const Type *get_struct_type(Arena *arena, const char *tag, int count, const Type *const *items);
/* `aggregate` with the member types `items`. Its kind, class and member names are unchanged. */
const Type *replace_member_types(Arena *arena, const Type *aggregate, const Type *const *items);
const Type *get_vector_type(Arena *arena, const Type *element, int count);
/* Chars whose length is always `length`, so that they may end with a zero character. */
const Type *get_unpadded_chars_type(Arena *arena, const Type *element, int length);
/* A list is a tuple with a tag. It is immutable too, and is rejected wherever Python would treat the two differently.
 */
const Type *get_list_type(Arena *arena, const Type *tuple);
const Type *get_optional_type(Arena *arena, const Type *element);
const Type *get_pointer_type(Arena *arena, const Type *element);
const Type *get_time_type(Arena *arena, TypeKind kind, const char *unit);

static inline bool type_is_integral(const Type *type) { return type->kind == TYPE_BOOL || type->kind == TYPE_INTEGER; }
static inline bool type_is_real(const Type *type) { return type->kind >= TYPE_BOOL && type->kind <= TYPE_FLOAT; }
static inline bool type_is_number(const Type *type) { return type->kind >= TYPE_BOOL && type->kind <= TYPE_COMPLEX; }
static inline bool type_is_named_tuple(const Type *type) {
    return type->kind == TYPE_TUPLE && type->tag && type->tag[0] != '$';
}
static inline bool type_is_class_instance(const Type *type) {
    return type_is_named_tuple(type) || type->kind == TYPE_DATACLASS;
}
/* Whether its members are values of the user's, of any type. */
static inline bool type_is_tuple_or_dataclass(const Type *type) {
    return type->kind == TYPE_TUPLE || type->kind == TYPE_DATACLASS;
}
/* The number of components that are not static. */
int count_runtime_components(const Type *type);
bool type_is_struct(const Type *type, const char *tag);
bool type_is_list(const Type *type);
/* Whether `predicate` is true of `type`, or of a type in its tuples, dataclasses and optionals. */
bool type_contains(const Type *type, bool (*predicate)(const Type *type));

/* Three structs hold the integers that no machine type does:
 * - An exact integer is in [-2^63, 2^64). It has the bits of its `nominal` type, int64 or uint64, which is the type
 *   that Numba gives it and the one that users see, and two flags (numeric/exact_integers.c).
 * - A large integer is a Python integer beyond 64 bits. It has its low 128 bits, and the nearest float64.
 * - A modular integer derives from a large one, and has only its low 64 bits (numeric/large_integers.c). */
const Type *get_exact_integer_type(Arena *arena, const Type *nominal);
const Type *get_large_integer_type(Arena *arena);
const Type *get_modular_integer_type(Arena *arena);
bool type_is_exact_integer(const Type *type);
bool type_is_large_integer(const Type *type);
bool type_is_modular_integer(const Type *type);
/* A rounded float is the result of math.floor, ceil or trunc, which is an integer in Python. It is a struct of a float
 * of its `nominal` type, and of flags that say whether that equals the integer (frontend/lowering/rounding.h). */
const Type *get_rounded_float_type(Arena *arena, const Type *nominal);
bool type_is_rounded_float(const Type *type);
/* A bool, an integer, an exact integer or a rounded float. */
bool type_is_python_integer(const Type *type);
/* Replaces each rounded float in `type` with its nominal type. */
const Type *replace_rounded_floats(Arena *arena, const Type *type);
/* `type` itself unless it is an exact integer or a rounded float. */
const Type *get_nominal_type(const Type *type);
/* Likewise, but also replaces the exact integers in tuples, dataclasses and optionals. */
const Type *replace_exact_integers(Arena *arena, const Type *type);

/* The index of the member called `name`, or -1. */
int type_find_member(const Type *type, const char *name);

/* ---- Numba's rules for conversion and unification (conversions.c) ---- */

/* Conversion ranks, from best to worst. */
typedef enum ConversionRank {
    CONVERSION_EXACT,
    CONVERSION_PROMOTE, /* To a wider type of the same kind. */
    CONVERSION_SAFE,
    CONVERSION_UNSAFE, /* May lose information. */
    CONVERSION_NONE,
} ConversionRank;

ConversionRank classify_conversion(const Type *from, const Type *to);
/* The type of a variable that may hold an `a` or a `b`, or NULL if there is none. */
const Type *type_unify(Arena *arena, const Type *a, const Type *b);
/* NumPy's promotion of two number types. Unlike type_unify, it gives float64 for uint64 with a signed integer. */
const Type *type_promote(const Type *a, const Type *b);
/* Overload resolution. `candidates` holds `count` rows of `arity` parameter types. Returns the first row that needs the
 * fewest unsafe conversions, then the fewest safe ones, then the fewest promotions; -1 if none is viable. */
int choose_overload(const Type *const *arguments, int arity, const Type *const *candidates, int count);
