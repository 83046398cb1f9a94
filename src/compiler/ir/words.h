/* Packing scalars into u32 words, and accessing several words at once. */
#pragma once

#include "compiler/ir/builder.h"

enum { WORD_SIZE = 4, MAX_WORDS = 4 };

/* `size` is a power of two up to MAX_WORDS words, and `address` is a multiple of it. */
Node **load_words(Builder *b, Node *address, int size);
void store_words(Builder *b, Node *address, int size, Node *const *words);
/* `offset` is in bytes. The bits that insert_component writes must be zero. */
Node *extract_component(Builder *b, Node *const *words, int offset, ScalarType scalar_type);
void insert_component(Builder *b, Node **words, int offset, Node *component);
