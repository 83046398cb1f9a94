/* The layout of the parameter buffer that Kernlet passes to a kernel or a host function (see abi/kernel_abi.h). */
#pragma once

#include "compiler/codegen/printer.h"

/* Sets the specialisation's `parameters` and `parameter_size` from the components that any of `entries` reads, and
 * returns their offsets by component index. All raise sites must have been added. */
int *lay_out_parameters(CPrinter *printer, int entry_count, Function *const *entries);
