#include "compiler/targets/cpu/vectorise.h"

#include "compiler/ir/clone.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/cpu/block_merging.h"
#include "compiler/targets/cpu/fast_path.h"
#include "compiler/targets/cpu/interleave.h"
#include "compiler/targets/cpu/plan.h"
#include "compiler/targets/cpu/vector_checks.h"
#include "compiler/targets/cpu/vector_function.h"
#include "compiler/transforms/cleanup.h"

#include <math.h>
#include <string.h>

enum { MAX_LOCAL_SIZE = 4096 }; /* A function with a larger local array is not vectorised. */
/* The highest ratio of vector to scalar cost that is profitable. A core issues more scalar than vector instructions per
 * cycle. */
static const double MAX_COST_RATIO = 0.6;
/* A fast path is also unrolled and jammed, which the scalar code is not. */
static const double MAX_FAST_PATH_COST_RATIO = 0.9;

/* Sums over the nodes of a function, weighted by their estimated frequency. */
typedef struct FunctionCosts {
    double scalar_cost, vector_count, wide_vector_count;
} FunctionCosts;

static void add_function_costs(PassContext *p, const Function *function, int trip_count, int outer_depth,
                               FunctionCosts *costs) {
    Loop **loops = find_loops(p->arena, function);
    EACH (block, function->blocks) {
        double weight = pow(trip_count, outer_depth + (loops[block->id] ? loops[block->id]->depth : 0));
        EACH_NODE (node, block) {
            costs->scalar_cost += weight * estimate_scalar_cost(node);
            if (!(node->flags & NODE_VECTOR) || node->op == OP_PHI) continue;
            costs->vector_count += weight;
            costs->wide_vector_count += get_scalar_size(node->type) == 8 ? weight : 0;
        }
    }
}

static bool can_vectorise(const Function *function, int axis) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CALL || (node->op == OP_LOCAL && node->data->size > MAX_LOCAL_SIZE)) return false;
            for (int i = 0; axis && i < node->arg_count; i++)
                if (is_special(node->args[i], SPECIAL_THREAD_RANK) || is_special(node->args[i], SPECIAL_LANE))
                    return false;
        }
    return function->node_count <= MAX_VECTORISED_NODES && function->inlining != INLINE_NEVER;
}

static bool uses_special_register(const Function *function, int special) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++)
                if (is_special(node->args[i], special)) return true;
    return false;
}

/* ---- Candidates ---- */

typedef struct Candidate { /* A region, vectorised along one axis. */
    VectorisedFunction general;
    Function *prepared;           /* The scalar source of the fast path, or NULL. */
    VectorisedFunction fast_path; /* With one group in each call. */
} Candidate;

static const VectorisedFunction *get_hot_function(const Candidate *candidate) {
    return candidate->fast_path.function ? &candidate->fast_path : &candidate->general;
}

typedef struct RegionSources {
    Function *general;
    Function *prepared[3]; /* By axis, for the fast path. NULL if there is none. */
} RegionSources;

static bool is_candidate_axis(const Function *function, int axis) {
    return can_vectorise(function, axis) && (!axis || uses_special_register(function, SPECIAL_THREAD_INDEX + axis));
}

/* Where each thread has its own state, a region begins by overwriting that, and so could not restart. */
static bool may_have_fast_paths(const PassContext *p) {
    return p->assumptions && (!p->cpu_plan->frame_size || p->cpu_plan->traits & KL_UNIFORM_BARRIERS);
}

static RegionSources prepare_region(PassContext *p, const CpuRegion *region) {
    if (region->loop == LOOP_ONE_THREAD || !can_vectorise(region->function, 0)) return (RegionSources){0};
    RegionSources sources = {region->function};
    if (may_have_fast_paths(p) && p->assumptions->is_variant) {
        clean_up_function(p, region->function);
        for (int axis = 0; axis < 3; axis++)
            if (is_candidate_axis(region->function, axis))
                sources.prepared[axis] = prepare_fast_path(p, region->function, axis);
    }
    expand_raising_checks(p, region->function);
    return sources;
}

/* At an equal cost, lanes that share cache lines are faster. */
static double get_axis_score(const Candidate *candidate) {
    const VectorisedFunction *hot_function = get_hot_function(candidate);
    return hot_function->cost * (hot_function->has_scattered_access ? 1.15 : 1);
}

/* Vectorises along x, unless another axis is clearly cheaper, as it is when consecutive addresses mostly lie along
 * it. */
static Candidate vectorise_along_best_axis(PassContext *p, const RegionSources *sources, int lane_count) {
    Candidate best = {0};
    Function *function = sources->general ? interleave_locals(p, sources->general, lane_count) : NULL;
    for (int axis = 0; function && axis < 3; axis++) {
        const UniformityInfo *info = is_candidate_axis(function, axis) ? analyse_uniformity(p, function, axis) : NULL;
        if (!info) continue;
        Candidate candidate = {vectorise_function(p, info, lane_count), sources->prepared[axis]};
        if (candidate.prepared) candidate.fast_path = vectorise_fast_path(p, candidate.prepared, axis, lane_count);
        if (!best.general.function || get_axis_score(&candidate) < 0.9 * get_axis_score(&best)) best = candidate;
    }
    return best;
}

/* ---- Choosing among them ---- */

