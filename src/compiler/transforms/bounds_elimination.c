#include "compiler/transforms/bounds_elimination.h"

#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

static bool has_bounds_check(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_BOUNDS) return true;
    return false;
}

void fix_bounds_check_in_place(Arena *arena, Node *check) {
    Node *copy = node_copy(arena, check);
    copy->type = SCALAR_VOID;
    node_insert(check->block, check, copy);
    node_replace(check, check->args[0]);
}

void fix_bounds_checks_in_place(PassContext *p, Function *function) {
    bool changed = false;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!is_deferrable_check(node)) continue;
            fix_bounds_check_in_place(p->arena, node);
            changed = true;
        }
    if (changed) simplify_function(p, function);
}

/* A recursive call of the entry has other arguments than the launch's. */
static bool can_use_guards(const PassContext *p, const Function *function) {
    return p->assumptions && function == get_entry_function(p->module) && function->inlining != INLINE_NEVER;
}

void guard_bounds_checks(PassContext *p) {
    EACH (function, p->module->functions)
        if (!can_use_guards(p, function)) fix_bounds_checks_in_place(p, function);
    Function *entry = get_entry_function(p->module);
    if (!can_use_guards(p, entry) || !has_bounds_check(entry)) return;
    const Ranges *r = analyse_ranges_with_guards(p);
    EACH (block, entry->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_BOUNDS) continue;
            if (r->nodes[node->id].is_proved)
                node_replace(node, node->args[0]);
            else if (is_deferrable_check(node) && !r->nodes[node->id].has_positive_extent)
                fix_bounds_check_in_place(p->arena, node);
        }
    simplify_function(p, entry);
}

/* ---- Merging ---- */

typedef struct CheckList {
    Node *check;
    struct CheckList *next;
} CheckList;

/* The component that `extent` is, or -1. An extent is not negative, so any conversion of it is an extension. */
static int get_extent_component(const Node *extent) {
    if (extent->op == OP_CONVERT && extent->args[0]->type == SCALAR_I32) extent = extent->args[0];
    return extent->op == OP_PARAMETER ? extent->id : -1;
}

static bool assume_equal_extents(PassContext *p, const Node *x, const Node *y) {
    if (x == y) return true;
    int first = get_extent_component(x), second = get_extent_component(y);
    if (first < 0 || second < 0) return false;
    RelationTerm terms[2][2] = {{{1, 1, {first}}, {-1, 1, {second}}}, {{-1, 1, {first}}, {1, 1, {second}}}};
    Relation relations[] = {{0, 2, terms[0]}, {0, 2, terms[1]}};
    return p->given->sample_count && may_assume_relation(p->given, &relations[0]) &&
           may_assume_relation(p->given, &relations[1]) && assume_relations(p->arena, p->assumptions, relations, 2);
}

void merge_bounds_checks(PassContext *p) {
    enum { MAX_CHECKS_TRIED = 8 };
    Function *entry = get_entry_function(p->module);
    Map checks_by_index = {0};
    bool changed = false;
    Block **order = list_dominator_preorder(p->arena, entry);
    for (int i = 0; i < entry->blocks.count; i++)
        EACH_NODE (node, order[i]) {
            if (!is_deferrable_check(node)) continue;
            uintptr_t key[] = {(uintptr_t)get_unwrapped_index(node), get_unwrapped_index(node) != node->args[0]};
            CheckList *first = map_get(&checks_by_index, key, sizeof key), *earlier = first;
            for (int tried = 0; earlier && node->block && tried < MAX_CHECKS_TRIED; tried++, earlier = earlier->next)
                if (block_dominates(earlier->check->block, node->block) &&
                    assume_equal_extents(p, earlier->check->args[1], node->args[1]))
                    node_replace(node, earlier->check);
            changed |= !node->block;
            if (node->block)
                map_put(p->arena, &checks_by_index, key, sizeof key,
                        arena_copy(p->arena, &(CheckList){node, first}, sizeof(CheckList)));
        }
    if (changed) simplify_function(p, entry);
}
