/* The memory entries of the CUDA back end. */
#pragma once

#include "runtime/hal/backend.h"

kl_status cuda_get_free_size(BackendDevice *device, size_t *out_size);
kl_status cuda_allocate(BackendDevice *device, kl_memory_info *block);
void cuda_free(BackendDevice *device, const kl_memory_info *block);
kl_status cuda_pin(BackendDevice *device, kl_memory_info *block);
void cuda_unpin(BackendDevice *device, const kl_memory_info *block);
kl_status cuda_ipc_export(BackendDevice *device, const kl_memory_info *allocation, unsigned char out_raw[64]);
kl_status cuda_ipc_open(BackendDevice *device, kl_memory_info *block, const unsigned char raw[64]);
void cuda_ipc_close(BackendDevice *device, const kl_memory_info *block);
kl_status cuda_find_allocation(BackendDevice *device, const void *address, kl_memory_info *out_allocation,
                               int *out_ordinal);
kl_status cuda_copy_pageable(BackendDevice *device, void *stream, const Transfer *transfer, CopyDirection direction,
                             kl_copy_mode mode, bool *out_done);
