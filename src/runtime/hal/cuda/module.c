#include "runtime/hal/cuda/module.h"

#include "abi/kernel_abi.h"
#include "base/arena.h"
#include "runtime/hal/cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

kl_status cuda_module_load(BackendDevice *device, const void *image, size_t size, void **out_module) {
    char *terminated_image = malloc(size + 1); /* PTX must be NUL-terminated. */
    if (!terminated_image) return status_no_memory();
    memcpy(terminated_image, image, size);
    terminated_image[size] = 0;
    char log[4096] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, from_device_pointer(sizeof log)};
    CUmodule module;
    kl_status status = CALL(device, ModuleLoadDataEx, &module, terminated_image, COUNT_OF(options), options, values);
    free(terminated_image);
    if (!status) {
        *out_module = module;
        return NULL;
    }
    int64_t result = kl_status_detail(status);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
        result == CUDA_ERROR_INVALID_IMAGE)
        status = status_annotate(
            status, "%s is of compute capability %d.%d, and its driver runs code from CUDA %d.%d or older.",
            device->label, device->info->major, device->info->minor, device->info->driver_version / 1000,
            device->info->driver_version % 1000 / 10);
    return *log ? status_annotate(status, "%s", log) : status;
}

void cuda_module_unload(BackendDevice *device, void *module) { CALL_FOR_RESULT(device, ModuleUnload, module); }

static kl_status make_lookup_status(DriverEntry entry, CUresult result, const char *name) {
    if (result != CUDA_ERROR_NOT_FOUND) return driver_result_to_status(entry, result);
    return status_new(KL_INVALID_ARGUMENT, "the module has no symbol named %s", name);
}

kl_status cuda_module_get_symbol(BackendDevice *device, void *module, const char *name, void **out_address,
                                 size_t *out_size) {
    CUdeviceptr address;
    TRY(make_lookup_status(ENTRY_ModuleGetGlobal,
                           CALL_FOR_RESULT(device, ModuleGetGlobal, &address, out_size, module, name), name));
    *out_address = from_device_pointer(address);
    return NULL;
}

kl_status cuda_function_set_attribute(BackendDevice *device, void *function, int attribute, int value) {
    return CALL(device, FuncSetAttribute, function, attribute, value);
}

/* The size of the variable that kernel_abi.h describes at KL_MAX_STATIC_SHARED_SIZE; 0 if there is none. */
static int get_extra_shared_size(BackendDevice *device, void *module, const char *symbol) {
    char name[strlen(symbol) + sizeof "_kl_shared"];
    snprintf(name, sizeof name, "%s_kl_shared", symbol);
    size_t size;
    return CALL_FOR_RESULT(device, ModuleGetGlobal, NULL, &size, module, name) == CUDA_SUCCESS ? (int)size : 0;
}

/* As kernel_abi.h describes at KL_RECURSION_STACK_SIZE. */
static kl_status provide_recursion_stack(BackendDevice *device, void *module, size_t frame_size) {
    CUdeviceptr variable;
    if (CALL_FOR_RESULT(device, ModuleGetGlobal, &variable, NULL, module, "kl_stack_size") != CUDA_SUCCESS) return NULL;
    size_t limit;
    TRY(CALL(device, CtxGetLimit, &limit, CU_LIMIT_STACK_SIZE));
    if (limit < frame_size + KL_RECURSION_STACK_SIZE) {
        limit = frame_size + KL_RECURSION_STACK_SIZE;
        kl_status status = CALL(device, CtxSetLimit, CU_LIMIT_STACK_SIZE, limit);
        if (status)
            return status_annotate(status, "A kernel with recursion needs %zu bytes of stack for each thread.", limit);
    }
    uint32_t size = (uint32_t)(limit - frame_size);
    TRY(CALL(device, MemcpyHtoD, variable, &size, sizeof size));
    return CALL(device, StreamSynchronize, CU_STREAM_PER_THREAD);
}

kl_status cuda_function_find(BackendDevice *device, void *module, const char *symbol, kl_kernel_info *info,
                             int *out_extra_shared_size, void **out_function) {
    CUfunction function;
    TRY(make_lookup_status(ENTRY_ModuleGetFunction,
                           CALL_FOR_RESULT(device, ModuleGetFunction, &function, module, symbol), symbol));
    const AttributeQuery queries[] = {
        {CU_FUNC_ATTRIBUTE_NUM_REGS, &info->registers},
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &info->max_threads_per_block},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &info->shared_size},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &info->local_size},
        {CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, &info->constant_size},
    };
    for (int i = 0; i < COUNT_OF(queries); i++)
        TRY(CALL(device, FuncGetAttribute, queries[i].out_value, queries[i].attribute, function));
    *out_function = function;
    /* This only raises the limit of 48 KiB: each launch still gets the size that it requests. */
    TRY(cuda_function_set_attribute(device, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    device->info->max_shared_size - info->shared_size));
    if (!info->shared_size) info->shared_size = *out_extra_shared_size = get_extra_shared_size(device, module, symbol);
    return provide_recursion_stack(device, module, (size_t)info->local_size);
}

kl_status cuda_get_occupancy(BackendDevice *device, const kl_kernel_info *info, void *function, int block_size,
                             size_t shared_size, int *out_blocks) {
    (void)info;
    return CALL(device, OccupancyMaxActiveBlocksPerMultiprocessor, out_blocks, function, block_size, shared_size);
}
