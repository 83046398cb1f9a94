/* Builds a second version of a vectorised region for a variant, which runs a rectangle of threads that all exist.
 *
 * It assumes that the threads behave alike: that `i < n` has the same result in all of them, that `i // width` is
 * uniform, and that `min(i, n)` and `i % n` are consecutive. So its masks are mostly constants, and its indices are
 * scalars. Scalar code tests each assumption, and if one fails, as at the edge of an array, the same threads start
 * again in the region's general version. speculation.h says where that is possible. */
#pragma once

#include "compiler/program/pass_context.h"
#include "compiler/targets/cpu/plan.h"
#include "compiler/targets/cpu/vector_function.h"

/* Returns a scalar copy of `function` to vectorise along `axis`, with small loops unrolled, short branches converted,
 * and checks that restart where they can. NULL if it cannot be vectorised. */
Function *prepare_fast_path(PassContext *p, const Function *function, int axis);
/* Vectorises `prepared`, with one SIMD group in each call. */
VectorisedFunction vectorise_fast_path(PassContext *p, Function *prepared, int axis, int lane_count);
/* The same, with several groups in each call if that is likely to be faster. `max_size` limits the threads of a call
 * along each axis. */
FastPath build_fast_path(PassContext *p, Function *prepared, int axis, int lane_count, const unsigned max_size[3]);
