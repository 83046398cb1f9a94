/* A Python function typed for one signature, and launching it on any device.
 *
 * Hold the GIL. A failure is -1 or NULL, with an exception set. */
#pragma once

#include "base/map.h"
#include "jit/jit_function.h"
#include "python/runtime/operands.h"

typedef struct Overload { /* kernlet._core.Overload */
    PyObject ob_base;
    Program *program;
    PyObject *references;    /* A list that keeps alive the objects that `program` and `function` point to. */
    struct Overload *parent; /* NULL, or the overload whose `lookups` this one was typed with. In `references`. */
    Map lookups;             /* See lookups.h. */
    Arena arena;             /* Holds what `function.options` points to. */
    /* NULL, unless linked code has callbacks: a ModuleCallbacks and its `ready_handles`. Both are in `references`. */
    PyObject *module_callbacks, *ready_handles;
    JitFunction function;
    _Atomic(uint8_t *) component_accesses; /* NULL until python/frameworks computes them. Owned. */
} Overload;

extern PyTypeObject overload_type;

/* Returns a new reference to the overload of a cuda.jit function for exactly `types`, which is typed if it is new. */
Overload *dispatcher_get_overload(PyObject *dispatcher, int count, const Type *const *types);

/* Returns the device that a call would run on: the current one, or the CPU for an njit function. */
kl_device *overload_get_device(const Overload *overload);

static inline KernelList *overload_get_kernels(Overload *overload, kl_device *device) {
    KernelList *kernels = jit_function_get_kernels(&overload->function, device);
    return kernels ? kernels : (KernelList *)PyErr_NoMemory();
}

/* The `user_data` of an overload's KernelList is NULL, or owns a tuple with a DeviceArray for each capture. */
static inline PyObject **get_captures_field(KernelList *kernels) { return (PyObject **)&kernels->user_data; }

/* See kernel_list_load_first. */
CompiledKernel *overload_load_first_kernel(Overload *overload, kl_device *device);
/* Returns the block size that maximises occupancy. */
int overload_suggest_block_size(Overload *overload, kl_device *device, int64_t shared_size);

typedef struct LaunchRequest {
    ConsumerStream *consumer; /* The kernel runs on its stream, which a captured array may replace. */
    kl_launch_shape configuration;
    const uint64_t *components; /* Of the arguments, encoded as in compiler/ir/bits.h. */
    kl_memory *const *memories;
    int memory_count;
    /* If not NULL, they have device memory, and their host arrays are copied in before the kernel and back after it. */
    Operands *operands;
    bool has_explicit_stream;
    bool is_trial; /* It is one of cuda.autotune's, which run no variant, and may have `timing_events`. */
    /* Set by a failure to compile, or by a configuration that exceeds a limit. The kernel has then not been queued. */
    bool is_rejected;
    kl_event *const *timing_events;
    /* If not NULL, it is called before anything is queued. `written[i]` is true if the kernel may store through
     * component `i`. */
    int (*declare_writes)(struct LaunchRequest *launch, const bool *written);
} LaunchRequest;

/* Selects a specialisation, compiles it if it is new, and queues it. */
int overload_launch(Overload *overload, LaunchRequest *launch);
/* Selects a specialisation for the CPU `device`, and runs it with run_kernel_on_host. */
int overload_run_on_host(Overload *overload, kl_device *device, const uint64_t *components, unsigned grid_size,
                         unsigned block_size);
/* Creates the first kernel for `device` if there is none, for `launch`, or with every default assumption if that is
 * NULL. */
int overload_start_compilation(Overload *overload, kl_device *device, LaunchRequest *launch);
/* Warns of low occupancy and sets `*has_warned`, if the settings enable the warning and `*has_warned` is false. */
int warn_if_grid_is_small(const int64_t grid[3], atomic_bool *has_warned);
