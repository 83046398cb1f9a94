/* The baseline for a launch: cuLaunchKernel in a loop, with the parameters already packed. */
#include <cuda.h>
#include <stdio.h>

static CUfunction function;
static char parameters[4096];
static size_t parameter_size;

/* Loads an empty kernel that takes this many bytes, in the current context. */
int prepare(size_t size) {
    char ptx[512];
    snprintf(ptx, sizeof ptx,
             ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry empty(.param .align 8 .b8 bytes[%zu]) { "
             "ret; }\n",
             size);
    parameter_size = size;
    CUmodule module;
    CUresult result = cuModuleLoadData(&module, ptx);
    return result ? result : cuModuleGetFunction(&function, module, "empty");
}

int launch(int count) {
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &parameter_size,
                     CU_LAUNCH_PARAM_END};
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < count && !result; i++)
        result = cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, extra);
    return result;
}
