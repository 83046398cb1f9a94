/* Estimates a ThreadMapping's run time. The figures are an H100's. They only rank the candidates that the tuner times,
 * so they serve other GPUs too. */
#pragma once

#include "compiler/targets/gpu/thread_mapping.h"
#include "compiler/targets/gpu/workload.h"

/* Sets `cycles` and `code_size`. Returns false if the mapping needs too many registers or too much code, or is staged
 * to no purpose. `regions` are for the axes on which the patch has more than one thread. */
bool estimate_cost(const Workload *workload, const DivergentRegions *regions, ThreadMapping *mapping);
