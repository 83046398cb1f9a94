#include "runtime/hal/cuda/sticky_errors.h"

#include <cuda.h>
#include <stdatomic.h>

enum { ERROR_CONTAINED = 226, ERROR_TENSOR_MEMORY_LEAK = 721 }; /* Not in the headers of CUDA 12.0. */

static _Atomic int64_t last_queued_failure = -1;

bool cuda_is_kernel_fault(int64_t result) {
    return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT || result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED) ||
           result == ERROR_TENSOR_MEMORY_LEAK;
}

bool cuda_is_sticky_error(int64_t result) {
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case ERROR_CONTAINED:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE: return true;
    default: return cuda_is_kernel_fault(result) || result == last_queued_failure;
    }
}

static bool is_rejection_of_call(int64_t result) {
    switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_ILLEGAL_STATE:
    case CUDA_ERROR_NOT_PERMITTED:
    case CUDA_ERROR_NOT_SUPPORTED: return true;
    default: return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && result <= CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    }
}

void cuda_record_wait_failure(int64_t result) {
    if (!is_rejection_of_call(result)) last_queued_failure = result;
}
