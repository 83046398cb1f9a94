#include "compiler/tiles/vectors.h"

#include "compiler/ir/words.h"
#include "compiler/tiles/instructions.h"

/* The word from which extract_component took `element`, at `offset` bytes; or NULL. */
static Node *find_source_word(Node *element, int offset) {
    Node *bits = element->op == OP_BITCAST ? element->args[0] : element;
    if (bits->op != OP_CONVERT || bits->args[0]->type != SCALAR_U32 || !scalar_is_integer(bits->type)) return NULL;
    Node *word = bits->args[0];
    if (!offset) return word;
    bool is_shifted =
        word->op == OP_SHR && node_is_constant(word->args[1]) && word->args[1]->bits == 8 * (uint64_t)offset;
    return is_shifted ? word->args[0] : NULL;
}

static Node **pack_words(TileLowering *l, int count, Node *const *elements) {
    Builder *b = &l->builder;
    int size = get_scalar_size(elements[0]->type), count_in_word = WORD_SIZE / size;
    Node **words = NEW_ARRAY(b->arena, Node *, MAX_WORDS);
    for (int i = 0; i < MAX_WORDS; i++) words[i] = build_u32(b, 0);
    if (count_in_word > 1 && count > count_in_word) {
        for (int i = 0; i < count; i += count_in_word) words[i / count_in_word] = pack_word(l, elements + i);
        return words;
    }
    Node *word = count == count_in_word ? find_source_word(elements[0], 0) : NULL;
    for (int i = 1; word && i < count; i++)
        if (find_source_word(elements[i], i * size) != word) word = NULL;
    if (!word && count == 2) word = try_convert_pair(l, elements);
    for (int i = 0; !word && i < count; i++) insert_component(b, words, i * size, elements[i]);
    if (word) words[0] = word;
    return words;
}

Node *pack_word(TileLowering *l, Node *const *elements) {
    return pack_words(l, WORD_SIZE / get_scalar_size(elements[0]->type), elements)[0];
}

/* The race detector tracks elements, and the CPU gains nothing from words unless it is testing the GPU's code. */
static bool uses_words(const TileLowering *l, int count) {
    const Target *target = l->p->target;
    return count > 1 && (!target->cpu || (target->tests_gpu_passes && !target->check_races));
}

void load_vector(TileLowering *l, Node *condition, Node *address, Node *fill, int count, Node **out_elements) {
    Builder *b = &l->builder;
    int size = get_scalar_size(fill->type);
    for (int i = 0; i < count; i++) out_elements[i] = fill;
    if (!uses_words(l, count)) {
        IfBlocks guard = begin_guard(b, condition);
        for (int i = 0; i < count; i++)
            out_elements[i] = build_load(b, fill->type, build_offset_by(b, address, (size_t)i * (size_t)size));
        end_guard(b, &guard);
        for (int i = 0; i < count; i++) out_elements[i] = merge_guarded_value(b, &guard, out_elements[i], fill);
        return;
    }
    Node **fill_words = pack_words(l, count, out_elements);
    IfBlocks guard = begin_guard(b, condition);
    check_emulated_alignment(l, address, count * size);
    Node **words = load_words(b, address, count * size);
    end_guard(b, &guard);
    for (int i = 0; i * WORD_SIZE < count * size; i++)
        words[i] = merge_guarded_value(b, &guard, words[i], fill_words[i]);
    for (int i = 0; i < count; i++) out_elements[i] = extract_component(b, words, i * size, fill->type);
}

void store_vector(TileLowering *l, Node *address, int count, Node *const *elements) {
    Builder *b = &l->builder;
    int size = get_scalar_size(elements[0]->type);
    if (uses_words(l, count)) {
        check_emulated_alignment(l, address, count * size);
        store_words(b, address, count * size, pack_words(l, count, elements));
        return;
    }
    for (int i = 0; i < count; i++) build_store(b, build_offset_by(b, address, (size_t)i * (size_t)size), elements[i]);
}
