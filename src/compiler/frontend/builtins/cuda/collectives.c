/* cuda.warp and cuda.block: reductions and scans over the values that threads hold.
 *
 * A warp combines by shuffles, and a block combines its warps' results through shared memory. Operands always keep the
 * order of their threads, so an operator need only be associative. A value may be of any type that holds no address. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

enum { WARP_SIZE = 32, MAX_WARPS = 32, SLOT_SIZE = 8 };
enum { BLOCK_WIDE = 1, ADDS = 2, ALL_PRESENT = 4 }; /* The flags in a row's `int_data`. */

typedef struct CollectiveGroup { /* Its nodes are all i32, except `mask`. */
    Builder *b;
    const Type *type;
    Value op; /* NO_VALUE for addition. */
    Node *thread_count, *thread_rank, *warp_index, *lane;
    Node *lane_count, *mask; /* Of this warp. The last warp of a block may be partial. */
} CollectiveGroup;

static Node *build_less(Builder *b, Node *x, Node *y) { return build_operation(b, OP_LT, SCALAR_BOOL, NODES(x, y)); }

/* Tuples are added item by item, unless their class defines __add__. */
static Value add_values(Builder *b, Value left, Value right) {
    bool has_method = type_is_class_instance(left.type) && try_attribute(b, left, "__add__").type;
    if (has_method || left.type->kind != TYPE_TUPLE) return CALL(b, "operator.add", left, right);
    Value *sums = list_members(b, left);
    for (int i = 0; i < left.type->member_count; i++) sums[i] = add_values(b, sums[i], get_member(right, i));
    return make_instance(b, left.type, sums);
}

static bool cannot_be_added(const Type *type) {
    return !type_is_tuple_or_dataclass(type) && !type_is_number(get_nominal_type(type)) && type->kind != TYPE_TIMEDELTA;
}

static CollectiveGroup make_group(Builder *b, const BuiltinCall *call, Value op) {
    Value value = call->args[0];
    CollectiveGroup group = {b, value.type, is_given(op) ? op : NO_VALUE, build_i32(b, 1)};
    if (!group.op.type) {
        if (type_contains(value.type, cannot_be_added))
            throw_type_error(b, "%s() cannot add values of %s", call->builtin->name, value.type->name);
        /* This sum is only typed. It must not run, because __add__ may raise. */
        IfBlocks unreachable = build_if(b, build_bool(b, false));
        group.type = add_values(b, value, value).type;
        build_end_if(b, &unreachable);
        if (!type_contains(value.type, type_is_exact_integer))
            group.type = replace_exact_integers(b->arena, group.type);
    }
    for (int component = 0; component < group.type->component_count; component++)
        if (group.type->component_types[component] == SCALAR_PTR ||
            group.type->component_types[component] == SCALAR_STATIC)
            throw_type_error(b, "%s() takes numbers and tuples of them, not %s", call->builtin->name, value.type->name);

    Node *thread_rank = build_i32(b, 0);
    for (int axis = 0; axis < 3; axis++) {
        Node *axis_offset =
            build_binary(b, OP_MUL, get_special_register(b, SPECIAL_THREAD_INDEX + axis), group.thread_count);
        thread_rank = build_binary(b, OP_ADD, thread_rank, axis_offset);
        group.thread_count =
            build_binary(b, OP_MUL, group.thread_count, get_special_register(b, SPECIAL_BLOCK_SIZE + axis));
    }
    group.thread_rank = thread_rank;
    group.warp_index = build_binary(b, OP_SHR, thread_rank, build_i32(b, 5));
    group.lane = build_binary(b, OP_AND, thread_rank, build_i32(b, WARP_SIZE - 1));
    Node *remaining = build_binary(b, OP_SUB, group.thread_count, build_binary(b, OP_SUB, thread_rank, group.lane));
    group.lane_count = build_binary(b, OP_MIN, remaining, build_i32(b, WARP_SIZE));
    Node *absent_count =
        build_convert(b, SCALAR_U32, build_binary(b, OP_SUB, build_i32(b, WARP_SIZE), group.lane_count));
    group.mask = build_binary(b, OP_SHR, build_constant(b, SCALAR_U32, UINT32_MAX), absent_count);
    return group;
}

static Value allocate_value(const CollectiveGroup *group) {
    return (Value){group->type, NEW_ARRAY(group->b->arena, Node *, group->type->component_count)};
}

