#include "jit/operator_plan.h"

#include "runtime/core/stream.h"
#include "runtime/core/submit.h"

/* Guards test whether arrays overlap, so each unused one gets a range of its own, above any address space. */
#define FIRST_UNUSED_ADDRESS (UINT64_C(1) << 60)
enum { UNUSED_ALIGNMENT = 256 };

static kl_status synchronize_unless_capturing(kl_stream *stream) {
    return stream_is_capturing(stream) ? NULL : kl_stream_synchronize(stream);
}

kl_status plan_execution_begin(PlanExecution *execution, const OperatorPlan *plan, kl_device_kind kind, int ordinal,
                               uintptr_t handle) {
    *execution = (PlanExecution){plan};
    if (kl_graph_is_recording())
        return status_new(KL_INVALID_STATE, "cuda.graph() cannot record an operator: use the framework's own graphs");
    kl_device *device;
    kl_stream *stream;
    TRY(kl_device_get(kind, ordinal, &device));
    if (kind == KL_CPU)
        stream = kl_device_stream(device, KL_STREAM_PER_THREAD);
    else
        TRY(kl_stream_wrap(device, handle, &stream));
    kl_status status = stream_resolve(&stream);
    if (status) {
        kl_stream_release(stream);
        return status;
    }
    execution->stream = stream;
    /* The kernel that raised may still be running, and could raise again if its fault were taken before it ends. */
    kl_status fault = fault_peek(device, NULL, &stream->faults);
    kl_status_free(fault);
    return fault ? synchronize_unless_capturing(stream) : NULL;
}

static const char *get_array_name(const OperatorPlan *plan, const PlannedArray *array) {
    return plan->function->options.program->parameter_names[array->argument_index];
}

static kl_status check_address(const OperatorPlan *plan, const PlannedArray *array, const void *address) {
    if (!array->size || (address && (uintptr_t)address % array->alignment == 0)) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "argument '%s' of %s has the address %p, which is null or misaligned",
                      get_array_name(plan, array), plan->function->options.program->name, address);
}

/* A NULL `source` fills `target` with zeros. */
static kl_status initialise_result(kl_stream *stream, void *target, const void *source, size_t size) {
    Transfer transfer;
    transfer_init_bytes(&transfer, target, source, size);
    memset(transfer.pattern, 0, sizeof transfer.pattern);
    return submit_transfer(stream, &transfer, NULL, NULL);
}

/* The roles were chosen by the accesses of the generic specialisation, which should include those of any other. */
static kl_status check_accesses(const OperatorPlan *plan, const Specialisation *specialisation) {
    EACH (array, plan->arrays) {
        bool is_read = specialisation->may_read[array.component],
             is_written = specialisation->may_write[array.component];
        if ((is_written && !role_has_result(array.role)) || (is_read && array.role == ROLE_UNUSED))
            return status_new(KL_INTERNAL_ERROR, "a specialisation of %s has an unexpected access to '%s'",
                              plan->function->options.program->name, get_array_name(plan, &array));
    }
    return NULL;
}

kl_status plan_execution_queue(PlanExecution *execution, void *const *operands, void *const *results) {
    const OperatorPlan *plan = execution->plan;
    uint64_t components[plan->components.count + 1];
    EACH (bits, plan->components) components[bits_index] = bits;
    uint64_t unused_address = FIRST_UNUSED_ADDRESS;
    EACH (array, plan->arrays) {
        if (array.role == ROLE_UNUSED) {
            components[array.component] = unused_address;
            unused_address += align_up(array.size, UNUSED_ALIGNMENT);
            continue;
        }
        void *operand = role_has_operand(array.role) ? *operands++ : NULL;
        void *result = role_has_result(array.role) ? *results++ : NULL;
        if (role_has_operand(array.role)) TRY(check_address(plan, &array, operand));
        if (role_has_result(array.role)) TRY(check_address(plan, &array, result));
        if (array.size && (array.role == ROLE_COPY || array.role == ROLE_ZEROED))
            TRY(initialise_result(execution->stream, result, operand, array.size));
        components[array.component] = (uintptr_t)(result ? result : operand);
    }
    const int64_t *grid = plan->configuration.grid;
    if (!grid[0] || !grid[1] || !grid[2]) return NULL;

    KernelList *kernels = jit_function_get_kernels(plan->function, kl_stream_device(execution->stream));
    if (!kernels) return status_no_memory();
    LaunchValues launch_values = make_launch_values(components, &plan->configuration);
    KernelSelection selection = {kernel_list_try_select(kernels, &launch_values)};
    if (!selection.kernel) TRY(kernel_list_select(kernels, &launch_values, execution->stream, &selection));
    TRY(check_accesses(plan, selection.kernel->specialisation));
    execution->may_raise |= selection.kernel->specialisation->sites.count > 0;
    return launch_selected_kernel(&selection, execution->stream, &plan->configuration, &launch_values, NULL, 0);
}

kl_status plan_execution_finish(PlanExecution *execution, kl_status status) {
    kl_stream *stream = execution->stream;
    if (!stream) return status;
    bool must_wait = kl_device_describe(kl_stream_device(stream))->kind == KL_CPU ||
                     (execution->may_raise && !execution->plan->defers_exceptions);
    kl_status wait_status = must_wait ? synchronize_unless_capturing(stream) : NULL;
    kl_stream_release(stream);
    if (!status) return wait_status;
    kl_status_free(wait_status);
    return status;
}
