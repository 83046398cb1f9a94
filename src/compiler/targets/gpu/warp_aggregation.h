/* Lets one lane perform an atomic for its whole warp, where all 32 lanes run it together and have one address.
 *
 * Both conditions are tested at run time, and the update stays where it was, between two warp barriers. So this is
 * legal for any update whose result is unused, on shared memory too. The analysis only estimates the gain. */
#pragma once

#include "compiler/program/pass_context.h"

typedef struct AggregatedAtomic {
    Node *atomic;
    Node *offset; /* An i64: the bytes from the base of its address. */
} AggregatedAtomic;

typedef LIST(AggregatedAtomic) AggregatedAtomics;

/* The entry's atomics whose address is probably the same in all lanes. Leaves the entry clean, with dead nodes. */
AggregatedAtomics find_warp_uniform_atomics(PassContext *p, const LaunchGeometry *geometry);
/* Leaves the entry unclean. */
void aggregate_in_warp(PassContext *p, AggregatedAtomic site);
