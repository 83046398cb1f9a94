/* The memory entries of the CPU back end.
 *
 * A block is a private mapping, eligible for transparent huge pages. Its first IPC export moves it into a shared file,
 * which is mapped at the same address. */
#pragma once

#include "runtime/hal/backend.h"

/* Bracket every access to device memory, so that no write is lost while an export remaps a block. */
void cpu_begin_memory_access(void);
void cpu_end_memory_access(void);

size_t cpu_get_memory_size(void);
kl_status cpu_get_free_size(BackendDevice *device, size_t *out_size);
kl_status cpu_allocate(BackendDevice *device, kl_memory_info *block);
void cpu_free(BackendDevice *device, const kl_memory_info *block);
kl_status cpu_ipc_export(BackendDevice *device, const kl_memory_info *allocation, unsigned char out_raw[64]);
kl_status cpu_ipc_open(BackendDevice *device, kl_memory_info *block, const unsigned char raw[64]);
void cpu_ipc_close(BackendDevice *device, const kl_memory_info *block);