static Value combine_values(const CollectiveGroup *group, Value left, Value right) {
    Builder *b = group->b;
    Value combined = group->op.type ? call_value(b, group->op, VALUES(left, right)) : add_values(b, left, right);
    return convert_value(b, combined, group->type);
}

/* The operator runs only if `condition` is true, because it may raise or fail to terminate on invalid operands. */
static Value combine_if(const CollectiveGroup *group, Node *condition, Value left, Value right, Value otherwise) {
    IfBlocks if_blocks = build_if(group->b, condition);
    Value combined = combine_values(group, left, right);
    build_end_if(group->b, &if_blocks);
    return merge_if_values(group->b, combined, otherwise);
}

static Value shuffle_value(const CollectiveGroup *group, const char *name, Value value, int distance) {
    Builder *b = group->b;
    Value shuffled = allocate_value(group), mask = value_from_node(b, group->mask),
          delta = value_from_node(b, build_i32(b, distance));
    for (int component = 0; component < group->type->component_count; component++)
        shuffled.components[component] =
            call_builtin(b, name, VALUES(mask, value_from_node(b, value.components[component]), delta)).components[0];
    return shuffled;
}

/* In each segment of `size` lanes, the first lane gets the reduction of the first `count` lanes. */
static Value reduce_segments(const CollectiveGroup *group, Value value, Node *count, int size) {
    Builder *b = group->b;
    Node *segment_lane = build_binary(b, OP_AND, group->lane, build_i32(b, size - 1));
    for (int distance = 1; distance < size; distance *= 2) {
        Node *has_partner = build_less(b, build_binary(b, OP_ADD, segment_lane, build_i32(b, distance)), count);
        value =
            combine_if(group, has_partner, value, shuffle_value(group, "cuda.shfl_down_sync", value, distance), value);
    }
    return value;
}

static Value scan_warp(const CollectiveGroup *group, Value value) {
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        Node *has_partner = build_less(group->b, build_i32(group->b, distance - 1), group->lane);
        value =
            combine_if(group, has_partner, shuffle_value(group, "cuda.shfl_up_sync", value, distance), value, value);
    }
    return value;
}

/* A stored value has one slot for each component. */
static size_t get_stored_size(const CollectiveGroup *group) {
    return SLOT_SIZE * (size_t)(group->type->component_count + !group->type->component_count);
}

static void store_slots(const CollectiveGroup *group, Node *address, Value value) {
    for (int component = 0; component < group->type->component_count; component++)
        build_store(group->b, build_offset_by(group->b, address, SLOT_SIZE * (size_t)component),
                    value.components[component]);
}

static Value load_slots(const CollectiveGroup *group, Node *address) {
    Value value = allocate_value(group);
    for (int component = 0; component < group->type->component_count; component++)
        value.components[component] = build_load(group->b, group->type->component_types[component],
                                                 build_offset_by(group->b, address, SLOT_SIZE * (size_t)component));
    return value;
}

static Node *get_warp_slots(const CollectiveGroup *group, Node *totals, Node *warp_index) {
    return build_offset(group->b, totals, build_convert(group->b, SCALAR_I64, warp_index),
                        build_int(group->b, (int64_t)get_stored_size(group)));
}

/* ---- Threads that have returned ---- */

/* A collective includes the threads that reach it. Each combines with its neighbours, so they must be a prefix. */
static void raise_if_gap(Builder *b, Node *has_gap) {
    raise_if(b, has_gap, "RuntimeError",
             "a thread skips this collective operation, and a later thread does not. Only the last threads of a block "
             "or warp may skip one: let the others take part with a neutral value",
             0, NULL);
}

static Node *vote_in_block(Builder *b, const char *barrier, Node *predicate) {
    return call_builtin(b, barrier, VALUES(value_from_node(b, predicate))).components[0];
}

/* Counts the threads among the block's first `limit` that reach this call. This barrier also separates one use of the
 * warp totals from the next. */
static Node *count_present_threads(const CollectiveGroup *group, Node *limit) {
    return vote_in_block(group->b, "cuda.syncthreads_count", build_less(group->b, group->thread_rank, limit));
}

