/* The ABI between generated code and the runtime. This file is also part of the prelude, so it includes nothing.
 * Exported kernels hold a copy, so keep the enum values, and add members only at the ends of structs.
 *
 * A kernel's parameters are one packed buffer: scalars and addresses in order, each at its natural alignment. A kernel
 * that can raise begins its parameters with a kl_fault_port, which the runtime fills in at each launch. */
#pragma once

/* The first `raise` of some queued work. It is in memory that both the host and the device can access. */
typedef struct kl_fault {
    unsigned claimed;          /* The thread that swaps this from 0 to 1 writes the rest, */
    unsigned written;          /* and, after a fence, sets this to 1. */
    unsigned long long kernel; /* Copied from kl_fault_port.kernel. */
    unsigned site;             /* An index into that kernel's table of raise sites. */
    unsigned block[3], thread[3];
    unsigned value_count;
    long long values[40]; /* These replace each "{}" in the site's text, in order. */
} kl_fault;

enum { KL_TEXT_VALUE_COUNT = 24 }; /* A "{s}" in a site's text takes this many values, which hold a C string. */

/* If a GPU kernel's shared arrays exceed this, they are placed at the start of its dynamic shared memory. Its module
 * then has a variable named `<kernel>_kl_shared`, whose size the runtime adds to what each launch requests. */
enum { KL_MAX_STATIC_SHARED_SIZE = 48 << 10 };

/* The module of a GPU kernel with recursion has a u32 named `kl_stack_size`. The runtime gives each thread at least
 * this many bytes of stack beyond the kernel's own frame, and stores the actual number there. 0 disables the checks. */
enum { KL_RECURSION_STACK_SIZE = 8 << 10 };

/* Where a launch reports a `raise`. */
typedef struct kl_fault_port {
    kl_fault *fault;
    unsigned long long kernel; /* The runtime's identifier for the kernel. */
} kl_fault_port;

/* A worker's own sums for the `size` bytes at `base`, which the runtime adds to that array when the worker finishes. */
typedef struct kl_private_array {
    char *base, *sums;
    unsigned long long size; /* 0 if the array is not privatised. */
    int item_size;           /* 0 until kl_cpu_work.privatise has run. */
    int is_float;
} kl_private_array;

enum { KL_MAX_PRIVATE_ARRAYS = 4 };

/* On the CPU, a kernel is `void name(const void *parameters, kl_cpu_work *work)`, and runs the threads of one block. */
typedef struct kl_cpu_work {
    unsigned grid[3], block[3], block_index[3];
    unsigned shared_size;
    char *shared; /* Dynamic shared memory. */
    /* The remaining members are for generated code only. */
    char *static_shared;
    struct kl_cpu_frame *frame;
    const volatile unsigned char *stop; /* Non-zero once the user has interrupted. */
    const char *stack_limit;
    unsigned long long *results; /* A host function's results: one component in the low bytes of each. */
    /* Fills in the kl_fault. `count` values follow, each a long long. */
    void (*raise)(struct kl_cpu_work *work, int thread, int site, int count, ...);
    /* Under KERNLET_CHECK=races, is called before each access. `kind` is a KL_ACCESS_* value, and `bits` is what a
     * store will write. */
    void (*report_access)(struct kl_cpu_work *work, int thread, int kind, char *address, int size,
                          unsigned long long bits, int line, int first_site);
    /* Runs a parallel loop of a host function on all cores, by calling region `region_index` once for each chunk of its
     * iterations. Each chunk reads `frame`, and stores its `result_count` results after those of the previous chunk.
     * Returns the number of chunks, or -1 if one raised. */
    long long (*parallel_for)(struct kl_cpu_work *work, long long region_index, unsigned long long trip_count,
                              char *frame, char *results, long long result_count);
    unsigned long long chunk_start, chunk_end; /* The current chunk's iterations, counted from 0. */
    /* A host function calls `poll` when its loops have used up `poll_budget`, and returns if the result is not 0. */
    long long poll_budget;
    int (*poll)(struct kl_cpu_work *work);
    /* Under KERNLET_CHECK=races, names an array for the reports. `ndim` extents follow, and then `ndim` strides, each a
     * long long. An `item_size` of 0 means one axis of bytes, where each access has its own item size. */
    void (*declare_array)(struct kl_cpu_work *work, int thread, const char *name, char *address, long long item_size,
                          int ndim, ...);
    unsigned loop_size[3]; /* The threads to run on each axis: `block`, or a multiple under KL_MERGES_BLOCKS. */
    kl_private_array private_arrays[KL_MAX_PRIVATE_ARRAYS];
    /* Initialises private_arrays[index] for `item_count` elements at `base`. */
    void (*privatise)(struct kl_cpu_work *work, int index, char *base, unsigned long long item_count, int item_size,
                      int is_float);
    /* Under KL_USES_CLUSTERS: the cluster's size, the block's rank in it, and the bytes from one block's shared memory
     * to that of the next rank. */
    unsigned cluster[3], cluster_rank;
    long long block_stride;
} kl_cpu_work;

