#include "compiler/targets/cpu/speculation.h"

#include "compiler/analysis/counted_loop.h"
#include "compiler/analysis/dependents.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

/* A quotient by less than MIN_PERIOD changes within too many groups. A loop that has at most MAX_SHORT_TRIP_COUNT
 * iterations, or a step of at least MIN_PERIOD, crosses a threshold in few groups. */
enum { MIN_PERIOD_BITS = 5, MIN_PERIOD = 1 << MIN_PERIOD_BITS, MAX_SHORT_TRIP_COUNT = 32 };

const RaiseSite restart_site = {.exception_name = "Restart", .text = "", .optional = true};

/* ---- Side effects ---- */

static bool may_read_shared_array(const Function *function, const Node *array) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; get_node_effects(node) & READS && i < node->arg_count; i++) {
                if (node->args[i]->type != SCALAR_PTR) continue;
                const Node *base = get_base_address(node->args[i]);
                if (base == array || (base->block && base->op != OP_LOCAL)) return true;
            }
    return false;
}

static bool is_replayable(const PassContext *p, const Function *function, const Node *node) {
    if (!(get_node_effects(node) & ~READS) || node == node->block->last) return true;
    /* Where a check is restartable, it restarts instead of raising. */
    if (is_check(node) || is_intrinsic(node, INTRINSIC_IS_INTERRUPTED)) return true;
    if (node->op != OP_STORE) return false;
    const Node *base = get_base_address(node->args[0]);
    if (is_shared_base(base)) return !may_read_shared_array(function, base);
    return base->op == OP_LOCAL ||
           (base->op == OP_PARAMETER && p->access_info.noalias[base->id] && !p->access_info.read[base->id]);
}

/* By block id: whether a path of at least one edge leads from the block to `target`. */
static bool *find_blocks_reaching(Arena *arena, const Function *function, Block *target) {
    bool *reaches_target = NEW_ARRAY(arena, bool, function->blocks.count);
    LIST(Block *) worklist = {0};
    PUSH(arena, worklist, target);
    while (worklist.count) {
        const Block *block = worklist.items[--worklist.count];
        EACH (predecessor, block->predecessors) {
            if (!reaches_target[predecessor->id]) PUSH(arena, worklist, predecessor);
            reaches_target[predecessor->id] = true;
        }
    }
    return reaches_target;
}

static const Node *find_first_effect(const PassContext *p, const Function *function, const Block *block) {
    EACH_NODE (node, block)
        if (!is_replayable(p, function, node)) return node;
    return NULL;
}

/* A group runs both arms of a divergent branch, in either order. So it is not enough that no effect leads to the node:
 * the node must lead to every effect, and share no loop with one. */
static bool *find_restartable_nodes(PassContext *p, const Function *function) {
    bool *is_restartable = NEW_ARRAY(p->arena, bool, function->node_count);
    bool *may_follow_effect = NEW_ARRAY(p->arena, bool, function->blocks.count);
    const Node **first_effects = NEW_ARRAY(p->arena, const Node *, function->blocks.count);
    Loop **loops = find_loops(p->arena, function);
    EACH (block, function->blocks) {
        if (!(first_effects[block->id] = find_first_effect(p, function, block))) continue;
        const bool *reaches_effect = find_blocks_reaching(p->arena, function, block);
        const Loop *outermost = loops[block->id];
        while (outermost && outermost->parent) outermost = outermost->parent;
        EACH (other, function->blocks)
            may_follow_effect[other->id] |=
                (other != block && !reaches_effect[other->id]) || (outermost && loop_contains(loops, outermost, other));
    }
    EACH (block, function->blocks)
        for (const Node *node = block->first; node && !may_follow_effect[block->id]; node = node->next) {
            is_restartable[node->id] = true;
            if (node == first_effects[block->id]) break;
        }
    return is_restartable;
}

/* ---- Predictability ---- */

static bool is_short_or_sparse(const CountedLoop *loop) {
    if (!node_is_constant(loop->step) || get_integer_value(loop->step) >= MIN_PERIOD) return true;
    return node_is_constant(loop->start) && node_is_constant(loop->stop) &&
           get_integer_value(loop->stop) - get_integer_value(loop->start) <= MAX_SHORT_TRIP_COUNT;
}

static bool *find_sweeping_nodes(Arena *arena, const Function *function) {
    bool *is_sweeping = NEW_ARRAY(arena, bool, function->node_count);
    bool *is_exempt = NEW_ARRAY(arena, bool, function->blocks.count);
    CountedLoops loops = find_counted_loops(arena, function, find_loops(arena, function));
    EACH (loop, loops) is_exempt[loop.header->id] = is_short_or_sparse(&loop);
    EACH (block, function->blocks)
        for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
            is_sweeping[phi->id] = is_loop_header(block) && !is_exempt[block->id];
    mark_dependents(function->blocks.items, function->blocks.count, is_sweeping);
    return is_sweeping;
}

/* Each of these operations is monotonic, or is a linear function minus a multiple of a monotonic one. So its values in
 * the first and last lanes show whether it is linear in between. */
static bool is_usually_linear(const Node *node, bool is_sweeping) {
    if (!is_arithmetic(node) || !scalar_is_integer(node->args[0]->type)) return false;
    const Node *operand = node->args[node->arg_count - 1];
    Int128 constant = node_is_constant(operand) ? get_integer_value(operand) : -1;
    switch (node->op) {
    case OP_CONVERT:
    case OP_WRAP:
    case OP_STEP: return true;
    case OP_MIN:
    case OP_MAX: return !is_sweeping;
    case OP_SHR: return !is_sweeping && constant >= MIN_PERIOD_BITS;
    case OP_AND: return !is_sweeping && constant >= MIN_PERIOD - 1 && !(constant & (constant + 1));
    default:
        if (is_division(node)) return !is_sweeping && (!node_is_constant(operand) || constant >= MIN_PERIOD);
        return is_comparison(node) && !is_sweeping;
    }
}

SpeculationInfo analyse_speculation(PassContext *p, Function *function) {
    SpeculationInfo info = {find_restartable_nodes(p, function), find_sweeping_nodes(p->arena, function),
                            NEW_ARRAY(p->arena, bool, function->node_count)};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            info.is_speculable[node->id] =
                info.is_restartable[node->id] && is_usually_linear(node, info.is_sweeping[node->id]);
    return info;
}
