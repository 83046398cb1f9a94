/* Kernlet's public C interface.
 *
 * Ownership. An `out_` handle belongs to the caller, who releases it, unless it is said to be borrowed. Arguments are
 * borrowed for the call. Queued work keeps alive whatever it uses, so anything may be released at any time.
 *
 * Ordering. Work on one stream runs in order, and a call that queues work returns before it has run. As in CUDA, the
 * legacy stream also synchronises with every stream from kl_stream_create, and with the per-thread streams.
 *
 * Threading. Any thread may make any call, on any object. A call that returns a kl_status may enter the driver and
 * block there, so make it holding no lock that a callback needs (Python's GIL, for one). Every other call, and each one
 * marked "Quick", is non-blocking and never enters the driver. Only those may be made inside a stream callback. */
#ifndef KERNLET_H
#define KERNLET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KL_API __attribute__((visibility("default")))

/* ---- Errors ---- */

/* NULL on success. Otherwise the receiver owns it, and returns it or frees it. */
typedef struct kl_error *kl_status;

typedef enum kl_code {
    KL_OK,
    KL_INVALID_ARGUMENT,
    KL_OUT_OF_MEMORY,
    KL_UNAVAILABLE,     /* No driver, device, NVRTC or C compiler. */
    KL_DRIVER_ERROR,    /* The detail is the driver's CUresult. */
    KL_TYPING_ERROR,    /* A kernel failed type checking. */
    KL_UNSUPPORTED,     /* A kernel uses what Kernlet cannot compile. */
    KL_BUILD_ERROR,     /* The user's CUDA C did not compile or link. */
    KL_KERNEL_RAISED,   /* A kernel raised. The detail is the `tag` of its kl_raise_site. */
    KL_CALLBACK_FAILED, /* A callback failed, and its owner holds the error. */
    KL_INTERNAL_ERROR,
    KL_INVALID_STATE, /* Use after a reset, a close or a fork, inside a callback, or while recording a graph. */
    KL_INTERRUPTED,   /* The interrupt check ended a wait. */
} kl_code;

KL_API kl_code kl_status_code(kl_status status);
KL_API int64_t kl_status_detail(kl_status status);
/* UTF-8, valid until the status is freed. */
KL_API const char *kl_status_message(kl_status status);
/* Accepts NULL, like every free and release function. */
KL_API void kl_status_free(kl_status status);

/* ---- Devices ---- */

typedef struct kl_device kl_device; /* Always borrowed: a device is valid for the life of the process. */
typedef struct kl_stream kl_stream;

typedef enum kl_device_kind { KL_CUDA, KL_CPU } kl_device_kind;

/* The CPU device has the limits of a GPU. */
typedef struct kl_device_info {
    kl_device_kind kind;
    int ordinal;
    char name[128];
    unsigned char uuid[16];
    int major, minor;   /* Compute capability. */
    int driver_version; /* 1000 * major + 10 * minor of the newest CUDA that the driver runs; 0 on the CPU. */
    int multiprocessors, max_threads_per_multiprocessor, max_threads_per_block;
    int max_grid[3], max_block[3];
    int max_shared_size; /* Static and dynamic shared memory of one block. */
    size_t memory_size;
} kl_device_info;

/* Selects the device kind: KERNLET_DEVICE (`cuda` or `cpu`) if it is set, else the CPU if NUMBA_ENABLE_CUDASIM is set,
 * else CUDA. With no driver or no GPU it falls back to the CPU, and `*out_fallback` (borrowed; otherwise NULL) gives
 * the reason. A driver that is present but broken is an error. The first call's result is cached. */
KL_API kl_status kl_device_choose(kl_device_kind *out_kind, const char **out_fallback);
/* One process may use both kinds. There are KERNLET_CPU_DEVICES CPU devices, or one. These create no context. */
KL_API kl_status kl_device_count(kl_device_kind kind, int *out_count);
KL_API kl_status kl_device_get(kl_device_kind kind, int ordinal, kl_device **out_device);
KL_API const kl_device_info *kl_device_describe(const kl_device *device);
/* `attribute` is a CUdevice_attribute. The CPU device supports the common ones, and gives 0 for the rest. */
KL_API kl_status kl_device_attribute(kl_device *device, int attribute, int *out_value);

