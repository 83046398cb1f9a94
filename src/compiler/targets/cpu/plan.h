/* How the CPU runs a kernel: the functions that the runtime calls for each block, instead of the entry function. They
 * are the last functions of the module. codegen/cpu_entry.c prints this as a kl_cpu_plan. */
#pragma once

#include "abi/kernel_abi.h"
#include "compiler/ir/ir.h"

typedef enum RegionLoop { LOOP_EACH_THREAD, LOOP_EACH_SIMD_GROUP, LOOP_ONE_THREAD } RegionLoop;

typedef struct FastPath { /* See fast_path.h. */
    Function *function;   /* NULL if there is none. It returns false if the region's function must run instead. */
    int width, height;    /* The threads that one call runs: along the region's axis, and along get_row_axis of it. */
} FastPath;

/* A barrier region of a kernel. In a host function, region 0 is the entry and the others are its parallel loops. */
typedef struct CpuRegion {
    /* It has the entry's parameters, and then one for each item of `input_slots`. So do the other functions here. */
    Function *function;
    RegionLoop loop;                /* What one call of `function` runs. */
    int axis;                       /* Of the innermost loop over threads. */
    kl_sync_kind sync_kind;         /* The convergent operation that precedes it. */
    const RaiseSite *deadlock_site; /* What to raise if that operation can never complete, or NULL. */
    int loop_depth;                 /* The number of the kernel's loops that contain its entry. */
    FastPath fast_path;
    Function *setup;       /* If not NULL, it runs once before the threads. */
    Function *x_limit;     /* If not NULL, it returns the threadIdx.x, at least 1, from which no thread need run. */
    LIST(int) input_slots; /* Indices into kl_cpu_frame.value, which are read before any thread runs. */
} CpuRegion;

typedef struct CpuPlan {
    LIST(CpuRegion) regions;
    unsigned traits;
    int lane_count; /* The lanes of a SIMD group; 0 if vectorisation was not attempted. */
    size_t frame_size, per_thread_size;
    unsigned max_merged_size; /* 0 if blocks may not be merged. */
    Function *setup;          /* For region 0, until that exists. */
} CpuPlan;

/* The axis of the loop over threads that encloses the loop along `axis`. */
static inline int get_row_axis(int axis) { return axis != 1; }

/* Adds a function that a region's entry point calls, before the regions' own functions. */
static inline void add_region_helper(Module *module, const CpuPlan *plan, Function *function) {
    PUSH(module->arena, module->functions, function);
    Function **slot = module->functions.items + module->functions.count - 1;
    for (int i = 0; i < plan->regions.count; i++, slot--) slot[0] = slot[-1];
    *slot = function;
}
