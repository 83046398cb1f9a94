/* One thread's access to adjacent elements, of at most VECTOR_SIZE bytes and aligned to their total size. */
#pragma once

#include "compiler/tiles/context.h"

/* The word that holds `elements`, which fill it. */
Node *pack_word(TileLowering *l, Node *const *elements);
/* If `condition` is false, nothing is read, and each element is `fill`. */
void load_vector(TileLowering *l, Node *condition, Node *address, Node *fill, int count, Node **out_elements);
void store_vector(TileLowering *l, Node *address, int count, Node *const *elements);
