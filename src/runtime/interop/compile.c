/* kl_module_compile: builds source text with the toolchain, and loads the result. */
#include "toolchain/kernel_macro.h"
#include "toolchain/toolchain.h"

typedef struct ModuleCompileRequest {
    Arena arena;
    kl_device *device;
    const char *source;
    const kl_compile_options *options;
    kl_module **out_module;
} ModuleCompileRequest;

static void check_options(Arena *arena, const kl_compile_options *options) {
    if (options->option_count < 0 || options->input_count < 0)
        arena_throw(arena, status_new(KL_INVALID_ARGUMENT, "option_count and input_count must not be negative"));
    for (int i = 0; i < options->input_count; i++) {
        const kl_input *input = &options->inputs[i];
        if ((unsigned)input->kind > KL_INPUT_ARCHIVE || !input->name || !input->data)
            arena_throw(arena,
                        status_new(KL_INVALID_ARGUMENT, "inputs[%d] has an invalid kind, or a NULL name or data", i));
    }
}

static void compile_and_load(void *context) {
    ModuleCompileRequest *request = context;
    const kl_compile_options *options = request->options;
    check_options(&request->arena, options);
    BuildOptions build_options = {
        .name = options->name ? options->name : "source.cu",
        .flag_count = options->option_count,
        .flags = options->options,
        .input_count = options->input_count,
        .inputs = options->inputs,
    };
    build_options_set_device(&build_options, kl_device_describe(request->device));
    build_options.source = prepend_kernel_macro(&request->arena, request->source, build_options.is_cpu);
    CacheLocation location = {0};
    Bytes code = toolchain_build(&request->arena, &build_options, options->no_cache ? NULL : &location).code;
    arena_check(&request->arena, kl_module_load(request->device, code.data, code.size, request->out_module));
}

kl_status kl_module_compile(kl_device *device, const char *source, const kl_compile_options *options,
                            kl_module **out_module) {
    *out_module = NULL;
    ModuleCompileRequest request = {{0}, device, source, options ? options : &(kl_compile_options){0}, out_module};
    kl_status status = arena_try(&request.arena, compile_and_load, &request);
    arena_free(&request.arena);
    return status;
}
