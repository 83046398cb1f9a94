/* The module and function entries of the CPU back end, which load shared objects from memory. */
#pragma once

#include "runtime/hal/backend.h"

kl_status cpu_module_load(BackendDevice *device, const void *image, size_t size, void **out_module);
/* The handle from dlopen. */
void *cpu_module_get_library(const void *module);
void cpu_module_unload(BackendDevice *device, void *module);
kl_status cpu_module_get_symbol(BackendDevice *device, void *module, const char *name, void **out_address,
                                size_t *out_size);
kl_status cpu_function_find(BackendDevice *device, void *module, const char *symbol, kl_kernel_info *info,
                            int *out_extra_shared_size, void **out_function);
