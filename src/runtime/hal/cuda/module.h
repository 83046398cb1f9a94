/* The module and function entries of the CUDA back end. */
#pragma once

#include "runtime/hal/backend.h"

kl_status cuda_module_load(BackendDevice *device, const void *image, size_t size, void **out_module);
void cuda_module_unload(BackendDevice *device, void *module);
kl_status cuda_module_get_symbol(BackendDevice *device, void *module, const char *name, void **out_address,
                                 size_t *out_size);
kl_status cuda_function_set_attribute(BackendDevice *device, void *function, int attribute, int value);
kl_status cuda_function_find(BackendDevice *device, void *module, const char *symbol, kl_kernel_info *info,
                             int *out_extra_shared_size, void **out_function);
kl_status cuda_get_occupancy(BackendDevice *device, const kl_kernel_info *info, void *function, int block_size,
                             size_t shared_size, int *out_blocks);
