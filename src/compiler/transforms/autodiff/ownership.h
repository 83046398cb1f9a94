/* Proves that the indices of an element determine which thread accesses it. */
#pragma once

#include "compiler/transforms/autodiff/integers.h"
#include "compiler/transforms/autodiff/state.h"

typedef struct ElementIndices {
    Node **indices;       /* By axis, before the extent is added to a negative one. */
    bool *may_wrap;       /* By axis. */
    int64_t field_offset; /* In bytes, from the start of the item. */
} ElementIndices;

/* False unless `access` indexes each axis of the global array `object` itself, as opposed to those of a view. */
bool get_element_indices(const Differentiator *d, const AccessedObject *object, const Node *access,
                         ElementIndices *out_element);
Block *find_dominator_of_nodes(NodeList nodes);
/* What holds whenever one of the `accesses` to `object` runs. */
IntegerFacts collect_access_facts(const Differentiator *d, const AccessedObject *object, NodeList accesses);

/* Whether two accesses for which `facts` hold, and for which all the `indices` have the same values, are by the same
 * thread, and in the same iteration of `loop` and of the loops around it. `loop` may be NULL. If the proof needs the
 * launch to have size 1 along axes that the kernel ignores, it adds them to `*unit_axes`. */
bool prove_single_owner(const Differentiator *d, IntegerFacts facts, NodeList indices, const Loop *loop,
                        unsigned *unit_axes);
/* Sets `is_thread_private` for the global arrays that have no other proof. */
void find_thread_private_objects(Differentiator *d);
