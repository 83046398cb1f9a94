#include "runtime/core/launch_plan.h"

#include "runtime/core/module.h"

static int64_t apply_operation(char operation, int64_t left, int64_t right) {
    switch (operation) {
    case '+': return (int64_t)((uint64_t)left + (uint64_t)right);
    case '-': return (int64_t)((uint64_t)left - (uint64_t)right);
    case '*': return (int64_t)((uint64_t)left * (uint64_t)right);
    case '/': return right == -1 ? (int64_t) - (uint64_t)left : right ? left / right : 0;
    case '&': return left & right;
    case '|': return left | right;
    case '<': return left < right;
    case '#': return left != right;
    case 'm': return left < right ? left : right;
    default: return left > right ? left : right;
    }
}

/* A size that overflows is SIZE_MAX, which the allocation rejects. */
static kl_status evaluate_plan(const kl_export_plan *plan, const char *kernel_name, const LaunchValues *launch_values,
                               int component_count, size_t *out_workspace_size) {
    int64_t values[plan->step_count];
    for (int i = 0; i < plan->step_count; i++) {
        const kl_export_step *step = &plan->steps[i];
        if (step->operation == 'c')
            values[i] = step->left;
        else if (step->operation == 'o')
            values[i] = get_guard_operand_value(launch_values, component_count, (int)step->left);
        else if (step->operation != '!')
            values[i] = apply_operation(step->operation, values[step->left], values[step->right]);
        else if (values[step->left])
            return status_new(KL_INVALID_ARGUMENT, "cannot launch %s: %s", kernel_name, step->message);
    }
    size_t size = (size_t)values[plan->block_size_step];
    bool overflows = false;
    for (int axis = 0; axis < 3; axis++) overflows |= __builtin_mul_overflow(size, launch_values->grid[axis], &size);
    overflows |= __builtin_add_overflow(size, (size_t)values[plan->fixed_size_step], &size);
    *out_workspace_size = overflows ? SIZE_MAX : size;
    return NULL;
}

kl_status launch_with_plan(kl_stream *stream, const KernelLaunch *launch, const kl_export_plan *plan,
                           const LaunchValues *launch_values, int component_count) {
    size_t workspace_size;
    TRY(evaluate_plan(plan, launch->kernel->name, launch_values, component_count, &workspace_size));
    kl_memory *workspace = NULL;
    kl_status status = workspace_size ? kl_allocate(stream, KL_MEMORY_DEVICE, workspace_size, &workspace) : NULL;
    if (status) return status_annotate(status, "for the workspace of %s", launch->kernel->name);

    kl_memory *memories[launch->memory_count + 1];
    for (int i = 0; i < launch->memory_count; i++) memories[i] = launch->memories[i];
    memories[launch->memory_count] = workspace;
    KernelLaunch stage_launch = *launch;
    stage_launch.memories = memories;
    stage_launch.memory_count++;

    uint64_t components[component_count + 2];
    memcpy(components, launch_values->components, (size_t)component_count * sizeof *components);
    components[component_count] = workspace ? (uintptr_t)kl_memory_describe(workspace)->address : 0;
    for (int stage = 0; !status && stage < plan->stage_count; stage++) {
        components[component_count + 1] = (uint64_t)stage;
        status = launch_with_components(stream, &stage_launch, components);
    }
    kl_memory_release(workspace);
    return status;
}