enum { KL_MAX_CHUNKS = 256, KL_POLL_BUDGET = 1 << 16 };

/* The convergent operations. A thread stores its operands in the kl_cpu_frame, and the runtime stores its result
 * there. */
typedef enum kl_sync_kind {
    KL_SYNC_NONE,
    KL_SYNC_YIELD, /* The thread may be spinning, and lets the others run. */
    KL_SYNC_GRID,  /* Under KL_USES_CLUSTERS, the barrier of the cluster. */
    KL_SYNC_BARRIER,
    KL_SYNC_BARRIER_COUNT, /* These three take a value. */
    KL_SYNC_BARRIER_AND,
    KL_SYNC_BARRIER_OR,
    KL_SYNC_ACTIVE_MASK,
    KL_SYNC_WARP, /* From here on they take a mask, */
    KL_SYNC_ALL,  /* and from here a value too, */
    KL_SYNC_ANY,
    KL_SYNC_EQUAL,
    KL_SYNC_BALLOT,
    KL_SYNC_MATCH_ANY,
    KL_SYNC_MATCH_ALL,
    KL_SYNC_SHUFFLE, /* and from here a lane. */
    KL_SYNC_SHUFFLE_UP,
    KL_SYNC_SHUFFLE_DOWN,
    KL_SYNC_SHUFFLE_XOR,
    KL_SYNC_KIND_COUNT
} kl_sync_kind;

/* A kernel with convergent operations is split into barrier regions. A thread's state is the index of its next region,
 * plus KL_WAITING until it may enter it. A region runs every thread of the block whose state is its index. */
enum { KL_WAITING = 1 << 30, KL_EXITED = 0x7fffffff, KL_FRAME_THREADS = 1024 + 16 };

/* The state of a block's threads between regions. Their spilled values follow it, and their local arrays precede it.
 * The 16 spare elements keep one thread's entries from all mapping to the same cache set. */
typedef struct kl_cpu_frame {
    int state[KL_FRAME_THREADS];
    unsigned mask[KL_FRAME_THREADS], lane[KL_FRAME_THREADS];
    unsigned long long value[KL_FRAME_THREADS];
} kl_cpu_frame;

typedef struct kl_cpu_region {
    void (*run)(const void *parameters, kl_cpu_work *work);
    int sync_kind;     /* The kl_sync_kind that precedes it. */
    int deadlock_site; /* Raised if that can never complete. Its value is a thread that will never arrive. */
} kl_cpu_region;

enum { KL_CPU_PLAN_VERSION = 2 };

enum { /* The bits of kl_cpu_plan.traits. */
       KL_HAS_LOOPS = 1,
       KL_MAY_SPIN = 2,
       KL_CHECKS_RACES = 4,
       /* Consecutive addresses lie along y or z, so that blocks are best scheduled with that axis varying fastest. */
       KL_Y_FIRST = 8,
       KL_Z_FIRST = 16,
       KL_MERGES_BLOCKS = 32,    /* One call may run several blocks that are adjacent on the fastest axis. */
       KL_UNIFORM_BARRIERS = 64, /* All threads run the same regions, and kl_cpu_frame.state[0] is their state. */
       KL_USES_CLUSTERS = 128,   /* The blocks of each cluster must run together. */
};

/* Generated code has one beside each kernel, named `<kernel>_plan`. */
typedef struct kl_cpu_plan {
    int version;
    unsigned traits;
    unsigned long long shared_size, frame_size, per_thread_size; /* The last is what each thread adds to the frame. */
    int region_count;
    const kl_cpu_region *regions;
    /* Under KL_MERGES_BLOCKS: the loop_size on the fastest axis at which merging stops; or if the kernel has a frame,
     * the most threads that one call may run. */
    unsigned max_merged_size;
} kl_cpu_plan;

/* The kinds of access that the race detector distinguishes. */
enum { KL_ACCESS_LOAD, KL_ACCESS_STORE, KL_ACCESS_ATOMIC_LOAD, KL_ACCESS_ATOMIC, KL_ACCESS_FENCE, KL_ACCESS_NEW_LOCAL };
/* The raise sites of each access, as offsets from its `first_site`. */
enum { KL_SITE_UNINITIALISED_READ, KL_SITE_RACE_WITH_READ, KL_SITE_RACE_WITH_WRITE };
