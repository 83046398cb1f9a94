/* A hardware block's private copy, in shared memory, of some elements that only combinable atomics update.
 *
 * The slots start at the identity, and the block applies each changed entry to global memory when it ends. An entry has
 * several replicas, so that the lanes of a warp update different banks. */
#pragma once

#include "compiler/targets/gpu/accumulators.h"

typedef struct PrivateTable {
    Node *base;     /* The first entry is for the element at */
    int64_t offset; /* this many bytes from `base`. */
    Update update;
    int entry_count, replica_count; /* The second is a power of two. */
    LIST(Node *) atomics;
    /* All the atomics have one address, so a thread accumulates them in a register, and a warp with shuffles. */
    bool is_scalar;
    /* The slots' type. It has 32 bits instead of the update's 64, or counts a float sum, if the totals provably fit. */
    ScalarType slot_type;
    Node *shared, *accumulator; /* Set by privatise_tables. */
} PrivateTable;

typedef LIST(PrivateTable) PrivateTables;

static inline int64_t get_table_size(const PrivateTable *table) {
    return (int64_t)table->entry_count * table->replica_count * get_scalar_size(table->slot_type);
}

/* `final_return` is the entry's only one, and all threads of the hardware block of `shape` reach it together. Leaves
 * the entry unclean. */
void privatise_tables(PassContext *p, const PrivateTables *tables, const unsigned shape[3], Node *final_return);
