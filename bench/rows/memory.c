/* The baseline for a small copy: the driver's own call in a loop, in the current context. */
#include <cuda.h>

static char host[4096];

int copy_many(int count, int is_download) {
    static CUdeviceptr device;
    CUresult result = device ? CUDA_SUCCESS : cuMemAlloc(&device, sizeof host);
    for (int i = 0; i < count && !result; i++)
        result = is_download ? cuMemcpyDtoH(host, device, sizeof host) : cuMemcpyHtoD(device, host, sizeof host);
    return result;
}