/* The calling thread's device: a selected CPU device, else that of the thread's CUDA context, else the first of the
 * chosen kind. So it follows cudaSetDevice, and selecting a GPU makes its primary context current. Selecting NULL
 * undoes the selection. kl_device_selected returns the device last selected or returned here, or NULL if there is none.
 */
KL_API kl_status kl_device_current(kl_device **out_device);
KL_API kl_device *kl_device_selected(void);
KL_API kl_status kl_device_select(kl_device *device);

/* Retains the device's primary context, as any first use does. `out_context` may be NULL, and receives the
 * CUcontext. */
KL_API kl_status kl_device_open(kl_device *device, void **out_context);
/* Waits for all work on the device. */
KL_API kl_status kl_device_synchronize(kl_device *device);
/* The pool's idle blocks count as free. */
KL_API kl_status kl_device_memory(kl_device *device, size_t *out_free, size_t *out_total);
KL_API kl_status kl_device_can_access(kl_device *device, kl_device *peer, bool *out_can);
/* Waits for the device, and frees Kernlet's device memory. Using an earlier KL_MEMORY_DEVICE allocation is then an
 * error; all other objects stay valid, and other libraries are unaffected. No other thread may be using the device. A
 * `raise` that no wait has reported is returned, after the reset. */
KL_API kl_status kl_device_reset(kl_device *device);

/* ---- The process ---- */

/* `log` is called with the name of each driver entry point just before the call, with no lock held. NULL disables
 * it. */
KL_API void kl_set_driver_log(void (*log)(const char *entry_point));
/* Makes KL_STREAM_DEFAULT the per-thread stream, and every call use the driver's per-thread entry point. */
KL_API void kl_set_per_thread_default(bool enabled);
/* A thread that waits for a CPU device calls `check` every 50 ms, with no lock held. If it returns true, the device's
 * kernels are stopped, and the wait fails with KL_INTERRUPTED. */
KL_API void kl_set_interrupt_check(bool (*check)(void));
/* Waits for running callbacks of every kind, and disables later ones. Call it before destroying the state that they
 * use. */
KL_API kl_status kl_shutdown(void);

/* ---- Streams and events ---- */

typedef struct kl_event kl_event;

typedef enum kl_builtin_stream { KL_STREAM_DEFAULT, KL_STREAM_LEGACY, KL_STREAM_PER_THREAD } kl_builtin_stream;

/* Borrowed, and always valid: retain and release are no-ops. Each use resolves it for the calling thread. */
KL_API kl_stream *kl_device_stream(kl_device *device, kl_builtin_stream which);
KL_API kl_status kl_stream_create(kl_device *device, kl_stream **out_stream);
/* Quick. Wraps another library's CUstream, which must outlive the calls that it is passed to, but not their queued
 * work. A `handle` of 0 or 1 gives the legacy stream, 2 the per-thread one, and that of a Kernlet stream gives that
 * stream. */
KL_API kl_status kl_stream_wrap(kl_device *device, uintptr_t handle, kl_stream **out_stream);
KL_API kl_stream *kl_stream_retain(kl_stream *stream);
KL_API void kl_stream_release(kl_stream *stream);
KL_API kl_device *kl_stream_device(const kl_stream *stream);
/* The CUstream: 1 for the legacy stream, 2 for the per-thread one, and one of those for the default. */
KL_API uintptr_t kl_stream_handle(const kl_stream *stream);
/* Whether work on `stream` and on the CUstream `handle` is implicitly ordered: they are the same stream, or one is
 * Kernlet's and the other is the legacy stream. */
KL_API bool kl_stream_is_tied_to(const kl_stream *stream, uintptr_t handle);
/* Whether another library is capturing `stream` into a graph, which then records the work that Kernlet queues on it. */
KL_API kl_status kl_stream_is_capturing(kl_stream *stream, bool *out_is_capturing);

