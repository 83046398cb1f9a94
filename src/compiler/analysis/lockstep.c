#include "compiler/analysis/lockstep.h"

#include "compiler/analysis/dependents.h"
#include "compiler/analysis/loops.h"
#include "compiler/ir/patterns.h"

enum { MAX_VISITED_NODES = 1 << 20 };

typedef struct LockstepAnalysis {
    Arena *arena;
    const Function *function;
    bool *depends_on_axis[3], *depends_on_iteration; /* By node id. */
    unsigned used_axes;                              /* A bit for each axis whose thread index is read. */
    int *last_visitor;                               /* By block id: the id of the last access searched from, plus 1. */
    int visited_count;
} LockstepAnalysis;

/* A bit for each axis on whose thread index `node` depends. */
static unsigned get_axes(const LockstepAnalysis *analysis, const Node *node) {
    unsigned axes = 0;
    for (int axis = 0; axis < 3; axis++)
        axes |= (unsigned)(node->block ? analysis->depends_on_axis[axis][node->id] : is_special(node, axis)) << axis;
    return axes;
}

static const Node *skip_uniform_offsets(const LockstepAnalysis *analysis, const Node *address) {
    while (address->op == OP_OFFSET && !get_axes(analysis, address->args[1])) address = address->args[0];
    return address;
}

/* Whether both addresses are in the thread's own part of an array: they have the same indices wherever those depend on
 * the thread, and those indices cover every axis. */
static bool are_in_same_partition(const LockstepAnalysis *analysis, const Node *x, const Node *y) {
    for (unsigned axes = 0;; x = x->args[0], y = y->args[0]) {
        x = skip_uniform_offsets(analysis, x);
        y = skip_uniform_offsets(analysis, y);
        if (x->op != OP_OFFSET || y->op != OP_OFFSET) return x == y && axes == analysis->used_axes;
        Node *index = strip_conversions(x->args[1]);
        if (index != strip_conversions(y->args[1]) || x->args[2] != y->args[2]) return false;
        if (index->block && analysis->depends_on_iteration[index->id] && is_shared_base(get_base_address(x->args[0])))
            return false;
        axes |= get_axes(analysis, index);
    }
}

static bool is_known_base(const Node *base) { return !base->block || base->op == OP_LOCAL; }

static bool may_conflict(const LockstepAnalysis *analysis, const Node *first, const Node *second) {
    const Node *base = get_base_address(first->args[0]), *other_base = get_base_address(second->args[0]);
    if (base->op == OP_LOCAL || (base != other_base && is_known_base(base) && is_known_base(other_base))) return false;
    Effects before = get_node_effects(first), after = get_node_effects(second);
    if (!((before | after) & WRITES) || (has_trait(first, TRAIT_ATOMIC) && has_trait(second, TRAIT_ATOMIC)))
        return false;
    bool may_be_shared = is_shared_base(base) || !is_known_base(base);
    if (!may_be_shared && !(before & WRITES && after & READS)) return false;
    /* A loop that stores through one index is filling its own elements, or else its result is undefined anyway. */
    if (first == second) return false;
    return !are_in_same_partition(analysis, first->args[0], second->args[0]);
}

/* Searches the nodes that can follow `access` before a barrier. */
static bool has_conflict_after(LockstepAnalysis *analysis, const Node *access) {
    LIST(const Node *) worklist = {0};
    PUSH(analysis->arena, worklist, access->next);
    while (worklist.count) {
        const Node *node = worklist.items[--worklist.count];
        for (; node->next && !(get_node_effects(node) & (SYNC_BLOCK | SYNC_GRID)); node = node->next)
            if (++analysis->visited_count > MAX_VISITED_NODES ||
                (is_access(node) && may_conflict(analysis, access, node)))
                return true;
        for (int i = 0; !node->next && i < 2 && node->block->successors[i]; i++) {
            const Block *successor = node->block->successors[i];
            if (analysis->last_visitor[successor->id] == access->id + 1) continue;
            analysis->last_visitor[successor->id] = access->id + 1;
            PUSH(analysis->arena, worklist, successor->first);
        }
    }
    return false;
}

bool may_rely_on_lockstep(Arena *arena, const Function *function) {
    LockstepAnalysis analysis = {arena, function, .depends_on_iteration = NEW_ARRAY(arena, bool, function->node_count),
                                 .last_visitor = NEW_ARRAY(arena, int, function->blocks.count)};
    for (int axis = 0; axis < 3; axis++) {
        analysis.depends_on_axis[axis] = find_special_dependents(arena, function, SPECIAL_THREAD_INDEX + axis);
        for (int id = 0; id < function->node_count; id++)
            analysis.used_axes |= (unsigned)analysis.depends_on_axis[axis][id] << axis;
    }
    Loop **loops = find_loops(arena, function);
    EACH (block, function->blocks)
        EACH_NODE (node, block) analysis.depends_on_iteration[node->id] = node->op == OP_PHI && loops[block->id];
    mark_dependents(function->blocks.items, function->blocks.count, analysis.depends_on_iteration);
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!is_access(node)) continue;
            const Node *base = get_base_address(node->args[0]);
            bool may_start_conflict = get_node_effects(node) & WRITES || is_shared_base(base) || !is_known_base(base);
            if (may_start_conflict && has_conflict_after(&analysis, node)) return true;
        }
    return false;
}
