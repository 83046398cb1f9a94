/* Rewrites addresses as a CUDA C programmer writes them, which NVRTC optimises best.
 *
 * `a[i, j]` is a chain of 64-bit offsets in bytes. If the array spans fewer than 2^31 elements, then so does each
 * partial sum, and the chain can be one offset by `i * width + j`, computed in 32 bits. */
#pragma once

#include "compiler/program/pass_context.h"

void flatten_addresses(PassContext *p);
