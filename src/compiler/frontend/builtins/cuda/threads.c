/* Thread and block indices, and the dimensions of the block and the grid. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/errors.h"

enum { WARP_SIZE = 32 };

static Value lower_special_register(Builder *b, const BuiltinCall *call) {
    return value_from_node(b, get_special_register(b, (SpecialRegister)call->builtin->int_data));
}

static Value lower_warp_size(Builder *b, const BuiltinCall *call) {
    (void)call;
    return value_from_node(b, build_constant(b, SCALAR_I32, WARP_SIZE));
}

static Node *read_register_as_i64(Builder *b, SpecialRegister special, int axis) {
    return build_convert(b, SCALAR_I64, get_special_register(b, special + axis));
}

static Value lower_grid(Builder *b, const BuiltinCall *call) {
    int64_t ndim = require_integer(b, call->args[0], "the number of dimensions");
    if (ndim < 1 || ndim > 3) throw_type_error(b, "%s(): argument can only be 1, 2, 3", call->builtin->name);
    SpecialRegister block_register = (SpecialRegister)call->builtin->int_data;
    Value axes[3];
    for (int axis = 0; axis < ndim; axis++) {
        Node *count = read_register_as_i64(b, block_register, axis),
             *threads = build_binary(b, OP_MUL, count, read_register_as_i64(b, SPECIAL_BLOCK_SIZE, axis));
        if (block_register == SPECIAL_BLOCK_INDEX)
            threads = build_binary(b, OP_ADD, threads, read_register_as_i64(b, SPECIAL_THREAD_INDEX, axis));
        axes[axis] = value_from_node(b, threads);
    }
    return ndim == 1 ? axes[0] : make_tuple(b, (int)ndim, axes);
}

#define AXES(name, special, doc) \
    {"cuda." name ".x", NULL, lower_special_register, NULL, (special), doc}, \
        {"cuda." name ".y", NULL, lower_special_register, NULL, (special) + 1, doc}, { \
        "cuda." name ".z", NULL, lower_special_register, NULL, (special) + 2, doc \
    }

const Builtin thread_builtins[] = {
    AXES("threadIdx", SPECIAL_THREAD_INDEX, "The thread's index in its block."),
    AXES("blockIdx", SPECIAL_BLOCK_INDEX, "The block's index in the grid."),
    AXES("blockDim", SPECIAL_BLOCK_SIZE, "The number of threads in a block."),
    AXES("gridDim", SPECIAL_GRID_SIZE, "The number of blocks in the grid."),
    {"cuda.laneid", NULL, lower_special_register, NULL, SPECIAL_LANE, "The thread's index in its warp."},
    {"cuda.warpsize", NULL, lower_warp_size, .doc = "The number of threads in a warp: 32."},
    {"cuda.grid", "ndim", lower_grid, NULL, SPECIAL_BLOCK_INDEX,
     "The thread's index in the whole grid: an integer, or a tuple of 2 or 3."},
    {"cuda.gridsize", "ndim", lower_grid, NULL, SPECIAL_GRID_SIZE,
     "The number of threads in the whole grid: an integer, or a tuple of 2 or 3."},
    {0},
};
