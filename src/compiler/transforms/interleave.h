/* Unroll-and-jam of a whole function: emits several copies of it, with each node's copies next to each other.
 *
 * Each copy keeps its own order of operations, so the result is one valid schedule of independent threads. Nodes that
 * are equal in several copies, loads included, are emitted once. */
#pragma once

#include "compiler/analysis/divergent_regions.h"
#include "compiler/ir/builder.h"

enum { MAX_VARYING_PARAMETERS = 6 };

/* There is a copy for each combination of the parameters' values. */
typedef struct CopyValues {
    Node *const *parameters;
    int parameter_count;
    int counts[MAX_VARYING_PARAMETERS];
    Node **values[MAX_VARYING_PARAMETERS];
} CopyValues;

/* Appends the copies to `b->block`, and ends with a return. `source` must suit find_divergent_regions, and shares its
 * other parameters with `b->function`. */
void build_interleaved_copies(Builder *b, const Function *source, const CopyValues *copies);
