#include "compiler/analysis/divergent_regions.h"

#include <string.h>

/* ---- Postdominators ---- */

typedef struct Postdominators {
    Block **parents; /* By block id: the immediate postdominator. The exit has itself. */
    int *numbers;    /* By block id: the position in a postorder of the reversed graph, from 1. */
    LIST(Block *) order;
} Postdominators;

static void visit_in_reverse(Arena *arena, Postdominators *tree, Block *block) {
    tree->numbers[block->id] = -1;
    EACH (predecessor, block->predecessors)
        if (!tree->numbers[predecessor->id]) visit_in_reverse(arena, tree, predecessor);
    PUSH(arena, tree->order, block);
    tree->numbers[block->id] = tree->order.count;
}

static Postdominators order_from_exits(Arena *arena, const Function *function) {
    Postdominators tree = {NEW_ARRAY(arena, Block *, function->blocks.count),
                           NEW_ARRAY(arena, int, function->blocks.count)};
    EACH (block, function->blocks)
        if (!block->successors[0]) visit_in_reverse(arena, &tree, block);
    return tree;
}

bool can_always_exit(Arena *arena, const Function *function) {
    return order_from_exits(arena, function).order.count == function->blocks.count;
}

static Block *find_common_postdominator(const Postdominators *tree, Block *a, Block *b) {
    while (a != b) {
        if (tree->numbers[a->id] < tree->numbers[b->id])
            a = tree->parents[a->id];
        else
            b = tree->parents[b->id];
    }
    return a;
}

/* The iterative algorithm of Cooper, Harvey and Kennedy. */
static Postdominators find_postdominators(Arena *arena, const Function *function) {
    Postdominators tree = order_from_exits(arena, function);
    Block *exit = tree.order.items[tree.order.count - 1];
    tree.parents[exit->id] = exit;
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = tree.order.count - 2; i >= 0; i--) {
            Block *block = tree.order.items[i], *parent = NULL;
            for (int k = 0; k < 2; k++) {
                Block *successor = block->successors[k];
                if (successor && tree.parents[successor->id])
                    parent = parent ? find_common_postdominator(&tree, parent, successor) : successor;
            }
            changed |= tree.parents[block->id] != parent;
            tree.parents[block->id] = parent;
        }
    }
    return tree;
}

void unify_exits(Arena *arena, Function *function) {
    Block *exit = block_new(arena, function);
    Node *final_return = node_new(arena, OP_RETURN, SCALAR_VOID, 0, NULL);
    node_insert(exit, NULL, final_return);
    EACH (block, function->blocks) {
        if (block == exit || block->successors[0]) continue;
        final_return->location = block->last->location;
        block->last->op = OP_JUMP;
        block->successors[0] = exit;
        PUSH(arena, exit->predecessors, block);
    }
}

/* ---- Regions ---- */

typedef struct RegionSearch {
    Arena *arena;
    const Function *function;
    Postdominators tree;
    DivergentRegions result;
    unsigned varying_mask;
    bool *is_member; /* By block id, for the region being grown. */
} RegionSearch;

static void mark_members(const RegionSearch *s, const Block *block, const Block *join) {
    for (int k = 0; k < 2 && block->successors[k]; k++) {
        const Block *successor = block->successors[k];
        if (successor == join || s->is_member[successor->id]) continue;
        s->is_member[successor->id] = true;
        mark_members(s, successor, join);
    }
}

/* Also requires that the region contains each earlier one wholly or not at all. */
static bool has_single_entry(const RegionSearch *s, const Block *entry, const Block *branching) {
    if (s->is_member[entry->id] || s->result.by_member[entry->id]) return false;
    EACH (block, s->function->blocks)
        EACH (predecessor, block->predecessors)
            if (s->is_member[block->id] && predecessor != entry && !s->is_member[predecessor->id]) return false;
    return entry == branching || s->is_member[branching->id];
}

static void add_region(RegionSearch *s, Block *branching) {
    Block *entry = branching, *join = s->tree.parents[branching->id];
    for (;; entry = entry->immediate_dominator ? entry->immediate_dominator : entry) {
        join = find_common_postdominator(&s->tree, join, s->tree.parents[entry->id]);
        while (s->result.by_member[join->id] || (join == branching && entry != branching))
            join = s->tree.parents[join->id];
        memset(s->is_member, 0, (size_t)s->function->blocks.count * sizeof(bool));
        mark_members(s, entry, join);
        if (has_single_entry(s, entry, branching)) break;
        if (!entry->immediate_dominator) join = s->tree.parents[join->id];
    }
    DivergentRegion *region = s->result.by_entry[entry->id] = NEW(s->arena, DivergentRegion);
    *region = (DivergentRegion){entry, join};
    EACH (block, s->function->blocks) {
        if (!s->is_member[block->id]) continue;
        PUSH(s->arena, region->blocks, block);
        s->result.by_member[block->id] = region;
        s->result.by_entry[block->id] = NULL;
    }
}

static bool follows_region(const RegionSearch *s, const Block *block) {
    EACH (predecessor, block->predecessors)
        if (s->result.by_member[predecessor->id] || s->result.by_entry[predecessor->id]) return true;
    return false;
}

static bool is_private(const RegionSearch *s, const Node *node) {
    if (s->result.by_member[node->block->id]) return true;
    if (node->op == OP_PHI) return follows_region(s, node->block);
    return node->op == OP_LOCAL || (node->op < OP_JUMP && node->op != OP_BOUNDS && get_node_effects(node) & ~READS);
}

/* Returns whether a mask or a region changed. */
static bool propagate_dependence(RegionSearch *s) {
    bool changed = false;
    EACH (block, s->function->blocks) {
        EACH_NODE (node, block) {
            unsigned mask = is_private(s, node) ? s->varying_mask : 0;
            for (int i = 0; i < node->arg_count; i++) mask |= get_dependence_mask(&s->result, node->args[i]);
            changed |= (mask & ~s->result.masks[node->id]) != 0;
            s->result.masks[node->id] |= mask;
        }
        if (!(s->result.masks[block->last->id] & s->varying_mask) || s->result.by_member[block->id] ||
            s->result.by_entry[block->id])
            continue;
        add_region(s, block);
        changed = true;
    }
    return changed;
}

DivergentRegions find_divergent_regions(Arena *arena, const Function *function, Node *const *parameters,
                                        int parameter_count, unsigned varying_mask) {
    int block_count = function->blocks.count;
    RegionSearch s = {arena,
                      function,
                      find_postdominators(arena, function),
                      {NEW_ARRAY(arena, unsigned, function->node_count),
                       NEW_ARRAY(arena, DivergentRegion *, block_count),
                       NEW_ARRAY(arena, DivergentRegion *, block_count)},
                      varying_mask,
                      NEW_ARRAY(arena, bool, block_count)};
    for (int i = 0; i < parameter_count; i++) s.result.masks[parameters[i]->id] = 1U << i;
    while (propagate_dependence(&s)) continue;
    return s.result;
}
