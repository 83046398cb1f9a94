/* The machine types of IR values. */
#pragma once

#include <stdbool.h>

/*    id    name    size in bytes */
#define SCALAR_TYPES(X) \
    X(VOID, "void", 0) \
    X(BOOL, "bool", 1) \
    X(I8, "i8", 1) \
    X(I16, "i16", 2) \
    X(I32, "i32", 4) \
    X(I64, "i64", 8) \
    X(U8, "u8", 1) \
    X(U16, "u16", 2) \
    X(U32, "u32", 4) \
    X(U64, "u64", 8) \
    X(E4M3, "e4m3", 1) \
    X(E5M2, "e5m2", 1) \
    X(F16, "f16", 2) \
    X(BF16, "bf16", 2) \
    X(F32, "f32", 4) \
    X(F64, "f64", 8) \
    X(PTR, "ptr", 8) \
    X(STATIC, "static", 0) /* A compile-time object. Only the front end has values of this type. */

#define AS_SCALAR_TYPE(id, ...) SCALAR_##id,
typedef enum ScalarType { SCALAR_TYPES(AS_SCALAR_TYPE) SCALAR_TYPE_COUNT } ScalarType;

/* The name in the text form of the IR, and in generated C. */
const char *get_scalar_name(ScalarType type);
int get_scalar_size(ScalarType type);
/* `size` is 1, 2, 4 or 8. */
ScalarType get_integer_scalar(int size, bool is_signed);

static inline bool scalar_is_signed(ScalarType type) { return type >= SCALAR_I8 && type <= SCALAR_I64; }
static inline bool scalar_is_unsigned(ScalarType type) { return type >= SCALAR_U8 && type <= SCALAR_U64; }
static inline bool scalar_is_integer(ScalarType type) { return type >= SCALAR_I8 && type <= SCALAR_U64; }
/* An integer or a bool. */
static inline bool scalar_is_integral(ScalarType type) { return type >= SCALAR_BOOL && type <= SCALAR_U64; }
static inline bool scalar_is_half(ScalarType type) { return type == SCALAR_F16 || type == SCALAR_BF16; }
static inline bool scalar_is_float8(ScalarType type) { return type == SCALAR_E4M3 || type == SCALAR_E5M2; }
/* A float of 8 or 16 bits. Generated C holds its bits in an integer. */
static inline bool scalar_is_narrow_float(ScalarType type) { return type >= SCALAR_E4M3 && type <= SCALAR_BF16; }
static inline bool scalar_is_float(ScalarType type) { return type >= SCALAR_E4M3 && type <= SCALAR_F64; }

/* Tables of builtins pack the types of numbers into an int. */
enum { SCALAR_TYPE_BITS = 4, SCALAR_TYPE_MASK = (1 << SCALAR_TYPE_BITS) - 1 };
_Static_assert((int)SCALAR_F64 <= (int)SCALAR_TYPE_MASK, "SCALAR_TYPE_BITS must hold the type of every number");
