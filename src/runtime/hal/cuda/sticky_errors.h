/* Classifies the driver's sticky errors, after which a context runs no more work and every call in it fails. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `result` is a CUresult. Kernel faults are the sticky errors that a kernel's own code causes. */
bool cuda_is_kernel_fault(int64_t result);
bool cuda_is_sticky_error(int64_t result);
/* Call this when a wait or a query fails. Unless `result` is about the call itself, it is a failure of queued work, and
 * from now on counts as sticky. Drivers keep adding such errors, and a poll that did not know one would never end. */
void cuda_record_wait_failure(int64_t result);
