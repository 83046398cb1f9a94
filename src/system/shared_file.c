#include "system/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

enum { LABEL_SIZE = 32 };

static void format_label(uint64_t token, char label[LABEL_SIZE]) {
    snprintf(label, LABEL_SIZE, "kernlet-%016" PRIx64, token);
}

kl_status shared_file_create(SharedFileName *out_name) {
    SharedFileName name = {.process_id = getpid(), .descriptor = -1};
    if (getrandom(&name.token, sizeof name.token, 0) == sizeof name.token) {
        char label[LABEL_SIZE];
        format_label(name.token, label);
        name.descriptor = memfd_create(label, MFD_CLOEXEC);
    }
    if (name.descriptor < 0)
        return status_new(KL_UNAVAILABLE, "cannot create shared memory for IPC: %s", strerror(errno));
    *out_name = name;
    return NULL;
}

kl_status shared_file_open(const SharedFileName *name, int *out_descriptor) {
    char path[64], label[LABEL_SIZE], link[128] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->process_id, name->descriptor);
    format_label(name->token, label);
    /* Check the link's target first: the process id and the descriptor may have been reused for another file. */
    ssize_t length = readlink(path, link, sizeof link - 1);
    if (length >= 0 && strstr(link, label)) {
        *out_descriptor = open(path, O_RDWR | O_CLOEXEC);
        if (*out_descriptor >= 0) return NULL;
    } else if (length >= 0) {
        errno = ENOENT;
    }
    if (errno == ENOENT || errno == ESRCH)
        return status_new(KL_INVALID_STATE, "cannot open the IPC handle: the process that made it (%d) has exited",
                          name->process_id);
    return status_new(KL_UNAVAILABLE, "cannot open the IPC handle of process %d: %s", name->process_id,
                      strerror(errno));
}
