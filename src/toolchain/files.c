#include "toolchain/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

Bytes file_read(Arena *arena, int directory, const char *name) {
    /* Allocate before opening the file, since a throw would leak the descriptor. */
    struct stat file;
    if (fstatat(directory, name, &file, 0) < 0 || !S_ISREG(file.st_mode)) return (Bytes){0};
    size_t size = (size_t)file.st_size, offset = 0;
    char *data = arena_alloc(arena, size + 1);
    int descriptor = openat(directory, name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return (Bytes){0};
    while (offset < size) {
        ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, data + offset, size - offset));
        if (count <= 0) break;
        offset += (size_t)count;
    }
    close(descriptor);
    return offset == size ? (Bytes){data, size} : (Bytes){0};
}

bool file_create(int directory, const char *name, Bytes bytes) {
    int descriptor = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (descriptor < 0) return false;
    size_t offset = 0;
    while (offset < bytes.size) {
        ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, bytes.data + offset, bytes.size - offset));
        if (count <= 0) break;
        offset += (size_t)count;
    }
    if (close(descriptor) == 0 && offset == bytes.size) return true;
    int saved_errno = errno;
    unlinkat(directory, name, 0);
    errno = saved_errno;
    return false;
}

void add_file_fingerprint(Text *text, const char *path) {
    struct stat file = {0};
    stat(path, &file);
    text_format(text, "%s %lld %lld.%ld\n", path, (long long)file.st_size, (long long)file.st_mtim.tv_sec,
                file.st_mtim.tv_nsec);
}

const char *create_temporary_directory(Arena *arena) {
    const char *parent = get_environment_variable("TMPDIR");
    char *path = arena_format(arena, "%s/kernlet-XXXXXX", parent ? parent : "/tmp");
    if (mkdtemp(path)) return path;
    arena_throw(arena, status_new(KL_UNAVAILABLE, "cannot create the temporary directory %s: %m. Set TMPDIR.", path));
}

const char *file_search(Arena *arena, const char *directories, const char *name, int access_mode) {
    while (directories && *directories) {
        int length = (int)strcspn(directories, ":");
        const char *path = arena_format(arena, "%.*s/%s", length, directories, name);
        if (length && access(path, access_mode) == 0) return path;
        directories += length + (directories[length] == ':');
    }
    return NULL;
}
