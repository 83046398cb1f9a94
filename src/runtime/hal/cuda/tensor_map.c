#include "runtime/hal/cuda/tensor_map.h"

#include "runtime/hal/cuda/driver.h"

#include <string.h>

kl_status cuda_encode_tensor_map(BackendDevice *device, const TensorMapSpec *spec, const uint64_t *components,
                                 void *out_map) {
    cuuint64_t extents[MAX_TENSOR_RANK], strides[MAX_TENSOR_RANK];
    for (int axis = 0; axis < spec->rank; axis++) {
        extents[axis] = evaluate_tensor_term(&spec->extents[axis], components);
        strides[axis] = evaluate_tensor_term(&spec->strides[axis], components);
    }
    const cuuint32_t box[] = {(cuuint32_t)(spec->row_size / spec->item_size), (cuuint32_t)spec->row_count, 1, 1, 1};
    const cuuint32_t steps[] = {1, 1, 1, 1, 1};
    CUtensorMapDataType type = spec->item_size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                               : spec->item_size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                      : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    CUtensorMapSwizzle swizzle = spec->row_size == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
                                 : spec->row_size == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                        : CU_TENSOR_MAP_SWIZZLE_128B;
    _Alignas(2 * TENSOR_MAP_ALIGNMENT) CUtensorMap map; /* The header of CUDA 13 asks for 128 bytes. */
    /* The innermost stride is implied. A fill mode of NONE gives zeros outside the array. */
    TRY(CALL_CAPTURABLE(device, TensorMapEncodeTiled, &map, type, (cuuint32_t)spec->rank,
                        from_device_pointer(components[spec->address_component]), extents, strides + 1, box, steps,
                        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    memcpy(out_map, &map, TENSOR_MAP_SIZE);
    return NULL;
}
