/* Selects the assumptions that a specialisation relies on.
 *
 * An assumption that does not improve the code would only cost another compilation when its guard fails. So this
 * keeps those about the integers that reach an address, a comparison or a division, and records in `profile_limits`
 * which values are worth making constant in a variant. */
#pragma once

#include "compiler/program/pass_context.h"

/* Sets `p->assumptions` to the useful part of `p->given`, and rewrites the entry to rely on it. */
void apply_assumptions(PassContext *p);
