#include "compiler/frontend/lowering/failure.h"

void throw_failure(Arena *arena, LoweringFailure failure) {
    int64_t detail = (int64_t)(failure.required_constants << 1 | failure.awaits_result_type);
    arena_throw(arena, status_with_detail(status_new(failure.code, "%s", failure.message), detail));
}

typedef struct CaughtFailure {
    Arena *arena;
    kl_status status;
    LoweringFailure failure;
} CaughtFailure;

static void copy_failure(void *context) {
    CaughtFailure *caught = context;
    uint64_t detail = (uint64_t)kl_status_detail(caught->status);
    caught->failure =
        (LoweringFailure){kl_status_code(caught->status),
                          arena_strdup(caught->arena, kl_status_message(caught->status)), detail & 1, detail >> 1};
}

LoweringFailure catch_failure(Arena *arena, void (*body)(void *context), void *context) {
    CaughtFailure caught = {arena, arena_try(arena, body, context)};
    if (!caught.status) return caught.failure;
    kl_code code = kl_status_code(caught.status);
    if (code != KL_TYPING_ERROR && code != KL_UNSUPPORTED && code != KL_INVALID_ARGUMENT)
        arena_throw(arena, caught.status);
    kl_status copy_status = arena_try(arena, copy_failure, &caught);
    kl_status_free(caught.status);
    arena_check(arena, copy_status);
    return caught.failure;
}
