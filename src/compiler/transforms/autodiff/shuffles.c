#include "compiler/transforms/autodiff/shuffles.h"

#include "compiler/transforms/autodiff/convergence.h"
#include "compiler/transforms/autodiff/primal_values.h"
#include "compiler/transforms/autodiff/variables.h"

enum { LAST_LANE = 31 };

typedef struct ShuffleGroup { /* Its nodes are all u32. */
    Builder *b;
    Node *mask, *lane;
    Node *present_lanes; /* Those of `mask` that exist and have not returned. Only they have an adjoint. */
} ShuffleGroup;

static Node *build_u32(Builder *b, uint32_t value) { return build_constant(b, SCALAR_U32, value); }

static Node *build_shuffle(const ShuffleGroup *group, IntrinsicId id, Node *value, Node *operand) {
    ScalarType bits_type = get_integer_scalar(get_scalar_size(value->type), false);
    Node *bits = build_bitcast(group->b, bits_type, value);
    return build_bitcast(group->b, value->type,
                         build_intrinsic(group->b, id, bits_type, NODES(group->mask, bits, operand)));
}

static Node *is_lane_present(const ShuffleGroup *group, Node *lane) {
    Node *shifted = build_binary(group->b, OP_SHR, group->present_lanes, lane);
    return build_convert(group->b, SCALAR_BOOL, build_binary(group->b, OP_AND, shifted, build_u32(group->b, 1)));
}

static Node *build_value_or_zero(Builder *b, Node *condition, Node *value) {
    return build_select(b, condition, value, build_real(b, value->type, 0));
}

/* It may be outside the warp, and the lane then reads its own value. */
static Node *build_source_lane(const ShuffleGroup *group, IntrinsicId id, Node *operand) {
    if (id == INTRINSIC_SHUFFLE) return operand;
    Op op = id == INTRINSIC_SHUFFLE_UP ? OP_SUB : id == INTRINSIC_SHUFFLE_DOWN ? OP_ADD : OP_XOR;
    return build_binary(group->b, op, group->lane, operand);
}

static Node *is_outside_warp(Builder *b, Node *lane) { return build_binary(b, OP_LT, build_u32(b, LAST_LANE), lane); }

/* With one distance for all lanes, the opposite shuffle finds the one other lane that read this lane's value. */
static Node *build_inverse_shuffle(const ShuffleGroup *group, IntrinsicId id, Node *adjoint, Node *distance) {
    Builder *b = group->b;
    IntrinsicId inverse = id == INTRINSIC_SHUFFLE_UP     ? INTRINSIC_SHUFFLE_DOWN
                          : id == INTRINSIC_SHUFFLE_DOWN ? INTRINSIC_SHUFFLE_UP
                                                         : id;
    Node *received = build_shuffle(group, inverse, adjoint, distance);
    received = build_value_or_zero(b, is_lane_present(group, build_source_lane(group, inverse, distance)), received);
    if (id == INTRINSIC_SHUFFLE_XOR) return received;
    Node *reads_itself = is_outside_warp(b, build_source_lane(group, id, distance));
    return build_binary(b, OP_ADD, received, build_value_or_zero(b, reads_itself, adjoint));
}

/* Visits every lane, so it serves any shuffle. */
static Node *build_sum_over_readers(const ShuffleGroup *group, Node *adjoint, Node *source) {
    Builder *b = group->b;
    Node *zero = build_real(b, adjoint->type, 0), *sum = create_variable(b->arena, zero);
    source = build_select(b, is_outside_warp(b, source), group->lane, source);
    write_variable(b, sum, zero);
    LoopNest loops = build_loops(b, NODES(build_int(b, LAST_LANE + 1)));
    Node *reader = build_convert(b, SCALAR_U32, loops.indices[0]);
    Node *is_source = build_binary(b, OP_EQ, build_shuffle(group, INTRINSIC_SHUFFLE, source, reader), group->lane);
    Node *received = build_shuffle(group, INTRINSIC_SHUFFLE, adjoint, reader);
    received = build_value_or_zero(b, build_binary(b, OP_AND, is_source, is_lane_present(group, reader)), received);
    write_variable(b, sum, build_binary(b, OP_ADD, read_variable(b, sum), received));
    build_end_loops(b, &loops);
    return read_variable(b, sum);
}

static Node *build_broadcast_adjoint(const ShuffleGroup *group, Node *adjoint, Node *source) {
    Builder *b = group->b;
    IfBlocks blocks = build_if(b, build_binary(b, OP_EQ, group->present_lanes, build_u32(b, UINT32_MAX)));
    Node *sum = adjoint;
    for (uint32_t distance = 1; distance <= LAST_LANE; distance *= 2)
        sum = build_binary(b, OP_ADD, sum, build_shuffle(group, INTRINSIC_SHUFFLE_XOR, sum, build_u32(b, distance)));
    sum = build_value_or_zero(b, build_binary(b, OP_EQ, group->lane, source), sum);
    build_else(b, &blocks);
    Node *partial_sum = build_sum_over_readers(group, adjoint, source);
    build_end_if(b, &blocks);
    return build_if_result(b, sum, partial_sum);
}

Node *build_shuffle_adjoint(ReverseSweep *sweep, Node *shuffle, Node *adjoint) {
    Builder *b = &sweep->b;
    IntrinsicId id = shuffle->intrinsic->id;
    Node *operand = build_binary(b, OP_AND, get_primal(sweep, shuffle->args[SHUFFLE_LANE]), build_u32(b, LAST_LANE));
    ShuffleGroup group = {b, get_primal(sweep, shuffle->args[SHUFFLE_MASK])};
    group.lane = build_convert(b, SCALAR_U32, get_special_register(b, SPECIAL_LANE));
    group.present_lanes = build_intrinsic(b, INTRINSIC_BALLOT, SCALAR_U32, NODES(group.mask, build_u32(b, 1)));
    if (get_variance(sweep->d, shuffle->args[SHUFFLE_LANE]))
        return build_sum_over_readers(&group, adjoint, build_source_lane(&group, id, operand));
    return id == INTRINSIC_SHUFFLE ? build_broadcast_adjoint(&group, adjoint, operand)
                                   : build_inverse_shuffle(&group, id, adjoint, operand);
}
