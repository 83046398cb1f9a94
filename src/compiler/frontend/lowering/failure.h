/* Errors in the user's code as values, so that lowering can discard one and retry with other types. */
#pragma once

#include "base/arena.h"

typedef struct LoweringFailure {
    kl_code code; /* KL_OK if there is no failure. */
    const char *message;
    bool awaits_result_type;     /* A recursive call has no result type yet. A later attempt may know it. */
    uint64_t required_constants; /* A mask of the failing function's parameters: see constant_parameters.h. */
} LoweringFailure;

_Noreturn void throw_failure(Arena *arena, LoweringFailure failure);
/* Runs `body`, and catches errors in the user's code. Other errors, such as out of memory, propagate. */
LoweringFailure catch_failure(Arena *arena, void (*body)(void *context), void *context);