/* Every wait, and every query that finds the work complete, reports its first `raise` as KL_KERNEL_RAISED, once. */
KL_API kl_status kl_stream_synchronize(kl_stream *stream);
KL_API kl_status kl_stream_query(kl_stream *stream, bool *out_done);
/* Later work on `stream` runs after the last record of `event`, or after the work now on `other`. Neither blocks, with
 * one exception: if another library is capturing `stream` but not `other`, the host waits for `other` now. */
KL_API kl_status kl_stream_wait_event(kl_stream *stream, kl_event *event);
KL_API kl_status kl_stream_wait_stream(kl_stream *stream, kl_stream *other);

/* Called once, on another thread, unless the call that registered it failed. It owns `status`, the result of the
 * preceding work. */
typedef void (*kl_callback)(void *context, kl_status status);
/* Runs `callback` in stream order: later work waits for it to return. A slow one may delay the callbacks of every
 * stream. A `raise` that it receives is still reported by the next wait. */
KL_API kl_status kl_stream_add_callback(kl_stream *stream, kl_callback callback, void *context);
/* Runs `callback` on the waiter thread once the work now on `stream` completes. It does not block later work, and
 * consumes a `raise` as a wait does. */
KL_API kl_status kl_stream_notify(kl_stream *stream, kl_callback callback, void *context);

KL_API kl_status kl_event_create(kl_device *device, bool timing, kl_event **out_event);
KL_API void kl_event_release(kl_event *event);
KL_API uintptr_t kl_event_handle(const kl_event *event); /* The CUevent. */
/* The event completes when the work now on `stream` does. An event that was never recorded is complete. */
KL_API kl_status kl_event_record(kl_event *event, kl_stream *stream);
KL_API kl_status kl_event_synchronize(kl_event *event);
KL_API kl_status kl_event_query(kl_event *event, bool *out_done);
/* Both must be timing events that are recorded and complete. */
KL_API kl_status kl_event_elapsed(kl_event *start, kl_event *end, float *out_milliseconds);

/* ---- Memory ---- */

/* A reference-counted range of bytes. It tracks the streams that use it, and outlives their work. */
typedef struct kl_memory kl_memory;

typedef enum kl_memory_kind {
    KL_MEMORY_DEVICE,
    KL_MEMORY_PINNED,         /* Host memory that kernels can access too. Also called "mapped". */
    KL_MEMORY_WRITE_COMBINED, /* Pinned, and slow for the host to read. */
    KL_MEMORY_MANAGED,
    KL_MEMORY_MANAGED_HOST, /* Managed, and attached to the host at first. */
} kl_memory_kind;

typedef struct kl_memory_info {
    kl_device *device;
    kl_memory_kind kind;
    void *address;      /* For kernels. NULL if the size is 0. */
    void *host_address; /* For the host. NULL for KL_MEMORY_DEVICE. */
    size_t size;        /* As requested. */
} kl_memory_info;

/* Allocates uninitialised memory from the pool of the device of `stream`, aligned to 256 bytes. Any stream may use it
 * at once. `stream` is the one most likely to: a freed block that only `stream` is still using can be reused. */
KL_API kl_status kl_allocate(kl_stream *stream, kl_memory_kind kind, size_t size, kl_memory **out_memory);
/* The non-blocking kl_allocate. Returns NULL unless the pool has a block ready. */
KL_API kl_memory *kl_allocate_quick(kl_stream *stream, kl_memory_kind kind, size_t size);

/* Notifies an owner that its memory is free: it is released, and all work that uses it is complete. It is called with
 * no lock held, by the last release if no work is pending, and otherwise by a later call or one of Kernlet's threads.
 * It may be NULL. If the call that it was passed to fails, it is not called. */
typedef void (*kl_release)(void *owner);
/* Quick. Wraps another library's memory, which kernels on `device` can access at `address`. If the work queued on one
 * stream keeps more than an eighth of the device's memory from its owners, queuing more first waits for that stream. */
KL_API kl_status kl_memory_wrap(kl_device *device, kl_memory_kind kind, void *address, size_t size, kl_release release,
                                void *owner, kl_memory **out_memory);
