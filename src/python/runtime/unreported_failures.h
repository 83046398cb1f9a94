/* Reports, at interpreter exit, the failures of queued work that the program never synchronised with. */
#pragma once

#include "python/support/python_api.h"

/* Records that a device crash has been raised. The driver repeats that error on every later call, so it must not be
 * reported again at exit. */
void mark_crash_reported(void);
/* Waits for the kernels that can raise, and prints each failure that no synchronisation has reported. If there is one,
 * an exit status of 0 becomes 1. */
void report_unreported_failures(kl_device_kind kind);
