/* Removes the temporaries whose consumers all recompute their elements, with the loops that filled them. */
#pragma once

#include "compiler/program/pass_context.h"

/* Runs before any specialisation, since it decides which temporaries are subject to MAX_TEMPORARY_SIZE. */
void remove_unread_temporaries(PassContext *p, Function *function);
