/* A fake libcuda.so.1, for tests of hardware that is not at hand. tests/support/fake_driver.py builds and controls it.
 *
 * FAKE_CUDA_CAPABILITIES lists the GPUs' compute capabilities, such as "70,90", and FAKE_CUDA_VERSION is the driver's
 * version, such as 12040. Device memory is host memory, and copies complete at once. Kernels are counted but not run.
 * It enforces the driver's rules on the current context, on which images load, and on copies between GPUs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The values of CUresult. */
typedef enum FakeResult {
    SUCCESS,
    INVALID_VALUE,
    OUT_OF_MEMORY,
    NOT_INITIALIZED,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT,
    NO_BINARY_FOR_GPU = 209,
    INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    NOT_SUPPORTED = 801,
} FakeResult;

enum { MAX_GPU_COUNT = 16, LAST_BUILTIN_STREAM = 2, MEMORY_HOST = 1, MEMORY_DEVICE = 2 };

typedef struct FakeGpu { /* Its address is the handle of its primary context. */
    int capability;
    atomic_bool has_context, is_busy;
    atomic_int sticky_error, launch_count;
} FakeGpu;

typedef struct FakeHandle { /* A stream, an event, or a module and each of its functions. */
    FakeGpu *gpu;
} FakeHandle;

typedef struct FakeAllocation {
    char *start;
    size_t size;
    FakeGpu *gpu;
    int memory_type;
    bool is_expandable; /* Mapped only in its own GPU's context, as torch's expandable segments are. */
    struct FakeAllocation *next;
} FakeAllocation;

static FakeGpu gpus[MAX_GPU_COUNT];
static atomic_int gpu_count; /* 0 until cuInit. */
static _Thread_local FakeGpu *current_gpu;
static FakeAllocation *allocations;
static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;

#define CHECK(call) \
    do { \
        int result_ = (call); \
        if (result_) return result_; \
    } while (0)

static int check_context(void) { return current_gpu ? current_gpu->sticky_error : INVALID_CONTEXT; }

static int check_handle(const FakeHandle *handle) {
    CHECK(check_context());
    return (uintptr_t)handle <= LAST_BUILTIN_STREAM || handle->gpu == current_gpu ? SUCCESS : INVALID_HANDLE;
}

/* ---- The driver and its devices ---- */

int cuInit(unsigned flags) {
    int count = 0;
    for (char *cursor = getenv("FAKE_CUDA_CAPABILITIES"); *cursor; cursor += *cursor == ',')
        gpus[count++].capability = (int)strtol(cursor, &cursor, 10);
    gpu_count = count;
    return SUCCESS;
}

static int get_driver_version(void) { return atoi(getenv("FAKE_CUDA_VERSION")); }
int cuDriverGetVersion(int *out) { return *out = get_driver_version(), SUCCESS; }
int cuDeviceGetCount(int *out) { return *out = gpu_count, SUCCESS; }
int cuDeviceGetName(char *out, int size, int ordinal) { return snprintf(out, size, "Fake GPU %d", ordinal), SUCCESS; }
int cuDeviceGetUuid(char *out, int ordinal) { return memset(out, ordinal + 1, 16), SUCCESS; }
int cuDeviceTotalMem(size_t *out, int ordinal) { return *out = 1 << 30, SUCCESS; }
int cuDeviceCanAccessPeer(int *out, int ordinal, int peer) { return *out = 0, SUCCESS; }
int cuGetErrorString(int result, const char **out) { return *out = "an error of the fake driver", SUCCESS; }

int cuGetErrorName(int result, const char **out) {
    static _Thread_local char name[32];
    snprintf(name, sizeof name, "CUDA_ERROR_%d", result);
    return *out = name, SUCCESS;
}

int cuDeviceGetAttribute(int *out, int attribute, int ordinal) {
    enum { MULTIPROCESSOR_COUNT = 16, THREADS_PER_MULTIPROCESSOR = 39, MAJOR = 75, MINOR, SHARED_SIZE_OPT_IN = 97 };
    int capability = gpus[ordinal].capability;
    /* Attributes 1 to 7 are the limits of a block's size and dimensions, and of a grid's dimensions. */
    const int values[] = {[1] = 1024,
                          1024,
                          1024,
                          64,
                          INT32_MAX,
                          65535,
                          65535,
                          [MULTIPROCESSOR_COUNT] = 4,
                          [THREADS_PER_MULTIPROCESSOR] = 2048,
                          [MAJOR] = capability / 10,
                          [MINOR] = capability % 10,
                          [SHARED_SIZE_OPT_IN] = 96 << 10};
    return *out = attribute <= SHARED_SIZE_OPT_IN ? values[attribute] : 0, SUCCESS;
}

