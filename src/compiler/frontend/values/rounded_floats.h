/* The representation and conversions of rounded floats, which program/types.h describes. */
#pragma once

#include "compiler/frontend/values/extended_integers.h"

/* The flags of a rounded float. If none is set, the float equals Python's integer. */
enum {
    ROUNDED_FROM_NAN = 1,
    ROUNDED_OVERFLOW = 2, /* It derives from an infinity, or from an integer that its float type may not hold. */
};

static inline Node *get_rounded_flags(Value rounded) { return rounded.components[1]; }
/* `flags` is a u8. */
Value make_rounded_float(Builder *b, Value real, Node *flags);
/* The flags for `real`, which is the result of floor, ceil or trunc. */
Node *build_non_finite_flags(Builder *b, Node *real);
/* ROUNDED_OVERFLOW unless the type of `real` holds every integer up to its magnitude. */
Node *build_magnitude_flags(Builder *b, Node *real);

/* The case of convert_value in which `value` or `type` is a rounded float. */
Value convert_rounded_float(Builder *b, Value value, const Type *type);
/* These two also convert the rounded floats in tuples, dataclasses and optionals. Other values are unchanged. */
Value demote_to_floats(Builder *b, Value value);
/* Raises ValueError or OverflowError if a flag is set. `mode` applies to a finite value beyond int64. */
Value promote_to_integers(Builder *b, Value value, OverflowMode mode);