static Node *count_present_lanes(const CollectiveGroup *group, Node *limit) {
    Builder *b = group->b;
    Value is_counted = value_from_node(b, build_less(b, group->lane, limit));
    Value present = call_builtin(b, "cuda.ballot_sync", VALUES(value_from_node(b, group->mask), is_counted));
    Node *lane_mask = present.components[0];
    raise_if_gap(
        b, build_convert(b, SCALAR_BOOL,
                         build_binary(b, OP_AND, lane_mask, build_binary(b, OP_ADD, lane_mask, build_i32(b, 1)))));
    return call_builtin(b, "cuda.popc", 1, &present).components[0];
}

/* Whether this thread is among the first `limit` but not the first `present_count`: an earlier one is absent. */
static Node *follows_gap(const CollectiveGroup *group, Node *present_count, Node *limit) {
    Builder *b = group->b;
    return build_binary(b, OP_AND, build_binary(b, OP_LE, present_count, group->thread_rank),
                        build_less(b, group->thread_rank, limit));
}

/* ---- Collectives ---- */

/* Combines the totals of the first `warp_count` warps. A warp's total is `value` in its lane `source_lane`. If
 * `warp_count` is 0, the result is the first total. `has_gap` is from follows_gap, or NULL if every thread is known to
 * be present. */
static Value combine_warp_totals(const CollectiveGroup *group, Value value, Node *source_lane, Node *warp_count,
                                 Node *has_gap) {
    Builder *b = group->b;
    Data data = {"warp_totals", MAX_WARPS * get_stored_size(group), SLOT_SIZE};
    Node *totals = module_intern(b->module, OP_SHARED, SCALAR_PTR, (uintptr_t)arena_copy(b->arena, &data, sizeof data));
    IfBlocks if_blocks = build_if(b, build_operation(b, OP_EQ, SCALAR_BOOL, NODES(group->lane, source_lane)));
    store_slots(group, get_warp_slots(group, totals, group->warp_index), value);
    build_end_if(b, &if_blocks);
    if (has_gap)
        raise_if_gap(b, build_convert(b, SCALAR_BOOL, vote_in_block(b, "cuda.syncthreads_or", has_gap)));
    else
        call_builtin(b, "cuda.syncthreads", 0, NULL);

    Node *accumulator = build_local(b, get_stored_size(group), SLOT_SIZE);
    store_slots(group, accumulator, load_slots(group, totals));
    Node *iteration_count =
        build_binary(b, OP_MAX, build_binary(b, OP_SUB, warp_count, build_i32(b, 1)), build_i32(b, 0));
    LoopNest loops = build_loops(b, NODES(build_convert(b, SCALAR_I64, iteration_count)));
    Value next =
        load_slots(group, get_warp_slots(group, totals, build_binary(b, OP_ADD, loops.indices[0], build_int(b, 1))));
    store_slots(group, accumulator, combine_values(group, load_slots(group, accumulator), next));
    build_end_loops(b, &loops);
    Value result = load_slots(group, accumulator);
    if (!has_gap)
        call_builtin(b, "cuda.syncthreads", 0, NULL); /* The next execution of this call overwrites the totals. */
    return result;
}

static Value lower_reduce(Builder *b, const BuiltinCall *call) {
    bool is_block_wide = call->builtin->int_data & BLOCK_WIDE;
    CollectiveGroup group = make_group(b, call, call->builtin->int_data & ADDS ? NO_VALUE : call->args[1]);
    Value value = convert_value(b, call->args[0], group.type), count_argument = call->args[call->count - 1];
    Node *count = is_block_wide ? group.thread_count : group.lane_count;
    if (is_given(count_argument)) {
        if (!type_is_integral(count_argument.type))
            throw_type_error(b, "count must be an integer, not %s", count_argument.type->name);
        Node *requested = convert_to_scalar(b, count_argument, type_int64);
        raise_if(b, build_less(b, requested, build_int(b, 1)), "ValueError", "count must be at least 1, not {}",
                 NODES(requested));
        count = build_convert(b, SCALAR_I32, build_binary(b, OP_MIN, requested, build_convert(b, SCALAR_I64, count)));
    }
    if (!is_block_wide) {
        value = reduce_segments(&group, value, count_present_lanes(&group, count), WARP_SIZE);
        return shuffle_value(&group, "cuda.shfl_sync", value, 0);
    }
    Node *has_gap = NULL;
    if (!(call->builtin->int_data & ALL_PRESENT)) {
        Node *limit = count;
        count = count_present_threads(&group, limit);
        has_gap = build_binary(b, OP_OR, follows_gap(&group, count, limit), build_less(b, count, build_i32(b, 1)));
    }

    Node *remaining =
        build_binary(b, OP_SUB, count, build_binary(b, OP_MUL, group.warp_index, build_i32(b, WARP_SIZE)));
    value = reduce_segments(&group, value, build_binary(b, OP_MIN, remaining, group.lane_count), WARP_SIZE);
    Node *warp_count =
        build_binary(b, OP_SHR, build_binary(b, OP_ADD, count, build_i32(b, WARP_SIZE - 1)), build_i32(b, 5));
    return combine_warp_totals(&group, value, build_i32(b, 0), warp_count, has_gap);
}

