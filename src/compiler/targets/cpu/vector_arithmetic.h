/* Vectorises arithmetic, comparisons, conversions and intrinsics. The results have the same bits as the scalar ones. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* These return the mask or vector of `node`, or NULL if it is void. */
Node *vectorise_arithmetic(Vectoriser *v, const Node *node);
Node *vectorise_intrinsic(Vectoriser *v, const Node *node);
