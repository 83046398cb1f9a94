#include "compiler/targets/cpu/vector_function.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/verify.h"
#include "compiler/targets/cpu/scalarise.h"
#include "compiler/targets/cpu/vector_arithmetic.h"
#include "compiler/targets/cpu/vector_builder.h"
#include "compiler/targets/cpu/vector_checks.h"
#include "compiler/targets/cpu/vector_memory.h"
#include "compiler/targets/cpu/vector_speculation.h"
#include "compiler/targets/cpu/vector_values.h"
#include "compiler/transforms/gvn.h"

static const double DIVERGENT_EXIT_PENALTY = 1.5; /* Lanes that have exited a loop idle until the last one does. */

/* ---- Nodes ---- */

/* Computes lane 0 of a strided node. That lane may be inactive and so may overflow, which NODE_WELL_DEFINED would make
 * undefined. */
static Node *vectorise_strided_node(Vectoriser *v, const Node *node) {
    Builder *b = &v->b;
    if (node->op == OP_LOCAL)
        return build_local(b, get_padded_local_size(node) * (size_t)v->lane_count, align_up(node->data->alignment, 64));
    if (is_intrinsic(node, INTRINSIC_READ_FIRST_LANE))
        return get_lane_value(v, node->args[0], build_first_lane_index(v, v->mask));
    if (is_speculated(v, node)) return vectorise_speculated_node(v, node);
    const Node *i32_index = node->op == OP_OFFSET ? get_i32_index(node) : NULL;
    Node **args = NEW_ARRAY(b->arena, Node *, node->arg_count);
    for (int i = 0; i < node->arg_count; i++)
        args[i] = i32_index && i == 1 ? build_convert(b, SCALAR_I64, get_scalar_value(v, i32_index))
                                      : get_scalar_value(v, node->args[i]);
    Node *copy = copy_with_operands(v, node, args);
    if (v->uniformity_info->nodes[node->id].stride && node->op != OP_SHL && !v->is_convergent)
        copy->flags &= ~NODE_WELL_DEFINED;
    return copy;
}

/* Adds the code for `node`, and writes its ROLE_VALUE variable. */
static void vectorise_node(Vectoriser *v, Node *node) {
    bool is_strided = v->uniformity_info->nodes[node->id].kind == UNIFORMITY_STRIDED;
    if (node->op == OP_RESULT && !is_strided) return;
    /* gcc splits a vector that is wider than a register, and keeps it in memory. */
    bool is_split =
        !is_strided && node->type && get_scalar_size(node->type) * v->lane_count > v->p->target->vector_size;
    add_vector_cost(v, is_split && node->type != SCALAR_PTR && node->op != OP_CONVERT ? 4 : 1);
    Node *value = NULL;
    if (node->op == OP_CHECK || node->op == OP_BOUNDS)
        vectorise_check(v, node);
    else if (is_strided)
        value = vectorise_strided_node(v, node);
    else if (node->op == OP_LOAD || node->op == OP_STORE)
        value = node->flags & NODE_UNALIGNED ? scalarise_node(v, node) : vectorise_access(v, node);
    else
        value = node->op == OP_INTRINSIC ? vectorise_intrinsic(v, node) : vectorise_arithmetic(v, node);
    if (!value) return;
    if (value->block && !value->name) value->name = node->name;
    write_vector_variable(v, node, ROLE_VALUE, value);
}

/* ---- Control flow ---- */

typedef struct Lineariser {
    Vectoriser *v;
    /* By position. A guard skips its body if the mask is empty. Where it never is, the two are the same block. */
    Block *guards[MAX_SCHEDULE_LENGTH], *bodies[MAX_SCHEDULE_LENGTH];
    bool *is_live_out; /* By node id: whether it needs a ROLE_LIVE_OUT variable. */
} Lineariser;

static void jump_to_first(Lineariser *lineariser, PositionSet positions) {
    int next = get_first_position(positions);
    if (next == NO_POSITION)
        build_group_return(lineariser->v);
    else
        build_jump(&lineariser->v->b, lineariser->guards[next]);
}

/* No lane is pending at `block` any more. Zeroing its variables keeps their old values from being live around a
 * loop. */
