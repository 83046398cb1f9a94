/* The KL_KERNEL macro, which lets one hand-written source compile for both kinds of device. */
#pragma once

#include "base/arena.h"

/* Returns `source`, preceded by the macro's definition if it uses the macro. */
const char *prepend_kernel_macro(Arena *arena, const char *source, bool is_cpu);