static bool is_profitable(PassContext *p, VectorisedFunction vectorised, const Function *scalar_function,
                          double max_cost_ratio) {
    if (!vectorised.function) return false;
    FunctionCosts scalar_costs = {0};
    add_function_costs(p, scalar_function, ASSUMED_TRIP_COUNT, 0, &scalar_costs);
    return vectorised.cost <= max_cost_ratio * scalar_costs.scalar_cost;
}

/* Long rows suit the prefetcher, but evict what a loop or a scatter would use again in the next row. */
static unsigned choose_max_merged_size(const VectorisedFunction *hot_function) {
    enum { STREAMING_SIZE = 4096, BLOCKED_SIZE = 32 };
    return hot_function->has_loop || hot_function->has_scattered_access ? BLOCKED_SIZE : STREAMING_SIZE;
}

static void add_fast_path(PassContext *p, CpuRegion *region, Function *prepared) {
    CpuPlan *plan = p->cpu_plan;
    /* Any block size is correct, but a fast path that is larger than the block never runs. */
    unsigned max_size[3] = {1024, 1, 1};
    if (p->given->sample_count) memcpy(max_size, p->given->samples[0].block, sizeof max_size);
    if (plan->max_merged_size > max_size[region->axis]) max_size[region->axis] = plan->max_merged_size;
    if (plan->max_merged_size && plan->frame_size) max_size[1] = 1;
    if (region->x_limit) max_size[0] = (unsigned)plan->lane_count;
    region->fast_path = build_fast_path(p, prepared, region->axis, plan->lane_count, max_size);
    if (region->fast_path.function) add_region_helper(p->module, plan, region->fast_path.function);
}

/* A short last axis, such as the channels of an image, is the distance between two lanes' elements. */
static void request_variant(PassContext *p) {
    enum { MAX_CHANNEL_COUNT = 4 };
    Assumptions *assumptions = p->assumptions;
    assumptions->benefits_from_variant = true;
    GuardOperands operands = list_guard_operands(p->arena, p->program);
    EACH (operand, operands) {
        if (operand.type->kind != TYPE_ARRAY || operand.type->ndim < 2 || operand.layout) continue;
        int last_extent = operand.component + operand.type->ndim;
        if (has_range(assumptions->ranges[last_extent]) && !assumptions->profile_limits[last_extent])
            assumptions->profile_limits[last_extent] = MAX_CHANNEL_COUNT;
    }
}

static void apply_candidate(PassContext *p, int region_index, const Candidate *candidate) {
    CpuPlan *plan = p->cpu_plan;
    CpuRegion *region = &plan->regions.items[region_index];
    bool uses_general = is_profitable(p, candidate->general, region->function, MAX_COST_RATIO);
    bool uses_fast_path = is_profitable(p, candidate->fast_path, candidate->prepared,
                                        p->given && p->given->is_forced ? INFINITY : MAX_FAST_PATH_COST_RATIO);
    if (candidate->general.function && may_have_fast_paths(p) && !p->assumptions->is_variant) request_variant(p);
    if (!uses_general && !uses_fast_path) return;
    region->axis = candidate->general.axis;
    if (region->axis && !(plan->traits & (KL_Y_FIRST | KL_Z_FIRST)))
        plan->traits |= region->axis == 1 ? KL_Y_FIRST : KL_Z_FIRST;
    if (!plan->frame_size && can_merge_blocks(p, region->function, region->axis))
        plan->max_merged_size = choose_max_merged_size(uses_fast_path ? &candidate->fast_path : &candidate->general);
    if (uses_general) {
        int function_index = p->module->functions.count - plan->regions.count + region_index;
        region->function = p->module->functions.items[function_index] = candidate->general.function;
        region->loop = LOOP_EACH_SIMD_GROUP;
    }
    if (uses_fast_path) add_fast_path(p, region, candidate->prepared);
}

static bool has_few_threads(const Assumptions *assumptions) {
    return assumptions && assumptions->ranges[assumptions->component_count + OPERAND_THREAD_COUNT].high <= FEW_THREADS;
}

void vectorise_threads(PassContext *p) {
    enum { LONG_TRIP_COUNT = 64 }; /* So that the code around a loop does not decide the number of lanes. */
    CpuPlan *plan = p->cpu_plan;
    if (!p->target->vector_size || has_few_threads(p->assumptions) || plan->traits & (KL_MAY_SPIN | KL_CHECKS_RACES))
        return;
    int region_count = plan->regions.count;
    Candidate *candidates = NEW_ARRAY(p->arena, Candidate, region_count);
    RegionSources *sources = NEW_ARRAY(p->arena, RegionSources, region_count);
    for (int i = 0; i < region_count; i++) sources[i] = prepare_region(p, &plan->regions.items[i]);
    /* A vector holds twice as many lanes if few of the values have 64 bits. */
    for (int lane_size = 4; lane_size <= 8; lane_size *= 2) {
        FunctionCosts costs = {0};
        plan->lane_count = p->target->vector_size / lane_size;
        for (int i = 0; i < region_count; i++) {
            candidates[i] = vectorise_along_best_axis(p, &sources[i], plan->lane_count);
            const Function *hot_function = get_hot_function(&candidates[i])->function;
            if (hot_function)
                add_function_costs(p, hot_function, LONG_TRIP_COUNT, plan->regions.items[i].loop_depth, &costs);
        }
        if (costs.wide_vector_count * 12 <= costs.vector_count) break;
    }
    for (int i = 0; i < region_count; i++) apply_candidate(p, i, &candidates[i]);
}
