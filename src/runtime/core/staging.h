/* Copies between pageable memory and a device, through pinned staging buffers.
 *
 * The driver's staging uses one thread, and handles only contiguous bytes. Here several threads gather into or scatter
 * from one buffer, with any strides, while the device copies the other buffers. */
#pragma once

#include "runtime/hal/backend.h"

/* The side of `transfer` that is in `memory` must satisfy transfer_is_dense. `stream` is resolved. The host side is no
 * longer accessed on return. */
kl_status staging_copy(kl_stream *stream, const Transfer *transfer, kl_memory *memory, CopyDirection direction);
