#include "system/ipc_record.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IMPORTER_LOCK_OFFSET ((uint64_t)1 << 48) /* File offset of the importers' lock bytes. */

/* fcntl locks belong to a process, and closing any descriptor of a file releases them all. So all imports from one file
 * share a descriptor. */
typedef struct IpcImport {
    IpcRecord record;
    int descriptor;
    struct IpcImport *next;
} IpcImport;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static SharedFileName own_file;
static uint64_t last_number;
static IpcImport *imports;

static struct flock make_byte_lock(uint64_t offset, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)offset, .l_len = 1};
}

static bool set_lock(int descriptor, uint64_t offset, short type) {
    struct flock range = make_byte_lock(offset, type);
    return fcntl(descriptor, F_SETLK, &range) == 0;
}

static bool is_locked_by_another(int descriptor, uint64_t offset) {
    struct flock range = make_byte_lock(offset, F_WRLCK);
    return fcntl(descriptor, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

static kl_status make_lock_error(void) {
    return status_new(KL_UNAVAILABLE, "cannot lock the IPC record: %s", strerror(errno));
}

static kl_status publish_record(IpcRecord *record) {
    if (own_file.process_id != getpid()) TRY(shared_file_create(&own_file));
    record->file = own_file;
    if (record->number) return NULL;
    record->number = ++last_number;
    return set_lock(own_file.descriptor, record->number, F_RDLCK) ? NULL : make_lock_error();
}

kl_status ipc_record_publish(IpcRecord *record) {
    pthread_mutex_lock(&lock);
    kl_status status = publish_record(record);
    pthread_mutex_unlock(&lock);
    return status;
}

void ipc_record_revoke(uint64_t number) { set_lock(own_file.descriptor, number, F_UNLCK); }

bool ipc_record_is_open(uint64_t number) {
    return is_locked_by_another(own_file.descriptor, IMPORTER_LOCK_OFFSET + number);
}

/* Returns an import from the file of `record`, which must also have its number if `must_match_number`. */
static const IpcImport *find_import(const IpcRecord *record, bool must_match_number) {
    for (const IpcImport *import = imports; import; import = import->next)
        if (import->record.file.token == record->file.token &&
            (!must_match_number || import->record.number == record->number))
            return import;
    return NULL;
}

/* `import` must not be in `imports`. */
static void release_import(const IpcImport *import) {
    if (!find_import(&import->record, false))
        close(import->descriptor);
    else if (!find_import(&import->record, true))
        set_lock(import->descriptor, IMPORTER_LOCK_OFFSET + import->record.number, F_UNLCK);
}

static kl_status register_import(IpcImport *import) {
    const IpcRecord *record = &import->record;
    if (own_file.process_id == getpid() && record->file.token == own_file.token)
        return status_new(KL_INVALID_STATE,
                          "an IPC handle cannot be opened in the process that made it: use the array itself");
    if (!record->number || record->number >= IMPORTER_LOCK_OFFSET)
        return status_new(KL_INVALID_ARGUMENT, "this is not an IPC handle");
    const IpcImport *sibling = find_import(record, false);
    if (sibling)
        import->descriptor = sibling->descriptor;
    else
        TRY(shared_file_open(&record->file, &import->descriptor));

    kl_status status =
        set_lock(import->descriptor, IMPORTER_LOCK_OFFSET + record->number, F_RDLCK) ? NULL : make_lock_error();
    if (!status && !is_locked_by_another(import->descriptor, record->number))
        status = status_new(KL_INVALID_STATE, "cannot open the IPC handle: its array was freed. The process that made "
                                              "the handle must keep the array until the handle is opened.");
    if (status) {
        release_import(import);
        return status;
    }
    import->next = imports;
    imports = import;
    return NULL;
}

kl_status ipc_record_open(const IpcRecord *record, void **out_import) {
    IpcImport *import = malloc(sizeof *import);
    if (!import) return status_no_memory();
    import->record = *record;
    pthread_mutex_lock(&lock);
    kl_status status = register_import(import);
    pthread_mutex_unlock(&lock);
    if (status)
        free(import);
    else
        *out_import = import;
    return status;
}

void ipc_record_close(void *import) {
    pthread_mutex_lock(&lock);
    IpcImport **link = &imports;
    while (*link != import) link = &(*link)->next;
    *link = (*link)->next;
    release_import(import);
    pthread_mutex_unlock(&lock);
    free(import);
}
