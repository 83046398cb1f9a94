#include "compiler/ir/words.h"

Node **load_words(Builder *b, Node *address, int size) {
    static const ScalarType scalar_types[] = {SCALAR_U32, SCALAR_U32, SCALAR_U32, SCALAR_U32};
    if (size > WORD_SIZE) {
        Node *load = build_intrinsic(b, size == 8 ? INTRINSIC_LOAD_2_WORDS : INTRINSIC_LOAD_4_WORDS, SCALAR_VOID,
                                     NODES(address));
        return build_results(b, load, size / WORD_SIZE, scalar_types);
    }
    Node **word = NEW(b->arena, Node *);
    *word = build_convert(b, SCALAR_U32, build_load(b, get_integer_scalar(size, false), address));
    return word;
}

void store_words(Builder *b, Node *address, int size, Node *const *words) {
    if (size <= WORD_SIZE)
        build_store(b, address, build_convert(b, get_integer_scalar(size, false), words[0]));
    else if (size == 8)
        build_intrinsic(b, INTRINSIC_STORE_2_WORDS, SCALAR_VOID, NODES(address, words[0], words[1]));
    else
        build_intrinsic(b, INTRINSIC_STORE_4_WORDS, SCALAR_VOID,
                        NODES(address, words[0], words[1], words[2], words[3]));
}

static Node *shift_by_bytes(Builder *b, Op op, Node *x, int bytes) {
    return build_binary(b, op, x, build_constant(b, x->type, 8 * (uint64_t)bytes));
}

Node *extract_component(Builder *b, Node *const *words, int offset, ScalarType scalar_type) {
    ScalarType bits_type = get_integer_scalar(get_scalar_size(scalar_type), false);
    Node *component =
        build_convert(b, bits_type, shift_by_bytes(b, OP_SHR, words[offset / WORD_SIZE], offset % WORD_SIZE));
    if (bits_type == SCALAR_U64)
        component = build_binary(
            b, OP_OR, component,
            shift_by_bytes(b, OP_SHL, build_convert(b, bits_type, words[offset / WORD_SIZE + 1]), WORD_SIZE));
    return scalar_type == SCALAR_BOOL ? build_convert(b, scalar_type, component)
                                      : build_bitcast(b, scalar_type, component);
}

void insert_component(Builder *b, Node **words, int offset, Node *component) {
    ScalarType scalar_type = get_integer_scalar(get_scalar_size(component->type), false);
    Node *bits = component->type == SCALAR_BOOL ? build_convert(b, scalar_type, component)
                                                : build_bitcast(b, scalar_type, component);
    Node **word = &words[offset / WORD_SIZE];
    *word = build_binary(b, OP_OR, *word,
                         shift_by_bytes(b, OP_SHL, build_convert(b, SCALAR_U32, bits), offset % WORD_SIZE));
    if (scalar_type == SCALAR_U64) word[1] = build_convert(b, SCALAR_U32, shift_by_bytes(b, OP_SHR, bits, WORD_SIZE));
}
