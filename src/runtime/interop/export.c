/* Launching a kernel that `kernlet export` wrote: validates the arguments, selects a specialisation by its guards, and
 * loads that on first use. */
#include "abi/guards.h"
#include "abi/parameters.h"
#include "runtime/core/device.h"
#include "runtime/core/launch_plan.h"
#include "runtime/core/memory.h"
#include "runtime/core/module.h"

#include <stdlib.h>
#include <string.h>

/* The order of each target's specialisations in kl_export.forms. */
enum { DEFAULT_INDEX, GENERIC_INDEX, FIRST_VARIANT_INDEX };

typedef struct ExportedSpecialisation {
    const kl_export_form *stored;
    PackedParameter *parameters;
    GuardTable guards;
    const LaunchGeometry *geometry; /* NULL if it takes the launch's. */
    kl_kernel *_Atomic kernel;      /* NULL until it is loaded. */
} ExportedSpecialisation;

typedef struct ExportDeviceState { /* An item of the list at kl_export.loaded, which has one for each device. */
    struct ExportDeviceState *next;
    const kl_export *exported;
    kl_device *device;
    Arena arena;
    int specialisation_count;
    ExportedSpecialisation specialisations[];
} ExportDeviceState;

#define LAUNCH_ERROR(exported, format, ...) \
    status_new(KL_INVALID_ARGUMENT, "cannot launch %s: " format, (exported)->name, __VA_ARGS__)

/* ---- Arguments ---- */

static kl_status validate_array(const kl_export *exported, const kl_export_argument *expected, const kl_array *array) {
    const char *name = expected->name;
    if (!array || !array->memory)
        return LAUNCH_ERROR(exported, "argument %s: the `kl_array` or its `memory` is NULL", name);
    if (array->ndim != expected->ndim)
        return LAUNCH_ERROR(exported, "%s has %d dimensions, not %d", name, array->ndim, expected->ndim);
    if (array->item_size != expected->size)
        return LAUNCH_ERROR(exported, "%s has an `item_size` of %lld, not %d", name, (long long)array->item_size,
                            expected->size);
    int64_t low, high;
    TRY(kl_array_extent(array, &low, &high));
    bool is_c_order = expected->kind == 'C';
    if (expected->kind != 'A' && !kl_array_is_contiguous(array, is_c_order ? KL_ORDER_C : KL_ORDER_FORTRAN))
        return LAUNCH_ERROR(exported, "%s is not contiguous in %s order", name, is_c_order ? "C" : "Fortran");
    uintptr_t address_bits = (uintptr_t)array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        address_bits |= array->shape[axis] > 1 ? (uintptr_t)array->strides[axis] : 0;
    if (high && address_bits % (unsigned)expected->alignment)
        return LAUNCH_ERROR(exported, "%s is not aligned to %d bytes", name, expected->alignment);
    kl_status status = memory_check_range(array->memory, (char *)array->data + low, (size_t)(high - low));
    return status ? status_annotate(status, "in the argument %s of %s", name, exported->name) : NULL;
}

static bool is_array_argument(const kl_export_argument *argument) { return argument->ndim >= 0; }

static int count_argument_components(const kl_export_argument *argument) {
    return is_array_argument(argument) ? 1 + 2 * argument->ndim : 1;
}

static uint64_t marshal_scalar(const kl_export_argument *argument, const void *value) {
    uint64_t bits = 0;
    memcpy(&bits, value, (size_t)argument->size);
    int unused_bits = 64 - 8 * argument->size;
    return argument->kind == 'i' ? (uint64_t)((int64_t)(bits << unused_bits) >> unused_bits) : bits;
}

static void marshal_array(const kl_array *array, uint64_t *out_components) {
    out_components[0] = (uintptr_t)array->data;
    for (int axis = 0; axis < array->ndim; axis++) {
        out_components[1 + axis] = (uint64_t)array->shape[axis];
        out_components[1 + array->ndim + axis] = (uint64_t)array->strides[axis];
    }
}

/* `out_memories` gets an item for each argument, which is NULL for a scalar. */
static kl_status marshal_exported_arguments(const kl_export *exported, const void *const *values,
                                            uint64_t *out_components, kl_memory **out_memories) {
    for (int i = 0; i < exported->argument_count; i++) {
        const kl_export_argument *argument = &exported->arguments[i];
        if (is_array_argument(argument)) {
            const kl_array *array = values[i];
            TRY(validate_array(exported, argument, array));
            marshal_array(array, out_components);
            out_memories[i] = array->memory;
        } else {
            *out_components = marshal_scalar(argument, values[i]);
            out_memories[i] = NULL;
        }
        out_components += count_argument_components(argument);
    }
    return NULL;
}

