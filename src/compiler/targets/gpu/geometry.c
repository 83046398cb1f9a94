#include "compiler/targets/gpu/geometry.h"

enum { MAX_BLOCK_DEPTH = 64, MAX_GRID_HEIGHT = 65535 };

/* Launch bounds are a request for one geometry. */
static bool may_change_geometry(const PassContext *p) {
    return p->assumptions && p->program->convention == CONVENTION_KERNEL && !p->target->max_threads;
}

void request_constant_geometry(PassContext *p) {
    if (may_change_geometry(p) && !p->assumptions->is_variant) p->assumptions->benefits_from_geometry = true;
}

static bool is_valid_geometry(const LaunchGeometry *geometry) {
    return (uint64_t)geometry->block[0] * geometry->block[1] * geometry->block[2] <= MAX_BLOCK_THREADS &&
           geometry->block[2] <= MAX_BLOCK_DEPTH && geometry->grid[1] <= MAX_GRID_HEIGHT &&
           geometry->grid[2] <= MAX_GRID_HEIGHT;
}

bool get_constant_geometry(const PassContext *p, LaunchGeometry *out_geometry) {
    if (!may_change_geometry(p) || !p->given->is_variant || p->given->candidate_index == PLAIN_CANDIDATE) return false;
    *out_geometry = p->specialisation->geometry;
    if (has_own_geometry(p->specialisation)) return true;
    const ValueAssumption *ranges = p->assumptions->ranges + p->assumptions->component_count;
    for (int axis = 0; axis < 3; axis++) {
        ValueAssumption block = ranges[OPERAND_BLOCK_SIZE + axis], threads = ranges[OPERAND_THREAD_COUNT + axis];
        if (!assumption_is_constant(block) || !assumption_is_constant(threads)) return false;
        out_geometry->block[axis] = (unsigned)block.low;
        out_geometry->grid[axis] = (unsigned)(threads.low / block.low);
    }
    return is_valid_geometry(out_geometry);
}

void set_hardware_geometry(PassContext *p, LaunchGeometry geometry, const char *description) {
    p->specialisation->geometry = geometry;
    if (!p->specialisation->candidate_count) p->specialisation->candidate_count = 1;
    add_optimisation_note(p, "%s", description);
}
