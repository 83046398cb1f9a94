/* The order of the passes, for each target. */
#include "compiler/pipeline.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/analysis/loops.h"
#include "compiler/analysis/memory_access.h"
#include "compiler/analysis/summary.h"
#include "compiler/ir/verify.h"
#include "compiler/targets/cpu/barrier_regions.h"
#include "compiler/targets/cpu/clusters.h"
#include "compiler/targets/cpu/grid_stride_loops.h"
#include "compiler/targets/cpu/parallel_for.h"
#include "compiler/targets/cpu/plan.h"
#include "compiler/targets/cpu/private_sums.h"
#include "compiler/targets/cpu/race_instrumentation.h"
#include "compiler/targets/cpu/safepoints.h"
#include "compiler/targets/cpu/shared_atomics.h"
#include "compiler/targets/cpu/vectorise.h"
#include "compiler/targets/gpu/access_merging.h"
#include "compiler/targets/gpu/addresses.h"
#include "compiler/targets/gpu/alignment.h"
#include "compiler/targets/gpu/atomic_combining.h"
#include "compiler/targets/gpu/barriers.h"
#include "compiler/targets/gpu/cluster_guard.h"
#include "compiler/targets/gpu/coalesce.h"
#include "compiler/targets/gpu/coarsen.h"
#include "compiler/targets/gpu/deferred_checks.h"
#include "compiler/targets/gpu/double_conversions.h"
#include "compiler/targets/gpu/fault_polls.h"
#include "compiler/targets/gpu/local_merges.h"
#include "compiler/targets/gpu/logarithms.h"
#include "compiler/targets/gpu/negations.h"
#include "compiler/targets/gpu/negative_offsets.h"
#include "compiler/targets/gpu/optional_checks.h"
#include "compiler/targets/gpu/stack_checks.h"
#include "compiler/targets/gpu/volatile_loads.h"
#include "compiler/tiles/lower_tiles.h"
#include "compiler/transforms/array_unrolling.h"
#include "compiler/transforms/autodiff/differentiate.h"
#include "compiler/transforms/bounds_elimination.h"
#include "compiler/transforms/bounds_hoisting.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/extents.h"
#include "compiler/transforms/fma_fusion.h"
#include "compiler/transforms/inline.h"
#include "compiler/transforms/licm.h"
#include "compiler/transforms/load_elimination.h"
#include "compiler/transforms/local_storage.h"
#include "compiler/transforms/narrow.h"
#include "compiler/transforms/overlap.h"
#include "compiler/transforms/specialise.h"
#include "compiler/transforms/store_sinking.h"
#include "compiler/transforms/temporary_promotion.h"
#include "compiler/transforms/unassigned.h"
#include "compiler/transforms/unread_temporaries.h"
#include "compiler/transforms/window_loops.h"

static void verify(PassContext *p, Function *function) {
    function_number(function);
    verify_function(p->arena, function);
    /* The analyses of loops and ranges assume that this never happens. */
    if (find_irreducible_loop(function))
        arena_throw(p->arena, status_new(KL_UNSUPPORTED, "%s has a loop with several entries", function->name));
}

static void create_cpu_plan(PassContext *p) { p->cpu_plan = NEW(p->arena, CpuPlan); }

/* clang-format off */
#define MODULE_PASS(run, condition) {#run, condition, .run_on_module = (run)}
#define FUNCTION_PASS(run, condition) {#run, condition, .run_on_function = (run)}
#define THREAD_PASS(run, condition) {#run, condition, .run_on_module = (run), .excludes_tiles = true}

/* These fix the meaning of the program. They depend on neither the target nor the assumptions, so that every
 * specialisation rounds alike. */
#define SEMANTIC_PASSES \
    MODULE_PASS(order_functions, ALWAYS), \
    FUNCTION_PASS(clean_up_function, ALWAYS), \
    MODULE_PASS(check_unassigned_uses, ALWAYS), \
    FUNCTION_PASS(verify, ALWAYS), \
    FUNCTION_PASS(fuse_multiply_adds, ALWAYS), \
    FUNCTION_PASS(remove_unread_temporaries, ALWAYS)

#define SPECIALISING_PASSES \
    MODULE_PASS(order_functions, ALWAYS), \
    MODULE_PASS(inline_calls, ALWAYS), \
    MODULE_PASS(assume_extents, IF_SPECIALISING), \
    MODULE_PASS(apply_assumptions, IF_SPECIALISING), \
    FUNCTION_PASS(resolve_extents, ALWAYS), \
    FUNCTION_PASS(decide_overlaps, ALWAYS), \
    MODULE_PASS(lower_tiles, IF_USING_TILES), \
    FUNCTION_PASS(unroll_array_loops, IF_OPTIMISING), \
    FUNCTION_PASS(promote_temporaries, IF_OPTIMISING), \
    FUNCTION_PASS(allocate_local_slots, ALWAYS), \
    MODULE_PASS(guard_bounds_checks, ALWAYS), \
    MODULE_PASS(order_functions, IF_SPECIALISING), \
    MODULE_PASS(analyse_memory_accesses, IF_SPECIALISING), \
    MODULE_PASS(eliminate_redundant_loads, IF_SPECIALISING), \
    MODULE_PASS(merge_bounds_checks, IF_SPECIALISING), \
    MODULE_PASS(hoist_bounds_checks, IF_SPECIALISING)

