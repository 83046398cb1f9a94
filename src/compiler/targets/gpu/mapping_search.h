/* Enumerates the ways to map a kernel's logical threads to the hardware, and ranks them by the cost model. */
#pragma once

#include "compiler/targets/gpu/thread_mapping.h"

typedef LIST(ThreadMapping) ThreadMappings;

/* Adds those for an `interior` of `whole`. Its function must suit find_divergent_regions. */
void add_thread_mappings(PassContext *p, const ThreadSpace *whole, const ThreadSpace *interior,
                         ThreadMappings *mappings);
/* The time of the best mapping that has one logical thread for each hardware thread, and no staging. */
double estimate_plain_cycles(const ThreadMappings *mappings);
/* Returns the mapping of that rank, and reorders `mappings`. The ranking favours variety, because the tuner times only
 * the first few. Tests use large ranks, which select in no particular order. */
ThreadMapping select_thread_mapping(ThreadMappings *mappings, int rank);
