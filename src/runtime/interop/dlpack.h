/* The binary interface of DLPack 1.x, under its own names. */
#pragma once

#include <kernlet.h>

enum { DLPACK_MAJOR = 1, DLPACK_MINOR = 1 };
enum { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3, kDLCUDAManaged = 13 };
enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLComplex = 5, kDLBool = 6 };
enum { kDLFloat8_e4m3fn = 10, kDLFloat8_e5m2 = 12 };
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

typedef struct DLPackVersion {
    uint32_t major, minor;
} DLPackVersion;

typedef struct DLDevice {
    int32_t device_type, device_id;
} DLDevice;

typedef struct DLTensor {
    void *data;
    DLDevice device;
    int32_t ndim;
    kl_item_type dtype;
    int64_t *shape, *strides; /* Strides count items. NULL means C order. */
    uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor { /* The unversioned struct of DLPack before 1.0. */
    DLTensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;

typedef struct DLManagedTensorVersioned {
    DLPackVersion version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;

/* Validates the layout of `tensor`, and describes it as an array whose `memory` is NULL. Never calls the driver. */
kl_status dlpack_get_layout(const DLTensor *tensor, kl_array *out_array);
/* Returns the DLPack device that `memory` is on. */
DLDevice dlpack_get_device(const kl_memory *memory);