/* Declares that the owner of wrapped `memory` reuses it only in the order of the CUstream `handle`, as a caching
 * allocator does. Its `release` is then called without waiting for work that is already ordered before that stream.
 * Call this before any use of `memory`. */
KL_API void kl_memory_set_owner_stream(kl_memory *memory, uintptr_t handle);
/* Pins a range of the caller's host memory. */
KL_API kl_status kl_memory_pin(kl_device *device, void *host_address, size_t size, kl_release release, void *owner,
                               kl_memory **out_memory);
/* Waits for the work that uses `memory`, and unpins it or closes its IPC handle now. Using it is then an error, but it
 * must still be released. A release alone does the same, at some later time. */
KL_API kl_status kl_memory_close(kl_memory *memory);

KL_API kl_memory *kl_memory_retain(kl_memory *memory);
KL_API void kl_memory_release(kl_memory *memory);
KL_API const kl_memory_info *kl_memory_describe(const kl_memory *memory);
/* False after a reset or a close. */
KL_API bool kl_memory_is_valid(const kl_memory *memory);
/* Returns a new reference to Kernlet's pinned or managed memory that contains the host range, or NULL. */
KL_API kl_memory *kl_memory_find(const void *host_address, size_t size);
/* Later work on `stream` runs after the work that Kernlet has queued on `memory`, on any stream. If `memory` wraps
 * another library's allocation, that is all of Kernlet's work. It blocks only where kl_stream_wait_stream would. */
KL_API kl_status kl_stream_wait_memory(kl_stream *stream, kl_memory *memory);
/* Call this before passing the address to code that queues work which Kernlet cannot track: the block is then reused
 * only after the whole device has been idle. If work from the block's previous allocation is still pending, `consumer`
 * waits for it, or the host does if `consumer` is NULL. kl_memory_expose_quick never waits: it returns false if such
 * work is pending, or if `memory` is invalid. */
KL_API kl_status kl_memory_expose(kl_memory *memory, kl_stream *consumer);
KL_API bool kl_memory_expose_quick(kl_memory *memory);
/* Finds the device, the kind and the bounds of the allocation that contains `address`. `device` is the one queried, and
 * is the result for memory that belongs to no device. An address that no kernel could access is an error. */
KL_API kl_status kl_address_describe(kl_device *device, const void *address, kl_memory_info *out_info);

typedef struct kl_pool_info {
    size_t used_size, idle_size; /* Bytes of device and managed memory in live blocks, and in idle ones. */
    size_t host_used_size, host_idle_size;
    size_t free_count, free_size; /* Frees of device and managed memory since the last flush. */
} kl_pool_info;

KL_API kl_pool_info kl_pool_describe(kl_device *device);
/* The pool keeps at most `size` bytes of idle device memory (by default, a fifth of the device's). A free that takes
 * `free_count` past `count` (by default 10), or `free_size` past `size`, counts as a flush, and zeroes both. */
KL_API void kl_pool_set_limits(kl_device *device, size_t count, size_t size);
/* Waits for the device, frees every idle block, and unloads the modules that were released. */
KL_API kl_status kl_pool_flush(kl_device *device);
/* Between calls with `defer` true and false, which nest, no idle block is freed unless memory runs out. */
KL_API void kl_pool_defer(kl_device *device, bool defer);

/* ---- Arrays and copies ---- */

#define KL_MAX_DIMS 32

/* A strided view. It is a plain value that holds no reference, so its holder must keep `memory` alive. */
typedef struct kl_array {
    kl_memory *memory; /* NULL for the caller's own host memory. */
    void *data;        /* The address of the first element: a device address if `memory` is not NULL. */
    int64_t item_size;
    int ndim;
    int64_t shape[KL_MAX_DIMS], strides[KL_MAX_DIMS]; /* Strides are in bytes, and of any sign. */
} kl_array;

typedef enum kl_order { KL_ORDER_C, KL_ORDER_FORTRAN } kl_order;

