/* Indexes the prelude's definitions once per process, and copies out those that a kernel refers to. */
#include "compiler/codegen/prelude.h"

#include "base/embedded.h"
#include "compiler/codegen/literals.h"

#include <pthread.h>
#include <string.h>

/* ---- Lexing ---- */

static size_t get_quoted_length(const char *cursor) {
    size_t length = 1;
    while (cursor[length] && cursor[length] != cursor[0])
        length += cursor[length] == '\\' && cursor[length + 1] ? 2 : 1;
    return length + (cursor[length] != 0);
}

/* A token is a word, a comment, a string or character literal, or else one character. */
static size_t get_token_length(const char *cursor) {
    if (cursor[0] == '"' || cursor[0] == '\'') return get_quoted_length(cursor);
    if (cursor[0] == '/' && cursor[1] == '/') return strcspn(cursor, "\n");
    if (cursor[0] == '/' && cursor[1] == '*') {
        const char *end = strstr(cursor + 2, "*/");
        return end ? (size_t)(end + 2 - cursor) : strlen(cursor);
    }
    size_t length = 0;
    while (is_word_character(cursor[length])) length++;
    return length ? length : 1;
}

static bool is_comment(const char *cursor) { return cursor[0] == '/' && (cursor[1] == '/' || cursor[1] == '*'); }
static bool is_prelude_name(const char *cursor) { return !strncmp(cursor, "kl_", 3) || !strncmp(cursor, "KL_", 3); }
static bool is_token(const char *cursor, const char *word) {
    return get_token_length(cursor) == strlen(word) && !strncmp(cursor, word, strlen(word));
}

/* The newline that ends a preprocessor line, or the end of the text. */
static const char *find_directive_end(const char *cursor) {
    while (*cursor && (*cursor != '\n' || cursor[-1] == '\\')) cursor++;
    return cursor;
}

/* ---- The index ---- */

typedef struct PreludeIndex {
    Arena arena;
    Map common, by_target[2]; /* From a name to the text of its definition. */
    kl_status status;
} PreludeIndex;

static PreludeIndex prelude_index;

static void add_defined_name(Map *map, const char *name, const char *definition) {
    size_t length = get_token_length(name);
    if (is_prelude_name(name) && !map_get(map, name, length))
        map_put(&prelude_index.arena, map, name, length, definition);
}

static void index_definition(Map *map, const char *definition) {
    int depth = 0;
    bool in_initialiser = false, in_enum = false;
    for (const char *cursor = definition; *cursor; cursor += get_token_length(cursor)) {
        /* Nothing inside brackets is a definition, except an enumerator. */
        cursor += depth && !in_enum ? strcspn(cursor, "#([{)]}\"'") : strspn(cursor, " \n");
        if (!*cursor) break;
        if (*cursor == '#') {
            if (!strncmp(cursor, "#define ", 8)) add_defined_name(map, cursor + 8, definition);
            cursor = find_directive_end(cursor) - 1;
            if (!cursor[1]) break;
            cursor++;
        } else if (strchr("([{", *cursor)) {
            depth++;
        } else if (strchr(")]}", *cursor)) {
            depth--;
        } else if (depth == 0 && (*cursor == '=' || *cursor == ';')) {
            in_initialiser = *cursor == '=';
            in_enum = false;
        } else if (depth == 0 && is_token(cursor, "enum")) {
            in_enum = true;
        } else if ((depth == 0 && !in_initialiser) || in_enum) {
            /* A name followed by another is a use of a type or a qualifier, such as KL_INLINE. */
            const char *next = cursor + get_token_length(cursor);
            next += strspn(next, " \n");
            if (is_word_character(*cursor) && *next != '*' &&
                (!is_word_character(*next) || is_token(next, "__attribute__")))
                add_defined_name(map, cursor, definition);
        }
    }
}

/* Appends the text up to the next blank line to `out`, without comments. Returns the start of the next definition. */
static const char *read_definition(Text *out, const char *cursor) {
    for (size_t length; *cursor && strncmp(cursor, "\n\n", 2) != 0; cursor += length) {
        length = strcspn(cursor, "\n/\"'");
        if (!length) length = get_token_length(cursor);
        if (!is_comment(cursor)) {
            text_add_bytes(out, cursor, length);
            continue;
        }
        while (out->length && out->bytes[out->length - 1] == ' ') out->bytes[--out->length] = 0;
        bool is_on_own_line = !out->length || out->bytes[out->length - 1] == '\n';
        if (is_on_own_line && cursor[length] == '\n' && cursor[length + 1] != '\n') length++;
    }
    return cursor + strspn(cursor, "\n");
}

