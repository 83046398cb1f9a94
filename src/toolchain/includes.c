/* Adds the headers that a source includes to its cache key, without running a preprocessor.
 *
 * The scan is conservative: it follows every #include, even one in a comment or under a false #if, to every file that
 * the name could resolve to. The headers of NVIDIA's toolkit, and those of a system package, change together, and one
 * of them can include thousands more. So those are identified by size and mtime, and are not scanned. */
#include "base/map.h"
#include "toolchain/internal.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char system_directory[] = "/usr/include";

typedef struct ScannedSource {
    const char *path;
    Bytes text;
} ScannedSource;

typedef struct IncludeScanner {
    Arena *arena;
    Text *key;
    CommandLine directories;
    Map visited;
    LIST(ScannedSource) sources;
} IncludeScanner;

static const char *get_directory(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? arena_copy(arena, path, (size_t)(slash - path) + (slash == path)) : ".";
}

static bool is_toolkit_directory(IncludeScanner *scanner, const char *directory) {
    return file_search(scanner->arena, directory, "cuda_runtime_api.h", F_OK) ||
           file_search(scanner->arena, directory, "cuda/std/__cccl", F_OK);
}

/* A toolkit may share its directory with other headers, as in a conda environment. NVIDIA's are recognised by their
 * copyright notice. */
static bool is_packaged_header(IncludeScanner *scanner, const char *directory, Bytes text) {
    enum { NOTICE_SIZE = 4096 };
    if (!strcmp(directory, system_directory)) return true;
    return memmem(text.data, text.size < NOTICE_SIZE ? text.size : NOTICE_SIZE, "NVIDIA", strlen("NVIDIA")) &&
           is_toolkit_directory(scanner, directory);
}

static void add_header(IncludeScanner *scanner, const char *directory, const char *name) {
    char path[PATH_MAX];
    if (!realpath(*name == '/' ? name : arena_format(scanner->arena, "%s/%s", directory, name), path)) return;
    text_format(scanner->key, "%s is %s\n", name, path);
    /* A header's own includes resolve relative to `include_path`, which may be a symlink. So a file is scanned once for
     * each directory that it is included from. */
    const char *include_path = *name == '/' ? name : arena_format(scanner->arena, "%s/%s", directory, name);
    char real_directory[PATH_MAX];
    if (!realpath(get_directory(scanner->arena, include_path), real_directory)) return;
    const char *visit_key = arena_format(scanner->arena, "%s\n%s", real_directory, path);
    if (map_get(&scanner->visited, visit_key, strlen(visit_key))) return;
    map_put(scanner->arena, &scanner->visited, visit_key, strlen(visit_key), scanner);
    Bytes text = file_read(scanner->arena, AT_FDCWD, path);
    if (!text.data) return;
    if (is_packaged_header(scanner, directory, text)) {
        add_file_fingerprint(scanner->key, path);
        return;
    }
    text_format(scanner->key, "%zu\n", text.size);
    text_add_bytes(scanner->key, text.data, text.size);
    PUSH(scanner->arena, scanner->sources, ((ScannedSource){include_path, text}));
}

static void add_candidates(IncludeScanner *scanner, const char *includer, const char *name) {
    add_header(scanner, get_directory(scanner->arena, includer), name);
    add_header(scanner, ".", name);
    EACH (directory, scanner->directories) add_header(scanner, directory, name);
}

/* Whether `word` follows `#` or its digraph. The end of a comment counts too, since a `#` may precede the comment. */
static bool follows_hash(const char *start, const char *word) {
    while (word > start && strchr(" \t\f\v", word[-1])) word--;
    if (word > start && word[-1] == '#') return true;
    return word - start >= 2 && (!strncmp(word - 2, "%:", 2) || !strncmp(word - 2, "*/", 2));
}

/* Joins continued lines, as the preprocessor does first, and replaces NUL bytes with spaces. */
static const char *splice_lines(Arena *arena, Bytes text) {
    char *spliced = arena_alloc(arena, text.size + 1), *end = spliced;
    for (const char *cursor = text.data; cursor < text.data + text.size; cursor++) {
        size_t padding = *cursor == '\\' ? strspn(cursor + 1, " \t\r") : 0;
        if (*cursor == '\\' && cursor[1 + padding] == '\n')
            cursor += 1 + padding;
        else
            *end++ = (char)(*cursor ? *cursor : ' ');
    }
    *end = 0;
    return spliced;
}

