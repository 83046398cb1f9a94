/* Uniformity determines the divergent branches, which determine the varying phis, so the two are iterated together to a
 * fixed point. */
#include "compiler/analysis/uniformity.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"

enum { MAX_STRIDE = 1 << 20 };

static const Uniformity uniform = {UNIFORMITY_STRIDED}, varying = {UNIFORMITY_VARYING};

int get_first_position(PositionSet positions) {
    return (uint64_t)positions ? __builtin_ctzll((uint64_t)positions)
           : positions         ? 64 + __builtin_ctzll((uint64_t)(positions >> 64))
                               : NO_POSITION;
}

int get_edge_position(const UniformityInfo *info, const Block *from, const Block *target) {
    return (target->id <= from->id ? info->loop_end_positions : info->block_positions)[target->id];
}

/* ---- Values ---- */

bool is_temporally_divergent(const UniformityInfo *info, const Node *node, const Block *user) {
    const Loop *loop = node->block ? info->loops[node->block->id] : NULL;
    for (; loop && !loop_contains(info->loops, loop, user); loop = loop->parent)
        if (info->schedule[info->block_positions[loop->header->id]].has_divergent_exit) return true;
    return false;
}

Uniformity get_uniformity(const UniformityInfo *info, const Node *node, const Block *user) {
    if (info->axis == WHOLE_BLOCK && node->op == OP_SPECIAL)
        return node->index < SPECIAL_BLOCK_INDEX || node->index == SPECIAL_LANE || node->index == SPECIAL_THREAD_RANK
                   ? varying
                   : uniform;
    if (is_special(node, SPECIAL_THREAD_INDEX + info->axis)) return (Uniformity){UNIFORMITY_STRIDED, 1};
    if (is_special(node, SPECIAL_THREAD_RANK)) return (Uniformity){UNIFORMITY_STRIDED, 1};
    if (is_special(node, SPECIAL_LANE)) return (Uniformity){UNIFORMITY_LIKELY_STRIDED, 1};
    if (!node->block) return uniform;
    return is_temporally_divergent(info, node, user) ? varying : info->nodes[node->id];
}

static Uniformity combine_kinds(UniformityKind a, UniformityKind b, __int128 stride) {
    UniformityKind kind = a > b ? a : b;
    bool is_in_range = stride >= -MAX_STRIDE && stride <= MAX_STRIDE;
    return kind < UNIFORMITY_VARYING && is_in_range ? (Uniformity){kind, (int64_t)stride} : varying;
}

static Uniformity weaken_to_likely(Uniformity uniformity) {
    return combine_kinds(uniformity.kind, UNIFORMITY_LIKELY_STRIDED, uniformity.stride);
}

static Uniformity meet_uniformities(Uniformity a, Uniformity b) {
    if (!a.kind || !b.kind) return a.kind ? a : b;
    return a.stride == b.stride ? combine_kinds(a.kind, b.kind, a.stride) : varying;
}

static Uniformity scale_stride(Uniformity uniformity, const Node *factor, Uniformity factor_uniformity) {
    if (!uniformity.stride && !factor_uniformity.stride)
        return combine_kinds(uniformity.kind, factor_uniformity.kind, 0);
    if (!node_is_constant(factor)) return varying;
    return combine_kinds(uniformity.kind, UNIFORMITY_STRIDED, (__int128)uniformity.stride * (int64_t)factor->bits);
}

Node *get_i32_index(const Node *offset) {
    const Node *index = offset->args[1];
    return index->op == OP_CONVERT && index->args[0]->type == SCALAR_I32 ? index->args[0] : NULL;
}

static Uniformity infer_offset(const UniformityInfo *info, const Node *node, const Uniformity *x) {
    /* No valid index is near INT32_MIN, so an increasing index cannot wrap between two active lanes. */
    const Node *i32_index = get_i32_index(node);
    Uniformity index = i32_index ? get_uniformity(info, i32_index, node->block) : x[1];
    if (i32_index && index.stride < 0) index = combine_kinds(index.kind, x[1].kind, index.stride);
    Uniformity bytes = scale_stride(index, node->args[2], x[2]);
    return combine_kinds(x[0].kind, bytes.kind, (__int128)x[0].stride + bytes.stride);
}

