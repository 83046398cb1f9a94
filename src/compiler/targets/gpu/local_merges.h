/* Works around a fault of NVRTC 13.0. If an address is a local array on one path and an argument on another, and that
 * local array is never read, NVRTC may remove a store through the address on both paths. This pass makes the local
 * array's address opaque where it enters such a phi or select. */
#pragma once

#include "compiler/program/pass_context.h"

void hide_merged_locals(PassContext *p, Function *function);
