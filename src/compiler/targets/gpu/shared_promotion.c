#include "compiler/targets/gpu/shared_promotion.h"

#include "compiler/analysis/access_conflicts.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/logical_blocks.h"

enum { MAX_BYTES_PER_LANE = 256 };

/* How the lane that holds the element follows from the lane that accesses it, and a constant operand. */
typedef enum LanePattern { LANE_ROTATE, LANE_BROADCAST, LANE_XOR, LANE_PATTERN_COUNT } LanePattern;

typedef struct WarpAccess {
    int variable_index; /* -1 if no lane runs the access. */
    LanePattern pattern;
    int operand;
} WarpAccess;

static bool is_own_lane(WarpAccess access) { return access.pattern == LANE_ROTATE && !access.operand; }

static bool match_pattern(const ThreadValues *values, const Node *access, int warp, WarpAccess *match) {
    int size = get_scalar_size(get_accessed_type(access));
    match->variable_index = -1;
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        int thread = warp * LANE_COUNT + lane;
        if (!may_thread_run(values, access->block, thread)) continue;
        int64_t offset;
        if (!get_thread_offset(values, access->args[0], thread, &offset)) return false;
        if (offset < 0 || offset >= (int64_t)MAX_BYTES_PER_LANE * LANE_COUNT || offset % size) return false;
        int element = (int)offset / size, owner = element % LANE_COUNT;
        int operands[] = {(owner + LANE_COUNT - lane) % LANE_COUNT, owner, owner ^ lane};
        WarpAccess current = {element / LANE_COUNT, match->pattern, operands[match->pattern]};
        if (match->variable_index >= 0 &&
            (current.variable_index != match->variable_index || current.operand != match->operand))
            return false;
        *match = current;
    }
    return true;
}

static bool analyse_warp_access(const ThreadValues *values, const Node *access, int warp, WarpAccess *out_access) {
    for (LanePattern pattern = 0; pattern < LANE_PATTERN_COUNT; pattern++) {
        *out_access = (WarpAccess){.pattern = pattern};
        if (match_pattern(values, access, warp, out_access)) return access->op == OP_LOAD || is_own_lane(*out_access);
    }
    return false;
}

static bool add_promoted_access(PromotedArray *array, AccessSet *phase_accesses, const Node *access) {
    ScalarType type = get_accessed_type(access);
    if (get_scalar_size(type) < 4 || type == SCALAR_PTR || (array->type && type != array->type)) return false;
    array->type = type;
    for (int warp = 0; warp < phase_accesses->values->thread_count / LANE_COUNT; warp++) {
        WarpAccess match;
        if (!analyse_warp_access(phase_accesses->values, access, warp, &match)) return false;
        if (match.variable_index >= array->variable_count) array->variable_count = match.variable_index + 1;
    }
    return !add_access(phase_accesses, access);
}

PromotedArray *plan_promotion(PassContext *p, const BarrierPhases *phases, const ThreadValues *values,
                              const Node *base) {
    PromotedArray *array = NEW(p->arena, PromotedArray);
    EACH (phase, *phases) {
        AccessSet accesses = {values};
        EACH (block, phase.blocks)
            EACH_NODE (node, block)
                for (int i = 0; i < node->arg_count && node->op != OP_OFFSET; i++) {
                    if (get_base_address(node->args[i]) != base) continue;
                    bool is_plain_access = i == 0 && (node->op == OP_LOAD || node->op == OP_STORE);
                    if (!is_plain_access || !add_promoted_access(array, &accesses, node)) return NULL;
                }
    }
    return array;
}

void declare_promoted_array(Builder *b, PromotedArray *array) {
    size_t size = (size_t)get_scalar_size(array->type);
    array->variables = NEW_ARRAY(b->arena, Node *, array->variable_count);
    for (int i = 0; i < array->variable_count; i++) {
        array->variables[i] = build_local(b, size, size);
        build_store(b, array->variables[i], build_constant(b, array->type, 0));
    }
}

void promote_access(Builder *shuffles, const PromotedArray *array, const ThreadValues *values, const Node *access,
                    int warp, Node *copy) {
    WarpAccess match;
    analyse_warp_access(values, access, warp, &match);
    if (match.variable_index < 0) return; /* The copy is unreachable. */
    copy->args[0] = array->variables[match.variable_index];
    if (is_own_lane(match)) return;
    Node *operand = build_i32(shuffles, match.operand);
    if (match.pattern == LANE_ROTATE)
        operand = build_multiply_add(shuffles, get_special_register(shuffles, SPECIAL_THREAD_INDEX), 1, operand);
    node_replace(copy,
                 build_warp_shuffle(shuffles, match.pattern == LANE_XOR ? INTRINSIC_SHUFFLE_XOR : INTRINSIC_SHUFFLE,
                                    build_load(shuffles, array->type, copy->args[0]), operand));
}
