/* Modules, kernels, and occupancy queries. */
#include "runtime/core/module.h"

#include "runtime/core/device.h"
#include "runtime/core/timeline.h"

#include <stdlib.h>

enum { WARP_SIZE = 32 };

struct kl_module {
    atomic_int reference_count; /* Each kernel holds one until its queued work completes. */
    kl_device *device;
    void *handle;
    bool is_borrowed;
    kl_module *next_released;
};

/* CPU code needs no thread and no context, so host functions can be loaded even after a fork. */
static kl_status enter_device_for_module(kl_device *device) {
    return device->info.kind == KL_CPU ? NULL : device_enter(device);
}

void unload_released_modules(kl_device *device) {
    pthread_mutex_lock(&device->lock);
    kl_module *released = device->released_modules;
    device->released_modules = NULL;
    pthread_mutex_unlock(&device->lock);
    for (kl_module *module; (module = released);) {
        released = module->next_released;
        if (!module->is_borrowed) device->backend->module_unload(&device->hal, module->handle);
        free(module);
    }
}

kl_status kl_module_load(kl_device *device, const void *image, size_t size, kl_module **out_module) {
    *out_module = NULL;
    TRY(enter_device_for_module(device));
    if (!size) return status_new(KL_INVALID_ARGUMENT, "the module's image is empty");
    if (device->state == DEVICE_OPEN) reclaim_after_wait(device);
    unload_released_modules(device);
    kl_module *module = calloc(1, sizeof *module);
    if (!module) return status_no_memory();
    kl_status status =
        RETRY_IF_OUT_OF_MEMORY(device, device->backend->module_load(&device->hal, image, size, &module->handle));
    if (status) {
        free(module);
        return status;
    }
    module->reference_count = 1;
    module->device = device;
    *out_module = module;
    return NULL;
}

kl_status module_borrow(kl_device *device, void *handle, kl_module **out_module) {
    if (!(*out_module = malloc(sizeof **out_module))) return status_no_memory();
    **out_module = (kl_module){1, device, handle, .is_borrowed = true};
    return NULL;
}

void *module_get_handle(const kl_module *module) { return module->handle; }

void kl_module_release(kl_module *module) {
    if (!module || --module->reference_count) return;
    kl_device *device = module->device;
    pthread_mutex_lock(&device->lock);
    module->next_released = device->released_modules;
    device->released_modules = module;
    pthread_mutex_unlock(&device->lock);
}

kl_status kl_module_symbol(kl_module *module, const char *name, void **out_address, size_t *out_size) {
    *out_address = NULL;
    TRY(enter_device_for_module(module->device));
    size_t unused_size;
    return module->device->backend->module_get_symbol(&module->device->hal, module->handle, name, out_address,
                                                      out_size ? out_size : &unused_size);
}

static void destroy_kernel(Resource *resource) {
    kl_kernel *kernel = (kl_kernel *)resource;
    kl_module_release(kernel->module);
    arena_free(&kernel->arena);
    free(kernel);
}

static bool has_unreported_fault(Resource *resource) { return !fault_try_unregister_kernel((kl_kernel *)resource); }

static const ResourceType kernel_type = {destroy_kernel, has_unreported_fault};

typedef struct KernelSpecCopy {
    kl_kernel *kernel;
    const kl_kernel_spec *spec;
} KernelSpecCopy;

static void copy_spec(void *context) {
    kl_kernel *kernel = ((KernelSpecCopy *)context)->kernel;
    const kl_kernel_spec *spec = ((KernelSpecCopy *)context)->spec;
    Arena *arena = &kernel->arena;
    kernel->name = arena_strdup(arena, spec->name ? spec->name : spec->symbol);
    kernel->is_cooperative = spec->cooperative;
    kernel->site_count = spec->site_count;
    kernel->sites = NEW_ARRAY(arena, kl_raise_site, spec->site_count);
    for (int i = 0; i < spec->site_count; i++) {
        const kl_raise_site *site = &spec->sites[i];
        kernel->sites[i] = (kl_raise_site){arena_strdup(arena, site->text),
                                           site->where ? arena_strdup(arena, site->where) : NULL, site->tag};
    }
}