/* ---- Decoding the stored tables ---- */

/* Version 1 does not distinguish a pointer from another 8-byte scalar that is not a signed integer. */
static bool may_be_pointer(const kl_export *exported, const kl_export_argument *argument) {
    return exported->version == 1 ? argument->kind == 'u' && argument->size == sizeof(void *) : argument->kind == 'p';
}

/* The format stores the bound on an argument's span as a limit on one more operand, after the geometry operands. */
static int64_t find_max_span_size(const kl_export *exported, const kl_export_form *stored, int argument_index) {
    int operand = exported->leaf_count + GEOMETRY_OPERAND_COUNT + argument_index;
    for (int i = 0; i < stored->limit_count; i++)
        if (stored->limits[i].subject == operand) return stored->limits[i].high;
    return INT64_MAX;
}

static GuardTable decode_guards(Arena *arena, const kl_export *exported, const kl_export_form *stored) {
    GuardTable table = {exported->leaf_count};
    if (exported->version >= 3) {
        kl_export_relations relations = ((const kl_export_v3 *)exported)->relations[stored - exported->forms];
        table.relations = relations.items;
        table.relation_count = relations.count;
    }
    for (int i = 0; i < stored->limit_count; i++) {
        const kl_export_limit *limit = &stored->limits[i];
        if (limit->subject < table.component_count + GEOMETRY_OPERAND_COUNT)
            guard_table_add_range(arena, &table, limit->subject,
                                  (ValueAssumption){limit->low, limit->high, limit->zero_bits});
    }
    for (int i = 0, component = 0; i < exported->argument_count; i++) {
        const kl_export_argument *argument = &exported->arguments[i];
        bool is_array = is_array_argument(argument);
        /* The format does not record which references are noalias, so all of them are. */
        SpanGuard guard = {{component, is_array ? argument->ndim : UNBOUNDED_NDIM, (uint64_t)argument->size},
                           find_max_span_size(exported, stored, i),
                           argument->written,
                           .is_noalias = true};
        if (is_array || may_be_pointer(exported, argument)) guard_table_add_span(arena, &table, guard);
        component += count_argument_components(argument);
    }
    return table;
}

static PackedParameter *decode_parameters(Arena *arena, const kl_export_form *stored) {
    PackedParameter *parameters = NEW_ARRAY(arena, PackedParameter, stored->parameter_count);
    for (int i = 0; i < stored->parameter_count; i++)
        parameters[i] = (PackedParameter){stored->parameters[i].leaf, stored->parameters[i].offset};
    return parameters;
}

static void decode_tables(void *device_state) {
    ExportDeviceState *state = device_state;
    const kl_export *exported = state->exported;
    for (int i = 0; i < state->specialisation_count; i++) {
        ExportedSpecialisation *specialisation = &state->specialisations[i];
        specialisation->guards = decode_guards(&state->arena, exported, specialisation->stored);
        specialisation->parameters = decode_parameters(&state->arena, specialisation->stored);
        if (i < FIRST_VARIANT_INDEX) continue;
        const LaunchGeometry *geometry =
            &((const kl_export_v4 *)exported)->geometries[specialisation->stored - exported->forms];
        specialisation->geometry = geometry->block[0] ? geometry : NULL;
    }
}

/* ---- Loading and launching ---- */

static bool supports_device(const kl_export_form *stored, const kl_device_info *device) {
    int capability = 10 * device->major + device->minor;
    if (device->kind == KL_CPU || stored->kind == KL_INPUT_SOURCE)
        return device->kind == KL_CPU && stored->kind == KL_INPUT_SOURCE;
    return stored->capability <= capability &&
           (stored->kind == KL_INPUT_PTX || stored->capability / 10 == device->major);
}

static kl_status create_device_state(const kl_export *exported, kl_device *device, ExportDeviceState **out_state) {
    int index = 0;
    int count = FIRST_VARIANT_INDEX + (exported->version >= 4 ? ((const kl_export_v4 *)exported)->variant_count : 0);
    while (index < exported->form_count && !supports_device(&exported->forms[index], &device->info)) index += count;
    if (index == exported->form_count && device->info.kind == KL_CPU)
        return status_new(KL_UNAVAILABLE, "%s links GPU code, so it was not exported for the CPU", exported->name);
    if (index == exported->form_count)
        return status_new(KL_UNAVAILABLE, "%s was not exported for %s: export it with --arch sm_%d%d", exported->name,
                          device->label, device->info.major, device->info.minor);
    ExportDeviceState *state = *out_state = malloc(sizeof *state + (size_t)count * sizeof *state->specialisations);
    if (!state) return status_no_memory();
    *state = (ExportDeviceState){.exported = exported, .device = device, .specialisation_count = count};
    for (int i = 0; i < count; i++) state->specialisations[i] = (ExportedSpecialisation){&exported->forms[index + i]};
    kl_status status = arena_try(&state->arena, decode_tables, state);
    if (status) {
        arena_free(&state->arena);
        free(state);
    }
    return status;
}