/* Quick. Initialises a contiguous layout with no memory. Rejects a negative or overflowing `shape`. */
KL_API kl_status kl_array_init(int64_t item_size, int ndim, const int64_t *shape, kl_order order, kl_array *out_array);
/* kl_array_init in C order, then kl_allocate. The caller releases `out_array->memory`. */
KL_API kl_status kl_array_create(kl_stream *stream, kl_memory_kind kind, int64_t item_size, int ndim,
                                 const int64_t *shape, kl_array *out_array);
KL_API int64_t kl_array_count(const kl_array *array);
KL_API bool kl_array_is_contiguous(const kl_array *array, kl_order order); /* By NumPy's rule. */
/* Quick. The array's bytes lie in [data + low, data + high); both are 0 if it is empty. Rejects a negative or
 * overflowing layout, so it also validates an untrusted one. */
KL_API kl_status kl_array_extent(const kl_array *array, int64_t *out_low, int64_t *out_high);

/* Quick. Each replaces `array` with a view of it, and leaves it unchanged on failure. */
/* Keeps `count` items along `axis`, from `start`, `step` apart. */
KL_API kl_status kl_array_slice(kl_array *array, int axis, int64_t start, int64_t count, int64_t step);
/* Keeps one item along `axis`, and drops the axis. */
KL_API kl_status kl_array_index(kl_array *array, int axis, int64_t index);
/* New axis `i` is old axis `axes[i]`. NULL reverses them. */
KL_API kl_status kl_array_transpose(kl_array *array, const int *axes);
/* KL_UNSUPPORTED if no strides give that shape without a copy. */
KL_API kl_status kl_array_reshape(kl_array *array, int ndim, const int64_t *shape, kl_order order);
/* By NumPy's rule, with strides of 0. */
KL_API kl_status kl_array_broadcast(kl_array *array, int ndim, const int64_t *shape);

typedef enum kl_copy_mode {
    KL_COPY_QUEUE, /* Return as soon as possible. */
    KL_COPY_WAIT,  /* Return when the host may reuse the source and read the target. */
} kl_copy_mode;

/* Copies, in the order of `stream`, between arrays of the same shape and item size, with any strides and kinds of
 * memory, on any devices of one kind. They may overlap. Only the elements of `target` change. In either mode, host
 * memory that Kernlet has not pinned is no longer accessed on return, so a copy into it waits. */
KL_API kl_status kl_copy(kl_stream *stream, const kl_array *target, const kl_array *source, kl_copy_mode mode);
/* kl_copy for `size` contiguous bytes. `target` lies in `target_memory`, unless that is NULL; likewise `source`. */
KL_API kl_status kl_copy_bytes(kl_stream *stream, kl_memory *target_memory, void *target, kl_memory *source_memory,
                               const void *source, size_t size, kl_copy_mode mode);
/* Queues the setting of every element to the `item_size` bytes at `value`, which are read before the call returns. */
KL_API kl_status kl_fill(kl_stream *stream, const kl_array *target, const void *value);

/* ---- Modules, kernels and launches ---- */

typedef struct kl_module kl_module;
typedef struct kl_kernel kl_kernel;

/* `image` is a cubin, a fatbin or PTX for a GPU, and a shared object for the CPU. It is copied. Loading may wait for
 * the device's running work. */
KL_API kl_status kl_module_load(kl_device *device, const void *image, size_t size, kl_module **out_module);

typedef enum kl_input_kind {
    KL_INPUT_SOURCE,
    KL_INPUT_PTX,
    KL_INPUT_CUBIN,
    KL_INPUT_FATBIN,
    KL_INPUT_LTO_IR,
    KL_INPUT_OBJECT,
    KL_INPUT_ARCHIVE,
} kl_input_kind;

typedef struct kl_input { /* Code to link. */
    kl_input_kind kind;
    const char *name; /* For messages. If it is a source's path, its directory is searched for headers. */
    const void *data;
    size_t size;
} kl_input;

typedef struct kl_compile_options { /* A zeroed struct, or a NULL pointer, selects the defaults. */
    const char *name;               /* Like `name` of kl_input. */
    int option_count;
    const char *const *options; /* Compiler flags, one argument each: "-DN=4", "-Iinclude". */
    int input_count;
    const kl_input *inputs;
    bool no_cache;
} kl_compile_options;

