#include "compiler/targets/gpu/access_merging.h"

#include "compiler/ir/words.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/access_groups.h"
#include "compiler/transforms/gvn.h"

int get_merged_size(const int64_t *offsets, int count, int element_size, int alignment) {
    for (int size = reduce_alignment(alignment, offsets[0]); size > element_size; size /= 2)
        if (size / element_size <= count && offsets[size / element_size - 1] == offsets[0] + size - element_size)
            return size;
    return element_size;
}

/* ---- Packing ---- */

/* A shift and a mask would be two instructions for each byte. */
static Node *extract_element(Builder *b, Node *const *words, int offset, ScalarType type) {
    if (type != SCALAR_U8 || offset % WORD_SIZE == 0) return extract_component(b, words, offset, type);
    return build_intrinsic(b, INTRINSIC_EXTRACT_BYTE, type,
                           NODES(words[offset / WORD_SIZE], build_i32(b, offset % WORD_SIZE)));
}

/* The address of `chunk[0]`, from that of the access `anchor`. */
static Node *build_chunk_address(Builder *b, const ElementAccess *chunk, const ElementAccess *anchor) {
    return build_offset(b, anchor->node->args[0], build_int(b, chunk->offset - anchor->offset), build_int(b, 1));
}

static void merge_loads(Builder *b, const ElementAccess *chunk, int count, Node *address) {
    ScalarType type = chunk->node->type;
    Node **words = load_words(b, address, count * get_scalar_size(type));
    for (int i = 0; i < count; i++) {
        b->before = chunk[i].node;
        node_replace(chunk[i].node, extract_element(b, words, i * get_scalar_size(type), type));
    }
}

static void merge_stores(Builder *b, const ElementAccess *chunk, int count, Node *address) {
    Node *zero = build_constant(b, SCALAR_U32, 0), *words[MAX_WORDS] = {zero, zero, zero, zero};
    int element_size = get_scalar_size(chunk->node->args[1]->type);
    for (int i = 0; i < count; i++) insert_component(b, words, i * element_size, node_resolve(chunk[i].node->args[1]));
    store_words(b, address, count * element_size, words);
    for (int i = 0; i < count; i++) node_remove(chunk[i].node);
}

/* ---- Merging ---- */

static int get_group_alignment(const PassContext *p, const AccessGroup *group) {
    int alignment = get_base_alignment(p, group->base);
    for (const AffineTerm *term = group->form.terms; term < group->form.terms + group->form.count; term++)
        if (term->atom != group->base) alignment = reduce_alignment(alignment, term->coefficient);
    return alignment;
}

/* Every address becomes a constant offset from that of the earliest access, which the hardware adds for free. */
static void merge_elements(PassContext *p, const AccessGroup *group, ElementAccesses accesses) {
    if (accesses.count < 2) return;
    ElementAccess anchor = find_outermost_access(accesses.items, accesses.count, true);
    anchor.node = node_copy(p->arena, anchor.node);
    int64_t *offsets = NEW_ARRAY(p->arena, int64_t, accesses.count);
    EACH (access, accesses) offsets[access_index] = access.offset;
    int alignment = get_group_alignment(p, group), element_size = get_scalar_size(group->type);
    bool is_load = anchor.node->op == OP_LOAD;
    for (int first = 0, count; first < accesses.count; first += count) {
        const ElementAccess *chunk = accesses.items + first;
        count = get_merged_size(offsets + first, accesses.count - first, element_size, alignment) / element_size;
        Node *position = find_outermost_access(chunk, count, is_load).node;
        Builder b = create_builder_before(p, get_entry_function(p->module), position);
        Node *address = build_chunk_address(&b, chunk, &anchor);
        if (count == 1) {
            position->args[0] = address;
            continue;
        }
        if (group->base->op == OP_PARAMETER) p->assumptions->ranges[group->base->id].zero_bits = MAX_ACCESS_SIZE - 1;
        (is_load ? merge_loads : merge_stores)(&b, chunk, count, address);
    }
}

void merge_adjacent_accesses(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (!has_own_geometry(p->specialisation) || entry->inlining == INLINE_NEVER) return;
    AccessGroups groups = group_accesses(p);
    EACH (group, groups) {
        merge_elements(p, group, group->loads);
        merge_elements(p, group, group->stores);
    }
    simplify_function(p, entry);
}
