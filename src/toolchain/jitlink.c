/* Links a source with the user's code, by nvJitLink. */
#include "toolchain/internal.h"

#include <dlfcn.h>
#include <nvJitLink.h>

#define FUNCTIONS(X) \
    X(Create) \
    X(Destroy) \
    X(AddData) \
    X(Complete) \
    X(GetErrorLogSize) \
    X(GetErrorLog) \
    X(GetLinkedCubinSize) \
    X(GetLinkedCubin) \
    X(GetLinkedPtxSize) \
    X(GetLinkedPtx)
#define AS_MEMBER(name) __typeof__(nvJitLink##name) *name;
/* Before 12.3, the functions have only names that include a version. */
#define AS_SYMBOL(name) {"nvJitLink" #name, "__nvJitLink" #name "_12_0", offsetof(JitLink, name)},

typedef struct JitLink {
    FUNCTIONS(AS_MEMBER)
    int version; /* As NVRTC's. */
} JitLink;

static void initialise_jitlink(Arena *arena, void *table, void *handle, const char *path) {
    (void)path;
    nvJitLinkResult (*get_version)(unsigned *, unsigned *) = dlsym(handle, "nvJitLinkVersion");
    unsigned major = 12, minor = 0;
    if (get_version) get_version(&major, &minor);
    while (!get_version && dlsym(handle, arena_format(arena, "__nvJitLinkCreate_12_%u", minor + 1))) minor++;
    ((JitLink *)table)->version = (int)(1000 * major + 10 * minor);
}

static const JitLink *load_jitlink(Arena *arena, const Toolkit *toolkit) {
    static const LibrarySymbol symbols[] = {FUNCTIONS(AS_SYMBOL)};
    static const LibraryInterface interface = {"nvJitLink", symbols, COUNT_OF(symbols), sizeof(JitLink),
                                               initialise_jitlink};
    return library_load(arena, &interface, toolkit->jitlink_path);
}

static const nvJitLinkInputType input_types[] = {
    [KL_INPUT_PTX] = NVJITLINK_INPUT_PTX,       [KL_INPUT_CUBIN] = NVJITLINK_INPUT_CUBIN,
    [KL_INPUT_FATBIN] = NVJITLINK_INPUT_FATBIN, [KL_INPUT_LTO_IR] = NVJITLINK_INPUT_LTOIR,
    [KL_INPUT_OBJECT] = NVJITLINK_INPUT_OBJECT, [KL_INPUT_ARCHIVE] = NVJITLINK_INPUT_LIBRARY,
};

typedef struct LinkContext {
    Arena *arena;
    const BuildOptions *options;
    Text *warnings;
    const JitLink *jitlink;
    bool lto;
    nvJitLinkHandle handle;
    Bytes code;
} LinkContext;

static void check_link_result(LinkContext *link, nvJitLinkResult result, const char *name) {
    if (result == NVJITLINK_SUCCESS) return;
    size_t size = 0;
    if (link->handle) link->jitlink->GetErrorLogSize(link->handle, &size);
    char *log = arena_alloc(link->arena, size + 1);
    if (size) link->jitlink->GetErrorLog(link->handle, log);
    kl_status status = status_new(KL_BUILD_ERROR, "%s could not be linked (nvJitLink error %d)\n%s", name, result, log);
    int nvrtc_version = nvrtc_get_version(link->arena, link->options), version = link->jitlink->version;
    if (version < nvrtc_version)
        status =
            status_annotate(status, "nvJitLink %d.%d is older than NVRTC %d.%d, whose code it may reject: upgrade %s.",
                            VERSION_PARTS(version), VERSION_PARTS(nvrtc_version), link->options->toolkit->jitlink_path);
    arena_throw(link->arena, status_with_detail(status, FAILED_LINKER));
}

static void add_source(LinkContext *link, BuildOptions unit) {
    unit.output_kind = link->lto ? OUTPUT_LTO_IR : OUTPUT_PTX;
    unit.is_relocatable = true;
    Bytes code = nvrtc_compile(link->arena, &unit, link->warnings);
    nvJitLinkInputType type = link->lto ? NVJITLINK_INPUT_LTOIR : NVJITLINK_INPUT_PTX;
    check_link_result(link, link->jitlink->AddData(link->handle, type, code.data, code.size, unit.name), unit.name);
}

static void add_input(LinkContext *link, const kl_input *input) {
    /* Source and PTX must be NUL-terminated. */
    const char *data = arena_copy(link->arena, input->data, input->size);
    if (input->kind == KL_INPUT_SOURCE) {
        BuildOptions unit = *link->options;
        unit.name = input->name;
        unit.source = data;
        unit.origin = SOURCE_ORIGIN_USER;
        add_source(link, unit);
        return;
    }
    size_t size = input->size + (input->kind == KL_INPUT_PTX);
    check_link_result(link, link->jitlink->AddData(link->handle, input_types[input->kind], data, size, input->name),
                      input->name);
}

