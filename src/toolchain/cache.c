#include "toolchain/cache.h"

#include "base/map.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY_SUFFIX ".klc"
#define INDEX_SUFFIX ".kli"
#define TEMPORARY_SUFFIX ".klt"

typedef struct CacheEntryHeader { /* The key and the value follow. */
    char magic[8];
    uint64_t key_size, checksum;
} CacheEntryHeader;

static const char magic[8] = "kernlet1";

/* ---- Directories ---- */

static const char *get_user_directory(Arena *arena, const CacheLocation *location, bool *out_is_overridden) {
    const char *override = get_environment_variable("KERNLET_CACHE_DIR");
    if (!override)
        override =
            location->directory_override ? location->directory_override : get_environment_variable("NUMBA_CACHE_DIR");
    *out_is_overridden = override && *override;
    /* A user-specified directory may be shared, and only a private one is trusted. */
    if (*out_is_overridden) return arena_format(arena, "%s/kernlet-%u", override, geteuid());
    if (get_environment_variable("XDG_CACHE_HOME"))
        return arena_format(arena, "%s/kernlet", get_environment_variable("XDG_CACHE_HOME"));
    if (get_environment_variable("HOME"))
        return arena_format(arena, "%s/.cache/kernlet", get_environment_variable("HOME"));
    return arena_format(arena, "/tmp/kernlet-%u", geteuid());
}

static void create_directories(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
    mkdir(path, 0700);
}