static kl_status get_device_state(kl_export *exported, kl_device *device, ExportDeviceState **out_state) {
    ExportDeviceState *head = __atomic_load_n(&exported->loaded, __ATOMIC_ACQUIRE);
    for (*out_state = head; *out_state; *out_state = (*out_state)->next)
        if ((*out_state)->device == device) return NULL;
    TRY(create_device_state(exported, device, out_state));
    ExportDeviceState *state = *out_state;
    state->next = head;
    while (!__atomic_compare_exchange_n((ExportDeviceState **)&exported->loaded, &state->next, state, true,
                                        __ATOMIC_RELEASE, __ATOMIC_ACQUIRE))
        continue;
    return NULL;
}

static kl_status load_specialisation(const ExportDeviceState *state, ExportedSpecialisation *specialisation) {
    if (specialisation->kernel) return NULL;
    const kl_export *exported = state->exported;
    const kl_export_form *stored = specialisation->stored;
    kl_module *module;
    TRY(stored->kind == KL_INPUT_SOURCE
            ? kl_module_compile(state->device, stored->code, &(kl_compile_options){exported->name}, &module)
            : kl_module_load(state->device, stored->code, stored->code_size, &module));
    kl_kernel *kernel = NULL;
    kl_status status = kl_kernel_create(module, &stored->spec, &kernel);
    kl_module_release(module);
    if (!status && exported->carveout >= 0)
        status = kl_kernel_set_attribute(kernel, CARVEOUT_ATTRIBUTE, exported->carveout);
    if (status || !atomic_compare_exchange_strong(&specialisation->kernel, &(kl_kernel *){NULL}, kernel))
        kl_kernel_release(kernel);
    return status;
}

/* The generic specialisation also serves a block for which the default one uses too many registers. */
static kl_status select_specialisation(ExportDeviceState *state, const LaunchValues *launch_values,
                                       ExportedSpecialisation **out_specialisation) {
    for (int i = state->specialisation_count - 1; i >= 0; i--) {
        ExportedSpecialisation *specialisation = *out_specialisation = &state->specialisations[i];
        if (i == GENERIC_INDEX || !guards_hold(&specialisation->guards, launch_values)) continue;
        if (specialisation->geometry && launch_values->has_clusters) continue;
        TRY(load_specialisation(state, specialisation));
        int max_threads = kl_kernel_describe(specialisation->kernel)->max_threads_per_block;
        if (specialisation->geometry || count_block_threads(launch_values) <= (uint64_t)max_threads) return NULL;
    }
    *out_specialisation = &state->specialisations[GENERIC_INDEX];
    return load_specialisation(state, *out_specialisation);
}

kl_status kl_export_launch(kl_export *exported, kl_stream *stream, const kl_launch_shape *shape,
                           const void *const *arguments) {
    if (exported->version > KL_EXPORT_VERSION)
        return status_new(KL_UNSUPPORTED,
                          "a kernel was exported in format %d, and this Kernlet reads up to %d: upgrade it",
                          exported->version, KL_EXPORT_VERSION);
    if (!stream || !shape) return LAUNCH_ERROR(exported, "`%s` is NULL", stream ? "shape" : "stream");
    uint64_t components[exported->leaf_count + 1];
    kl_memory *memories[exported->argument_count + 1];
    TRY(marshal_exported_arguments(exported, arguments, components, memories));

    ExportDeviceState *state;
    TRY(get_device_state(exported, kl_stream_device(stream), &state));
    LaunchValues launch_values = make_launch_values(components, shape);
    ExportedSpecialisation *specialisation;
    TRY(select_specialisation(state, &launch_values, &specialisation));

    const kl_export_form *stored = specialisation->stored;
    kl_launch_shape configuration =
        specialisation->geometry ? apply_geometry(specialisation->geometry, shape, &launch_values) : *shape;
    KernelLaunch launch = {specialisation->kernel,  &configuration, specialisation->parameters, stored->parameter_count,
                           stored->parameters_size, memories,       exported->argument_count};
    const kl_export_plan *plan = exported->version >= 5 ? &((const kl_export_v5 *)exported)->plan : NULL;
    return plan && plan->stage_count ? launch_with_plan(stream, &launch, plan, &launch_values, exported->leaf_count)
                                     : launch_with_components(stream, &launch, components);
}
