/* Arrays to and from DLPack tensors. */
#include "runtime/interop/dlpack.h"

#include "runtime/core/device.h"

#include <inttypes.h>
#include <stdlib.h>

static bool convert_stride_to_bytes(int64_t stride, int64_t item_size, int64_t *out_bytes) {
    /* CuPy divides a negative stride by the item size as an unsigned number. An unsigned multiplication undoes that. */
    return !__builtin_mul_overflow(stride, item_size, out_bytes) ||
           !__builtin_mul_overflow(stride, item_size, (uint64_t *)out_bytes);
}

kl_status dlpack_get_layout(const DLTensor *tensor, kl_array *out_array) {
    int bits = tensor->dtype.bits * tensor->dtype.lanes;
    if (!bits || bits % 8)
        return status_new(KL_UNSUPPORTED, "a DLPack item of %d bits is not a positive multiple of 8 bits", bits);
    if (tensor->ndim > 0 && !tensor->shape) return status_new(KL_INVALID_ARGUMENT, "the DLPack tensor has no shape");
    TRY(kl_array_init(bits / 8, tensor->ndim, tensor->shape, KL_ORDER_C, out_array));
    for (int i = 0; tensor->strides && i < tensor->ndim; i++)
        if (!convert_stride_to_bytes(tensor->strides[i], out_array->item_size, &out_array->strides[i]))
            return status_new(KL_INVALID_ARGUMENT, "the DLPack tensor's stride of %" PRId64 " overflows",
                              tensor->strides[i]);
    int64_t low, high;
    TRY(kl_array_extent(out_array, &low, &high));
    if (!tensor->data)
        return high ? status_new(KL_INVALID_ARGUMENT, "the DLPack tensor is not empty, but has a null address") : NULL;
    out_array->data = (char *)tensor->data + tensor->byte_offset;
    return NULL;
}

DLDevice dlpack_get_device(const kl_memory *memory) {
    const kl_device_info *device = &memory->info.device->info;
    if (device->kind == KL_CPU) return (DLDevice){kDLCPU, 0};
    /* Pinned and managed memory are also reported as kDLCUDA: kernels can access them, and consumers support it
     * best. */
    return (DLDevice){kDLCUDA, device->ordinal};
}

typedef struct ExportedTensor {
    DLManagedTensorVersioned tensor;
    int64_t layout[]; /* The shape, then the strides. */
} ExportedTensor;

static void delete_export(DLManagedTensorVersioned *tensor) {
    kl_memory_release(tensor->manager_ctx);
    free(tensor);
}

kl_status kl_array_to_dlpack(const kl_array *array, kl_item_type type, bool read_only, kl_stream *consumer,
                             DLManagedTensorVersioned **out_tensor) {
    *out_tensor = NULL;
    if (!array->memory) return status_new(KL_INVALID_ARGUMENT, "only an array with a kl_memory can be exported");
    if (!array->item_size || (int64_t)type.bits * type.lanes != array->item_size * 8)
        return status_new(KL_INVALID_ARGUMENT, "the DLPack type does not have the array's %" PRId64 " bytes",
                          array->item_size);
    for (int i = 0; i < array->ndim; i++)
        if (array->shape[i] > 1 && array->strides[i] % array->item_size)
            return status_new(KL_UNSUPPORTED,
                              "DLPack needs strides that are multiples of the item size: copy the array first");
    TRY(kl_memory_expose(array->memory, consumer));
    if (consumer) TRY(kl_stream_wait_memory(consumer, array->memory));

    ExportedTensor *exported = malloc(sizeof *exported + sizeof(int64_t) * 2 * (size_t)array->ndim);
    if (!exported) return status_no_memory();
    int64_t *shape = exported->layout, *strides = shape + array->ndim;
    for (int i = 0; i < array->ndim; i++) {
        shape[i] = array->shape[i];
        strides[i] = array->strides[i] / array->item_size;
    }
    exported->tensor = (DLManagedTensorVersioned){
        .version = {DLPACK_MAJOR, DLPACK_MINOR},
        .manager_ctx = kl_memory_retain(array->memory),
        .deleter = delete_export,
        .flags = read_only ? DLPACK_READ_ONLY : 0,
        .dl_tensor = {array->data, dlpack_get_device(array->memory), array->ndim, type, shape, strides},
    };
    *out_tensor = &exported->tensor;
    return NULL;
}

static void delete_import(void *owner) {
    DLManagedTensorVersioned *tensor = owner;
    if (tensor->deleter) tensor->deleter(tensor);
}

static kl_status find_tensor_device(DLDevice location, kl_device **out_device, kl_memory_kind *out_kind) {
    *out_kind = location.device_type == kDLCUDAHost      ? KL_MEMORY_PINNED
                : location.device_type == kDLCUDAManaged ? KL_MEMORY_MANAGED
                                                         : KL_MEMORY_DEVICE;
    if (location.device_type == kDLCPU) return kl_device_get(KL_CPU, 0, out_device);
    if (location.device_type == kDLCUDA || *out_kind != KL_MEMORY_DEVICE)
        return kl_device_get(KL_CUDA, location.device_id, out_device);
    return status_new(KL_UNSUPPORTED, "the DLPack tensor is on a device of type %d, which is neither CUDA nor the CPU",
                      location.device_type);
}

kl_status kl_array_from_dlpack(DLManagedTensorVersioned *tensor, kl_array *out_array, kl_item_type *out_type,
                               bool *out_read_only) {
    out_array->memory = NULL;
    if (tensor->version.major != DLPACK_MAJOR)
        return status_new(KL_UNSUPPORTED, "the tensor is of DLPack %u, and Kernlet reads DLPack %d",
                          tensor->version.major, DLPACK_MAJOR);
    kl_device *device;
    kl_memory_kind kind;
    int64_t low, high;
    TRY(find_tensor_device(tensor->dl_tensor.device, &device, &kind));
    TRY(dlpack_get_layout(&tensor->dl_tensor, out_array));
    TRY(kl_array_extent(out_array, &low, &high));
    *out_type = tensor->dl_tensor.dtype;
    *out_read_only = tensor->flags & DLPACK_READ_ONLY;
    void *start = out_array->data ? (char *)out_array->data + low : NULL;
    return kl_memory_wrap(device, kind, start, (size_t)(high - low), delete_import, tensor, &out_array->memory);
}