static void clear_variables(Vectoriser *v, const Block *block) {
    write_vector_variable(v, block->first, ROLE_MASK, build_variable_zero(v, &v->b, NULL, ROLE_MASK));
    for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
        write_vector_variable(v, phi, ROLE_INCOMING, build_variable_zero(v, &v->b, phi, ROLE_INCOMING));
}

/* Makes the lanes in `mask` pending at `target`, with their incoming values for its phis. */
static void add_pending_lanes(Vectoriser *v, const ScheduleEntry *from, const Block *target, Node *mask) {
    int target_position = get_edge_position(v->uniformity_info, from->block, target),
        predecessor_index = get_predecessor_index(target, from->block);
    bool has_pending_lanes = from->pending & get_position_bit(target_position);
    for (const Node *phi = target->first; phi->op == OP_PHI; phi = phi->next) {
        bool is_scalar = is_scalar_variable(v, phi, ROLE_INCOMING);
        Node *value = (is_scalar ? get_scalar_value : get_vector_value)(v, phi->args[predecessor_index]);
        if (has_pending_lanes && !is_scalar)
            value = build_vector_select(v, mask, value, read_vector_variable(v, phi, ROLE_INCOMING));
        write_vector_variable(v, phi, ROLE_INCOMING, value);
    }
    if (v->uniformity_info->schedule[target_position].equivalent_dominator) return;
    if (has_pending_lanes) mask = build_binary(&v->b, OP_OR, mask, read_vector_variable(v, target->first, ROLE_MASK));
    write_vector_variable(v, target->first, ROLE_MASK, mask);
}

static void build_uniform_edge(Lineariser *lineariser, const ScheduleEntry *entry, const Block *target) {
    int target_position = get_edge_position(lineariser->v->uniformity_info, entry->block, target);
    add_pending_lanes(lineariser->v, entry, target, lineariser->v->mask);
    if (get_first_position(entry->pending | get_position_bit(target_position)) == target_position)
        build_jump(&lineariser->v->b, lineariser->bodies[target_position]);
    else
        jump_to_first(lineariser, entry->pending);
}

static void vectorise_terminator(Lineariser *lineariser, const ScheduleEntry *entry) {
    Vectoriser *v = lineariser->v;
    Builder *b = &v->b;
    const Block *block = entry->block;
    if (!block->successors[0]) {
        jump_to_first(lineariser, entry->pending);
    } else if (!block->successors[1]) {
        build_uniform_edge(lineariser, entry, block->successors[0]);
    } else if (entry->has_divergent_branch) {
        Node *taken = build_binary(b, OP_AND, v->mask, get_vector_value(v, block->last->args[0]));
        PositionSet positions = entry->pending;
        for (int i = 0; i < 2; i++) {
            add_pending_lanes(v, entry, block->successors[i], i ? build_binary(b, OP_XOR, v->mask, taken) : taken);
            positions |= get_position_bit(get_edge_position(v->uniformity_info, block, block->successors[i]));
        }
        jump_to_first(lineariser, positions);
    } else {
        Block *arms[] = {block_new(b->arena, b->function), block_new(b->arena, b->function)};
        build_branch(b, get_scalar_value(v, block->last->args[0]), arms[0], arms[1]);
        for (int i = 0; i < 2; i++) {
            b->block = arms[i];
            build_uniform_edge(lineariser, entry, block->successors[i]);
        }
    }
}

static void build_guard(Lineariser *lineariser, int position) {
    Vectoriser *v = lineariser->v;
    const ScheduleEntry *entry = &v->uniformity_info->schedule[position];
    v->b.block = lineariser->guards[position];
    Block *skip = block_new(v->b.arena, v->b.function);
    build_branch(&v->b, build_is_mask_empty(v, read_vector_variable(v, entry->block->first, ROLE_MASK)), skip,
                 lineariser->bodies[position]);
    v->b.block = skip;
    clear_variables(v, entry->block);
    jump_to_first(lineariser, entry->pending);
}