kl_status kl_kernel_create(kl_module *module, const kl_kernel_spec *spec, kl_kernel **out_kernel) {
    *out_kernel = NULL;
    kl_device *device = module->device;
    TRY(enter_device_for_module(device));
    kl_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return status_no_memory();
    resource_init(&kernel->resource, &kernel_type, device);
    module->reference_count++;
    kernel->module = module;
    kernel->info = (kl_kernel_info){device, .max_threads_per_block = device->info.max_threads_per_block};
    kl_status status = arena_try(&kernel->arena, copy_spec, &(KernelSpecCopy){kernel, spec});
    if (!status)
        status = RETRY_IF_OUT_OF_MEMORY(
            device, device->backend->function_find(&device->hal, module->handle, spec->symbol, &kernel->info,
                                                   &kernel->extra_shared_size, &kernel->function));
    if (spec->max_threads > 0 && spec->max_threads < kernel->info.max_threads_per_block)
        kernel->info.max_threads_per_block = spec->max_threads;
    if (status)
        destroy_kernel(&kernel->resource);
    else
        *out_kernel = kernel;
    return status;
}

kl_kernel *kl_kernel_retain(kl_kernel *kernel) {
    if (kernel) resource_retain(&kernel->resource);
    return kernel;
}

void kl_kernel_release(kl_kernel *kernel) { resource_release((Resource *)kernel); }

const kl_kernel_info *kl_kernel_describe(const kl_kernel *kernel) { return &kernel->info; }

kl_status kl_kernel_handle(kl_kernel *kernel, uintptr_t *out_handle) {
    *out_handle = (uintptr_t)kernel->function;
    return enter_device_for_module(kernel->info.device);
}

kl_status kl_kernel_set_attribute(kl_kernel *kernel, int attribute, int value) {
    kl_device *device = kernel->info.device;
    TRY(enter_device_for_module(device));
    return device->backend->function_set_attribute(&device->hal, kernel->function, attribute, value);
}

kl_status kl_kernel_occupancy(kl_kernel *kernel, int block_size, size_t shared_size, int *out_blocks) {
    *out_blocks = 0;
    kl_device *device = kernel->info.device;
    TRY(enter_device_for_module(device));
    if (block_size < 1) return status_new(KL_INVALID_ARGUMENT, "a block needs at least 1 thread, not %d", block_size);
    if (block_size > kernel->info.max_threads_per_block || kernel->info.shared_size > device->info.max_shared_size ||
        shared_size > (size_t)(device->info.max_shared_size - kernel->info.shared_size))
        return NULL;
    shared_size += (size_t)kernel->extra_shared_size;
    return device->backend->get_occupancy(&device->hal, &kernel->info, kernel->function, block_size, shared_size,
                                          out_blocks);
}

kl_status kl_kernel_suggest(kl_kernel *kernel, size_t shared_size, int block_limit, int *out_grid, int *out_block) {
    const kl_device_info *device = &kernel->info.device->info;
    *out_grid = *out_block = 0;
    int size = kernel->info.max_threads_per_block, best_thread_count = 0;
    if (block_limit > 0 && block_limit < size) size = block_limit;
    for (; size > 0 && best_thread_count < device->max_threads_per_multiprocessor;
         size = (size - 1) / WARP_SIZE * WARP_SIZE) {
        int block_count;
        TRY(kl_kernel_occupancy(kernel, size, shared_size, &block_count));
        if (block_count * size <= best_thread_count) continue;
        best_thread_count = block_count * size;
        *out_grid = block_count * device->multiprocessors;
        *out_block = size;
    }
    if (best_thread_count) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "no block of %s fits with %zu bytes of dynamic shared memory", kernel->name,
                      shared_size);
}
