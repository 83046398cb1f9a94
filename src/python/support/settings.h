/* Reads the current values of kernlet.config, or of numba.config under the import hook.
 *
 * A read is one lookup of an interned name in the module's dict, which takes a few nanoseconds. No value is cached in
 * C, so none can be stale. */
#pragma once

#include "python/support/python_api.h"

#include <stdbool.h>

#define SETTINGS(X) \
    X(ENABLE_CUDASIM) \
    X(DISABLE_CUDA) \
    X(FALL_BACK_TO_CPU) \
    X(CUDA_ARRAY_INTERFACE_SYNC) \
    X(CUDA_PER_THREAD_DEFAULT_STREAM) \
    X(CUDA_DEALLOCS_COUNT) \
    X(CUDA_DEALLOCS_RATIO) \
    X(BOUNDSCHECK) \
    X(ALWAYS_WARN_UNINIT_VAR) \
    X(CACHE_DIR) \
    X(DISABLE_PERFORMANCE_WARNINGS) \
    X(CUDA_LOW_OCCUPANCY_WARNINGS) \
    X(CUDA_WARN_ON_IMPLICIT_COPY)

#define AS_SETTING(name) SETTING_##name,
typedef enum SettingName { SETTINGS(AS_SETTING) SETTING_COUNT } SettingName;

/* Returns a new reference, to None if the setting was deleted. Neither function can fail. */
PyObject *get_setting_value(SettingName setting);
bool setting_is_on(SettingName setting);

int add_settings(PyObject *module);