/* Compiles and loads CUDA C with NVRTC for a GPU, or C with `cc` for the CPU. The result is kept in the per-user cache,
 * keyed by the source, options, tools and included headers, so a later call runs neither compiler. `KL_KERNEL(name,
 * Type, argument) { ... }` defines a kernel for both, if it needs no barrier or shared memory. */
KL_API kl_status kl_module_compile(kl_device *device, const char *source, const kl_compile_options *options,
                                   kl_module **out_module);
KL_API void kl_module_release(kl_module *module);
/* The address of a variable (on the CPU, also of a function), valid until `module` is released. `out_size` may be
 * NULL. */
KL_API kl_status kl_module_symbol(kl_module *module, const char *name, void **out_address, size_t *out_size);

/* A source location where a kernel raises. The status has `tag` as its detail. Its message gives `where` (if that is
 * NULL, the kernel's name), the thread and the block, and then `text`, with a value for each "{}" ("{u}" if unsigned,
 * "{f}" if a double; "{{" is a brace). */
typedef struct kl_raise_site {
    const char *text, *where;
    int64_t tag;
} kl_raise_site;

typedef struct kl_kernel_spec {
    const char *symbol;
    const char *name; /* For messages. NULL means the symbol. */
    bool cooperative; /* All blocks of its grid must be resident at once. */
    int site_count;   /* If not 0, its parameters begin with 16 bytes that each launch fills in. */
    const kl_raise_site *sites;
    int max_threads; /* If not 0, a larger block is rejected, even on the CPU, which has no launch bounds. */
} kl_kernel_spec;

typedef struct kl_kernel_info {
    kl_device *device;
    int registers, max_threads_per_block;
    int shared_size, local_size, constant_size; /* Static sizes in bytes: per block, per thread, per module. */
} kl_kernel_info;

/* Copies `spec`. The kernel keeps its module alive. */
KL_API kl_status kl_kernel_create(kl_module *module, const kl_kernel_spec *spec, kl_kernel **out_kernel);
KL_API kl_kernel *kl_kernel_retain(kl_kernel *kernel);
KL_API void kl_kernel_release(kl_kernel *kernel);
KL_API const kl_kernel_info *kl_kernel_describe(const kl_kernel *kernel);
/* The CUfunction. */
KL_API kl_status kl_kernel_handle(kl_kernel *kernel, uintptr_t *out_handle);
/* `attribute` is a CUfunction_attribute. It does nothing on the CPU. */
KL_API kl_status kl_kernel_set_attribute(kl_kernel *kernel, int attribute, int value);
/* The number of blocks of `block_size` threads that can be resident on one multiprocessor. */
KL_API kl_status kl_kernel_occupancy(kl_kernel *kernel, int block_size, size_t shared_size, int *out_blocks);
/* The block size, up to `block_limit` (0 for none), that maximises occupancy, and the smallest grid that reaches it. */
KL_API kl_status kl_kernel_suggest(kl_kernel *kernel, size_t shared_size, int block_limit, int *out_grid,
                                   int *out_block);

typedef struct kl_launch_shape {
    int64_t grid[3], block[3]; /* Each is at least 1. */
    int64_t shared_size;       /* Bytes of dynamic shared memory, up to the device's limit. */
    int64_t cluster[3];        /* Blocks in a cluster: at most 8 in all. Each divides the grid's size; 0 means 1. */
} kl_launch_shape;

/* Queues a kernel. `parameters` holds its arguments in order, each at its natural alignment, with no padding at the
 * end, and is copied. `memories` lists the memory that they point into (NULLs are skipped): each is checked against the
 * device, and is kept alive until the kernel completes. If `shape` exceeds a limit, the error gives the value and the
 * limit. */
KL_API kl_status kl_launch(kl_stream *stream, kl_kernel *kernel, const kl_launch_shape *shape, void *parameters,
                           size_t parameters_size, kl_memory *const *memories, int memory_count);

/* ---- Exported kernels ---- */

/* `kernlet export` writes these tables, and a typed function around kl_export_launch. Programs call that function.
 * A later version still reads the tables of every earlier one. */
