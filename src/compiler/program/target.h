/* The device that code is generated for, and the options of code generation. */
#pragma once

#include <stdbool.h>

enum { MAX_VECTORISED_NODES = 3000 }; /* On the CPU, a function with more nodes is not vectorised. */

/* How tiles are multiplied and loaded. Each path falls back on the earlier ones. */
typedef enum TilePath { TILE_PATH_PLAIN, TILE_PATH_MMA, TILE_PATH_WGMMA, TILE_PATH_TMA } TilePath;

typedef struct Target {
    bool cpu;
    int capability; /* 90 for sm_90. */
    bool optimise;
    bool lineinfo;
    bool force_inline; /* A device function asks the linker to inline it. */
    bool check_races;
    bool tests_gpu_passes;     /* On the CPU, first run those passes of the GPU that give an ordinary kernel. */
    bool has_unverified_fixes; /* Include the fixes that have not run on a GPU: see docs/toolkits.md. */
    int vector_size;           /* In bytes, on the CPU: 16, 32, 64, or 0 for no vectorisation. */
    const char *symbol;        /* The entry's C name, if the user chose it. */
    int max_threads, min_blocks, max_cluster; /* launch_bounds; zero if not given. */
    TilePath tile_path;                       /* The last path that may be used. */
} Target;
