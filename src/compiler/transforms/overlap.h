/* Replaces each MAY_ALIAS node, which selects the slow path of an assignment between views, by a constant. */
#pragma once

#include "compiler/program/pass_context.h"

void decide_overlaps(PassContext *p, Function *function);