#define NARROWING_PASSES \
    MODULE_PASS(narrow_integers, IF_OPTIMISING), \
    MODULE_PASS(order_functions, ALWAYS), \
    MODULE_PASS(analyse_memory_accesses, ALWAYS)

/* These give an ordinary kernel, so the CPU can test them. */
#define GPU_KERNEL_PASSES(condition) \
    THREAD_PASS(sink_stores, condition), \
    THREAD_PASS(coarsen_threads, condition), \
    THREAD_PASS(remap_threads, condition), \
    THREAD_PASS(optimise_barriers, condition), \
    THREAD_PASS(combine_atomics, condition), \
    THREAD_PASS(merge_adjacent_accesses, condition), \
    THREAD_PASS(flatten_addresses, condition), \
    MODULE_PASS(defer_bounds_checks, condition)

static const Pass gpu_pipeline[] = {
    SEMANTIC_PASSES,
    FUNCTION_PASS(drop_optional_checks, IF_FOREIGN_CALLER),
    SPECIALISING_PASSES,
    NARROWING_PASSES,
    GPU_KERNEL_PASSES(IF_SPECIALISING),
    MODULE_PASS(declare_alignment, IF_SPECIALISING),
    MODULE_PASS(summarise_kernel, ALWAYS),
    MODULE_PASS(add_stack_checks, ALWAYS),
    MODULE_PASS(add_fault_polls, ALWAYS),
    MODULE_PASS(add_cluster_guard, ALWAYS),
    FUNCTION_PASS(hoist_logarithms, IF_OPTIMISING),
    FUNCTION_PASS(hide_negative_offsets, ALWAYS),
    FUNCTION_PASS(hide_merged_locals, ALWAYS),
    FUNCTION_PASS(hide_negations, ALWAYS),
    FUNCTION_PASS(protect_double_conversions, ALWAYS),
    FUNCTION_PASS(mark_repeated_volatile_loads, ALWAYS),
    FUNCTION_PASS(verify, ALWAYS),
    FUNCTION_PASS(count_branches, ALWAYS),
    {NULL},
};

static const Pass cpu_pipeline[] = {
    MODULE_PASS(mark_functions_to_inline, ALWAYS),
    SEMANTIC_PASSES,
    SPECIALISING_PASSES,
    FUNCTION_PASS(fix_bounds_checks_in_place, UNLESS_TESTING_GPU_PASSES),
    MODULE_PASS(rebase_window_loops, IF_SPECIALISING),
    NARROWING_PASSES,
    GPU_KERNEL_PASSES(IF_TESTING_GPU_PASSES),
    MODULE_PASS(create_cpu_plan, ALWAYS),
    FUNCTION_PASS(bind_cluster_intrinsics, ALWAYS),
    MODULE_PASS(privatise_atomic_sums, IF_KERNEL),
    MODULE_PASS(summarise_kernel, ALWAYS),
    FUNCTION_PASS(verify, ALWAYS),
    MODULE_PASS(eliminate_redundant_loads, ALWAYS),
    MODULE_PASS(hoist_loop_invariants, ALWAYS),
    FUNCTION_PASS(relax_shared_atomics, ALWAYS),
    MODULE_PASS(interchange_grid_stride_loops, IF_KERNEL),
    FUNCTION_PASS(add_safepoints, ALWAYS),
    MODULE_PASS(parallelise_loops, IF_HOST_FUNCTION),
    FUNCTION_PASS(add_interrupt_polls, IF_HOST_FUNCTION),
    MODULE_PASS(instrument_accesses, IF_CHECKING_RACES),
    MODULE_PASS(split_barrier_regions, IF_KERNEL),
    MODULE_PASS(vectorise_threads, IF_KERNEL),
    FUNCTION_PASS(count_branches, ALWAYS),
    {NULL},
};

static const Pass gradient_pipeline[] = {
    SEMANTIC_PASSES,
    MODULE_PASS(prepare_differentiation, ALWAYS),
    MODULE_PASS(order_functions, ALWAYS),
    MODULE_PASS(inline_calls, ALWAYS),
    FUNCTION_PASS(resolve_extents, ALWAYS),
    FUNCTION_PASS(decide_overlaps, ALWAYS),
    FUNCTION_PASS(unroll_array_loops, ALWAYS),
    FUNCTION_PASS(promote_temporaries, ALWAYS),
    FUNCTION_PASS(allocate_local_slots, ALWAYS),
    MODULE_PASS(differentiate_kernel, ALWAYS),
    FUNCTION_PASS(verify, ALWAYS),
    {NULL},
};
/* clang-format on */

const Pass *get_gradient_pipeline(void) { return gradient_pipeline; }

const Pass *get_pipeline(const Target *target) { return target->cpu ? cpu_pipeline : gpu_pipeline; }
