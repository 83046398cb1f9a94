/* Uniformity analysis: how values and branches vary between the lanes when a SIMD group of consecutive threads runs a
 * function in lockstep. LLVM's counterpart is UniformityAnalysis.
 *
 * Control flow follows Moll and Hack's partial linearisation. The blocks are put in one order, the schedule, and the
 * group moves only forwards in it, except to repeat a loop. At a divergent branch the group takes the earlier
 * successor, and the other lanes are left pending at theirs. A uniform branch stays a branch. */
#pragma once

#include "compiler/analysis/loops.h"
#include "compiler/program/pass_context.h"

typedef enum UniformityKind {
    UNIFORMITY_UNKNOWN,
    UNIFORMITY_STRIDED,        /* Lane n has lane 0's value plus n * `stride`. Uniform if `stride` is 0. */
    UNIFORMITY_LIKELY_STRIDED, /* Usually strided, but that must be checked at run time. */
    UNIFORMITY_VARYING,
} UniformityKind;

typedef struct Uniformity {
    UniformityKind kind;
    int64_t stride;
} Uniformity;

typedef unsigned __int128 PositionSet; /* A bit for each position in the schedule. */
enum { MAX_SCHEDULE_LENGTH = 128, NO_POSITION = MAX_SCHEDULE_LENGTH };

/* A block, or the end of a loop, where the lanes reconverge before the next iteration. */
typedef struct ScheduleEntry {
    Block *block; /* For the end of a loop, its header. */
    bool is_loop_end;
    PositionSet pending;    /* Where other lanes may be pending while the group is here. */
    bool is_divergent_join; /* Lanes may arrive at different times, or along different edges. */
    bool may_have_empty_mask;
    bool has_divergent_branch;
    bool has_divergent_exit;     /* For a loop header: lanes may exit in different iterations. */
    bool is_convergent;          /* Every lane that entered the function is active. */
    Block *equivalent_dominator; /* A dominator that always has the same mask, or NULL. */
} ScheduleEntry;

typedef struct UniformityInfo {
    Function *function;
    int axis;                  /* The axis of threadIdx that increases from lane to lane, or WHOLE_BLOCK. */
    const bool *is_speculable; /* By node id, or NULL: see analyse_speculative_uniformity. */
    const MemoryAccessInfo *access_info;
    Loop **loops;
    ScheduleEntry schedule[MAX_SCHEDULE_LENGTH];
    int schedule_length;
    int *block_positions;    /* By block id. */
    int *loop_end_positions; /* By the id of the loop's header. */
    Uniformity *nodes;       /* By node id. */
} UniformityInfo;

/* As an axis: the lanes are all the threads of a block, which run at different times. So a load is uniform only if the
 * kernel never writes its array. */
enum { WHOLE_BLOCK = 3 };

/* NULL if `function` has too many blocks, or an irreducible loop. It must be clean (see PassContext). */
UniformityInfo *analyse_uniformity(PassContext *p, Function *function, int axis);
/* Assumes that a node in `is_speculable` whose operands are strided is uniform, if it is a comparison, and otherwise
 * has its likely stride. The caller must test that at run time. */
UniformityInfo *analyse_speculative_uniformity(PassContext *p, Function *function, int axis, const bool *is_speculable);

/* Whether `user` is outside a loop that defines `node` and that lanes may exit in different iterations. */
bool is_temporally_divergent(const UniformityInfo *info, const Node *node, const Block *user);
/* The uniformity of `node` as seen from the block `user`. */
Uniformity get_uniformity(const UniformityInfo *info, const Node *node, const Block *user);
/* The i32 that is extended to give the index of an OFFSET node, or NULL. */
Node *get_i32_index(const Node *offset);

static inline bool is_uniform(Uniformity uniformity) {
    return uniformity.kind == UNIFORMITY_STRIDED && !uniformity.stride;
}
static inline PositionSet get_position_bit(int position) { return (PositionSet)1 << position; }
int get_first_position(PositionSet positions); /* NO_POSITION if `positions` is empty. */
/* The position of `target`, or for a back edge that of the end of its loop. */
int get_edge_position(const UniformityInfo *info, const Block *from, const Block *target);

/* Each lane has its own copy of a local array. These give the bytes that a copy needs, and the distance between the
 * addresses of two lanes' copies. */
static inline size_t get_padded_local_size(const Node *local) {
    return align_up(local->data->size ? local->data->size : 1, local->data->alignment);
}
static inline int64_t get_local_lane_stride(const Node *local) {
    return local->data->lane_stride ? local->data->lane_stride : (int64_t)get_padded_local_size(local);
}
