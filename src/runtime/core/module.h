/* The internal definition of kl_kernel. */
#pragma once

#include "base/arena.h"
#include "runtime/core/resource.h"

enum { CARVEOUT_ATTRIBUTE = 9 }; /* CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT */

struct kl_kernel {
    Resource resource;
    kl_module *module;
    void *function;
    kl_kernel_info info;
    int extra_shared_size; /* The part of `info.shared_size` that each launch requests as dynamic shared memory. */
    bool is_cooperative;
    const char *name;
    int site_count;
    kl_raise_site *sites;
    _Atomic uint32_t fault_id; /* Identifies it in a kl_fault. 0 until it is launched with a port. */
    struct kl_kernel *next_raising;
    Arena arena; /* Holds the name and the sites. */
};

/* A module for the backend's `handle`, such as a CUmodule. The caller keeps that loaded while the kernels are used. */
kl_status module_borrow(kl_device *device, void *handle, kl_module **out_module);
void *module_get_handle(const kl_module *module);

/* Unloading stalls all streams, so released modules are unloaded only at the next load, which stalls them too, or when
 * the pool is flushed. */
void unload_released_modules(kl_device *device);
