/* cuda.cg.this_cluster(), and the methods of the group that it returns. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

static const char GROUP_TAG[] = "ClusterGroup";

static bool is_cluster_method(const BuiltinCall *call) { return type_is_struct(call->args[0].type, GROUP_TAG); }

static Node *build_cluster_size(Builder *b, int axis) {
    return build_intrinsic(b, INTRINSIC_CLUSTER_SIZE, SCALAR_I32, NODES(build_i32(b, axis)));
}

static Node *build_block_count(Builder *b) {
    Node *count = build_cluster_size(b, 0);
    for (int axis = 1; axis < 3; axis++) count = build_binary(b, OP_MUL, count, build_cluster_size(b, axis));
    return count;
}

static Value lower_this_cluster(Builder *b, const BuiltinCall *call) {
    (void)call;
    build_intrinsic(b, INTRINSIC_THIS_CLUSTER, SCALAR_VOID, 0, NULL);
    return make_struct(b, GROUP_TAG, 0, NULL);
}

static Value lower_barrier(Builder *b, const BuiltinCall *call) {
    if (!is_cluster_method(call)) return NO_VALUE;
    build_intrinsic(b, INTRINSIC_CLUSTER_BARRIER, SCALAR_VOID, 0, NULL);
    return NONE_VALUE;
}

static Value lower_block_rank(Builder *b, const BuiltinCall *call) {
    if (!is_cluster_method(call)) return NO_VALUE;
    return value_from_node(b, build_intrinsic(b, INTRINSIC_CLUSTER_RANK, SCALAR_I32, 0, NULL));
}

static Value lower_block_count(Builder *b, const BuiltinCall *call) {
    return is_cluster_method(call) ? value_from_node(b, build_block_count(b)) : NO_VALUE;
}

/* The cluster's shape, or the block's index in it if `int_data` is true. */
static Value lower_axes(Builder *b, const BuiltinCall *call) {
    if (!is_cluster_method(call)) return NO_VALUE;
    Value axes[3];
    for (int axis = 0; axis < 3; axis++) {
        Node *size = build_cluster_size(b, axis), *grid_index = get_special_register(b, SPECIAL_BLOCK_INDEX + axis);
        axes[axis] = value_from_node(b, call->builtin->int_data ? build_binary(b, OP_REM, grid_index, size) : size);
    }
    return make_tuple(b, 3, axes);
}

static Value lower_map_shared_rank(Builder *b, const BuiltinCall *call) {
    Value array = call->args[1];
    if (!is_cluster_method(call) || array.type->kind != TYPE_ARRAY || !type_is_integral(call->args[2].type))
        return NO_VALUE;
    Node *rank = convert_to_scalar(b, call->args[2], type_uint64), *address = get_array_data(array);
    Node *count = build_convert(b, SCALAR_U64, build_block_count(b));
    raise_if(b, build_binary(b, OP_LE, count, rank), "IndexError",
             "rank {} is out of bounds for a cluster of {} blocks",
             NODES(build_convert(b, SCALAR_I64, rank), build_convert(b, SCALAR_I64, count)));
    raise_if(b, build_unary(b, OP_NOT, build_intrinsic(b, INTRINSIC_IS_SHARED, SCALAR_BOOL, NODES(address))),
             "ValueError", "map_shared_rank() needs an array in this block's shared memory", 0, NULL);
    Value mapped = value_new(b, array.type, array.type->component_count, array.components);
    mapped.components[0] =
        build_intrinsic(b, INTRINSIC_MAP_SHARED, SCALAR_PTR, NODES(address, build_convert(b, SCALAR_I32, rank)));
    return mapped;
}

const Builtin cluster_builtins[] = {
    {"cuda.cg.this_cluster", "", lower_this_cluster,
     .doc = "The cluster of blocks that the launch put this block in. It has sync(), map_shared_rank(array, rank), "
            "block_rank(), num_blocks(), block_index() and dim_blocks()."},
    {".sync()", "group", lower_barrier},
    {".block_rank()", "group", lower_block_rank},
    {".num_blocks()", "group", lower_block_count},
    {".block_index()", "group", lower_axes, .int_data = true},
    {".dim_blocks()", "group", lower_axes},
    {".map_shared_rank()", "group, array, rank", lower_map_shared_rank},
    {0},
};
