#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct kl_error {
    kl_code code;
    int64_t detail;
    char *message;
};

static struct kl_error no_memory = {.code = KL_OUT_OF_MEMORY, .message = "out of host memory"};

kl_status status_no_memory(void) { return &no_memory; }

kl_status status_new(kl_code code, const char *format, ...) {
    kl_status status = calloc(1, sizeof *status);
    if (!status) return &no_memory;
    status->code = code;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&status->message, format, values);
    va_end(values);
    if (length >= 0) return status;
    free(status);
    return &no_memory;
}

kl_status status_annotate(kl_status status, const char *format, ...) {
    char *context;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&context, format, values);
    va_end(values);
    if (length < 0) return status;
    kl_status annotated =
        status_with_detail(status_new(status->code, "%s\n%s", status->message, context), status->detail);
    free(context);
    kl_status_free(status);
    return annotated;
}

kl_status status_with_detail(kl_status status, int64_t detail) {
    if (status != &no_memory) status->detail = detail;
    return status;
}

kl_status status_copy(kl_status status) {
    return status ? status_with_detail(status_new(status->code, "%s", status->message), status->detail) : NULL;
}

kl_code kl_status_code(kl_status status) { return status ? status->code : KL_OK; }

int64_t kl_status_detail(kl_status status) { return status ? status->detail : 0; }

const char *kl_status_message(kl_status status) { return status ? status->message : ""; }

void kl_status_free(kl_status status) {
    if (!status || status == &no_memory) return;
    free(status->message);
    free(status);
}
