/* Error handling for the examples: exit at the first error. */
#pragma once

#include <kernlet.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check_status(kl_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", kl_status_message(status));
    kl_status_free(status);
    exit(EXIT_FAILURE);
}
