/* Creation and propagation of errors. All functions are thread-safe. */
#pragma once

#include <kernlet.h>

#define PRINTF(format_index, first_value_index) __attribute__((format(printf, format_index, first_value_index)))

/* If `call` fails, returns its status from the enclosing function. Use it only where there is nothing to clean up. */
#define TRY(call) \
    do { \
        kl_status try_ = (call); \
        if (try_) return try_; \
    } while (0)

/* Never returns NULL: if the message cannot be allocated, the result is status_no_memory(). */
kl_status status_new(kl_code code, const char *format, ...) PRINTF(2, 3) __attribute__((returns_nonnull));
/* Allocates nothing. */
kl_status status_no_memory(void) __attribute__((returns_nonnull));
/* These two take ownership of a non-NULL `status`, and return it with a line appended to its message, or with `detail`
 * set. */
kl_status status_annotate(kl_status status, const char *format, ...) PRINTF(2, 3) __attribute__((returns_nonnull));
kl_status status_with_detail(kl_status status, int64_t detail) __attribute__((returns_nonnull));
/* Copies `status`, for an error that several callers must receive. Returns NULL for NULL. */
kl_status status_copy(kl_status status);