static bool scan_directives(IncludeScanner *scanner, const char *path, const char *start, const char *directive_name) {
    for (const char *cursor = start; (cursor = strstr(cursor, directive_name));) {
        bool is_directive = follows_hash(start, cursor),
             is_has_include = cursor - start >= 6 && !strncmp(cursor - 6, "__has_", 6);
        cursor += strlen(directive_name);
        if (!is_directive && !is_has_include) continue;
        if (!strncmp(cursor, "_next", 5)) cursor += 5;
        if (isalnum((unsigned char)*cursor) || *cursor == '_') continue;
        cursor += strspn(cursor, " \t(");
        if (*cursor != '"' && *cursor != '<') return false; /* A macro names the file. */
        add_candidates(scanner, path,
                       arena_copy(scanner->arena, cursor + 1, strcspn(cursor + 1, *cursor == '"' ? "\"\n" : ">\n")));
    }
    return true;
}

static bool scan_source(IncludeScanner *scanner, ScannedSource source) {
    const char *text = splice_lines(scanner->arena, source.text);
    return scan_directives(scanner, source.path, text, "include") &&
           scan_directives(scanner, source.path, text, "import") &&
           scan_directives(scanner, source.path, text, "embed") && !strstr(text, ".incbin");
}

static const char *strip_prefix(const char *option, const char *prefix) {
    return strncmp(option, prefix, strlen(prefix)) ? NULL : option + strlen(prefix);
}

/* Whether an option makes the compiler read a file that is not a header in a -I directory. */
static bool reads_other_files(const char *option) {
    static const char *const prefixes[] = {"-i",          "-l",       "-L",        "-B",    "-T",
                                           "-X",          "-Wa,",     "-Wl,",      "-Wp,",  "-specs",
                                           "--sysroot",   "-fplugin", "-fprofile", "-optf", "--options-file",
                                           "--embed-dir", "-use-pch", "--use-pch"};
    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (strip_prefix(option, prefixes[i])) return strcmp(option, "-lineinfo") && strcmp(option, "-lm");
    return *option != '-' || strstr(option, "-include");
}

/* Collects the include directories. Returns false if an option reads files that the scan cannot track. */
static bool scan_options(IncludeScanner *scanner, const BuildOptions *options) {
    for (int i = 0; i < options->flag_count; i++) {
        const char *option = options->flags[i], *directory = strip_prefix(option, "-I");
        if (!directory) directory = strip_prefix(option, "--include-path=");
        if (directory && *directory) {
            PUSH(scanner->arena, scanner->directories, directory);
        } else if (directory || reads_other_files(option)) {
            return false;
        }
    }
    return true;
}

/* Adds the directories that `cc` searches by default. */
static void add_implicit_directories(IncludeScanner *scanner) {
    static const char *const variables[] = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"};
    for (int i = 0; i < COUNT_OF(variables); i++)
        for (const char *cursor = get_environment_variable(variables[i]); cursor && *cursor;) {
            size_t length = strcspn(cursor, ":");
            if (length) PUSH(scanner->arena, scanner->directories, arena_copy(scanner->arena, cursor, length));
            cursor += length + (cursor[length] == ':');
        }
    PUSH(scanner->arena, scanner->directories, "/usr/local/include");
    PUSH(scanner->arena, scanner->directories, system_directory);
}

/* A source's directory is searched for all the headers that it includes, transitively. */
static void add_source(IncludeScanner *scanner, const char *path, Bytes text) {
    PUSH(scanner->arena, scanner->sources, ((ScannedSource){path, text}));
    PUSH(scanner->arena, scanner->directories, get_directory(scanner->arena, path));
}

bool add_included_headers(Arena *arena, const BuildOptions *options, Text *key) {
    IncludeScanner scanner = {arena, key};
    if (!scan_options(&scanner, options)) return false;
    if (options->origin != SOURCE_ORIGIN_GENERATED)
        add_source(&scanner, options->name, (Bytes){options->source, strlen(options->source)});
    for (int i = 0; i < options->input_count; i++) {
        const kl_input *input = &options->inputs[i];
        if (input->kind == KL_INPUT_SOURCE)
            add_source(&scanner, input->name, (Bytes){arena_copy(arena, input->data, input->size), input->size});
    }
    if (options->is_cpu && scanner.sources.count) add_implicit_directories(&scanner);
    bool is_complete = true;
    EACH (source, scanner.sources) is_complete &= scan_source(&scanner, source);
    return is_complete;
}

uint64_t hash_linked_headers(Arena *arena, const BuildOptions *options) {
    if (!options->input_count) return 0;
    BuildOptions inputs_only = *options;
    inputs_only.origin = SOURCE_ORIGIN_GENERATED;
    Text headers = {arena};
    add_included_headers(arena, &inputs_only, &headers);
    return hash_bytes(text_get_string(&headers), headers.length) | 1;
}
