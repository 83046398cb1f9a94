/* Barriers, warp shuffles and votes, and memory fences. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

static Value make_int32_value(Builder *b, Node *bits) { return value_from_node(b, build_convert(b, SCALAR_I32, bits)); }

static Node *convert_mask(Builder *b, Value mask) {
    mask = unwrap_value(b, mask);
    if (mask.type->kind != TYPE_INTEGER)
        throw_type_error(b, "Mask type must be an integer. Got %s", describe_value(b, mask));
    return build_convert(b, SCALAR_U32, mask.components[0]);
}

static Node *convert_predicate(Builder *b, Value predicate) {
    predicate = unwrap_value(b, predicate);
    if (!type_is_integral(predicate.type))
        throw_type_error(b, "Predicate must be an integer or boolean. Got %s", describe_value(b, predicate));
    return build_convert(b, SCALAR_U32, convert_to_bool(b, predicate));
}

/* ---- Barriers ---- */

static Value lower_barrier(Builder *b, const BuiltinCall *call) {
    (void)call;
    build_intrinsic(b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
    return NONE_VALUE;
}

static Value lower_barrier_vote(Builder *b, const BuiltinCall *call) {
    return make_int32_value(
        b, build_intrinsic(b, call->builtin->intrinsic, SCALAR_U32, NODES(convert_predicate(b, call->args[0]))));
}

static Value lower_warp_barrier(Builder *b, const BuiltinCall *call) {
    Node *mask = call->args[0].type ? convert_mask(b, call->args[0]) : build_constant(b, SCALAR_U32, UINT32_MAX);
    build_intrinsic(b, INTRINSIC_WARP_BARRIER, SCALAR_VOID, NODES(mask));
    return NONE_VALUE;
}

/* A call of this_grid() alone makes the launch cooperative. */
static Value lower_this_grid(Builder *b, const BuiltinCall *call) {
    build_intrinsic(b, call->builtin->intrinsic, SCALAR_VOID, 0, NULL);
    return make_struct(b, "GridGroup", 0, NULL);
}

static Value lower_grid_barrier(Builder *b, const BuiltinCall *call) {
    if (!type_is_struct(call->args[0].type, "GridGroup")) return NO_VALUE;
    build_intrinsic(b, INTRINSIC_GRID_BARRIER, SCALAR_VOID, 0, NULL);
    return make_zero(b, type_int32);
}

/* ---- Warps ---- */

/* The bits of `component` as a u32 or a u64. unpack_word is the inverse. */
static Node *pack_word(Builder *b, Node *component) {
    ScalarType bits = get_integer_scalar(get_scalar_size(component->type), false);
    if (scalar_is_float(component->type)) component = build_bitcast(b, bits, component);
    return build_convert(b, bits == SCALAR_U64 ? SCALAR_U64 : SCALAR_U32, component);
}

static Node *unpack_word(Builder *b, ScalarType scalar_type, Node *bits) {
    if (!scalar_is_float(scalar_type)) return build_convert(b, scalar_type, bits);
    return build_bitcast(b, scalar_type,
                         build_convert(b, get_integer_scalar(get_scalar_size(scalar_type), false), bits));
}

static Value lower_shuffle(Builder *b, const BuiltinCall *call) {
    Value value = call->args[1], lane = call->args[2];
    if (!type_is_number(get_nominal_type(value.type)) || !type_is_integral(get_nominal_type(lane.type)))
        return NO_VALUE;
    Node *mask = convert_mask(b, call->args[0]), *source_lane = build_convert(b, SCALAR_U32, lane.components[0]),
         *components[3];
    for (int i = 0; i < value.type->component_count; i++) {
        Node *bits = pack_word(b, value.components[i]);
        bits = build_intrinsic(b, call->builtin->intrinsic, bits->type, NODES(mask, bits, source_lane));
        components[i] = unpack_word(b, value.components[i]->type, bits);
    }
    return value_new(b, value.type, value.type->component_count, components);
}

static Value lower_vote(Builder *b, const BuiltinCall *call) {
    IntrinsicId id = call->builtin->intrinsic;
    Node *mask = convert_mask(b, call->args[0]),
         *result = build_intrinsic(b, id, SCALAR_U32, NODES(mask, convert_predicate(b, call->args[1])));
    return value_from_node(b, build_convert(b, id == INTRINSIC_BALLOT ? SCALAR_I32 : SCALAR_BOOL, result));
}

static Value lower_match(Builder *b, const BuiltinCall *call) {
    if (!type_is_real(call->args[1].type)) return NO_VALUE;
    IntrinsicId id = call->builtin->intrinsic;
    Node *mask = convert_mask(b, call->args[0]);
    Node *lane_mask = build_intrinsic(b, id, SCALAR_U32, NODES(mask, pack_word(b, call->args[1].components[0])));
    if (id == INTRINSIC_MATCH_ANY) return make_int32_value(b, lane_mask);
    return make_tuple(
        b, VALUES(make_int32_value(b, lane_mask), value_from_node(b, build_convert(b, SCALAR_BOOL, lane_mask))));
}

static Value lower_active_mask(Builder *b, const BuiltinCall *call) {
    (void)call;
    return value_from_node(b, build_intrinsic(b, INTRINSIC_ACTIVE_MASK, SCALAR_U32, 0, NULL));
}

static Value lower_lanemask_lt(Builder *b, const BuiltinCall *call) {
    (void)call;
    Node *one = build_constant(b, SCALAR_U32, 1),
         *lane = build_convert(b, SCALAR_U32, get_special_register(b, SPECIAL_LANE));
    return value_from_node(b, build_binary(b, OP_SUB, build_binary(b, OP_SHL, one, lane), one));
}

/* ---- Fences and pauses ---- */

static Value lower_effect(Builder *b, const BuiltinCall *call) {
    build_intrinsic(b, call->builtin->intrinsic, SCALAR_VOID, 0, NULL);
    return NONE_VALUE;
}

static Value lower_sleep(Builder *b, const BuiltinCall *call) {
    if (!type_is_real(call->args[0].type)) return NO_VALUE;
    build_intrinsic(b, INTRINSIC_SLEEP, SCALAR_VOID, NODES(convert_to_scalar(b, call->args[0], type_uint32)));
    return NONE_VALUE;
}

const Builtin synchronisation_builtins[] = {
    {"cuda.syncthreads", "", lower_barrier, .doc = "Waits for every thread of the block that has not returned."},
    {"cuda.syncthreads_count", "predicate", lower_barrier_vote, .intrinsic = INTRINSIC_BARRIER_COUNT,
     .doc = "A barrier that returns how many of the block's threads gave a true predicate."},
    {"cuda.syncthreads_and", "predicate", lower_barrier_vote, .intrinsic = INTRINSIC_BARRIER_AND,
     .doc = "A barrier that returns 1 if all of the block's threads gave a true predicate, and otherwise 0."},
    {"cuda.syncthreads_or", "predicate", lower_barrier_vote, .intrinsic = INTRINSIC_BARRIER_OR,
     .doc = "A barrier that returns 1 if any of the block's threads gave a true predicate, and otherwise 0."},
    {"cuda.syncwarp", "mask=", lower_warp_barrier, .doc = "Waits for the lanes in the mask: by default, all."},
    {"cuda.cg.this_grid", "", lower_this_grid, .intrinsic = INTRINSIC_THIS_GRID,
     .doc = "The whole grid, whose sync() waits for all its threads. The kernel's launches become cooperative."},
    {".sync()", "group", lower_grid_barrier},

    {"cuda.shfl_sync", "mask, value, src_lane", lower_shuffle, .intrinsic = INTRINSIC_SHUFFLE,
     .doc = "The value of the given lane."},
    {"cuda.shfl_up_sync", "mask, value, delta", lower_shuffle, .intrinsic = INTRINSIC_SHUFFLE_UP,
     .doc = "The value of the lane that is `delta` lower, or the thread's own if there is none."},
    {"cuda.shfl_down_sync", "mask, value, delta", lower_shuffle, .intrinsic = INTRINSIC_SHUFFLE_DOWN,
     .doc = "The value of the lane that is `delta` higher, or the thread's own if there is none."},
    {"cuda.shfl_xor_sync", "mask, value, lane_mask", lower_shuffle, .intrinsic = INTRINSIC_SHUFFLE_XOR,
     .doc = "The value of lane `laneid ^ lane_mask`."},
    {"cuda.all_sync", "mask, predicate", lower_vote, .intrinsic = INTRINSIC_VOTE_ALL,
     .doc = "Whether the predicate is true in all the lanes of the mask."},
    {"cuda.any_sync", "mask, predicate", lower_vote, .intrinsic = INTRINSIC_VOTE_ANY,
     .doc = "Whether the predicate is true in any lane of the mask."},
    {"cuda.eq_sync", "mask, predicate", lower_vote, .intrinsic = INTRINSIC_VOTE_EQUAL,
     .doc = "Whether the predicate is the same in all the lanes of the mask."},
    {"cuda.ballot_sync", "mask, predicate", lower_vote, .intrinsic = INTRINSIC_BALLOT,
     .doc = "The lanes of the mask in which the predicate is true, a bit for each."},
    {"cuda.match_any_sync", "mask, value", lower_match, .intrinsic = INTRINSIC_MATCH_ANY,
     .doc = "The lanes of the mask that have the same value as this one."},
    {"cuda.match_all_sync", "mask, value", lower_match, .intrinsic = INTRINSIC_MATCH_ALL,
     .doc = "(mask, True) if all the lanes of the mask have the same value, and otherwise (0, False)."},
    {"cuda.activemask", "", lower_active_mask, .doc = "The lanes that are running this call together."},
    {"cuda.lanemask_lt", "", lower_lanemask_lt, .doc = "A mask of the lanes below this one."},

    {"cuda.threadfence_block", "", lower_effect, .intrinsic = INTRINSIC_FENCE_BLOCK,
     .doc = "The block sees this thread's earlier writes before its later ones."},
    {"cuda.threadfence", "", lower_effect, .intrinsic = INTRINSIC_FENCE_DEVICE,
     .doc = "The device sees this thread's earlier writes before its later ones."},
    {"cuda.threadfence_system", "", lower_effect, .intrinsic = INTRINSIC_FENCE_SYSTEM,
     .doc = "The host and every device see this thread's earlier writes before its later ones."},
    {"cuda.nanosleep", "ns", lower_sleep, .doc = "Pauses the thread for about that many nanoseconds, up to a million."},
    {"breakpoint", "", lower_effect, .intrinsic = INTRINSIC_BREAKPOINT},
    {0},
};
