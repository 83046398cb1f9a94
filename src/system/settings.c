#include "system/settings.h"

#include "base/arena.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char prefix[] = "KERNLET_";

static const struct {
    const char *name;
    double low, high;
    bool is_integer;
} numeric_settings[NUMERIC_SETTING_COUNT] = {
    [NUMERIC_CACHE_SIZE] = {"KERNLET_CACHE_SIZE", 0, 1e12, false},
    [NUMERIC_CANDIDATE] = {"KERNLET_CANDIDATE", -1, 1e6, true},
    [NUMERIC_CPU_DEVICES] = {"KERNLET_CPU_DEVICES", 1, 16, true},
    [NUMERIC_CPU_THREADS] = {"KERNLET_CPU_THREADS", 1, 1024, true},
    [NUMERIC_CPU_VECTOR_BITS] = {"KERNLET_CPU_VECTOR_BITS", 0, 512, true},
    [NUMERIC_VARIANTS] = {"KERNLET_VARIANTS", 0, 1, true},
};
static const char *const text_settings[] = {"KERNLET_CACHE_DIR", "KERNLET_CHECK", "KERNLET_DEVICE", "KERNLET_DUMP_IR"};
static const char *const check_names[] = {"gpu",         "gpu-passes",       "races",
                                          "tiles-mma",   "tiles-plain",      "tiles-tma",
                                          "tiles-wgmma", "unverified-fixes", "variants"};

const char *get_environment_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Skips separators, and returns the length of the word of KERNLET_CHECK at `*cursor`: 0 at the end. */
static size_t find_next_word(const char **cursor) {
    if (!*cursor) return 0;
    *cursor += strspn(*cursor, ", ");
    return strcspn(*cursor, ", ");
}

static bool word_equals(const char *word, size_t length, const char *expected) {
    return strlen(expected) == length && !strncmp(word, expected, length);
}

bool is_check_enabled(const char *word) {
    const char *cursor = get_environment_variable("KERNLET_CHECK");
    for (size_t length; (length = find_next_word(&cursor)); cursor += length)
        if (word_equals(cursor, length, word)) return true;
    return false;
}

/* Returns false if the value is invalid. `*out_value` is unchanged if it is invalid or absent. */
static bool parse_numeric_setting(NumericSetting setting, double *out_value) {
    const char *text = get_environment_variable(numeric_settings[setting].name);
    if (!text) return true;
    char *end;
    double value = numeric_settings[setting].is_integer ? (double)strtol(text, &end, 10) : strtod(text, &end);
    bool is_valid = !*end && value >= numeric_settings[setting].low && value <= numeric_settings[setting].high;
    if (is_valid) *out_value = value;
    return is_valid;
}

double get_numeric_setting(NumericSetting setting, double fallback) {
    parse_numeric_setting(setting, &fallback);
    return fallback;
}

/* Whether at most `limit` insertions, deletions and substitutions turn the `length` bytes of `text` into `name`. */
static bool is_within_edit_distance(const char *text, size_t length, const char *name, int limit) {
    while (length && *text == *name) text++, length--, name++;
    if (!length || !*name) return length + strlen(name) <= (size_t)limit;
    return limit > 0 && (is_within_edit_distance(text + 1, length - 1, name, limit - 1) ||
                         is_within_edit_distance(text, length, name + 1, limit - 1) ||
                         is_within_edit_distance(text + 1, length - 1, name + 1, limit - 1));
}

/* Programs may have variables of their own with the prefix, so only a name close to a setting's is an error. */
static kl_status validate_name(const char *variable) {
    enum { MAX_EDIT_DISTANCE = 2 };
    size_t length = strcspn(variable, "=");
    const char *intended = NULL;
    for (int i = 0; i < NUMERIC_SETTING_COUNT + COUNT_OF(text_settings); i++) {
        const char *name =
            i < NUMERIC_SETTING_COUNT ? numeric_settings[i].name : text_settings[i - NUMERIC_SETTING_COUNT];
        if (word_equals(variable, length, name)) return NULL;
        if (is_within_edit_distance(variable, length, name, MAX_EDIT_DISTANCE)) intended = name;
    }
    if (!intended) return NULL;
    return status_new(KL_INVALID_ARGUMENT, "%.*s is not a setting; did you mean %s?", (int)length, variable, intended);
}

static kl_status validate_checks(void) {
    const char *cursor = get_environment_variable("KERNLET_CHECK");
    for (size_t length; (length = find_next_word(&cursor)); cursor += length) {
        bool is_known = false;
        for (int i = 0; i < COUNT_OF(check_names); i++) is_known |= word_equals(cursor, length, check_names[i]);
        if (!is_known)
            return status_new(KL_INVALID_ARGUMENT,
                              "KERNLET_CHECK lists '%.*s', but the checks are gpu, gpu-passes, races, "
                              "tiles-mma, tiles-plain, tiles-tma, tiles-wgmma, unverified-fixes and variants",
                              (int)length, cursor);
    }
    return NULL;
}

kl_status validate_environment(void) {
    for (char **variable = environ; variable && *variable; variable++)
        if (**variable == *prefix && !strncmp(*variable, prefix, strlen(prefix))) TRY(validate_name(*variable));
    for (NumericSetting setting = 0; setting < NUMERIC_SETTING_COUNT; setting++) {
        const char *name = numeric_settings[setting].name;
        if (!parse_numeric_setting(setting, &(double){0}))
            return status_new(KL_INVALID_ARGUMENT, "%s is '%s', but must be %s from %g to %g", name,
                              get_environment_variable(name),
                              numeric_settings[setting].is_integer ? "an integer" : "a number",
                              numeric_settings[setting].low, numeric_settings[setting].high);
    }
    return validate_checks();
}
