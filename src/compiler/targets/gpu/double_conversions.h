/* Works around a fault of ptxas 13.0. After register allocation, it removes a conversion of a float64 if an earlier one
 * read the same registers and only the high word has changed since. That happens for a choice of constants, such as
 * `1.0 if x > 0 else 0.0`. So such an operand first passes through an addition, which writes both words. */
#pragma once

#include "compiler/program/pass_context.h"

void protect_double_conversions(PassContext *p, Function *function);