/* ---- Contexts ---- */

int cuDevicePrimaryCtxRetain(FakeGpu **out, int ordinal) {
    if (ordinal >= gpu_count) return NOT_INITIALIZED;
    gpus[ordinal].has_context = true;
    return *out = &gpus[ordinal], SUCCESS;
}

int cuCtxGetCurrent(FakeGpu **out) { return gpu_count ? (*out = current_gpu, SUCCESS) : NOT_INITIALIZED; }
int cuCtxSetCurrent(FakeGpu *gpu) { return current_gpu = gpu, SUCCESS; }
int cuCtxGetDevice(int *out) { return current_gpu ? (*out = (int)(current_gpu - gpus), SUCCESS) : INVALID_CONTEXT; }
int cuThreadExchangeStreamCaptureMode(int *mode) { return SUCCESS; }

static int wait_for_gpu(FakeGpu *gpu) { return gpu->is_busy = false, gpu->sticky_error; }
static int query_gpu(const FakeGpu *gpu) { return gpu->sticky_error ? gpu->sticky_error : gpu->is_busy * NOT_READY; }
int cuCtxSynchronize(void) { return current_gpu ? wait_for_gpu(current_gpu) : INVALID_CONTEXT; }

/* ---- Memory ---- */

static int allocate_memory(void **out, FakeAllocation description) {
    FakeAllocation *allocation = malloc(sizeof *allocation);
    if (posix_memalign(out, 512, description.size)) return free(allocation), OUT_OF_MEMORY;
    *allocation = description;
    allocation->start = memset(*out, 0, description.size);
    pthread_mutex_lock(&allocations_lock);
    allocation->next = allocations;
    allocations = allocation;
    pthread_mutex_unlock(&allocations_lock);
    return SUCCESS;
}

/* The result is zeroed if `address` is in pageable memory. */
static FakeAllocation find_allocation(const char *address) {
    FakeAllocation found = {0};
    pthread_mutex_lock(&allocations_lock);
    for (const FakeAllocation *allocation = allocations; allocation; allocation = allocation->next)
        if ((uintptr_t)address - (uintptr_t)allocation->start < allocation->size) found = *allocation;
    pthread_mutex_unlock(&allocations_lock);
    return found;
}

int cuMemAlloc(void **out, size_t size) {
    CHECK(check_context());
    return allocate_memory(out, (FakeAllocation){NULL, size, current_gpu, MEMORY_DEVICE});
}

int cuMemHostAlloc(void **out, size_t size, unsigned flags) {
    CHECK(check_context());
    return allocate_memory(out, (FakeAllocation){NULL, size, current_gpu, MEMORY_HOST});
}

int cuMemFree(char *start) {
    pthread_mutex_lock(&allocations_lock);
    FakeAllocation **link = &allocations;
    while ((*link)->start != start) link = &(*link)->next;
    FakeAllocation *allocation = *link;
    *link = allocation->next;
    pthread_mutex_unlock(&allocations_lock);
    free(allocation);
    free(start);
    return SUCCESS;
}

int cuMemFreeHost(char *start) { return cuMemFree(start); }
int cuMemHostGetDevicePointer(void **out, void *address, unsigned flags) { return *out = address, check_context(); }
int cuMemGetInfo(size_t *out_free, size_t *out_total) { return *out_free = *out_total = 1 << 30, check_context(); }

int cuPointerGetAttributes(unsigned count, const int *attributes, void **out_values, const char *address) {
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_ORDINAL, RANGE_START = 11, RANGE_SIZE };
    FakeAllocation allocation = find_allocation(address);
    for (unsigned i = 0; i < count; i++) switch (attributes[i]) {
        case MEMORY_TYPE: *(int *)out_values[i] = allocation.memory_type; break;
        case IS_MANAGED: *(int *)out_values[i] = 0; break;
        case DEVICE_ORDINAL: *(int *)out_values[i] = allocation.gpu ? (int)(allocation.gpu - gpus) : -2; break;
        case RANGE_START: *(char **)out_values[i] = allocation.start; break;
        case RANGE_SIZE: *(size_t *)out_values[i] = allocation.size; break;
        default: return NOT_SUPPORTED;
        }
    return SUCCESS;
}