static Uniformity infer_arithmetic(const UniformityInfo *info, const Node *node, const Uniformity *x) {
    Node *const *args = node->args;
    switch (node->op) {
    case OP_ADD: return combine_kinds(x[0].kind, x[1].kind, (__int128)x[0].stride + x[1].stride);
    case OP_SUB: return combine_kinds(x[0].kind, x[1].kind, (__int128)x[0].stride - x[1].stride);
    case OP_MUL:
        return node_is_constant(args[0]) ? scale_stride(x[1], args[0], x[0]) : scale_stride(x[0], args[1], x[1]);
    case OP_SHL:
        if (!node_is_constant(args[1]) || args[1]->bits > 16) return varying;
        return combine_kinds(x[0].kind, UNIFORMITY_STRIDED, (__int128)x[0].stride * (1 << args[1]->bits));
    case OP_OFFSET: return infer_offset(info, node, x);
    case OP_SELECT:
        return is_uniform(x[0]) ? meet_uniformities(x[1], x[2]) : weaken_to_likely(meet_uniformities(x[1], x[2]));
    case OP_CONVERT:
        if (!scalar_is_integer(args[0]->type)) return varying;
        return get_scalar_size(node->type) <= get_scalar_size(args[0]->type) || args[0]->op == OP_SPECIAL
                   ? x[0]
                   : weaken_to_likely(x[0]);
    case OP_DIV:
    case OP_FLOOR_DIV: return x[0].stride == 1 && is_uniform(x[1]) ? (Uniformity){UNIFORMITY_LIKELY_STRIDED} : varying;
    case OP_SHR:
        return x[0].stride == 1 && node_is_constant(args[1]) && args[1]->bits >= 4
                   ? (Uniformity){UNIFORMITY_LIKELY_STRIDED}
                   : varying;
    case OP_MIN:
    case OP_MAX: return weaken_to_likely(is_uniform(x[0]) ? x[1] : x[0]);
    case OP_AND:
    case OP_STEP:
    case OP_WRAP:
    case OP_REM:
    case OP_FLOOR_MOD: return is_uniform(x[1]) ? weaken_to_likely(x[0]) : varying;
    default: return varying;
    }
}

static Uniformity infer_phi(const UniformityInfo *info, const Node *phi) {
    const Block *block = phi->block;
    Uniformity uniformity = {UNIFORMITY_UNKNOWN};
    const Node *first_operands[2] = {0}; /* The first operand on a forward edge, and the first on a back edge. */
    bool is_divergent = false;
    EACH (predecessor, block->predecessors) {
        const ScheduleEntry *entry = &info->schedule[get_edge_position(info, predecessor, block)];
        const Node *operand = phi->args[predecessor_index], **first = &first_operands[entry->is_loop_end];
        if (!*first) *first = operand;
        uniformity = meet_uniformities(uniformity, get_uniformity(info, operand, predecessor));
        /* Lanes that take different back edges may still pass the same value, such as a counter. */
        bool is_same = entry->is_loop_end && operand == *first && !is_temporally_divergent(info, operand, block);
        is_divergent |= entry->is_divergent_join && !is_same;
    }
    return !is_divergent ? uniformity : uniformity.stride ? weaken_to_likely(uniformity) : varying;
}

static bool reads_constant_memory(const UniformityInfo *info, const Node *load) {
    const Node *base = get_base_address(load->args[0]);
    const MemoryAccessInfo *access_info = info->access_info;
    return base->op == OP_DATA || (base->op == OP_PARAMETER && access_info->noalias && access_info->noalias[base->id] &&
                                   !access_info->written[base->id]);
}

