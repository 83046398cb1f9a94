/* Replaces the loads and stores of a temporary by SSA values, if all of them are at constant offsets.
 *
 * Temporaries may meet in phis, as in a loop that runs `total = total + x[i]`. Each such phi is treated as a copy of
 * its operand, which is valid unless a store could be seen through another address that is still live.
 * An operand may also be a view of an argument, as after `total = x[0]`. A flag then selects the argument's memory. */
#pragma once

#include "compiler/program/pass_context.h"

void promote_temporaries(PassContext *p, Function *function);
