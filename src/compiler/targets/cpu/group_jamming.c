#include "compiler/targets/cpu/group_jamming.h"

#include "compiler/analysis/dependents.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/cpu/plan.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"

enum { MAX_LOCAL_SIZE = 256 }; /* Every lane of every group has its own copy on the stack. */

static bool has_thread_effect(const Node *node) {
    return get_node_effects(node) & ~READS && node != node->block->last && !is_check(node) &&
           !is_intrinsic(node, INTRINSIC_IS_INTERRUPTED);
}

/* By node id: whether threads that differ along `axis` each need a copy. None does if `copy_count` is 1. */
static bool *find_copied_nodes(Arena *arena, const Function *function, int axis, int copy_count) {
    bool *is_copied = NEW_ARRAY(arena, bool, function->node_count);
    if (copy_count == 1) return is_copied;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            is_copied[node->id] = node->op == OP_LOCAL || has_thread_effect(node);
            for (int i = 0; i < node->arg_count; i++)
                is_copied[node->id] |= is_special(node->args[i], SPECIAL_THREAD_INDEX + axis) ||
                                       is_special(node->args[i], SPECIAL_THREAD_RANK);
        }
    mark_dependents(function->blocks.items, function->blocks.count, is_copied);
    return is_copied;
}

static bool can_jam_along(PassContext *p, const UniformityInfo *info, const SpeculationInfo *speculation, int axis,
                          int copy_count) {
    const Function *function = info->function;
    const bool *is_copied = find_copied_nodes(p->arena, function, axis, copy_count);
    bool *is_unpredictable = NEW_ARRAY(p->arena, bool, function->node_count);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            is_unpredictable[node->id] =
                speculation->is_sweeping[node->id] || (is_copied[node->id] && get_node_effects(node) & READS);
    mark_dependents(function->blocks.items, function->blocks.count, is_unpredictable);
    EACH (block, function->blocks) {
        if (info->schedule[info->block_positions[block->id]].has_divergent_branch) return false;
        EACH_NODE (node, block) {
            for (int i = 0; i < node->arg_count; i++)
                if (is_special(node->args[i], SPECIAL_LANE)) return false;
            if (node->op == OP_LOCAL && node->data->size > MAX_LOCAL_SIZE) return false;
            if (node->op == OP_RESULT || (is_check(node) && node->site && node->site != &restart_site)) return false;
            if (node->op == OP_BRANCH && is_copied[node->id] &&
                (is_unpredictable[node->id] || !speculation->is_restartable[node->id]))
                return false;
        }
    }
    return true;
}

bool can_jam_groups(PassContext *p, const UniformityInfo *info, const SpeculationInfo *speculation, JamShape shape) {
    return can_jam_along(p, info, speculation, info->axis, shape.column_count) &&
           can_jam_along(p, info, speculation, get_row_axis(info->axis), shape.row_count);
}

typedef struct Jammer {
    int axis, lane_count, group_count;
    JamShape shape;
    const bool *differs_by_column, *differs_by_row; /* By node id. */
    Node **copies;                                  /* By node id * `group_count` + group, with columns adjacent. */
    Builder prologue;
} Jammer;

/* The first group that has the same value of `node` as `group`. */
static int get_owner(const Jammer *jammer, const Node *node, int group) {
    int column = group % jammer->shape.column_count;
    return (jammer->differs_by_column[node->id] ? column : 0) + (jammer->differs_by_row[node->id] ? group - column : 0);
}

static Node *get_group_value(Jammer *jammer, Node *node, int group) {
    if (node->block) return jammer->copies[node->id * jammer->group_count + get_owner(jammer, node, group)];
    Builder *b = &jammer->prologue;
    Node *column = build_constant(b, SCALAR_I32, (uint64_t)(group % jammer->shape.column_count) * jammer->lane_count);
    Node *row = build_constant(b, SCALAR_I32, (uint64_t)(group / jammer->shape.column_count));
    if (is_special(node, SPECIAL_THREAD_INDEX + jammer->axis)) return build_binary(b, OP_ADD, node, column);
    if (is_special(node, SPECIAL_THREAD_INDEX + get_row_axis(jammer->axis))) return build_binary(b, OP_ADD, node, row);
    if (!is_special(node, SPECIAL_THREAD_RANK)) return node;
    /* A function that reads the rank has its lanes along x. If it has several rows, its blocks are not merged. */
    Node *row_offset = build_binary(b, OP_MUL, row, get_special_register(b, SPECIAL_BLOCK_SIZE));
    return build_binary(b, OP_ADD, build_binary(b, OP_ADD, node, row_offset), column);
}

static void require_same_branch(PassContext *p, Jammer *jammer, Function *function, Node *branch) {
    Builder b = create_builder_before(p, function, branch);
    for (int group = 1; group < jammer->group_count; group++) {
        if (get_owner(jammer, branch, group) != group) continue;
        Node *differs = build_binary(&b, OP_NE, branch->args[0], get_group_value(jammer, branch->args[0], group));
        build_node(&b, OP_CHECK, SCALAR_VOID, NODES(differs))->site = &restart_site;
    }
}

Function *jam_groups(PassContext *p, const UniformityInfo *info, int lane_count, JamShape shape) {
    Function *function = clone_function(p->arena, info->function);
    clean_up_function(p, function);
    int group_count = shape.column_count * shape.row_count, node_count = function->node_count;
    Jammer jammer = {info->axis,
                     lane_count,
                     group_count,
                     shape,
                     find_copied_nodes(p->arena, function, info->axis, shape.column_count),
                     find_copied_nodes(p->arena, function, get_row_axis(info->axis), shape.row_count),
                     NEW_ARRAY(p->arena, Node *, node_count * group_count)};
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            Node **copies = jammer.copies + (ptrdiff_t)node->id * group_count, *next = node->next;
            copies[0] = node;
            for (int group = 1; group < group_count && next; group++)
                if (get_owner(&jammer, node, group) == group)
                    node_insert(block, next, copies[group] = node_copy(p->arena, node));
        }
    jammer.prologue = create_builder_before(p, function, function->blocks.items[0]->first);
    jammer.prologue.flags = NODE_WELL_DEFINED;
    for (int index = 0; index < node_count * group_count; index++) {
        Node *copy = jammer.copies[index];
        for (int i = 0; copy && index % group_count && i < copy->arg_count; i++)
            copy->args[i] = get_group_value(&jammer, copy->args[i], index % group_count);
    }
    EACH (block, function->blocks)
        if (block->successors[1]) require_same_branch(p, &jammer, function, block->last);
    simplify_function(p, function);
    return function;
}