#define KL_EXPORT_VERSION 5

typedef struct kl_export_argument {
    const char *name;
    int ndim;            /* -1 for a scalar. */
    int size, alignment; /* Of an item. */
    /* An array's layout: 'C', 'F' or 'A'. For a scalar: 'i' for a signed integer, 'p' for a pointer, and 'u' for any
     * other. Version 1 has 'u' for a pointer too. */
    char kind;
    bool written;
} kl_export_argument;

/* A `leaf` is the index of a component. A launch's components are each scalar, and each array's address, shape and
 * strides. */
typedef struct kl_export_parameter {
    int leaf, offset;
} kl_export_parameter;

/* A guard. `subject` indexes the guard operands: the components, the block's three sizes, those times the grid's, and
 * the number of bytes that each argument spans. */
typedef struct kl_export_limit {
    int subject;
    int64_t low, high;
    uint64_t zero_bits;
} kl_export_limit;

/* `coefficient` times the first `degree` operands. Operands are the components; the block's three sizes; those times
 * the grid's; the grid's three sizes; and the size of dynamic shared memory. */
typedef struct kl_export_term {
    int64_t coefficient;
    int degree, operands[3];
} kl_export_term;

/* It holds if the sum of `constant` and the terms is not negative. */
typedef struct kl_export_relation {
    int64_t constant;
    int term_count;
    const kl_export_term *terms;
} kl_export_relation;

typedef struct kl_export_relations {
    int count;
    const kl_export_relation *items;
} kl_export_relations;

typedef struct kl_export_form {
    kl_input_kind kind; /* A cubin, PTX, or source for the CPU. */
    int capability;
    const void *code;
    size_t code_size;
    kl_kernel_spec spec;
    int parameter_count;
    const kl_export_parameter *parameters;
    size_t parameters_size;
    int limit_count;
    const kl_export_limit *limits;
} kl_export_form;

typedef struct kl_export {
    int version;
    const char *name;
    int argument_count;
    const kl_export_argument *arguments;
    int leaf_count;
    /* `forms` holds pairs of specialisations, the preferred target first. The first of a pair is for launches that pass
     * its guards and in which no written argument overlaps another; the second is generic. A pointer may overlap any
     * array or pointer. */
    int form_count;
    const kl_export_form *forms;
    int carveout;
    void *loaded; /* NULL at first. The runtime stores its loaded kernels here, and never frees them. */
} kl_export;

/* From version 3, a kl_export is the first member of this. */
typedef struct kl_export_v3 {
    kl_export base;
    const kl_export_relations *relations; /* For each of `base.forms`: what it requires besides its `limits`. */
} kl_export_v3;

typedef struct kl_export_geometry {
    unsigned grid[3], block[3];
} kl_export_geometry;

/* From version 4, a kl_export_v3 is the first member of this, and each pair of `forms` is followed by `variant_count`
 * tuned specialisations. Those are preferred, under the same conditions as the first of the pair. */
typedef struct kl_export_v4 {
    kl_export_v3 base;
    int variant_count;
    const kl_export_geometry *geometries; /* For each of the forms: what replaces the launch's, or zeros. */
} kl_export_v4;

/* One step of a kl_export_plan, whose value is an int64_t. Arithmetic wraps, and a division by zero gives 0. */
typedef struct kl_export_step {
    /* 'c': the constant `left`. 'o': the operand `left`, numbered as for kl_export_term. '!': fails the launch with
     * `message` unless step `left` is 0. The others combine the values of the earlier steps `left` and `right`: '+',
     * '-', '*', '/', '&', '|', '<', '#' (not equal), 'm' (minimum) and 'M' (maximum). */
    char operation;
    int64_t left, right;
    const char *message;
} kl_export_step;

/* What the host does to launch a backward kernel: it checks the arguments, allocates a workspace, and launches the
 * kernel `stage_count` times. Two more components follow the others: the workspace's address, and the stage's index. */
typedef struct kl_export_plan {
    int stage_count; /* 0 for a kernel that needs no plan. */
    int step_count;
    const kl_export_step *steps;
    int fixed_size_step, block_size_step; /* The bytes of workspace for the grid, and for each of its blocks. */
} kl_export_plan;

