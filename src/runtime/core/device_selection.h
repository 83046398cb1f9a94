/* Each thread's current device. On a GPU it is that of the thread's current context, which other libraries set too. */
#pragma once

#include "runtime/hal/backend.h"

/* Returns what kl_device_current would, or NULL if that has to query the driver. It never blocks, so the caller may
 * hold a lock. */
kl_device *device_try_get_current(void);

typedef struct SavedSelection {
    const Backend *backend;
    kl_device *device; /* NULL if the thread had none. */
    void *context, *displaced_context;
    bool is_explicit;
} SavedSelection;

/* Saves the thread's selection and context, before it selects `next_device`. It never blocks. */
SavedSelection device_save_selection(const kl_device *next_device);
kl_status device_restore_selection(const SavedSelection *saved);
