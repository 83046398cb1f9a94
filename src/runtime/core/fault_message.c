/* Formats the message of a kernel's `raise` from its kl_fault and its kl_raise_site. */
#include "base/arena.h"
#include "runtime/core/fault.h"
#include "runtime/core/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Prints the shortest decimal that round-trips, with a decimal point, as Python does. */
static void print_float(FILE *out, long long bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    fprintf(out, "%s%s", number != number ? "nan" : text, strpbrk(text, ".en") ? "" : ".0");
}

/* If `cursor` is at a placeholder, prints `value` and returns the placeholder's length. Otherwise returns 0. */
static int print_value(FILE *out, const char *cursor, long long value) {
    if (strncmp(cursor, "{}", 2) == 0) {
        fprintf(out, "%lld", value);
        return 2;
    }
    if (strncmp(cursor, "{u}", 3) == 0)
        fprintf(out, "%llu", (unsigned long long)value);
    else if (strncmp(cursor, "{f}", 3) == 0)
        print_float(out, value);
    else
        return 0;
    return 3;
}

static void print_text(FILE *out, const char *text, const kl_fault *fault) {
    unsigned value_index = 0;
    for (const char *cursor = text; *cursor;) {
        bool has_value = value_index < fault->value_count && value_index < (unsigned)COUNT_OF(fault->values);
        int length = has_value ? print_value(out, cursor, fault->values[value_index]) : 0;
        if (value_index + KL_TEXT_VALUE_COUNT <= fault->value_count && strncmp(cursor, "{s}", 3) == 0) {
            fprintf(out, "%.*s", (int)(KL_TEXT_VALUE_COUNT * sizeof(long long)),
                    (const char *)(fault->values + value_index));
            value_index += KL_TEXT_VALUE_COUNT;
            cursor += 3;
        } else if (length) {
            value_index++;
            cursor += length;
        } else {
            fputc(*cursor, out);
            cursor += cursor[0] == '{' && cursor[1] == '{' ? 2 : 1;
        }
    }
}

kl_status fault_to_status(const kl_fault *fault, bool is_in_kernel) {
    const kl_kernel *kernel = (const kl_kernel *)(uintptr_t)fault->kernel; // NOLINT(performance-no-int-to-ptr)
    if (fault->site >= (unsigned)kernel->site_count)
        return status_new(KL_INTERNAL_ERROR, "kernel %s raised at site index %u, which is out of range", kernel->name,
                          fault->site);
    const kl_raise_site *site = &kernel->sites[fault->site];
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return status_no_memory();
    fputs(site->where ? site->where : kernel->name, out);
    if (is_in_kernel)
        fprintf(out, ", tid=[%u, %u, %u] ctaid=[%u, %u, %u]", fault->thread[0], fault->thread[1], fault->thread[2],
                fault->block[0], fault->block[1], fault->block[2]);
    fputs(*site->text ? ": " : "", out);
    print_text(out, site->text, fault);
    kl_status status = fclose(out) != 0 ? status_no_memory() : status_new(KL_KERNEL_RAISED, "%s", text);
    free(text);
    return status_with_detail(status, site->tag);
}
