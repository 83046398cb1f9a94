#include "runtime/hal/cpu/module.h"

#include "runtime/hal/cpu/execute.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct CpuKernelNode {
    CpuKernel kernel;
    struct CpuKernelNode *next;
} CpuKernelNode;

typedef struct CpuModule {
    void *library;
    CpuKernelNode *_Atomic functions;
} CpuModule;

enum { PATH_SIZE = 192 };

/* dlopen returns the already loaded library for a path that it has seen, and descriptors are reused. So each load
 * encodes a serial number in its path, in binary, with the no-op components "./" and "/". */
static void format_unique_path(int descriptor, char path[PATH_SIZE]) {
    static _Atomic uint64_t load_count;
    char *end = stpcpy(path, "/proc/self/fd/");
    for (uint64_t bits = ++load_count; bits; bits >>= 1) end = stpcpy(end, bits & 1 ? "./" : "/");
    snprintf(end, (size_t)(path + PATH_SIZE - end), "%d", descriptor);
}

static kl_status open_library(const void *image, size_t size, void **out_library) {
    int descriptor = memfd_create("kernlet-kernel", MFD_CLOEXEC);
    kl_status status = NULL;
    if (descriptor < 0 || write(descriptor, image, size) != (ssize_t)size) {
        status = status_new(KL_UNAVAILABLE, "cannot hold the module's image in memory: %s", strerror(errno));
    } else {
        char path[PATH_SIZE];
        format_unique_path(descriptor, path);
        *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!*out_library) {
            const char *reason = dlerror(), *after_path = strstr(reason, ": ");
            /* dlopen has no error code, and this is its message for a failed mmap. */
            status = status_new(strstr(reason, "failed to map") ? KL_OUT_OF_MEMORY : KL_INVALID_ARGUMENT,
                                "the CPU device cannot load this module: %s", after_path ? after_path + 2 : reason);
        }
    }
    if (descriptor >= 0) close(descriptor);
    return status;
}

kl_status cpu_module_load(BackendDevice *device, const void *image, size_t size, void **out_module) {
    (void)device;
    CpuModule *module = calloc(1, sizeof *module);
    if (!module) return status_no_memory();
    kl_status status = open_library(image, size, &module->library);
    if (status)
        free(module);
    else
        *out_module = module;
    return status;
}

void *cpu_module_get_library(const void *module) { return ((const CpuModule *)module)->library; }

void cpu_module_unload(BackendDevice *device, void *module) {
    (void)device;
    CpuModule *cpu_module = module;
    for (CpuKernelNode *function = cpu_module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    dlclose(cpu_module->library);
    free(cpu_module);
}

kl_status cpu_module_get_symbol(BackendDevice *device, void *module, const char *name, void **out_address,
                                size_t *out_size) {
    (void)device;
    *out_address = dlsym(((CpuModule *)module)->library, name);
    if (!*out_address) return status_new(KL_INVALID_ARGUMENT, "the module has no symbol named %s", name);
    Dl_info symbol_info;
    void *symbol = NULL;
    *out_size =
        dladdr1(*out_address, &symbol_info, &symbol, RTLD_DL_SYMENT) && symbol ? ((ElfW(Sym) *)symbol)->st_size : 0;
    return NULL;
}

/* Finds `symbol` in a `library` from dlopen, and overwrites the defaults in `info` with the kernel's memory sizes. */
static kl_status find_kernel(void *library, const char *symbol, CpuKernel *out_kernel, kl_kernel_info *info) {
    static const kl_cpu_plan default_plan = {KL_CPU_PLAN_VERSION, KL_HAS_LOOPS};
    CpuFunction run = (CpuFunction)dlsym(library, symbol);
    if (!run) return status_new(KL_INVALID_ARGUMENT, "the module has no kernel named %s", symbol);
    char *plan_symbol;
    if (asprintf(&plan_symbol, "%s_plan", symbol) < 0) return status_no_memory();
    const kl_cpu_plan *plan = dlsym(library, plan_symbol);
    free(plan_symbol);
    if (!plan) plan = &default_plan;
    if (plan->version > KL_CPU_PLAN_VERSION)
        return status_new(KL_INVALID_ARGUMENT, "%s was compiled by a newer Kernlet: upgrade this one", symbol);
    *out_kernel = (CpuKernel){run, plan};
    info->shared_size = (int)plan->shared_size;
    info->local_size = (int)plan->per_thread_size;
    return NULL;
}

kl_status cpu_function_find(BackendDevice *device, void *module, const char *symbol, kl_kernel_info *info,
                            int *out_extra_shared_size, void **out_function) {
    (void)device;
    *out_extra_shared_size = 0;
    CpuModule *cpu_module = module;
    CpuKernelNode *function = calloc(1, sizeof *function);
    if (!function) return status_no_memory();
    function->next = atomic_exchange(&cpu_module->functions, function);
    *out_function = &function->kernel;
    return find_kernel(cpu_module->library, symbol, &function->kernel, info);
}
