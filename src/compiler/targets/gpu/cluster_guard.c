#include "compiler/targets/gpu/cluster_guard.h"

#include "compiler/analysis/summary.h"

void add_cluster_guard(PassContext *p) {
    bool is_kernel = p->program->convention == CONVENTION_KERNEL || p->program->convention == CONVENTION_NUMBA_KERNEL;
    if (!is_kernel || !uses_intrinsic(p->module, INTRINSIC_MAP_SHARED)) return;
    Function *entry = get_entry_function(p->module);
    if (entry->inlining == INLINE_NEVER)
        arena_throw(p->arena, status_new(KL_UNSUPPORTED, "%s calls itself, so it cannot use map_shared_rank()",
                                         p->program->name));
    Data *data = NEW(p->arena, Data);
    *data = (Data){"cluster_counts", 2 * sizeof(uint32_t), sizeof(uint32_t)};
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    build_intrinsic(&b, INTRINSIC_CLUSTER_GUARD, SCALAR_VOID,
                    NODES(module_intern(p->module, OP_SHARED, SCALAR_PTR, (uintptr_t)data)));
    function_number(entry);
}
