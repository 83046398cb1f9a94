/* Two blocks that are neighbours along x often load the same tiles, as those of a product do for one operand. If the
 * launch puts them in one cluster, each copies half of such a tile to both, which saves the L2 cache's bandwidth.
 *
 * The blocks exchange nothing to decide that. Each evaluates the code before the loop for its partner's blockIdx.x, so
 * both reach the same decision, and neither waits for a partner that has returned. */
#pragma once

#include "compiler/analysis/counted_loop.h"
#include "compiler/tiles/context.h"

/* These add arithmetic at `b`, which is on the entry edge of `loop`, and return NULL if they cannot decide. */

/* A bool: whether this block has a partner, which runs the same iterations of `loop`. */
Node *build_has_partner(TileLowering *l, Builder *b, const CountedLoop *loop);
/* A bool: whether each of `values` is the same in the partner, in every iteration. */
Node *build_partner_agrees(Builder *b, const CountedLoop *loop, int count, Node *const *values);
