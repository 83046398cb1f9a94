#include "compiler/targets/gpu/access_groups.h"

#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"

#include <stdlib.h>

typedef struct GroupFinder {
    PassContext *p;
    AffineAnalysis analysis;
    AccessGroups open_groups, groups;
} GroupFinder;

int get_base_alignment(const PassContext *p, const Node *base) {
    if (base->op == OP_SHARED) return reduce_alignment(MAX_ACCESS_SIZE, (int64_t)base->data->alignment);
    bool is_aligned = base->op == OP_PARAMETER && p->given->ranges[base->id].zero_bits == MAX_ACCESS_SIZE - 1;
    return is_aligned ? MAX_ACCESS_SIZE : 1;
}

ElementAccess find_outermost_access(const ElementAccess *accesses, int count, bool is_first) {
    ElementAccess outermost = accesses[0];
    for (int i = 1; i < count; i++)
        if ((accesses[i].node->id < outermost.node->id) == is_first) outermost = accesses[i];
    return outermost;
}

static bool is_noalias(const GroupFinder *s, const Node *base) {
    return base->op == OP_PARAMETER && (s->p->access_info.noalias[base->id] || s->p->assumptions->noalias[base->id]);
}

static bool is_known_base(const Node *base) {
    return base->op == OP_PARAMETER || base->op == OP_LOCAL || base->op == OP_DATA || base->op == OP_SHARED;
}

/* Whether `node`, which is not in `group`, prevents the group's accesses from moving across it. */
static bool conflicts_with(const GroupFinder *s, const AccessGroup *group, const Node *node) {
    Effects effects = get_node_effects(node);
    if (effects == PURE || is_deferrable_check(node)) return false;
    if (!is_access(node)) return true;
    const Node *base = get_base_address(node->args[0]);
    if (is_noalias(s, group->base) && !s->p->access_info.written[group->base->id]) return false;
    if (effects & ~(READS | WRITES)) return true;
    return base == group->base || !is_known_base(base) ||
           (base->op == OP_PARAMETER && group->base->op == OP_PARAMETER && !is_noalias(s, base) &&
            !is_noalias(s, group->base));
}

static void close_conflicting_groups(GroupFinder *s, const Node *node, const AccessGroup *own_group) {
    int kept_count = 0;
    EACH (group, s->open_groups)
        if (group == own_group || !conflicts_with(s, group, node)) s->open_groups.items[kept_count++] = group;
    s->open_groups.count = kept_count;
}

static AccessGroup *get_group(GroupFinder *s, const Node *access, int64_t *out_offset) {
    const Node *base = get_base_address(access->args[0]);
    ScalarType type = get_accessed_type(access);
    if ((base->op != OP_PARAMETER && base->op != OP_SHARED) || access->flags & NODE_UNALIGNED || type == SCALAR_PTR)
        return NULL;
    AffineForm form = get_affine_form(&s->analysis, access->args[0]);
    *out_offset = form.constant;
    EACH (group, s->open_groups)
        if (group->type == type && have_same_terms(&group->form, &form) &&
            (form.constant - group->form.constant) % get_scalar_size(type) == 0)
            return group;
    AccessGroup *group = arena_copy(s->p->arena, &(AccessGroup){form, base, type}, sizeof(AccessGroup));
    PUSH(s->p->arena, s->open_groups, group);
    PUSH(s->p->arena, s->groups, group);
    return group;
}

static ElementAccess *find_element(const ElementAccesses *accesses, int64_t offset) {
    for (int i = accesses->count - 1; i >= 0; i--)
        if (accesses->items[i].offset == offset) return &accesses->items[i];
    return NULL;
}

static void add_to_group(const GroupFinder *s, AccessGroup *group, ElementAccess access) {
    ElementAccess *store = find_element(&group->stores, access.offset);
    if (access.node->op == OP_STORE) {
        if (store) {
            node_remove(store->node);
            store->node = access.node;
        } else {
            PUSH(s->p->arena, group->stores, access);
        }
        return;
    }
    const ElementAccess *load = store ? NULL : find_element(&group->loads, access.offset);
    if (store || load)
        node_replace(access.node, store ? node_resolve(store->node->args[1]) : load->node);
    else
        PUSH(s->p->arena, group->loads, access);
}

static void group_block_accesses(GroupFinder *s, const Block *block) {
    enum { MAX_OPEN_GROUPS = 256 };
    s->open_groups.count = 0;
    EACH_NODE (node, block) {
        if (get_node_effects(node) == PURE) continue;
        if (s->open_groups.count == MAX_OPEN_GROUPS) s->open_groups.count = 0;
        ElementAccess access = {.node = node};
        AccessGroup *group = node->op == OP_LOAD || node->op == OP_STORE ? get_group(s, node, &access.offset) : NULL;
        close_conflicting_groups(s, node, group);
        if (group) add_to_group(s, group, access);
    }
}

static int compare_offsets(const void *left, const void *right) {
    const ElementAccess *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void sort_by_offset(ElementAccesses accesses) {
    if (accesses.count) qsort(accesses.items, (size_t)accesses.count, sizeof *accesses.items, compare_offsets);
}

AccessGroups group_accesses(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    GroupFinder finder = {p, analyse_affine_forms(analyse_ranges(p, entry, get_argument_ranges(p)))};
    EACH (block, entry->blocks) group_block_accesses(&finder, block);
    EACH (group, finder.groups) {
        sort_by_offset(group->loads);
        sort_by_offset(group->stores);
    }
    return finder.groups;
}
