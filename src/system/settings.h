/* Settings that come from the environment. */
#pragma once

#include "base/status.h"

/* Returns NULL if the variable is unset or empty. */
const char *get_environment_variable(const char *name);
/* Whether KERNLET_CHECK lists `word`. */
bool is_check_enabled(const char *word);

typedef enum NumericSetting {
    NUMERIC_CACHE_SIZE,
    NUMERIC_CANDIDATE,
    NUMERIC_CPU_DEVICES,
    NUMERIC_CPU_THREADS,
    NUMERIC_CPU_VECTOR_BITS,
    NUMERIC_VARIANTS,
    NUMERIC_SETTING_COUNT,
} NumericSetting;

/* Returns `fallback` if the variable is absent, or has a value that validate_environment rejects. */
double get_numeric_setting(NumericSetting setting, double fallback);
/* Fails if one of Kernlet's variables has an invalid value, or if a variable's name is a misspelling of one of them. */
kl_status validate_environment(void);
