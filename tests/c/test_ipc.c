/* IPC with other processes, which are forked before the first use of the device and communicate over sockets. */
#include "support.h"

#include <signal.h>
#include <sys/socket.h>

enum { COUNT = 1000, HANDLE_COUNT = 200 };

typedef struct Peer {
    pid_t process_id;
    int socket;
} Peer;

static Peer parent;

static Peer start_peer(void (*body)(void)) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    parent.socket = ends[1];
    Peer peer = {start_child(body), ends[0]};
    close(ends[1]);
    return peer;
}

static void send_handle(Peer peer, kl_ipc_handle handle) {
    CHECK(write(peer.socket, &handle, sizeof handle) == sizeof handle);
}

static kl_ipc_handle receive_handle(Peer peer) {
    kl_ipc_handle handle;
    CHECK(recv(peer.socket, &handle, sizeof handle, MSG_WAITALL) == sizeof handle);
    return handle;
}

static void signal_peer(Peer peer) { send_handle(peer, (kl_ipc_handle){0}); }

/* Exports the words from index 10 onwards of a new array whose word `i` is `first + i`. */
static kl_ipc_handle export_new_array(uint32_t first, kl_memory **out_memory) {
    kl_memory *memory = *out_memory = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
    CHECK_OK(launch_kernel(default_stream, set_kernel, memory, NULL, first));
    kl_ipc_handle handle;
    CHECK_OK(kl_ipc_export(memory, get_address(memory) + 10, 4 * (COUNT - 10), &handle));
    return handle;
}

static kl_memory *import_next(Peer peer) {
    kl_ipc_handle handle = receive_handle(peer);
    kl_memory *memory;
    CHECK_OK(kl_ipc_open(device, &handle, &memory));
    return memory;
}

static void import_many(void) {
    kl_ipc_handle first = receive_handle(parent);
    open_device_with_kernels();
    kl_device *exporter_device;
    CHECK_OK(kl_ipc_device(&first, &exporter_device));
    kl_memory *raw, *reopened, *memories[HANDLE_COUNT];
    CHECK_OK(kl_ipc_open(exporter_device, &first, &reopened));
    CHECK_OK(kl_ipc_open_raw(device, first.raw, 0, 4 * COUNT, &raw));
    for (uint32_t i = 0; i < HANDLE_COUNT; i++) memories[i] = import_next(parent);
    CHECK(exporter_device == device && has_sequence_from(default_stream, raw, 0) &&
          has_sequence_from(default_stream, reopened, 10));
    CHECK_OK(kl_memory_close(raw));
    CHECK_FAILS(launch_kernel(default_stream, set_kernel, raw, NULL, 0), KL_INVALID_STATE, "its IPC handle was closed");
    kl_memory_release(raw);
    kl_memory_release(reopened);
    CHECK_FAILS(kl_ipc_open_raw(device, first.raw, 0, 1 << 30, &raw), KL_INVALID_ARGUMENT, "do not lie within");
    for (uint32_t i = 0; i < HANDLE_COUNT; i++) {
        CHECK(has_sequence_from(default_stream, memories[i], i + 10));
        CHECK_OK(launch_kernel(default_stream, set_kernel, memories[i], NULL, i + 510));
        CHECK_OK(kl_memory_close(memories[i]));
        kl_memory_release(memories[i]);
    }
}

static void test_both_sides_see_the_same_memory(Peer importer) {
    kl_memory *memories[HANDLE_COUNT];
    for (uint32_t i = 0; i < HANDLE_COUNT; i++) {
        kl_ipc_handle handle = export_new_array(i, &memories[i]);
        if (i == 0) send_handle(importer, handle);
        send_handle(importer, handle);
    }
    join_child(importer.process_id);
    for (uint32_t i = 0; i < HANDLE_COUNT; i++) {
        uint32_t words[2];
        CHECK_OK(kl_copy_bytes(default_stream, NULL, words, memories[i], get_address(memories[i]) + 9, sizeof words,
                               KL_COPY_WAIT));
        CHECK(words[0] == i + 9 && words[1] == i + 510);
        kl_memory_release(memories[i]);
    }
}

