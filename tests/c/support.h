/* Helpers for the C tests: assertions, the default device, and kernels for both kinds of device. */
#pragma once

#include <kernlet.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, #condition, "is false"))
#define CHECK_OK(call) check_status(__FILE__, __LINE__, #call, call, KL_OK, "")
/* `call` must fail with `code`, and a message that contains `text`. */
#define CHECK_FAILS(call, code, text) check_status(__FILE__, __LINE__, #call, call, code, text)
/* Polls `condition`, which another thread makes true, for about 20 seconds. */
#define WAIT_UNTIL(condition) \
    for (int attempt_ = 0; !(condition); usleep(1000)) \
        if (++attempt_ > 20000) fail_test(__FILE__, __LINE__, #condition, "never became true")
#define RUN(test) (fprintf(stderr, "%s\n", #test), test())
#define ARRAY_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline _Noreturn void fail_test(const char *file, int line, const char *code, const char *problem) {
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, code, problem);
    abort();
}

static inline void check_status(const char *file, int line, const char *call, kl_status status, kl_code code,
                                const char *text) {
    if (kl_status_code(status) != code || !strstr(kl_status_message(status), text))
        fail_test(file, line, call, status ? kl_status_message(status) : "succeeded");
    kl_status_free(status);
}

static inline uint64_t get_random_below(uint64_t *state, uint64_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 24) % limit;
}

/* Runs `body` in a forked child, and returns its process id. */
static inline pid_t start_child(void (*body)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    exit(0);
}

