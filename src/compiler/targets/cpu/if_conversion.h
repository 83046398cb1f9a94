/* Replaces short divergent branches by selects, which a SIMD group runs with no mask and no branch to mispredict. */
#pragma once

#include "compiler/analysis/uniformity.h"

/* Converts the innermost such branches of `info->function`, and simplifies it. Returns whether it changed, which
 * invalidates `info`. */
bool convert_divergent_branches(PassContext *p, const UniformityInfo *info);
