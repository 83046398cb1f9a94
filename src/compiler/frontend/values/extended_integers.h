/* The representation and conversions of exact, large and modular integers, which no single machine type holds.
 * program/types.h describes the types. Their operators are in builtins/numeric/. */
#pragma once

#include "compiler/frontend/values/value.h"

/* ---- Exact integers ---- */

typedef struct ExactInteger {
    Node *bits;        /* An i64 or a u64. */
    Node *is_signed;   /* `bits` is to be read as an i64. */
    Node *has_wrapped; /* It derives from an overflow, so a later subtraction wraps too. Excludes `is_signed`. */
} ExactInteger;

typedef enum OverflowMode {
    OVERFLOW_RAISES,    /* OverflowError. */
    OVERFLOW_SATURATES, /* For an index, which is then out of bounds. */
} OverflowMode;

/* `value` is a bool, an integer or an exact integer. The result's `bits` have the type `scalar_type`. */
ExactInteger unpack_exact_integer(Builder *b, Value value, ScalarType scalar_type);
Value pack_exact_integer(Builder *b, const Type *nominal, ExactInteger x);
/* Whether bit 63 of `bits` is set. */
Node *has_top_bit(Builder *b, Node *bits);

/* Converts an exact integer to int64 or uint64. Any other value is returned unchanged. */
Value narrow_exact_integer(Builder *b, Value value, OverflowMode mode);
/* Converts an exact integer or a uint64 to int64. Any other value is returned unchanged. */
Value narrow_to_int64(Builder *b, Value value, OverflowMode mode);
/* int64 or uint64 if that is known at compile time to hold the exact integer `value`; otherwise its nominal type. */
const Type *choose_machine_type(Value value);
/* The case of convert_value in which `value` or `type` is an exact integer. */
Value convert_exact_integer(Builder *b, Value value, const Type *type);

/* ---- Large and modular integers ---- */

enum { LOW_WORD, HIGH_WORD, APPROXIMATION }; /* The components of a large integer. */

/* The low 64 bits of an integer of any type, as a u64. */
Node *get_low_word(Builder *b, Value value);
Value make_modular_integer(Builder *b, Node *low_word);
/* The case of convert_value in which `value` or `type` is a large or a modular integer. */
Value convert_large_integer(Builder *b, Value value, const Type *type);
_Noreturn void reject_large_integer(Builder *b);
