#include "compiler/ir/intrinsics.h"

#include <string.h>

const Intrinsic *get_intrinsic(IntrinsicId id) {
    static const Intrinsic table[] = {
#define INTRINSIC(id, ...) {INTRINSIC_##id, __VA_ARGS__},
#include "compiler/ir/intrinsics.def"
    };
    return &table[id];
}

const Intrinsic *find_intrinsic(const char *name, size_t length) {
    for (IntrinsicId id = 0; id < INTRINSIC_COUNT; id++) {
        const Intrinsic *intrinsic = get_intrinsic(id);
        if (!strncmp(intrinsic->name, name, length) && !intrinsic->name[length]) return intrinsic;
    }
    return NULL;
}

const Intrinsic *create_intrinsic(Arena *arena, IntrinsicId id, const char *c_template) {
    Intrinsic *intrinsic = arena_copy(arena, get_intrinsic(id), sizeof *intrinsic);
    intrinsic->gpu_template = intrinsic->cpu_template = c_template;
    return intrinsic;
}
