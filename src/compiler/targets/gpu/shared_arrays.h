/* Support for the passes that add shared arrays, or change their layout. */
#pragma once

#include "compiler/program/pass_context.h"

/* Adds a guard that limits the launch's dynamic shared memory to 0 bytes or the smallest possible power of two, and
 * returns that limit. Returns -1 if it would exceed `max_size`. */
int64_t assume_dynamic_shared_limit(PassContext *p, int64_t max_size);
/* The entry's static shared arrays, and the base of dynamic shared memory if it uses that. */
typedef LIST(Node *) SharedBases;
SharedBases list_shared_bases(PassContext *p);
/* The address of a new shared array. */
Node *create_shared_array(PassContext *p, const char *name, size_t size);
/* The bytes of static shared memory that can be added, under assume_dynamic_shared_limit. It may be negative. */
int64_t get_free_shared_size(PassContext *p);

/* Whether each offset in `address` is a multiple of `element_size` by a constant stride. */
bool has_element_strides(const Node *address, int element_size);
/* The i32 number of elements from the base of such an `address`. */
Node *build_element_index(Builder *b, const Node *address, int element_size);
