/* Encoding the tensor maps of a launch. */
#pragma once

#include "abi/tensor_maps.h"
#include "runtime/hal/backend.h"

/* Writes TENSOR_MAP_SIZE bytes to `out_map`, which need not be aligned. */
kl_status cuda_encode_tensor_map(BackendDevice *device, const TensorMapSpec *spec, const uint64_t *components,
                                 void *out_map);
