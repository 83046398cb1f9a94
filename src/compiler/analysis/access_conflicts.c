#include "compiler/analysis/access_conflicts.h"

#include "compiler/ir/patterns.h"

/* Two more words for each array: one for the accesses at unknown offsets, and one for all accesses. */
enum { WORD_SIZE = 4, UNKNOWN_WORD = -1, ANY_WORD = -2 };

typedef struct ThreadRange { /* The ranks in [start, end). */
    int start, end;
} ThreadRange;

typedef struct WordAccesses {
    ThreadRange accessors, writers;
} WordAccesses;

typedef struct ThreadAccess {
    const Node *base; /* NULL for global memory. */
    int thread;
    bool is_write;
} ThreadAccess;

static ConflictScope get_wider_scope(ConflictScope a, ConflictScope b) { return a > b ? a : b; }

static ConflictScope test_word(const AccessSet *set, ThreadAccess access, int64_t index) {
    int64_t key[] = {(intptr_t)access.base, index};
    const WordAccesses *word = map_get(&set->words, key, sizeof key);
    if (!word) return CONFLICT_NONE;
    ThreadRange others = access.is_write ? word->accessors : word->writers;
    if (!others.end || (others.start == access.thread && others.end == access.thread + 1)) return CONFLICT_NONE;
    int warp = access.thread / LANE_COUNT;
    return others.start / LANE_COUNT == warp && (others.end - 1) / LANE_COUNT == warp ? CONFLICT_WITHIN_WARP
                                                                                      : CONFLICT_ACROSS_WARPS;
}

static void include_thread(ThreadRange *range, int thread) {
    if (!range->end || thread < range->start) range->start = thread;
    if (thread >= range->end) range->end = thread + 1;
}

static void record_word(AccessSet *set, ThreadAccess access, int64_t index) {
    int64_t key[] = {(intptr_t)access.base, index};
    Arena *arena = set->values->builder.arena;
    WordAccesses *word = map_get(&set->words, key, sizeof key);
    if (!word) map_put(arena, &set->words, key, sizeof key, word = NEW(arena, WordAccesses));
    include_thread(&word->accessors, access.thread);
    if (access.is_write) include_thread(&word->writers, access.thread);
}

static ConflictScope visit_access(AccessSet *set, const Node *node, bool should_record) {
    const Node *base = get_base_address(node->args[0]);
    ThreadAccess access = {is_shared_base(base) ? base : NULL, 0, get_node_effects(node) & WRITES};
    int size = get_scalar_size(get_accessed_type(node));
    ConflictScope scope = CONFLICT_NONE;
    for (; access.thread < set->values->thread_count; access.thread++) {
        if (!may_thread_run(set->values, node->block, access.thread)) continue;
        int64_t offset, first = UNKNOWN_WORD, last = UNKNOWN_WORD;
        bool is_known = access.base && size && get_thread_offset(set->values, node->args[0], access.thread, &offset) &&
                        offset >= 0 && offset < INT32_MAX;
        if (is_known) {
            first = offset / WORD_SIZE;
            last = (offset + size - 1) / WORD_SIZE;
        }
        scope = get_wider_scope(scope, test_word(set, access, is_known ? UNKNOWN_WORD : ANY_WORD));
        for (int64_t index = first; index <= last; index++) {
            scope = get_wider_scope(scope, test_word(set, access, index));
            if (should_record) record_word(set, access, index);
        }
        if (should_record) record_word(set, access, ANY_WORD);
    }
    return scope;
}

ConflictScope find_conflict(AccessSet *set, const Node *access) { return visit_access(set, access, false); }

ConflictScope add_access(AccessSet *set, const Node *access) { return visit_access(set, access, true); }
