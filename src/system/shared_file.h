/* An anonymous in-memory file (memfd) that other processes of the same user can open. It is freed when the last one
 * closes it. */
#pragma once

#include "base/status.h"

typedef struct SharedFileName {
    uint64_t token; /* Random, so that a later process with the same id is not mistaken for the owner. */
    int32_t process_id, descriptor;
} SharedFileName;

/* The caller owns `out_name->descriptor`. */
kl_status shared_file_create(SharedFileName *out_name);
/* Fails with KL_INVALID_STATE if the owning process has exited. */
kl_status shared_file_open(const SharedFileName *name, int *out_descriptor);