static int open_directory(int parent, const char *path) {
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Entries are executable code, so this returns -1 for a directory that another user can write to. */
static int open_private_directory(Arena *arena, const char *path, bool should_create) {
    if (should_create && access(path, F_OK) < 0) create_directories(arena_strdup(arena, path));
    int directory = open_directory(AT_FDCWD, path);
    struct stat status;
    if (directory < 0 || (fstat(directory, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 022)))
        return directory;
    close(directory);
    return -1;
}

typedef struct CacheOperation { /* The state of one operation on the directories of `location`. */
    Arena *arena;
    const CacheLocation *location;
    const char *user_directory, *subdirectory; /* The per-user directory, and the location's within it. */
    const char *pycache_directory;             /* NULL if the location has no __pycache__ directory. */
    const char *name_prefix;                   /* Of the names of the location's files. */
    Bytes key, value;
    int directory; /* The descriptor of the open directory. */
    DIR *listing;
} CacheOperation;

/* `name` comes from the user, so it may have any characters and any length. */
static const char *sanitise_name(Arena *arena, const char *name) {
    char *sanitised = arena_format(arena, "%.80s", name);
    for (char *cursor = sanitised; *cursor; cursor++)
        if (!isascii(*cursor) || !isalnum(*cursor)) *cursor = '_';
    return sanitised;
}

static CacheOperation make_operation(Arena *arena, const CacheLocation *location) {
    CacheOperation operation = {arena, location, .subdirectory = ".", .name_prefix = "", .directory = -1};
    bool is_overridden;
    operation.user_directory = get_user_directory(arena, location, &is_overridden);
    const char *slash = location->source_file ? strrchr(location->source_file, '/') : NULL;
    if (!slash) return operation;
    int length = (int)(slash - location->source_file);
    if (!is_overridden)
        operation.pycache_directory = arena_format(arena, "%.*s/__pycache__", length, location->source_file);
    operation.subdirectory =
        arena_format(arena, "%016llx", (unsigned long long)hash_bytes(location->source_file, (size_t)length));
    operation.name_prefix =
        arena_format(arena, "%s.%s.", sanitise_name(arena, slash + 1), sanitise_name(arena, location->function));
    return operation;
}

static int open_subdirectory(CacheOperation *operation, bool should_create) {
    int user_directory = open_private_directory(operation->arena, operation->user_directory, should_create);
    if (user_directory < 0) return -1;
    if (should_create) mkdirat(user_directory, operation->subdirectory, 0700);
    int subdirectory = open_directory(user_directory, operation->subdirectory);
    close(user_directory);
    return subdirectory;
}

/* Runs `body` with the descriptor `directory`, unless that is negative. Closes it even if `body` throws. */
static void run_in_directory(CacheOperation *operation, int directory, void (*body)(void *operation)) {
    if (directory < 0) return;
    CacheOperation outer = *operation;
    operation->directory = directory;
    operation->listing = NULL;
    kl_status status = arena_try(operation->arena, body, operation);
    if (operation->listing) {
        closedir(operation->listing);
    } else {
        close(directory);
    }
    operation->directory = outer.directory;
    operation->listing = outer.listing;
    arena_check(operation->arena, status);
}

static const char *read_next_name(CacheOperation *operation) {
    if (!operation->listing) operation->listing = fdopendir(operation->directory);
    struct dirent *entry = operation->listing ? readdir(operation->listing) : NULL;
    return entry ? entry->d_name : NULL;
}

static bool can_write_pycache(const CacheOperation *operation) {
    if (!operation->pycache_directory) return false;
    if (access(operation->pycache_directory, W_OK | X_OK) == 0) return true;
    if (errno != ENOENT) return false;
    size_t length = (size_t)(strrchr(operation->pycache_directory, '/') - operation->pycache_directory) + 1;
    return access(arena_copy(operation->arena, operation->pycache_directory, length), W_OK | X_OK) == 0;
}

const char *cache_get_directory(Arena *arena, const CacheLocation *location) {
    CacheOperation operation = make_operation(arena, location);
    if (can_write_pycache(&operation)) return operation.pycache_directory;
    return *operation.name_prefix ? arena_format(arena, "%s/%s", operation.user_directory, operation.subdirectory)
                                  : operation.user_directory;
}

/* ---- Entries ---- */

static const char *get_entry_name(const CacheOperation *operation) {
    unsigned long long hash = hash_bytes(operation->key.data, operation->key.size);
    return arena_format(operation->arena, "%s%016llx" ENTRY_SUFFIX, operation->name_prefix, hash);
}

static void read_entry(void *context) {
    CacheOperation *operation = context;
    Bytes file = file_read(operation->arena, operation->directory, get_entry_name(operation)), key = operation->key;
    CacheEntryHeader header;
    if (file.size < sizeof header + key.size) return;
    memcpy(&header, file.data, sizeof header);
    Bytes value = {file.data + sizeof header + key.size, file.size - sizeof header - key.size};
    if (memcmp(header.magic, magic, sizeof magic) || header.key_size != key.size) return;
    if (memcmp(file.data + sizeof header, key.data, key.size)) return;
    if (header.checksum == hash_bytes(value.data, value.size)) operation->value = value;
}

static void read_and_touch_entry(void *context) {
    CacheOperation *operation = context;
    read_entry(operation);
    if (operation->value.data) utimensat(operation->directory, get_entry_name(operation), NULL, 0);
}

Bytes cache_find(Arena *arena, const CacheLocation *location, Bytes key) {
    CacheOperation operation = make_operation(arena, location);
    operation.key = key;
    if (operation.pycache_directory)
        run_in_directory(&operation, open_directory(AT_FDCWD, operation.pycache_directory), read_entry);
    if (!operation.value.data) run_in_directory(&operation, open_subdirectory(&operation, false), read_and_touch_entry);
    return operation.value;
}

static bool write_atomically(CacheOperation *operation, const char *name, Bytes bytes) {
    unsigned long long random_suffix = 0;
    if (getrandom(&random_suffix, sizeof random_suffix, 0) < 0) return false;
    const char *temporary_name =
        arena_format(operation->arena, "%s%016llx" TEMPORARY_SUFFIX, operation->name_prefix, random_suffix);
    if (!file_create(operation->directory, temporary_name, bytes)) return false;
    if (renameat(operation->directory, temporary_name, operation->directory, name) == 0) return true;
    unlinkat(operation->directory, temporary_name, 0);
    return false;
}

static bool is_cache_file(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && (!strcmp(dot, ENTRY_SUFFIX) || !strcmp(dot, INDEX_SUFFIX) || !strcmp(dot, TEMPORARY_SUFFIX));
}

/* The index file records which version of the source file the function's entries came from. Entries of another version
 * are still valid for their keys, but are unlikely to be requested again. */
static void remove_stale_entries(CacheOperation *operation) {
    const char *index_name = arena_format(operation->arena, "%sindex" INDEX_SUFFIX, operation->name_prefix);
    Text version = {operation->arena};
    add_file_fingerprint(&version, operation->location->source_file);
    Bytes index = file_read(operation->arena, operation->directory, index_name);
    if (index.data && !strcmp(index.data, version.bytes)) return;
    for (const char *old_name; index.data && (old_name = read_next_name(operation));)
        if (!strncmp(old_name, operation->name_prefix, strlen(operation->name_prefix)) && is_cache_file(old_name))
            unlinkat(operation->directory, old_name, 0);
    write_atomically(operation, index_name, (Bytes){version.bytes, version.length});
}

static void write_entry(void *context) {
    CacheOperation *operation = context;
    if (*operation->name_prefix) remove_stale_entries(operation);
    CacheEntryHeader header = {.key_size = operation->key.size,
                               .checksum = hash_bytes(operation->value.data, operation->value.size)};
    memcpy(header.magic, magic, sizeof magic);
    Text file = {operation->arena};
    text_add_bytes(&file, &header, sizeof header);
    text_add_bytes(&file, operation->key.data, operation->key.size);
    text_add_bytes(&file, operation->value.data, operation->value.size);
    if (write_atomically(operation, get_entry_name(operation), (Bytes){file.bytes, file.length}))
        operation->value.data = NULL;
}

static size_t get_size_limit(void) { return (size_t)(get_numeric_setting(NUMERIC_CACHE_SIZE, 1024) * (1 << 20)); }

void cache_store(Arena *arena, const CacheLocation *location, Bytes key, Bytes value) {
    CacheOperation operation = make_operation(arena, location);
    operation.key = key;
    operation.value = value;
    if (can_write_pycache(&operation)) {
        mkdir(operation.pycache_directory, 0777);
        run_in_directory(&operation, open_directory(AT_FDCWD, operation.pycache_directory), write_entry);
        if (!operation.value.data) return;
    }
    run_in_directory(&operation, open_subdirectory(&operation, true), write_entry);
    /* Listing the directory is slow, so prune at random, using the key's hash: on average once for each `limit` / 32
     * bytes written. Pruning to 3/4 of `limit` leaves room until the next time. */
    size_t limit = get_size_limit();
    if (hash_bytes(key.data, key.size) % (limit / 32 + 1) < key.size + value.size)
        cache_prune(arena, location, limit - limit / 4);
}

/* ---- Pruning ---- */

typedef struct CacheFile {
    const char *path; /* Relative to the per-user directory. */
    size_t size;
    struct timespec last_use_time;
} CacheFile;

typedef struct CachePruner {
    CacheOperation operation;
    LIST(CacheFile) files;
    LIST(const char *) subdirectories;
    size_t target_size;
    CacheUsage usage;
} CachePruner;

static void list_files(void *context) {
    CachePruner *pruner = context;
    CacheOperation *operation = &pruner->operation;
    for (const char *name; (name = read_next_name(operation));) {
        struct stat file;
        if (fstatat(operation->directory, name, &file, AT_SYMLINK_NOFOLLOW) < 0) continue;
        const char *path = arena_format(operation->arena, "%s/%s", operation->subdirectory, name);
        if (S_ISREG(file.st_mode) && is_cache_file(name))
            PUSH(operation->arena, pruner->files, ((CacheFile){path, (size_t)file.st_size, file.st_mtim}));
        if (S_ISDIR(file.st_mode) && *name != '.' && !strcmp(operation->subdirectory, "."))
            PUSH(operation->arena, pruner->subdirectories, path);
    }
}

static int compare_newest_first(const void *left, const void *right) {
    struct timespec a = ((const CacheFile *)left)->last_use_time, b = ((const CacheFile *)right)->last_use_time;
    if (a.tv_sec != b.tv_sec) return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

static void prune_files(void *context) {
    CachePruner *pruner = context;
    CacheOperation *operation = &pruner->operation;
    pruner->usage.is_trusted = true;
    list_files(pruner);
    EACH (subdirectory, pruner->subdirectories) {
        operation->subdirectory = subdirectory;
        run_in_directory(operation, open_directory(operation->directory, subdirectory), list_files);
    }
    if (pruner->files.count)
        qsort(pruner->files.items, (size_t)pruner->files.count, sizeof(CacheFile), compare_newest_first);
    size_t total_size = 0;
    EACH (file, pruner->files) {
        total_size += file.size;
        if (total_size > pruner->target_size || !pruner->target_size) {
            unlinkat(operation->directory, file.path, 0);
        } else {
            pruner->usage.count += !strcmp(strrchr(file.path, '.'), ENTRY_SUFFIX);
            pruner->usage.size = total_size;
        }
    }
    if (total_size > pruner->target_size)
        EACH (subdirectory, pruner->subdirectories)
            unlinkat(operation->directory, subdirectory, AT_REMOVEDIR); /* Fails unless it is empty. */
}

CacheUsage cache_prune(Arena *arena, const CacheLocation *location, size_t size) {
    CachePruner pruner = {make_operation(arena, &(CacheLocation){location->directory_override}), .target_size = size,
                          .usage.limit = get_size_limit()};
    pruner.operation.location = location;
    pruner.usage.is_trusted = access(pruner.operation.user_directory, F_OK) < 0;
    run_in_directory(&pruner.operation, open_private_directory(arena, pruner.operation.user_directory, false),
                     prune_files);
    return pruner.usage;
}
