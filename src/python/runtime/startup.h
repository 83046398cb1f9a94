/* Starts the runtime on first use, according to kernlet.config, and shuts it down at interpreter exit. */
#pragma once

#include "python/support/python_api.h"

/* kl_device_choose, subject to DISABLE_CUDA and ENABLE_CUDASIM. It prints nothing, and initialises only the driver. */
int choose_device_kind(kl_device_kind *out_kind, const char **out_fallback_reason);
/* Sets `*out_kind` to the kind of device that this process uses. Calls after the first success do nothing else. */
int start_runtime(kl_device_kind *out_kind);
/* Sets the device for every thread that has not selected one. */
void set_default_device(kl_device *device);
/* Returns the calling thread's device. Starts the runtime and selects a device if necessary. */
kl_device *get_current_device(void);
