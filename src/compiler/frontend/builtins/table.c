/* The index is a hash table in static memory, built once, so that a lookup cannot fail. */
#include "compiler/frontend/builtins/table.h"

#include "base/map.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

/* Each is an array `name_builtins`. Rows of one name are tried in this order, so a family that refines an operator must
 * come before `operator`. */
// clang-format off
#define BUILTIN_FAMILIES(X) \
    X(thread) \
    X(synchronisation) \
    X(cluster) \
    X(atomic) \
    X(print) \
    X(indexing) \
    X(assignment) \
    X(view) \
    X(allocation) \
    X(creation) \
    X(vector_access) \
    X(collective) \
    X(generator) \
    X(record) \
    X(tuple) \
    X(slice) \
    X(string) \
    X(reflection) \
    X(half) \
    X(float8) \
    X(ufunc) \
    X(large_integer) \
    X(exact_integer) \
    X(operator) \
    X(power) \
    X(math) \
    X(complex) \
    X(datetime) \
    X(bit) \
    X(vector_type) \
    X(cache_hint) \
    X(inline_ptx) \
    X(libdevice) \
    X(ufunc_element) \
    X(reduction) \
    X(product) \
    X(linear_system) \
    X(sorting) \
    X(mapped_function) \
    X(numpy) \
    X(type_limit) \
    X(iteration) \
    X(tile) \
    X(tile_method)
// clang-format on

#define DECLARE_FAMILY(name) extern const Builtin name##_builtins[];
BUILTIN_FAMILIES(DECLARE_FAMILY)

#define LIST_FAMILY(name) name##_builtins,
const Builtin *const builtin_families[] = {BUILTIN_FAMILIES(LIST_FAMILY) NULL};

enum { MAX_ROWS = 2048, SLOT_COUNT = 2 * MAX_ROWS };

typedef struct NameSlot { /* For the name of a builtin, or a namespace such as "cuda.atomic". */
    const char *name;
    size_t length;
    const BuiltinRows *rows;
} NameSlot;

static NameSlot slots[SLOT_COUNT];
static BuiltinRows links[MAX_ROWS];
static pthread_once_t index_once = PTHREAD_ONCE_INIT;

/* The slot that holds `name`, or the empty slot in which to insert it. */
static NameSlot *find_slot(const char *name, size_t length) {
    for (uint64_t hash = hash_bytes(name, length);; hash++) {
        NameSlot *slot = &slots[hash % SLOT_COUNT];
        if (!slot->name || (slot->length == length && !memcmp(slot->name, name, length))) return slot;
    }
}

static NameSlot *insert_slot(const char *name, size_t length) {
    NameSlot *slot = find_slot(name, length);
    slot->name = name;
    slot->length = length;
    return slot;
}

static void build_index(void) {
    int count = 0;
    for (const Builtin *const *family = builtin_families; *family; family++)
        for (const Builtin *row = *family; row->name; row++) {
            assert(count < MAX_ROWS);
            links[count++].row = row;
        }
    while (count--) {
        const char *name = links[count].row->name;
        for (const char *dot = strchr(name + 1, '.'); dot; dot = strchr(dot + 1, '.'))
            insert_slot(name, (size_t)(dot - name));
        NameSlot *slot = insert_slot(name, strlen(name));
        links[count].next = slot->rows;
        slot->rows = &links[count];
    }
}

static const NameSlot *look_up_name(const char *name) {
    pthread_once(&index_once, build_index);
    return find_slot(name, strlen(name));
}

const BuiltinRows *builtin_find(const char *name) { return look_up_name(name)->rows; }

bool builtin_exists(const char *name) { return look_up_name(name)->name; }
