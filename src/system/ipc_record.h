/* Tracks, across processes, whether exported memory is still alive and whether an importer has it open.
 *
 * The driver would open a stale IPC handle, and map whatever now occupies that memory. So each export has a unique
 * number, which selects two bytes of the exporter's shared file. The exporter holds an fcntl lock on one while the
 * memory is alive, and each importer on the other while it has the memory open. Each side changes its own lock before
 * it tests the other's, so at least one sees the other. The OS releases the locks of a process that exits. */
#pragma once

#include "system/shared_file.h"

typedef struct IpcRecord {
    SharedFileName file;
    uint64_t number;
} IpcRecord;

/* For the exporter. `record->number` is 0 to create a record, or else the number of an existing one. */
kl_status ipc_record_publish(IpcRecord *record);
void ipc_record_revoke(uint64_t number);
bool ipc_record_is_open(uint64_t number);

/* For the importer. ipc_record_close has the type kl_release. */
kl_status ipc_record_open(const IpcRecord *record, void **out_import);
void ipc_record_close(void *import);
