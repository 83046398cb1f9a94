/* Builds the kernel for a ThreadMapping. It has a 1-D grid of 1-D blocks. Some blocks run the logical threads that no
 * patch covers, one to a hardware thread, with the kernel's own code. The others run the interior's patches. */
#pragma once

#include "compiler/targets/gpu/thread_mapping.h"

/* Replaces the entry's blocks, and returns the geometry to launch it with. The functions of `mapping->whole` and of
 * `mapping->interior` must suit find_divergent_regions. */
LaunchGeometry build_mapped_kernel(PassContext *p, const ThreadMapping *mapping);