static inline void join_child(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

/* ---- The device and its kernels ---- */

static kl_device *device;
static kl_stream *default_stream;

/* The parameters of every test kernel. `fault` and `token` are the fault port, filled in only for `raising_kernel`. */
typedef struct TestArguments {
    void *fault;
    uint64_t token;
    uint32_t *x, *y;
    uint32_t count, value;
} TestArguments;

static const char kernel_source[] =
    "struct Fault { unsigned claimed, written; unsigned long long kernel; unsigned site, block[3], thread[3], count;\n"
    "               long long values[40]; };\n"
    "struct Arguments { struct Fault *fault; unsigned long long token; unsigned *x, *y; unsigned count, value; };\n"
    "#ifdef __CUDACC__\n"
    "extern __shared__ char shared[];\n"
    "#define LOAD(address) (*(volatile unsigned *)(address))\n"
    "#define PUBLISH(address) (__threadfence_system(), *(volatile unsigned *)(address) = 1)\n"
    "#define usleep(time) __nanosleep(1000)\n"
    "#else\n"
    "#define shared kl_work->shared\n"
    "#define LOAD(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)\n"
    "#define PUBLISH(address) __atomic_store_n(address, 1, __ATOMIC_RELEASE)\n"
    "int usleep(unsigned);\n"
    "#endif\n"
    "#define KERNEL(name, ...) KL_KERNEL(name, struct Arguments, a) { \\\n"
    "    unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i < a.count) { __VA_ARGS__ } }\n"
    "__device__ unsigned table[3] = {7, 8, 9};\n"
    "KERNEL(set, a.x[i] = a.value + i;)\n"
    "KERNEL(add, a.x[i] = a.y[i] + a.value;)\n"
    "KERNEL(spin, while (!LOAD(a.x)) usleep(100);)\n"
    "KERNEL(use_shared, volatile char *last = shared + a.value - 1; *last = 42; a.x[i] = *last;)\n"
    "KERNEL(raising, struct Fault *f = a.fault; if (f->claimed) return; f->claimed = 1; f->kernel = a.token;\n"
    "       f->site = 1; f->block[0] = 3; f->thread[1] = 4; f->count = 3; f->values[0] = -(long long)a.value;\n"
    "       f->values[1] = -1; f->values[2] = 0x4004000000000000; PUBLISH(&f->written);)\n";

/* Not static: the compiler would remove those that a test never reads, and LeakSanitizer would report them. */
kl_module *module;
kl_kernel *set_kernel, *add_kernel, *spin_kernel, *raising_kernel;

static inline kl_kernel *find_kernel(const char *symbol) {
    kl_kernel *kernel;
    CHECK_OK(kl_kernel_create(module, &(kl_kernel_spec){symbol}, &kernel));
    return kernel;
}

static inline kl_kernel *find_raising_kernel(void) {
    kl_raise_site sites[] = {{"unused", NULL, 1}, {"bad {{value} {} {u} {f}", "file.py:7", 77}};
    kl_kernel *kernel;
    CHECK_OK(
        kl_kernel_create(module, &(kl_kernel_spec){"raising", "shown", false, ARRAY_LENGTH(sites), sites}, &kernel));
    return kernel;
}

static inline void open_device(void) {
    setenv("KERNLET_CPU_DEVICES", "2", 1);
    CHECK_OK(kl_device_current(&device));
    default_stream = kl_device_stream(device, KL_STREAM_DEFAULT);
}

static inline void open_device_with_kernels(void) {
    open_device();
    CHECK_OK(kl_module_compile(device, kernel_source, NULL, &module));
    set_kernel = find_kernel("set");
    add_kernel = find_kernel("add");
    spin_kernel = find_kernel("spin");
    raising_kernel = find_raising_kernel();
}

static inline bool is_on_gpu(void) { return kl_device_describe(device)->kind == KL_CUDA; }

/* NULL if the machine has only one. */
static inline kl_device *get_second_device(void) {
    int count;
    kl_device *second = NULL;
    CHECK_OK(kl_device_count(kl_device_describe(device)->kind, &count));
    if (count > 1) CHECK_OK(kl_device_get(kl_device_describe(device)->kind, 1, &second));
    return second;
}

static inline kl_stream *create_stream(void) {
    kl_stream *stream;
    CHECK_OK(kl_stream_create(device, &stream));
    return stream;
}

/* ---- Arrays of uint32_t ---- */

static inline uint32_t *get_address(const kl_memory *memory) {
    return memory ? kl_memory_describe(memory)->address : NULL;
}

static inline kl_memory *allocate_words(kl_stream *stream, kl_memory_kind kind, size_t count) {
    kl_memory *memory;
    CHECK_OK(kl_allocate(stream, kind, count * sizeof(uint32_t), &memory));
    return memory;
}

/* Launches one thread for each word of `x`. */
static inline kl_status launch_kernel(kl_stream *stream, kl_kernel *kernel, kl_memory *x, kl_memory *y,
                                      uint32_t value) {
    uint32_t count = x ? (uint32_t)(kl_memory_describe(x)->size / sizeof(uint32_t)) : 1;
    TestArguments arguments = {.x = get_address(x), .y = get_address(y), .count = count, .value = value};
    kl_launch_shape shape = {{(count + 255) / 256, 1, 1}, {256, 1, 1}};
    return kl_launch(stream, kernel, &shape, &arguments, sizeof arguments, (kl_memory *[]){x, y}, 2);
}

/* Whether word `i` is `first + i` for every `i`, after the work on `stream`. */
static inline bool has_sequence_from(kl_stream *stream, kl_memory *memory, uint32_t first) {
    size_t size = kl_memory_describe(memory)->size;
    uint32_t *words = malloc(size);
    CHECK_OK(kl_copy_bytes(stream, NULL, words, memory, get_address(memory), size, KL_COPY_WAIT));
    bool is_correct = true;
    for (size_t i = 0; i < size / sizeof *words; i++) is_correct &= words[i] == first + (uint32_t)i;
    free(words);
    return is_correct;
}

/* Keeps `stream` busy until the returned flag is passed to unblock_stream. */
static inline kl_memory *block_stream(kl_stream *stream) {
    kl_memory *flag = allocate_words(stream, KL_MEMORY_PINNED, 1);
    *get_address(flag) = 0;
    CHECK_OK(launch_kernel(stream, spin_kernel, flag, NULL, 0));
    return flag;
}

static inline void unblock_stream(kl_memory *flag) {
    __atomic_store_n(get_address(flag), 1, __ATOMIC_RELEASE);
    kl_memory_release(flag);
}

static inline bool is_idle(kl_stream *stream) {
    bool is_done;
    CHECK_OK(kl_stream_query(stream, &is_done));
    return is_done;
}

/* A kl_release that counts its calls in an atomic_int. */
static inline void count_release(void *counter) { ++*(atomic_int *)counter; }