static void index_files(void *index_pointer) {
    PreludeIndex *index = index_pointer;
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        Map *map = strstr(file->path, "/cpu/")    ? &index->by_target[true]
                   : strstr(file->path, "/cuda/") ? &index->by_target[false]
                                                  : &index->common;
        for (const char *cursor = file->text; *cursor;) {
            Text definition = {&index->arena};
            cursor = read_definition(&definition, cursor);
            index_definition(map, text_get_string(&definition));
        }
    }
}

static void build_index(void) { prelude_index.status = arena_try(&prelude_index.arena, index_files, &prelude_index); }

static const char *find_definition(Arena *arena, bool is_cpu, const char *name, size_t length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_index);
    arena_check(arena, status_copy(prelude_index.status));
    const char *definition = map_get(&prelude_index.by_target[is_cpu], name, length);
    return definition ? definition : map_get(&prelude_index.common, name, length);
}

typedef struct PreludeInstance {
    const char *definition; /* NULL if there is none. */
    /* The ScalarType of a template's instance; otherwise SCALAR_VOID. It is pointer-sized so that the struct, a map
     * key, has no padding. */
    uintptr_t type;
} PreludeInstance;

static PreludeInstance find_instance(Arena *arena, bool is_cpu, const char *name, size_t length) {
    const char *definition = find_definition(arena, is_cpu, name, length);
    if (definition) return (PreludeInstance){definition, SCALAR_VOID};
    const char *suffix = (const char *)memrchr(name, '_', length) + 1;
    for (ScalarType type = SCALAR_BOOL; type <= SCALAR_PTR; type++) {
        if (!is_token(suffix, get_scalar_name(type))) continue;
        const char *template_name = arena_format(arena, "%.*sT", (int)(suffix - name), name);
        return (PreludeInstance){find_definition(arena, is_cpu, template_name, strlen(template_name)), type};
    }
    return (PreludeInstance){0};
}

bool prelude_defines(Arena *arena, bool is_cpu, const char *name) {
    return find_definition(arena, is_cpu, name, strlen(name));
}

/* ---- Selection ---- */

static const char *instantiate_template(Arena *arena, const char *template, ScalarType type) {
    Text out = {arena};
    size_t length;
    for (const char *cursor = template; *cursor; cursor += length) {
        length = get_token_length(cursor);
        char last = cursor[length - 1];
        bool is_parameter = (last == 'T' || last == 'U') && (length == 1 || cursor[length - 2] == '_');
        text_add_bytes(&out, cursor, length - is_parameter);
        if (is_parameter)
            text_add(&out, get_scalar_name(last == 'T' ? type : get_integer_scalar(get_scalar_size(type), false)));
    }
    return text_get_string(&out);
}

typedef struct PreludeSelection {
    Text *out;
    bool is_cpu;
    Map visited_names, selected_instances;
} PreludeSelection;

static void select_dependencies(PreludeSelection *selection, const char *code) {
    Arena *arena = selection->out->arena;
    size_t length;
    for (const char *cursor = code; *cursor; cursor += length) {
        length = get_token_length(cursor);
        if (!is_prelude_name(cursor) || map_get(&selection->visited_names, cursor, length)) continue;
        map_put(arena, &selection->visited_names, cursor, length, cursor);
        PreludeInstance instance = find_instance(arena, selection->is_cpu, cursor, length);
        if (!instance.definition || map_get(&selection->selected_instances, &instance, sizeof instance)) continue;
        map_put(arena, &selection->selected_instances, &instance, sizeof instance, cursor);
        const char *text = instance.type ? instantiate_template(arena, instance.definition, (ScalarType)instance.type)
                                         : instance.definition;
        select_dependencies(selection, text);
        text_add(selection->out, text);
        if (text[strlen(text) - 1] != '\n') text_add(selection->out, "\n");
    }
}

void prelude_select(Text *out, bool is_cpu, const char *code) {
    PreludeSelection selection = {out, is_cpu};
    select_dependencies(&selection, "KL_DEVICE KL_TYPES");
    select_dependencies(&selection, code);
}