static Uniformity infer_node(const UniformityInfo *info, const Node *node) {
    if (info->axis == WHOLE_BLOCK &&
        (node->op == OP_LOCAL || node->op == OP_CALL || (node->op == OP_LOAD && !reads_constant_memory(info, node))))
        return varying;
    if (node->op == OP_PHI) return infer_phi(info, node);
    if (node->op == OP_LOCAL) return combine_kinds(UNIFORMITY_STRIDED, UNIFORMITY_STRIDED, get_local_lane_stride(node));
    if (has_trait(node, TRAIT_UNIFORM)) return uniform;
    if (node->op == OP_INTRINSIC && node->intrinsic->effects != PURE) return varying;
    Uniformity x[3];
    Uniformity common = uniform;
    bool speculates = info->is_speculable && info->is_speculable[node->id];
    for (int i = 0; i < node->arg_count; i++) {
        Uniformity uniformity = get_uniformity(info, node->args[i], node->block);
        if (i < COUNT_OF(x)) x[i] = uniformity;
        common = meet_uniformities(common, uniformity);
        speculates &= uniformity.kind == UNIFORMITY_STRIDED;
    }
    if (common.kind != UNIFORMITY_VARYING) return common;
    if (speculates && is_comparison(node)) return uniform;
    bool may_be_strided =
        node->type == SCALAR_PTR || (scalar_is_integer(node->type) && get_scalar_size(node->type) >= 4);
    if (!may_be_strided || node->op > OP_OFFSET) return varying;
    Uniformity result = infer_arithmetic(info, node, x);
    if (speculates && result.kind == UNIFORMITY_LIKELY_STRIDED &&
        (node->op == OP_CONVERT || !x[0].stride || !x[1].stride))
        result.kind = UNIFORMITY_STRIDED;
    return result;
}

/* ---- Control flow ---- */

static bool append_entry(UniformityInfo *info, Block *block, bool is_loop_end) {
    if (info->schedule_length == MAX_SCHEDULE_LENGTH) return false;
    (is_loop_end ? info->loop_end_positions : info->block_positions)[block->id] = info->schedule_length;
    info->schedule[info->schedule_length++] = (ScheduleEntry){block, is_loop_end};
    return true;
}

/* Reverse postorder, but with each loop's blocks contiguous. False if the schedule is full. */
static bool schedule_blocks(UniformityInfo *info, const Loop *loop) {
    EACH (block, info->function->blocks) {
        const Loop *inner = info->loops[block->id];
        if (inner == loop && !append_entry(info, block, false)) return false;
        if (!inner || inner->header != block || inner->parent != loop) continue;
        if (!schedule_blocks(info, inner) || !append_entry(info, block, true)) return false;
    }
    return true;
}

/* Returns whether `*flag` changed. */
static bool set_flag_if(bool *flag, bool value) {
    bool changed = value && !*flag;
    *flag |= value;
    return changed;
}

/* Records that the group continues at the first of `positions` and leaves the others pending. `active_position` is
 * known to have an active lane, unless it is NO_POSITION. Returns whether anything changed. */
static bool propagate_pending(UniformityInfo *info, PositionSet positions, int active_position) {
    int next = get_first_position(positions);
    if (next == NO_POSITION) return false;
    ScheduleEntry *entry = &info->schedule[next];
    PositionSet before = entry->pending;
    entry->pending |= positions & ~get_position_bit(next);
    return set_flag_if(&entry->may_have_empty_mask, next != active_position) | (entry->pending != before);
}

static bool propagate_edge(UniformityInfo *info, const ScheduleEntry *entry, const Block *target, PositionSet taken) {
    int target_position = get_edge_position(info, entry->block, target),
        next = get_first_position(entry->pending | taken);
    bool changed =
        propagate_pending(info, entry->pending | taken, entry->has_divergent_branch ? NO_POSITION : target_position);
    changed |= set_flag_if(&info->schedule[target_position].is_divergent_join,
                           entry->pending & get_position_bit(target_position));
    for (const Loop *loop = info->loops[entry->block->id]; loop && !loop_contains(info->loops, loop, target);
         loop = loop->parent)
        changed |= set_flag_if(&info->schedule[info->block_positions[loop->header->id]].has_divergent_exit,
                               next <= info->loop_end_positions[loop->header->id]);
    return changed;
}