static CommandLine make_linker_flags(const LinkContext *link) {
    Arena *arena = link->arena;
    const BuildOptions *options = link->options;
    CommandLine flags = {0};
    int capability = nvrtc_select_capability(arena, options);
    PUSH(arena, flags, arena_format(arena, "-arch=sm_%d%.1s", capability, &options->arch_suffix));
    if (link->lto) PUSH(arena, flags, "-lto");
    if (link->lto && options->origin != SOURCE_ORIGIN_USER && !options->fastmath) PUSH(arena, flags, "-fma=0");
    if (options->output_kind == OUTPUT_LINKED_PTX) PUSH(arena, flags, "-ptx");
    if (options->debug) PUSH(arena, flags, "-g");
    if (options->lineinfo && !options->debug) PUSH(arena, flags, "-lineinfo");
    if (options->max_registers) PUSH(arena, flags, arena_format(arena, "-maxrregcount=%d", options->max_registers));
    if (link->jitlink->version >= 12050) PUSH(arena, flags, "-no-cache");
    return flags;
}

static void link_inputs(void *context) {
    LinkContext *link = context;
    const BuildOptions *options = link->options;
    CommandLine flags = make_linker_flags(link);
    const JitLink *jitlink = link->jitlink;
    nvJitLinkResult result = jitlink->Create(&link->handle, (uint32_t)flags.count, flags.items);
    /* An older nvJitLink that rejects a flag returns a handle that crashes its other functions. */
    if (result != NVJITLINK_SUCCESS && jitlink->version < 12050) link->handle = NULL;
    check_link_result(link, result, options->name);
    add_source(link, *options);
    for (int i = 0; i < options->input_count; i++) add_input(link, &options->inputs[i]);
    check_link_result(link, jitlink->Complete(link->handle), options->name);

    bool is_ptx = options->output_kind == OUTPUT_LINKED_PTX;
    size_t size;
    check_link_result(link, (is_ptx ? jitlink->GetLinkedPtxSize : jitlink->GetLinkedCubinSize)(link->handle, &size),
                      options->name);
    char *code = arena_alloc(link->arena, size + 1);
    check_link_result(link,
                      is_ptx ? jitlink->GetLinkedPtx(link->handle, code) : jitlink->GetLinkedCubin(link->handle, code),
                      options->name);
    link->code = (Bytes){code, size};
}

static const kl_input *find_input_without_lto_ir(const BuildOptions *options) {
    for (const kl_input *input = options->inputs; input < options->inputs + options->input_count; input++)
        if (input->kind != KL_INPUT_SOURCE && input->kind != KL_INPUT_LTO_IR) return input;
    return NULL;
}

/* For a GPU that is newer than NVRTC, the image is a cubin for the first GPU of its major version, if NVRTC has that.
 * Otherwise it is PTX for the driver to compile, which only link-time optimisation can produce. */
static BuildOptions adapt_to_newer_gpu(Arena *arena, BuildOptions options) {
    int capability = nvrtc_select_capability(arena, &options), first_capability = options.capability / 10 * 10;
    if (options.output_kind != OUTPUT_IMAGE || capability >= options.capability) return options;
    if (capability >= first_capability) {
        options.capability = first_capability;
        return options;
    }
    const kl_input *input = find_input_without_lto_ir(&options);
    if (input) {
        kl_status status = status_new(KL_UNAVAILABLE,
                                      "NVRTC %d.%d is too old to link %s for compute capability %d.%d. Link its source "
                                      "or LTO IR, or install the NVRTC of `pip install --upgrade \"kernlet[cu13]\"`.",
                                      VERSION_PARTS(nvrtc_get_version(arena, &options)), input->name,
                                      options.capability / 10, options.capability % 10);
        arena_throw(arena, status_with_detail(status, FAILED_CAPABILITY));
    }
    options.output_kind = OUTPUT_LINKED_PTX;
    return options;
}

Bytes jitlink_build(Arena *arena, const BuildOptions *requested_options, Text *warnings) {
    BuildOptions adapted_options = adapt_to_newer_gpu(arena, *requested_options), *options = &adapted_options;
    LinkContext link = {arena, options, warnings, load_jitlink(arena, options->toolkit),
                        .lto = options->lto || options->output_kind == OUTPUT_LINKED_PTX};
    for (int i = 0; i < options->input_count; i++) link.lto |= options->inputs[i].kind == KL_INPUT_LTO_IR;
    kl_status status = arena_try(arena, link_inputs, &link);
    if (link.handle) link.jitlink->Destroy(&link.handle);
    arena_check(arena, status);
    return link.code;
}