static Value lower_reduce_segment(Builder *b, const BuiltinCall *call) {
    CollectiveGroup group = make_group(b, call, call->args[1]);
    int64_t size = require_integer(b, call->args[3], "the size of a team");
    if (size < 1 || size > WARP_SIZE || size & (size - 1))
        throw_value_error(b, "a team's size must divide that of a warp");
    Node *count = build_binary(b, OP_MIN, convert_to_scalar(b, call->args[2], type_int64), build_int(b, size));
    return reduce_segments(&group, call->args[0], build_convert(b, SCALAR_I32, count), (int)size);
}

static Value lower_scan(Builder *b, const BuiltinCall *call) {
    bool is_block_wide = call->builtin->int_data & BLOCK_WIDE;
    CollectiveGroup group = make_group(b, call, call->args[1]);
    Node *has_gap = is_block_wide
                        ? follows_gap(&group, count_present_threads(&group, group.thread_count), group.thread_count)
                        : NULL;
    if (!is_block_wide) count_present_lanes(&group, group.lane_count);
    Value scanned = scan_warp(&group, convert_value(b, call->args[0], group.type));
    Node *follows_first_warp = build_less(b, build_i32(b, 0), group.warp_index),
         *follows_first_lane = build_less(b, build_i32(b, 0), group.lane);
    Value warp_prefix = NO_VALUE;
    if (is_block_wide)
        warp_prefix = combine_warp_totals(&group, scanned, build_binary(b, OP_SUB, group.lane_count, build_i32(b, 1)),
                                          group.warp_index, has_gap);
    if (!is_given(call->args[2]))
        return is_block_wide ? combine_if(&group, follows_first_warp, warp_prefix, scanned, scanned) : scanned;

    Value prefix = convert_value(b, call->args[2], group.type);
    if (is_block_wide) prefix = combine_if(&group, follows_first_warp, prefix, warp_prefix, prefix);
    return combine_if(&group, follows_first_lane, prefix, shuffle_value(&group, "cuda.shfl_up_sync", scanned, 1),
                      prefix);
}

const Builtin collective_builtins[] = {
    {"cuda.warp.reduce", "value, op, count=", lower_reduce, NULL, 0,
     "Combines the values of the warp's threads, or of its first `count`, by an associative `op`. All get the result."},
    {"cuda.warp.sum", "value, count=", lower_reduce, NULL, ADDS,
     "The sum of the values of the warp's threads, or of its first `count`. All get the result."},
    {"cuda.warp.scan", "value, op=, initial=", lower_scan, NULL, 0,
     "The sum, or combination by `op`, of the warp's values up to this thread's. With `initial`, it starts from that "
     "and leaves this thread's out."},
    {"cuda.block.reduce", "value, op, count=", lower_reduce, NULL, BLOCK_WIDE,
     "Combines the values of the block's threads, or of its first `count`, by an associative `op`. All get the "
     "result."},
    {"cuda.block.sum", "value, count=", lower_reduce, NULL, BLOCK_WIDE | ADDS,
     "The sum of the values of the block's threads, or of its first `count`. All get the result."},
    {"cuda.block.scan", "value, op=, initial=", lower_scan, NULL, BLOCK_WIDE,
     "The sum, or combination by `op`, of the block's values up to this thread's. With `initial`, it starts from that "
     "and leaves this thread's out."},
    {"cuda._reduce_full_block", "value, op, count=", lower_reduce, NULL, BLOCK_WIDE | ALL_PRESENT,
     "For ufuncs: block.reduce, where no thread of the block has returned."},
    {"cuda._reduce_group", "value, op, count, size", lower_reduce_segment,
     .doc = "For ufuncs. Of each `size` neighbouring threads, the first gets what their first `count` combine to."},
    {0},
};