static bool propagate_entry(UniformityInfo *info, ScheduleEntry *entry) {
    Block *block = entry->block;
    bool changed = (entry->may_have_empty_mask || (!entry->is_loop_end && !block->successors[0])) &&
                   propagate_pending(info, entry->pending, NO_POSITION);
    if (entry->is_loop_end) {
        ScheduleEntry *header = &info->schedule[info->block_positions[block->id]];
        changed |= (entry->pending & ~header->pending) != 0;
        header->pending |= entry->pending;
        return changed;
    }
    EACH_NODE (node, block) {
        Uniformity old = info->nodes[node->id],
                   new = info->nodes[node->id] = meet_uniformities(old, infer_node(info, node));
        changed |= old.kind != new.kind;
    }
    entry->has_divergent_branch = block->successors[1] && !is_uniform(info->nodes[block->last->id]);
    PositionSet branch_targets = 0;
    for (int i = 0; entry->has_divergent_branch && i < 2; i++)
        branch_targets |= get_position_bit(get_edge_position(info, block, block->successors[i]));
    for (int i = 0; i < 2 && block->successors[i]; i++)
        changed |=
            propagate_edge(info, entry, block->successors[i],
                           branch_targets | get_position_bit(get_edge_position(info, block, block->successors[i])));
    return changed;
}

/* Whether every path from `block` reaches `goal` within one iteration of the innermost loop of `goal`. */
static bool always_reaches(const UniformityInfo *info, const Block *block, const Block *goal, PositionSet *visited) {
    const Loop *loop = info->loops[goal->id];
    for (int i = 0; i < 2 && block->successors[i]; i++) {
        const Block *target = block->successors[i];
        if (target == goal) continue;
        if (loop && (target == loop->header || !loop_contains(info->loops, loop, target))) return false;
        if (*visited & get_position_bit(info->block_positions[target->id])) continue;
        *visited |= get_position_bit(info->block_positions[target->id]);
        if (!always_reaches(info, target, goal, visited)) return false;
    }
    return block->successors[0];
}

static void find_equivalent_dominator(const UniformityInfo *info, ScheduleEntry *entry) {
    if (!entry->is_divergent_join || is_loop_header(entry->block) != entry->is_loop_end) return;
    Block *dominator = entry->is_loop_end ? NULL : entry->block->immediate_dominator;
    EACH (latch, entry->block->predecessors) {
        if (!entry->is_loop_end || latch->id < entry->block->id) continue;
        for (dominator = dominator ? dominator : latch; !block_dominates(dominator, latch);)
            dominator = dominator->immediate_dominator;
    }
    while (dominator && info->loops[dominator->id] != info->loops[entry->block->id])
        dominator = dominator->immediate_dominator;
    if (dominator && always_reaches(info, dominator, entry->block, &(PositionSet){0}))
        entry->equivalent_dominator = dominator;
}

/* A block that returns is in no loop, so it affects only later positions. */
static void find_convergent_entries(UniformityInfo *info) {
    bool has_divergent_return = false;
    for (ScheduleEntry *entry = info->schedule; entry < info->schedule + info->schedule_length; entry++) {
        entry->is_convergent = !entry->pending && !has_divergent_return;
        has_divergent_return |= entry->pending && !entry->block->successors[0];
    }
}

UniformityInfo *analyse_uniformity(PassContext *p, Function *function, int axis) {
    return analyse_speculative_uniformity(p, function, axis, NULL);
}

UniformityInfo *analyse_speculative_uniformity(PassContext *p, Function *function, int axis,
                                               const bool *is_speculable) {
    int count = function->blocks.count;
    if (count > MAX_SCHEDULE_LENGTH) return NULL;
    EACH (block, function->blocks)
        EACH (predecessor, block->predecessors)
            if (predecessor->id >= block->id && !block_dominates(block, predecessor)) return NULL;
    UniformityInfo *info = NEW(p->arena, UniformityInfo);
    info->function = function;
    info->axis = axis;
    info->is_speculable = is_speculable;
    info->access_info = &p->access_info;
    info->loops = find_loops(p->arena, function);
    info->block_positions = NEW_ARRAY(p->arena, int, count);
    info->loop_end_positions = NEW_ARRAY(p->arena, int, count);
    info->nodes = NEW_ARRAY(p->arena, Uniformity, function->node_count);
    if (!schedule_blocks(info, NULL)) return NULL;
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < info->schedule_length; i++) changed |= propagate_entry(info, &info->schedule[i]);
    }
    for (int i = 0; i < info->schedule_length; i++) find_equivalent_dominator(info, &info->schedule[i]);
    find_convergent_entries(info);
    return info;
}