static void vectorise_block(Lineariser *lineariser, int position) {
    Vectoriser *v = lineariser->v;
    const UniformityInfo *info = v->uniformity_info;
    const ScheduleEntry *entry = &info->schedule[position];
    Block *block = v->source_block = entry->block;
    v->b.block = lineariser->bodies[position];
    if (entry->is_loop_end) {
        build_jump(&v->b, lineariser->bodies[info->block_positions[block->id]]);
        return;
    }
    v->frequency = 1;
    for (const Loop *loop = info->loops[block->id]; loop; loop = loop->parent)
        v->frequency *=
            ASSUMED_TRIP_COUNT *
            (info->schedule[info->block_positions[loop->header->id]].has_divergent_exit ? DIVERGENT_EXIT_PENALTY : 1);
    v->is_convergent = info->is_speculable && entry->is_convergent;
    v->mask = v->is_convergent ? build_full_mask(v) : read_vector_variable(v, block->first, ROLE_MASK);
    for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
        write_vector_variable(v, phi, ROLE_VALUE, read_vector_variable(v, phi, ROLE_INCOMING));
    clear_variables(v, block);
    for (int i = position; i < info->schedule_length; i++)
        if (info->schedule[i].equivalent_dominator == block)
            write_vector_variable(v, info->schedule[i].block->first, ROLE_MASK, v->mask);
    for (Node *node = block->first; node != block->last; node = node->next) {
        v->b.location = node->location;
        if (node->op != OP_PHI) vectorise_node(v, node);
        if (!lineariser->is_live_out[node->id]) continue;
        Node *live_out =
            build_vector_select(v, v->mask, get_vector_value(v, node), read_vector_variable(v, node, ROLE_LIVE_OUT));
        write_vector_variable(v, node, ROLE_LIVE_OUT, live_out);
    }
    vectorise_terminator(lineariser, entry);
}

/* Also marks the operands of an address or a conversion, since a memory access may use them directly. */
static void mark_live_outs(const UniformityInfo *info, const Node *node, const Block *user, bool *is_live_out) {
    if (is_temporally_divergent(info, node, user)) {
        is_live_out[node->id] = true;
    } else if (node->op == OP_OFFSET || node->op == OP_CONVERT) {
        for (int i = 0; i < node->arg_count; i++) mark_live_outs(info, node->args[i], user, is_live_out);
    }
}

static bool *find_live_outs(Arena *arena, const UniformityInfo *info) {
    bool *is_live_out = NEW_ARRAY(arena, bool, info->function->node_count);
    EACH (block, info->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++)
                mark_live_outs(info, node->args[i], node->op == OP_PHI ? block->predecessors.items[i] : block,
                               is_live_out);
    return is_live_out;
}

/* ---- Whole functions ---- */

static void fold_trivial_selects(Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_intrinsic(node, INTRINSIC_VECTOR_SELECT) &&
                node_resolve(node->args[1]) == node_resolve(node->args[2]))
                node_replace(node, node_resolve(node->args[1]));
}

VectorisedFunction vectorise_function(PassContext *p, const UniformityInfo *info, int lane_count) {
    Function *function = clone_function_header(p->arena, info->function);
    if (info->is_speculable) PUSH(p->arena, function->results, SCALAR_BOOL);
    bool has_loop = false;
    Vectoriser *v = &(Vectoriser){p, info, lane_count, {p->arena, p->module, function, block_new(p->arena, function)}};
    Lineariser lineariser = {v, .is_live_out = find_live_outs(p->arena, info)};
    for (int i = 0; i < info->schedule_length; i++) {
        lineariser.bodies[i] = block_new(p->arena, function);
        lineariser.guards[i] =
            info->schedule[i].may_have_empty_mask ? block_new(p->arena, function) : lineariser.bodies[i];
    }
    write_vector_variable(v, info->schedule[0].block->first, ROLE_MASK, build_entry_mask(v));
    build_jump(&v->b, lineariser.bodies[0]);
    for (int i = 0; i < info->schedule_length; i++) {
        if (info->schedule[i].may_have_empty_mask) build_guard(&lineariser, i);
        vectorise_block(&lineariser, i);
        has_loop |= info->schedule[i].is_loop_end;
    }
    complete_vector_phis(v);
    simplify_function(p, function);
    fold_trivial_selects(function);
    simplify_function(p, function);
    verify_function(p->arena, function);
    return (VectorisedFunction){function, info->axis, v->cost / lane_count, has_loop, v->has_scattered_access};
}
