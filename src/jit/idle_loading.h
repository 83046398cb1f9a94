/* Loading a module waits for the device, so the tuner loads a candidate only when that is idle. A kernel that always
 * follows another never sees an idle device. Its candidate is therefore loaded by any launch that does. */
#pragma once

#include "jit/compiled_kernel.h"

/* `kernel` must be built. One request can be pending at a time, so repeat the call until the kernel is loaded. */
void request_idle_load(CompiledKernel *kernel);
/* Call this before freeing a kernel that may have been requested. It waits for a load that is in progress. */
void cancel_idle_load(CompiledKernel *kernel);
/* Loads the requested kernel, if its device is that of `stream` and is idle. Call it without the GIL. */
void load_requested_kernel(kl_stream *stream);
