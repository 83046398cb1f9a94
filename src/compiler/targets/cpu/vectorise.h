/* Replaces each barrier region by a function that runs a SIMD group of threads at once, one in each lane, if the cost
 * model predicts that this is faster. */
#pragma once

#include "compiler/program/pass_context.h"

void vectorise_threads(PassContext *p);
