/* Prints the entry points of a CPU module. */
#pragma once

#include "compiler/codegen/printer.h"

/* Prints the function of each region, the wrapper through which the runtime calls it, and the kl_cpu_plan. */
void print_cpu_entry(CPrinter *printer);
