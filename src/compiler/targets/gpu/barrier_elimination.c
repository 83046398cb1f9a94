#include "compiler/targets/gpu/barrier_elimination.h"

#include "compiler/analysis/access_conflicts.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/transforms/load_elimination.h"

typedef LIST(const Node *) Accesses;

/* Lists the accesses that may conflict with another thread's. Returns false if it cannot tell what one accesses. */
static bool list_accesses(PassContext *p, const BarrierPhase *phase, Accesses *accesses) {
    EACH (block, phase->blocks)
        EACH_NODE (node, block) {
            if (get_node_effects(node) & SYNC_BLOCK && node != phase->barrier) return false;
            if (!(get_node_effects(node) & (READS | WRITES)) || is_repeatable(p, node)) continue;
            if (!is_access(node) || is_intrinsic(node, INTRINSIC_MOVE_OVERLAPPING)) return false;
            const Node *base = get_base_address(node->args[0]);
            if (base->op == OP_LOCAL) continue;
            if (base->block) return false;
            PUSH(p->arena, *accesses, node);
        }
    return true;
}

static bool has_conflict(AccessSet *earlier, const Accesses *accesses, ConflictScope scope) {
    EACH (access, *accesses)
        if (find_conflict(earlier, access) >= scope) return true;
    return false;
}

/* Such code may rely on the lanes of a warp having reconverged at the previous barrier. */
static bool may_race(const ThreadValues *values, const Accesses *accesses) {
    AccessSet set = {values};
    EACH (access, *accesses)
        if (add_access(&set, access)) return true;
    return false;
}

int eliminate_barriers(PassContext *p, const BarrierPhases *phases, const ThreadValues *values) {
    Accesses *by_phase = NEW_ARRAY(p->arena, Accesses, phases->count);
    EACH (phase, *phases)
        if (!list_accesses(p, &phase, &by_phase[phase_index])) return 0;
    AccessSet since_block_barrier = {values}, since_any_barrier = {values};
    bool may_have_returned = false; /* A warp barrier does not order the accesses of a lane that has exited. */
    int count = 0;
    for (int i = 0; i + 1 < phases->count; i++) {
        EACH (access, by_phase[i]) {
            add_access(&since_block_barrier, access);
            add_access(&since_any_barrier, access);
        }
        may_have_returned |= phases->items[i].may_return;
        const Accesses *next = &by_phase[i + 1];
        bool is_needed = has_conflict(&since_any_barrier, next, CONFLICT_WITHIN_WARP);
        if ((is_needed && may_have_returned) || has_conflict(&since_block_barrier, next, CONFLICT_ACROSS_WARPS)) {
            since_block_barrier = since_any_barrier = (AccessSet){values};
            continue;
        }
        Node *barrier = phases->items[i].barrier;
        Builder b = create_builder_before(p, get_entry_function(p->module), barrier);
        if (is_needed || may_race(values, next)) build_warp_barrier(&b);
        if (is_needed) since_any_barrier = (AccessSet){values};
        node_remove(barrier);
        count++;
    }
    return count;
}
