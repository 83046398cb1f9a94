#include "toolchain/build_worker.h"

#include "toolchain/internal.h"
#include "toolchain/subprocess.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- Messages. The same transfer functions encode and decode them, as a sequence of sized fields. ---- */

typedef struct Message {
    Arena *arena;
    bool is_decoding;
    Text output;
    Bytes input; /* What remains to be decoded. */
} Message;

static _Noreturn void throw_protocol_error(Arena *arena) {
    arena_throw(arena, status_new(KL_UNAVAILABLE, "the build worker failed, or belongs to another version of Kernlet"));
}

static void *consume_bytes(Message *message, size_t size) {
    if (size > message->input.size) throw_protocol_error(message->arena);
    void *copy = arena_copy(message->arena, message->input.data, size);
    message->input = (Bytes){message->input.data + size, message->input.size - size};
    return copy;
}

/* Returns a copy of the field. When decoding, `data` is ignored. */
static void *transfer_bytes(Message *message, const void *data, size_t size) {
    if (message->is_decoding) return consume_bytes(message, size);
    if (size) text_add_bytes(&message->output, data, size);
    return arena_copy(message->arena, size ? data : "", size);
}

static size_t transfer_size(Message *message, size_t size) {
    return *(size_t *)transfer_bytes(message, &size, sizeof size);
}

/* When decoding, `string` is the sender's pointer, and only compared with NULL. */
static const char *transfer_string(Message *message, const char *string) {
    if (!string) return NULL;
    return transfer_bytes(message, string, transfer_size(message, message->is_decoding ? 0 : strlen(string)));
}

static const BuildOptions *transfer_request(Message *message, const BuildOptions *original) {
    /* The package may be upgraded while a process runs. */
    if (strcmp(transfer_string(message, KERNLET_VERSION), KERNLET_VERSION) != 0 ||
        transfer_size(message, sizeof *original) != sizeof *original)
        throw_protocol_error(message->arena);
    BuildOptions *options = transfer_bytes(message, original, sizeof *original);
    options->name = transfer_string(message, options->name);
    options->source = transfer_string(message, options->source);
    const char **flags = (const char **)transfer_bytes(message, (const void *)options->flags,
                                                       (size_t)options->flag_count * sizeof *flags);
    for (int i = 0; i < options->flag_count; i++) flags[i] = transfer_string(message, flags[i]);
    options->flags = flags;
    kl_input *inputs = transfer_bytes(message, options->inputs, (size_t)options->input_count * sizeof *inputs);
    for (int i = 0; i < options->input_count; i++) {
        inputs[i].name = transfer_string(message, inputs[i].name);
        inputs[i].data = transfer_bytes(message, inputs[i].data, inputs[i].size);
    }
    options->inputs = inputs;
    if (options->is_cpu) return options;
    Toolkit *toolkit = transfer_bytes(message, options->toolkit, sizeof *toolkit);
    toolkit->nvrtc_path = transfer_string(message, toolkit->nvrtc_path);
    toolkit->jitlink_path = transfer_string(message, toolkit->jitlink_path);
    options->toolkit = toolkit;
    return options;
}

static BuildResult transfer_response(Message *message, BuildResult original) {
    BuildResult *result = transfer_bytes(message, &original, sizeof original);
    result->code.data = transfer_bytes(message, result->code.data, result->code.size);
    result->warnings = transfer_string(message, result->warnings);
    return *result;
}

/* Appends the message to the file `descriptor`. */
static void send_message(const Message *message, int descriptor) {
    if (write(descriptor, message->output.bytes, message->output.length) != (ssize_t)message->output.length)
        arena_throw(message->arena, status_no_memory());
}

static Message receive_message(Arena *arena, int descriptor, size_t offset) {
    Message message = {arena, true};
    message.input = file_read(arena, AT_FDCWD, arena_format(arena, "/proc/self/fd/%d", descriptor));
    if (!message.input.data) throw_protocol_error(arena);
    consume_bytes(&message, offset);
    return message;
}

/* ---- The child ---- */

static void serve_request(void *context) {
    Arena *arena = context;
    Message request = receive_message(arena, STDIN_FILENO, 0), response = {arena, .output = {arena}};
    const BuildOptions *options = transfer_request(&request, NULL);
    /* At the hard limit the signal is SIGKILL, which dumps no core. `cc` inherits the limit. */
    setrlimit(RLIMIT_CPU, &(struct rlimit){(rlim_t)options->cpu_time_limit, (rlim_t)options->cpu_time_limit});
    transfer_response(&response, run_compilers(arena, options));
    send_message(&response, STDIN_FILENO);
}

int serve_build_request(void) {
    Arena arena = {0};
    kl_status status = arena_try(&arena, serve_request, &arena);
    int exit_status = status != NULL;
    kl_status_free(status);
    arena_free(&arena);
    return exit_status;
}

/* ---- The parent ---- */

typedef struct WorkerBuild {
    Arena *arena;
    const BuildOptions *options;
    int descriptor;
    posix_spawnattr_t attributes;
    BuildResult result;
} WorkerBuild;

static const char *get_worker_path(Arena *arena) {
    Dl_info library = {""};
    dladdr((void *)get_worker_path, &library);
    int directory_length = (int)(basename(library.dli_fname) - library.dli_fname);
    return arena_format(arena, "%.*s_build_worker", directory_length, library.dli_fname);
}

static void run_worker(void *context) {
    WorkerBuild *build = context;
    Arena *arena = build->arena;
    Message request = {arena, .output = {arena}};
    transfer_request(&request, build->options);
    send_message(&request, build->descriptor);
    const char *command[] = {get_worker_path(arena), NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, build->descriptor, STDIN_FILENO);
    if (!run_subprocess(arena, "the build worker", command, &actions, &build->attributes)) throw_protocol_error(arena);
    Message response = receive_message(arena, build->descriptor, request.output.length);
    build->result = transfer_response(&response, build->result);
}

BuildResult run_compilers_in_worker(Arena *arena, const BuildOptions *options) {
    WorkerBuild build = {arena, options, memfd_create("kernlet-build", MFD_CLOEXEC)};
    /* In a process group of its own, the child survives a Ctrl-C that the program handles. */
    posix_spawnattr_init(&build.attributes);
    posix_spawnattr_setflags(&build.attributes, POSIX_SPAWN_SETPGROUP);
    kl_status status = arena_try(arena, run_worker, &build);
    posix_spawnattr_destroy(&build.attributes);
    close(build.descriptor);
    arena_check(arena, status);
    return build.result;
}
