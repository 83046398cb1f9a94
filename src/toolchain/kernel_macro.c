#include "toolchain/kernel_macro.h"

#include "base/embedded.h"

#include <string.h>

static const char gpu_definition[] =
    "#define KL_KERNEL(name, type, arguments) extern \"C\" __global__ void name(type arguments)\n";

/* The kernel's body becomes a function that runs one thread, with CUDA's four built-in variables as parameters. */
static const char cpu_definition[] =
    "#include <math.h>\n"
    "#define __device__\n"
    "typedef struct { unsigned x, y, z; } kl_dim3;\n"
    "#define KL_THREAD(name, type, arguments) static inline void name##_thread( \\\n"
    "    type arguments, kl_cpu_work *kl_work, kl_dim3 threadIdx, kl_dim3 blockIdx, kl_dim3 blockDim, kl_dim3 "
    "gridDim)\n"
    "#define KL_DIM3(values) (kl_dim3){values[0], values[1], values[2]}\n"
    "#define KL_KERNEL(name, type, arguments) \\\n"
    "    KL_THREAD(name, type, arguments); \\\n"
    "    void name(const void *parameters, kl_cpu_work *work) { \\\n"
    "        type copy = *(const type *)parameters; \\\n"
    "        kl_dim3 index = KL_DIM3(work->block_index), block = KL_DIM3(work->block), grid = KL_DIM3(work->grid); \\\n"
    "        for (unsigned z = 0; z < block.z; z++) \\\n"
    "            for (unsigned y = 0; y < block.y; y++) \\\n"
    "                for (unsigned x = 0; x < block.x; x++) \\\n"
    "                    name##_thread(copy, work, (kl_dim3){x, y, z}, index, block, grid); \\\n"
    "    } \\\n"
    "    KL_THREAD(name, type, arguments)\n";

static const char *get_kernel_abi_text(void) {
    const EmbeddedFile *file = embedded_files;
    while (strcmp(file->path, "abi/kernel_abi.h") != 0) file++;
    return file->text;
}

const char *prepend_kernel_macro(Arena *arena, const char *source, bool is_cpu) {
    if (!strstr(source, "KL_KERNEL")) return source;
    if (strncmp(source, "\xEF\xBB\xBF", 3) == 0) source += 3; /* A byte order mark may only come first. */
    return arena_format(arena, "%s%s#line 1\n%s", is_cpu ? get_kernel_abi_text() : "",
                        is_cpu ? cpu_definition : gpu_definition, source);
}