static void import_and_keep_open(void) {
    kl_ipc_handle handle = receive_handle(parent);
    open_device();
    kl_memory *memory, *late_import;
    CHECK_OK(kl_ipc_open(device, &handle, &memory));
    signal_peer(parent);
    receive_handle(parent);
    CHECK(has_sequence_from(default_stream, memory, 17));
    CHECK_FAILS(kl_ipc_open(device, &handle, &late_import), KL_INVALID_STATE, "its array was freed");
    signal_peer(parent);
    receive_handle(parent);
}

static void test_block_is_kept_until_its_importer_dies(Peer importer) {
    CHECK_OK(kl_pool_flush(device));
    kl_memory *memory;
    send_handle(importer, export_new_array(7, &memory));
    receive_handle(importer);
    uint32_t *address = get_address(memory);
    kl_memory_release(memory);
    CHECK_OK(kl_pool_flush(device));
    memory = allocate_words(default_stream, KL_MEMORY_DEVICE, COUNT);
    CHECK(get_address(memory) != address);
    CHECK_OK(launch_kernel(default_stream, set_kernel, memory, NULL, 0));
    kl_memory_release(memory);
    signal_peer(importer);
    receive_handle(importer);
    CHECK(kl_pool_describe(device).used_size > 0);
    kill(importer.process_id, SIGKILL);
    waitpid(importer.process_id, NULL, 0);
    WAIT_UNTIL(kl_pool_describe(device).used_size == 0);
}

static void export_and_exit(void) {
    static kl_memory *memory;
    receive_handle(parent);
    open_device_with_kernels();
    send_handle(parent, export_new_array(0, &memory));
}

static void test_bad_handles(Peer exporter) {
    signal_peer(exporter);
    kl_ipc_handle handle = receive_handle(exporter);
    join_child(exporter.process_id);
    kl_memory *memory, *opened;
    CHECK_FAILS(kl_ipc_open(device, &handle, &opened), KL_INVALID_STATE, "has exited");
    handle = export_new_array(0, &memory);
    CHECK_FAILS(kl_ipc_open(device, &handle, &opened), KL_INVALID_STATE, "in the process that made it");
    CHECK_FAILS(kl_ipc_export(memory, get_address(memory) + 1, 4 * COUNT, &handle), KL_INVALID_ARGUMENT,
                "do not lie within");

    uint64_t seed = 3;
    for (int iteration = 0; iteration < 500; iteration++) {
        kl_ipc_handle damaged = handle;
        /* The process id is left intact, so that no other process is accessed. */
        size_t offset = get_random_below(&seed, sizeof damaged),
               process_id_offset = offsetof(kl_ipc_handle, record) + 8;
        if (offset < process_id_offset || offset >= process_id_offset + 4)
            ((unsigned char *)&damaged)[offset] ^= 1 + get_random_below(&seed, 255);
        kl_status status = kl_ipc_open(device, &damaged, &opened);
        CHECK(status && !opened);
        kl_status_free(status);
    }
    kl_memory_release(memory);
    memory = allocate_words(default_stream, KL_MEMORY_PINNED, COUNT);
    CHECK_FAILS(kl_ipc_export(memory, get_address(memory), 4, &handle), KL_UNSUPPORTED, "only device memory");
    kl_memory_release(memory);
}

int main(void) {
    Peer bulk_importer = start_peer(import_many), persistent_importer = start_peer(import_and_keep_open),
         exporter = start_peer(export_and_exit);
    open_device_with_kernels();
    test_both_sides_see_the_same_memory(bulk_importer);
    test_block_is_kept_until_its_importer_dies(persistent_importer);
    test_bad_handles(exporter);
}