static int check_mapped(const void *address, const FakeGpu *gpu) {
    FakeAllocation allocation = find_allocation(address);
    return allocation.is_expandable && allocation.gpu != gpu ? INVALID_VALUE : SUCCESS;
}

int cuMemcpyPeerAsync(void *target, FakeGpu *target_gpu, const void *source, FakeGpu *source_gpu, size_t size,
                      FakeHandle *stream) {
    CHECK(check_handle(stream));
    if (!target_gpu || !source_gpu) return INVALID_CONTEXT;
    CHECK(check_mapped(target, target_gpu));
    CHECK(check_mapped(source, source_gpu));
    return memcpy(target, source, size), SUCCESS;
}

int cuMemcpyAsync(void *target, const void *source, size_t size, FakeHandle *stream) {
    return cuMemcpyPeerAsync(target, current_gpu, source, current_gpu, size, stream);
}

int cuMemcpyHtoD(void *target, const void *source, size_t size) { return cuMemcpyAsync(target, source, size, NULL); }
int cuMemcpyDtoH(void *target, const void *source, size_t size) { return cuMemcpyAsync(target, source, size, NULL); }

int cuMemsetD8Async(void *target, unsigned char byte, size_t size, FakeHandle *stream) {
    CHECK(check_handle(stream));
    return memset(target, byte, size), SUCCESS;
}

/* ---- Streams and events ---- */

static int create_handle(FakeHandle **out) {
    CHECK(check_context());
    *out = malloc(sizeof **out);
    return (*out)->gpu = current_gpu, SUCCESS;
}

int cuStreamCreate(FakeHandle **out, unsigned flags) { return create_handle(out); }
int cuStreamDestroy(FakeHandle *stream) { return free(stream), SUCCESS; }
int cuStreamGetId(FakeHandle *stream, uint64_t *out) { return *out = (uintptr_t)stream, check_handle(stream); }
int cuStreamIsCapturing(FakeHandle *stream, int *out) { return *out = 0, check_handle(stream); }
int cuStreamWaitEvent(FakeHandle *stream, FakeHandle *event, unsigned flags) { return check_handle(stream); }

int cuStreamQuery(FakeHandle *stream) {
    CHECK(check_handle(stream));
    return query_gpu(current_gpu);
}

int cuStreamSynchronize(FakeHandle *stream) {
    CHECK(check_handle(stream));
    return wait_for_gpu(current_gpu);
}

int cuEventCreate(FakeHandle **out, unsigned flags) { return create_handle(out); }
int cuEventDestroy(FakeHandle *event) { return free(event), SUCCESS; }
int cuEventQuery(FakeHandle *event) { return query_gpu(event->gpu); }
int cuEventSynchronize(FakeHandle *event) { return wait_for_gpu(event->gpu); }
int cuEventElapsedTime(float *out, FakeHandle *start, FakeHandle *end) { return *out = 1, query_gpu(end->gpu); }

int cuEventRecord(FakeHandle *event, FakeHandle *stream) {
    CHECK(check_handle(event));
    return check_handle(stream);
}

/* ---- Modules and launches ---- */

/* A cubin runs on the later minor versions of its compute capability. */
static int check_cubin(const Elf64_Ehdr *header) {
    bool has_new_layout = header->e_ident[EI_ABIVERSION] >= 8; /* Before CUDA 13, only from sm_100 on. */
    int capability = (int)(header->e_flags >> (has_new_layout ? 8 : 0)) & 0xff;
    if (has_new_layout && capability < 100 && get_driver_version() < 13000) return INVALID_IMAGE;
    bool can_run = capability / 10 == current_gpu->capability / 10 && capability <= current_gpu->capability;
    return can_run ? SUCCESS : NO_BINARY_FOR_GPU;
}

/* PTX runs on any later GPU, but only if the driver knows its version: PTX 8.0 is that of CUDA 12.0. */
static int check_ptx(const char *text) {
    const char *version = strstr(text, ".version "), *target = strstr(text, ".target sm_");
    int major, minor, capability;
    if (!version || !target || sscanf(version, ".version %d.%d", &major, &minor) != 2 ||
        sscanf(target, ".target sm_%d", &capability) != 1)
        return INVALID_IMAGE;
    if ((major + 4) * 1000 + minor * 10 > get_driver_version()) return UNSUPPORTED_PTX_VERSION;
    return capability <= current_gpu->capability && strstr(text, ".entry ") ? SUCCESS : INVALID_PTX;
}

