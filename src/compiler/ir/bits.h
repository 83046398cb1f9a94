/* Scalars encoded in 64 bits, as in constants and in the components of arguments: integers are sign- or zero-
 * extended, and floats keep their own format. */
#pragma once

#include "compiler/ir/scalar_type.h"

#include <stdint.h>

/* Truncates `value` to the width of `type`, and extends it again. */
uint64_t bits_wrap(ScalarType type, uint64_t value);
/* The width of the fraction field of the float `type`. */
int get_fraction_bits(ScalarType type);
double get_max_finite(ScalarType type);
uint64_t real_to_bits(ScalarType type, double value);
double bits_to_real(ScalarType type, uint64_t bits);
/* The result of OP_CONVERT. */
uint64_t bits_convert(uint64_t bits, ScalarType from, ScalarType to);
