/* Works around a fault of NVRTC 13.0. Its alias analysis misjudges a 32-bit index that is multiplied by a negative
 * constant, so after `a[1] = x` it may read the old value from `a[3 - 2 * k]`. It also narrows 64-bit products to that
 * form. This pass makes such an index opaque, except in an argument that is only read. */
#pragma once

#include "compiler/program/pass_context.h"

/* Needs analyse_memory_accesses. */
void hide_negative_offsets(PassContext *p, Function *function);