int cuModuleLoadDataEx(FakeHandle **out, const char *image, unsigned option_count, int *options, void **values) {
    CHECK(check_context());
    CHECK(strncmp(image, ELFMAG, SELFMAG) ? check_ptx(image) : check_cubin((const Elf64_Ehdr *)image));
    return create_handle(out);
}

int cuModuleUnload(FakeHandle *module) { return free(module), SUCCESS; }
int cuModuleGetFunction(FakeHandle **out, FakeHandle *module, const char *name) { return *out = module, SUCCESS; }
int cuModuleGetGlobal(void **out_address, size_t *out_size, FakeHandle *module, const char *name) { return NOT_FOUND; }
int cuFuncSetAttribute(FakeHandle *function, int attribute, int value) { return check_handle(function); }

int cuFuncGetAttribute(int *out, int attribute, FakeHandle *function) {
    enum { MAX_THREADS_PER_BLOCK = 0, REGISTER_COUNT = 4 };
    *out = attribute == MAX_THREADS_PER_BLOCK ? 1024 : attribute == REGISTER_COUNT ? 32 : 0;
    return check_handle(function);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, FakeHandle *function, int block_size, size_t shared_size) {
    return *out = 2048 / block_size, check_handle(function);
}

/* The map holds its own arguments as 16 integers, so that a test can find them among a launch's parameters. */
int cuTensorMapEncodeTiled(uint64_t *out_map, int type, unsigned rank, void *address, const uint64_t *extents,
                           const uint64_t *strides, const unsigned *box, const unsigned *steps, int interleave,
                           int swizzle) {
    if ((uintptr_t)out_map % 64 || (uintptr_t)address % 16 || rank < 1 || rank > 5) return INVALID_VALUE;
    memcpy(out_map, (uint64_t[16]){(uintptr_t)address, type, rank, swizzle, box[0], box[1]}, 16 * sizeof(uint64_t));
    memcpy(out_map + 6, extents, rank * sizeof *extents);
    memcpy(out_map + 11, strides, (rank - 1) * sizeof *strides);
    return current_gpu ? SUCCESS : INVALID_CONTEXT;
}

static _Thread_local char fake_parameters[4096]; /* Those of this thread's last launch, if they fit. */
static _Thread_local size_t fake_parameter_size;

int cuLaunchKernel(FakeHandle *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_size, FakeHandle *stream, void **parameters,
                   void **extra) {
    CHECK(check_handle(function));
    CHECK(check_handle(stream));
    fake_parameter_size = extra && *(size_t *)extra[3] <= sizeof fake_parameters ? *(size_t *)extra[3] : 0;
    if (fake_parameter_size) memcpy(fake_parameters, extra[1], fake_parameter_size);
    return current_gpu->launch_count++, SUCCESS;
}

typedef struct LaunchConfiguration { /* CUlaunchConfig */
    unsigned grid[3], block[3], shared_size;
    FakeHandle *stream;
    const unsigned *attributes;
} LaunchConfiguration;

unsigned fake_launch_attribute[5]; /* The last launch's first attribute: its id, padding, and the start of its value. */

int cuLaunchKernelEx(const LaunchConfiguration *configuration, FakeHandle *function, void **parameters, void **extra) {
    memcpy(fake_launch_attribute, configuration->attributes, sizeof fake_launch_attribute);
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, extra);
}

static int report_not_supported(void) { return NOT_SUPPORTED; }

int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *out_status) {
    if (version > get_driver_version()) return INVALID_VALUE;
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    return *out = function ? function : (void *)report_not_supported, SUCCESS;
}

/* ---- For the tests ---- */

size_t fake_get_parameters(char *out) { return memcpy(out, fake_parameters, fake_parameter_size), fake_parameter_size; }
bool fake_is_initialised(void) { return gpu_count; }
bool fake_has_context(int ordinal) { return gpus[ordinal].has_context; }
int fake_get_launch_count(int ordinal) { return gpus[ordinal].launch_count; }
/* Queries report that work is pending, until the next wait. */
void fake_set_busy(int ordinal) { gpus[ordinal].is_busy = true; }
/* Every later call in the GPU's context returns `result`. */
void fake_set_sticky_error(int ordinal, int result) { gpus[ordinal].sticky_error = result; }

int fake_allocate_expandable(void **out, int ordinal, size_t size) {
    return allocate_memory(out, (FakeAllocation){NULL, size, &gpus[ordinal], MEMORY_DEVICE, .is_expandable = true});
}
