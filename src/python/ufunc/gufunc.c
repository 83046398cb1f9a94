#include "python/ufunc/gufunc.h"

#include "python/kernel/overload.h"
#include "python/runtime/layout.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/call.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/kernel_cache.h"
#include "python/ufunc/launch.h"
#include "python/ufunc/staging.h"
#include "python/ufunc/ufunc.h"

static int raise_core_dimension_error(const UfuncCall *call, int index, const CoreDimension *dimension,
                                      int64_t extent) {
    const CoreSignature *core = call->ufunc->core;
    PyObject *description = call_describe_argument(call, index);
    PyObject *name = description && dimension
                         ? PyUnicode_FromStringAndSize(core->text + dimension->offset, dimension->length)
                         : NULL;
    if (name)
        PyErr_Format(PyExc_ValueError, "%U: %U does not fit '%s', where %U is %lld", call->ufunc->name, description,
                     core->text, name, (long long)extent);
    else if (description && !dimension)
        PyErr_Format(PyExc_ValueError, "%U: %U does not fit '%s', which needs %d or more dimensions of it",
                     call->ufunc->name, description, core->text, core->ndim[index]);
    Py_XDECREF(name);
    Py_XDECREF(description);
    return -1;
}

/* Sets `out_extents[i]` to the extent of core dimension i, or to -1 if no argument determines it. */
static int match_core_dimensions(const UfuncCall *call, int64_t *out_extents) {
    const CoreSignature *core = call->ufunc->core;
    for (int dimension = 0; dimension < core->dimension_count; dimension++)
        out_extents[dimension] = core->dimensions[dimension].extent;
    for (int i = 0; i < call->argument_count; i++) {
        if (call->arguments[i].kind == ARGUMENT_ABSENT) continue;
        const ArrayView *view = &call->arguments[i].view;
        int first_core_axis = view->ndim - core->ndim[i];
        if (first_core_axis < 0) return raise_core_dimension_error(call, i, NULL, 0);
        for (int axis = first_core_axis; axis < view->ndim; axis++) {
            int dimension = core->dimension_indices[i][axis - first_core_axis];
            if (out_extents[dimension] < 0) out_extents[dimension] = view->shape[axis];
            if (out_extents[dimension] != view->shape[axis])
                return raise_core_dimension_error(call, i, &core->dimensions[dimension], out_extents[dimension]);
        }
    }
    return 0;
}

static int stage_gufunc_output(UfuncCall *call, int index, const IterationSpace *space, const int64_t *extents) {
    const CoreSignature *core = call->ufunc->core;
    int64_t shape[2 * KL_MAX_DIMS];
    memcpy(shape, space->shape, sizeof(int64_t) * (size_t)space->ndim);
    for (int axis = 0; axis < core->ndim[index]; axis++)
        if ((shape[space->ndim + axis] = extents[core->dimension_indices[index][axis]]) < 0) {
            PyErr_Format(PyExc_ValueError, "%U: the inputs do not fix the shape of every output of '%s', so pass 'out'",
                         call->ufunc->name, core->text);
            return -1;
        }
    return stage_output(call, index, call->loop->dtypes[index], call->loop->parameter_kinds[index],
                        space->ndim + core->ndim[index], shape);
}

/* A thread may run for long, so a small call uses blocks of one warp, to spread across the multiprocessors. */
static int choose_block_size(const UfuncCall *call, int64_t size) {
    if (call->ufunc->is_on_host) return choose_host_block_size(size);
    return size < 32768 ? 32 : 128;
}

static int launch_chunk(UfuncCall *call, IterationSpace *space, void *Py_UNUSED(context)) {
    int64_t size = space_get_size(space);
    int block_size = choose_block_size(call, size);
    int64_t grid[3] = {divide_round_up(size, block_size), 1, 1};
    if (!call->ufunc->is_on_host && warn_if_grid_is_small(grid, &call->ufunc->has_warned_of_small_grid) < 0) return -1;
    UfuncLaunch launch;
    ufunc_launch_init(&launch, "gufunc", 1, block_size);
    for (int i = 0; i < space->operand_count; i++) {
        int core_ndim = call->ufunc->core->ndim[i];
        if (!core_ndim && call->loop->parameter_kinds[i] != 'v') core_ndim = -1;
        if (ufunc_launch_add_argument(&launch, call, space, i, ACCESS_ELEMENT, core_ndim) < 0) return -1;
    }
    return ufunc_launch_submit(&launch, call, space->ndim, space->shape, block_size);
}

/* Records the original of a writable input, so that copy_back_inputs can update it if the kernel gets a copy. */
static int prepare_writable_input(UfuncCall *call, int index) {
    CallArgument *input = &call->arguments[index];
    if (input->kind != ARGUMENT_ARRAY || !(call->ufunc->writable_inputs >> index & 1)) return 0;
    if (input->view.flags & VIEW_READ_ONLY) {
        PyErr_Format(PyExc_ValueError, "%U: input %d is in writable_args, but is read-only", call->ufunc->name, index);
        return -1;
    }
    input->destination = Py_NewRef(input->object);
    return 0;
}

static int copy_back_inputs(UfuncCall *call) {
    for (const CallArgument *input = call->arguments; input < call->arguments + call->ufunc->input_count; input++)
        if (input->destination && input->destination != input->object &&
            copy_array(call, input->destination, input->object) < 0)
            return -1;
    return 0;
}

static int run_gufunc(UfuncCall *call) {
    int input_count = call->ufunc->input_count;
    int64_t extents[MAX_CORE_DIMENSIONS];
    IterationSpace space;
    if (match_core_dimensions(call, extents) < 0 || space_broadcast(&space, call) < 0) return -1;
    for (int i = input_count; i < call->argument_count; i++)
        if (stage_gufunc_output(call, i, &space, extents) < 0) return -1;
    for (int i = 0; i < input_count; i++) {
        char parameter_kind = call->loop->parameter_kinds[i];
        if (prepare_writable_input(call, i) < 0) return -1;
        if (stage_input(call, i, parameter_kind == 'v' ? NULL : call->loop->dtypes[i], parameter_kind == 'C') < 0)
            return -1;
    }
    if (copy_overlapping_inputs(call, input_count) < 0) return -1;
    space_set_operands(&space, call);
    space_collapse_axes(&space);
    return space_run_chunks(call, &space, launch_chunk, NULL) < 0 ? -1 : copy_back_inputs(call);
}

PyObject *gufunc_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
    return call_ufunc((Ufunc *)self, args, PyVectorcall_NARGS(nargsf), kwnames, run_gufunc);
}
