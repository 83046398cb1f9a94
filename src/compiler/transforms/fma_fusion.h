/* Fuses products with sums. The C compilers are told to fuse nothing, so every specialisation rounds alike on both
 * devices.
 *
 * Within a function, before inlining, a float32 or float64 product is fused if each of its uses adds it to another
 * value or subtracts it. If both operands of a sum are such products, the left one is fused. */
#pragma once

#include "compiler/program/pass_context.h"

void fuse_multiply_adds(PassContext *p, Function *function);
