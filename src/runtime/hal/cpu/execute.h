/* Runs one kernel's blocks on the CPU. */
#pragma once

#include "abi/kernel_abi.h"
#include "base/status.h"

#include <stdatomic.h>

typedef void (*CpuFunction)(const void *parameters, kl_cpu_work *work);

typedef struct CpuKernel {
    CpuFunction run;
    const kl_cpu_plan *plan; /* Never NULL: a hand-written kernel gets a default plan. */
} CpuKernel;

typedef struct CpuLaunch {
    const CpuKernel *kernel;
    const void *parameters;
    unsigned grid[3], block[3];
    unsigned shared_size;
    bool is_cooperative;
    uint8_t cluster[3];      /* As in Command. */
    const atomic_bool *stop; /* Becomes true when the user interrupts. */
} CpuLaunch;

/* Returns when every block has run. Several threads may call this concurrently. */
kl_status cpu_execute_grid(const CpuLaunch *launch);
/* Calls a host function on this thread. Each component of its result goes in the low bytes of one element of
 * `out_results`. */
kl_status cpu_call_host_function(const CpuKernel *function, const void *parameters, uint64_t *out_results);
/* The size in bytes of the widest vectors that this processor has and KERNLET_CPU_VECTOR_BITS allows. */
int cpu_get_vector_size(void);
/* Marks memory as uninitialised, for KERNLET_CHECK=races. */
void cpu_poison(void *address, size_t size);
