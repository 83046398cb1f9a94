/* The interface of a back end, which implements one kind of device. Pooling, lifetimes, argument checks and copy
 * planning are implemented once, in runtime/core. Any thread may call any entry, and does so holding none of the
 * runtime's locks. Streams, events, modules, functions and graphs are opaque handles of the back end. */
#pragma once

#include "runtime/hal/transfer.h"

enum { HUGE_PAGE_SIZE = 2 << 20 }; /* Also the driver's granularity for allocations over 1 MiB. */

typedef enum CommandKind { COMMAND_LAUNCH, COMMAND_TRANSFER, COMMAND_GRAPH } CommandKind;

/* One operation that is queued on a stream. */
typedef struct Command {
    CommandKind kind;
    void *payload; /* A launch's parameters, a Transfer, or a CommandList. */
    size_t payload_size;
    void *function; /* This and the next five members are for COMMAND_LAUNCH only. */
    unsigned grid[3], block[3], shared_size;
    bool is_cooperative;
    uint8_t cluster[3]; /* All 0 if the launch has no clusters, as a cooperative one never does. */
    /* For a contiguous transfer from the memory of another device, that device, which is open. Otherwise NULL. */
    const struct BackendDevice *source_device;
} Command;

typedef struct CommandList {
    Command *items;
    int count;
    void *graph;
} CommandList;

typedef enum CopyDirection { TO_DEVICE, TO_HOST } CopyDirection;

/* A device, as its back end sees it. The runtime's core owns it, and it lives as long as the process. */
typedef struct BackendDevice {
    /* The core sets these three before it calls any entry. */
    const kl_device_info *info;
    const char *label; /* "GPU 0", for messages. */
    /* Takes ownership of the failure of some queued work, and reports it at the next wait. */
    void (*post_error)(struct BackendDevice *device, kl_status status);

    /* The back end sets the rest. */
    void *context;                                  /* NULL until `open` succeeds. The CUcontext of a GPU. */
    void (*poison)(void *address, size_t size);     /* If not NULL, marks each new allocation as uninitialised. */
    void *_Atomic copy_kernels[ACCESS_WIDTH_COUNT]; /* A GPU's strided copy kernels, each loaded at its first use. */
} BackendDevice;

typedef struct Backend {
    /* Fails with KL_UNAVAILABLE if the machine has no device of this kind. */
    kl_status (*get_device_count)(int *out_count);
    kl_status (*get_device_info)(int ordinal, kl_device_info *out_info);
    kl_status (*get_attribute)(BackendDevice *device, int attribute, int *out_value);
    kl_status (*can_access_peer)(BackendDevice *device, BackendDevice *peer, bool *out_can);
    /* Called once, before any entry below it except the CPU's module and function entries. */
    kl_status (*open)(BackendDevice *device, void **out_legacy_stream);
    /* The calling thread's context, which other libraries share, or NULL. The ordinal of its device is 0 if there is
     * none. These three need no open device, and get_current_context never blocks. */
    void *(*get_current_context)(void);
    int (*get_current_ordinal)(void);
    kl_status (*set_current_context)(void *context);
    kl_status (*synchronize)(BackendDevice *device);
    kl_status (*get_free_size)(BackendDevice *device, size_t *out_size);

    /* These three read `kind` and `size` from `block`, and set its addresses. No entry reads or sets a `device`
     * member. */
    kl_status (*allocate)(BackendDevice *device, kl_memory_info *block);
    kl_status (*pin)(BackendDevice *device, kl_memory_info *block); /* Also reads `host_address`. */
    kl_status (*ipc_open)(BackendDevice *device, kl_memory_info *block,
                          const unsigned char raw[64]); /* Also sets `size`. */
    /* Called after the runtime's last use of `block` has completed. These three may wait for the whole device. */
    void (*free)(BackendDevice *device, const kl_memory_info *block);
    void (*unpin)(BackendDevice *device, const kl_memory_info *block);
    void (*ipc_close)(BackendDevice *device, const kl_memory_info *block);
    kl_status (*ipc_export)(BackendDevice *device, const kl_memory_info *allocation, unsigned char out_raw[64]);
    /* Finds the allocation that contains `address`, and the ordinal of the device that owns it. */
    kl_status (*find_allocation)(BackendDevice *device, const void *address, kl_memory_info *out_allocation,
                                 int *out_ordinal);

    /* A per-thread stream's handle is valid only on the thread that created it. */
    kl_status (*stream_create)(BackendDevice *device, bool is_per_thread, void **out_stream);
    void (*stream_destroy)(BackendDevice *device, void *stream);
    /* Unlike a handle, an id is never reused for another stream. `*out_id` is 0 if it is unavailable now. */
    kl_status (*stream_get_id)(BackendDevice *device, void *stream, uint64_t *out_id);
    /* These two query for completion, or wait for it if `out_done` is NULL. */
    kl_status (*stream_query)(BackendDevice *device, void *stream, bool *out_done);
    kl_status (*event_query)(BackendDevice *device, void *event, bool *out_done);
    kl_status (*stream_wait_event)(BackendDevice *device, void *stream, void *event);
    kl_status (*stream_add_callback)(BackendDevice *device, void *stream, kl_callback callback, void *context);
    /* Copies `command` and its payload. The caller keeps the memory and code that it refers to alive until it
     * completes. */
    kl_status (*submit)(BackendDevice *device, void *stream, const Command *command);
    /* Copies to or from pageable memory in stream order, and no longer accesses that memory on return. Sets `*out_done`
     * to false, and copies nothing, if staging through pinned memory would be better. */
    kl_status (*copy_pageable)(BackendDevice *device, void *stream, const Transfer *transfer, CopyDirection direction,
                               kl_copy_mode mode, bool *out_done);

    kl_status (*event_create)(BackendDevice *device, bool has_timing, void **out_event);
    void (*event_destroy)(BackendDevice *device, void *event);
    kl_status (*event_record)(BackendDevice *device, void *event, void *stream);
    kl_status (*event_get_elapsed_time)(BackendDevice *device, void *start, void *end, float *out_milliseconds);

    kl_status (*module_load)(BackendDevice *device, const void *image, size_t size, void **out_module);
    void (*module_unload)(BackendDevice *device, void *module); /* May wait for the whole device. */
    kl_status (*module_get_symbol)(BackendDevice *device, void *module, const char *name, void **out_address,
                                   size_t *out_size);
    /* A function is valid until its module is unloaded. `out_extra_shared_size` is set if part of `info->shared_size`
     * must be requested as dynamic shared memory. */
    kl_status (*function_find)(BackendDevice *device, void *module, const char *symbol, kl_kernel_info *info,
                               int *out_extra_shared_size, void **out_function);
    kl_status (*function_set_attribute)(BackendDevice *device, void *function, int attribute, int value);
    kl_status (*get_occupancy)(BackendDevice *device, const kl_kernel_info *info, void *function, int block_size,
                               size_t shared_size, int *out_blocks);

    /* The rest are NULL in a back end that has no graphs of its own. */
    kl_status (*graph_create)(BackendDevice *device, CommandList *commands);
    void (*graph_destroy)(BackendDevice *device, void *graph);
    /* Whether another library is capturing `stream` into a graph. A wait or a query would invalidate the capture. */
    bool (*is_capturing)(BackendDevice *device, void *stream);
    /* Calls `release` when the graph being captured is destroyed, or at once on failure. `release` may not call the
     * driver. */
    kl_status (*capture_retain)(BackendDevice *device, void *stream, kl_release release, void *owner);
} Backend;

extern const Backend cuda_backend, cpu_backend;
