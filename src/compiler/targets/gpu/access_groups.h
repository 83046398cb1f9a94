/* Groups the loads and stores of each block whose addresses differ by constants. */
#pragma once

#include "compiler/analysis/affine.h"

typedef struct ElementAccess {
    int64_t offset; /* The constant of its address's form. */
    Node *node;
} ElementAccess;

typedef LIST(ElementAccess) ElementAccesses;

/* Accesses of one type, with nothing between them that may conflict. So every load may move up to the first access, and
 * every store down to the last. */
typedef struct AccessGroup {
    AffineForm form; /* Of the first access. */
    const Node *base;
    ScalarType type;
    ElementAccesses loads, stores; /* Each is sorted by offset, and has an element at most once. */
} AccessGroup;

typedef LIST(AccessGroup *) AccessGroups;

/* Groups the entry's accesses to array arguments and to static shared memory. It also forwards stored values to loads,
 * and removes repeated loads and overwritten stores, so the entry then needs simplify_function. */
AccessGroups group_accesses(PassContext *p);
/* The one of `accesses` that comes first in its block, or else the last. */
ElementAccess find_outermost_access(const ElementAccess *accesses, int count, bool is_first);

/* The alignment that may be assumed of the array at `base`, up to MAX_ACCESS_SIZE. */
int get_base_alignment(const PassContext *p, const Node *base);

/* The largest power of two that divides both. */
static inline int reduce_alignment(int alignment, int64_t stride) {
    uint64_t bits = (uint64_t)stride | (uint64_t)alignment;
    return (int)(bits & -bits);
}
