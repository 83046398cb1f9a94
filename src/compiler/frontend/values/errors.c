#include "compiler/frontend/values/errors.h"

#include "base/text.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"

#include <string.h>

static bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

static void add_caret(Text *text, const char *line, int start, int end) {
    int length = (int)strlen(line);
    if (start < 0 || start >= length) return;
    if (end <= start || end > length) end = length;
    text_add(text, "\n    ");
    for (int i = 0; i < end; i++)
        if (starts_character(line[i])) text_add(text, i >= start ? "^" : line[i] == '\t' ? "\t" : " ");
}

const char *format_location(Arena *arena, ObjectResolver *resolver, const char *prefix, const SourceLocation *location,
                            bool has_caret) {
    Text text = {arena};
    text_format(&text, "\n  %s \"%s\", line %d, in %s", prefix, location->file, location->line, location->function);
    const char *line = resolver->get_source_line(resolver, arena, location->file, location->line);
    if (line) {
        int indent = (int)strspn(line, " \t");
        text_format(&text, "\n    %s", line + indent);
        if (has_caret) add_caret(&text, line + indent, location->column - indent, location->end_column - indent);
    }
    return text_get_string(&text);
}

/* The location goes between the first line of `message` and its hint. */
static _Noreturn void throw_at_location(Builder *b, kl_code code, const char *message) {
    int first_line_length = (int)strcspn(message, "\n");
    const char *location = format_location(b->arena, get_resolver(b), "File", b->location, true);
    arena_throw(b->arena,
                status_new(code, "%.*s%s%s", first_line_length, message, location, message + first_line_length));
}

#define DEFINE_ERROR(name, code) \
    void name(Builder *b, const char *format, ...) { \
        va_list values; \
        va_start(values, format); \
        const char *message = arena_vformat(b->arena, format, values); \
        va_end(values); \
        throw_at_location(b, code, message); \
    }
DEFINE_ERROR(throw_type_error, KL_TYPING_ERROR)
DEFINE_ERROR(throw_unsupported, KL_UNSUPPORTED)
DEFINE_ERROR(throw_value_error, KL_INVALID_ARGUMENT)

const char *describe_value(Builder *b, Value value) {
    const ConstantInfo *info = get_constant_info(value);
    if (info) return arena_format(b->arena, "`%s`", info->name);
    if (type_is_struct(value.type, "$method"))
        return arena_format(b->arena, "method %s", value.components[0]->constant_info->name);
    if (type_is_struct(value.type, "$closure")) return describe_value(b, get_member(value, 0));
    return value.type->kind == TYPE_STRUCT && get_nominal_type(value.type) == value.type
               ? value.type->tag + (value.type->tag[0] == '$')
               : value.type->name;
}

const char *describe_values(Builder *b, int count, const Value *values) {
    Text text = {b->arena};
    for (int i = 0; i < count; i++) text_format(&text, "%s%s", i ? ", " : "", describe_value(b, values[i]));
    return text_get_string(&text);
}

void raise_if(Builder *b, Node *condition, const char *exception, const char *text, int count, Node *const *values) {
    raise_object_if(b, condition, NULL, exception, text, count, values);
}

void raise_object_if(Builder *b, Node *condition, Object *exception, const char *name, const char *text, int count,
                     Node *const *values) {
    if (node_is_constant(condition) && !condition->bits) return;
    Node *check = build_node(b, OP_CHECK, SCALAR_VOID, count + 1, NULL);
    check->args[0] = condition;
    for (int i = 0; i < count; i++) check->args[i + 1] = values[i];
    check->site = arena_copy(b->arena, &(RaiseSite){b->location, exception, name, text}, sizeof(RaiseSite));
}
