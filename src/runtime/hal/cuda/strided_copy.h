/* Strided copies and fills on a GPU. */
#pragma once

#include "runtime/hal/backend.h"

kl_status cuda_submit_transfer(BackendDevice *device, void *stream, const Transfer *transfer);