/* From version 5, a kl_export_v4 is the first member of this. */
typedef struct kl_export_v5 {
    kl_export_v4 base;
    kl_export_plan plan;
} kl_export_v5;

/* Validates `arguments`, each a pointer to a scalar or to a kl_array, and then calls kl_launch. */
KL_API kl_status kl_export_launch(kl_export *kernel, kl_stream *stream, const kl_launch_shape *shape,
                                  const void *const *arguments);

/* ---- Graphs ---- */

typedef struct kl_graph kl_graph;

/* Until kl_graph_end, the launches, fills and copies that this thread queues on any stream of `device` are recorded in
 * a single order, and are not run. Allocating and loading work as usual. An operation that cannot be recorded (a wait,
 * an event, a callback, a copy that involves unpinned memory) fails with KL_INVALID_STATE, and the recording
 * continues. */
KL_API kl_status kl_graph_begin(kl_device *device);
/* Ends the recording, even on failure. A NULL `out_graph` discards it. The graph keeps its memory and kernels alive. */
KL_API kl_status kl_graph_end(kl_graph **out_graph);
KL_API bool kl_graph_is_recording(void);
KL_API kl_status kl_graph_launch(kl_stream *stream, kl_graph *graph);
KL_API void kl_graph_release(kl_graph *graph);

/* ---- Sharing with other processes ---- */

/* Plain bytes: send them by any means to a process of the same user on the same machine. */
typedef struct kl_ipc_handle {
    uint32_t version;
    uint32_t device_kind;
    unsigned char device_uuid[16];
    unsigned char raw[64]; /* The CUipcMemHandle of the whole allocation. */
    uint64_t offset, size; /* The shared range in it. */
    uint64_t record[3];    /* Identifies the exporter's record of this memory. */
    uint64_t checksum;     /* Of all the other members, so none may be changed. */
} kl_ipc_handle;

/* Shares `size` bytes at `address`, in pooled or wrapped device memory, after waiting for the work that uses it. The
 * handle can be opened until `memory` is released. While an importer has it open, the block is not reused and its owner
 * is not notified. */
KL_API kl_status kl_ipc_export(kl_memory *memory, const void *address, size_t size, kl_ipc_handle *out_handle);
/* Maps the shared range as memory of `device`, which must be the exporter's device or able to access it. It is an error
 * if the memory was freed, if the exporter has exited, or if this process is the exporter. One allocation may be open
 * many times. */
KL_API kl_status kl_ipc_open(kl_device *device, const kl_ipc_handle *handle, kl_memory **out_memory);
/* Finds the exporter's device among those of this process. */
KL_API kl_status kl_ipc_device(const kl_ipc_handle *handle, kl_device **out_device);
/* Opens a raw CUipcMemHandle. As in CUDA, the exporter must keep the memory alive until this is closed. */
KL_API kl_status kl_ipc_open_raw(kl_device *device, const unsigned char raw[64], size_t offset, size_t size,
                                 kl_memory **out_memory);

/* ---- DLPack ---- */

struct DLManagedTensorVersioned;

typedef struct kl_item_type { /* DLPack's DLDataType. */
    uint8_t code, bits;
    uint16_t lanes;
} kl_item_type;

/* The tensor holds a reference to the array's memory, which this exposes to `consumer` as kl_memory_expose does. Unless
 * `consumer` is NULL, it waits for the array's pending work, as in kl_stream_wait_memory. */
KL_API kl_status kl_array_to_dlpack(const kl_array *array, kl_item_type type, bool read_only, kl_stream *consumer,
                                    struct DLManagedTensorVersioned **out_tensor);
/* On success `out_array->memory`, which the caller releases, owns the tensor. kDLCPU belongs to the first CPU device.
 */
KL_API kl_status kl_array_from_dlpack(struct DLManagedTensorVersioned *tensor, kl_array *out_array,
                                      kl_item_type *out_type, bool *out_read_only);

#ifdef __cplusplus
}
#endif
#endif
