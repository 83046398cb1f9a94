#include "compiler/frontend/builtins/python/string_format.h"

#include "compiler/frontend/builtins/python/strings.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/memory.h"

#include <stdio.h>
#include <string.h>

enum { MAX_ENCODED_SIZE = 4 }; /* Of one character: four bytes of UTF-8, or \xff. */

typedef struct TextBuffer {
    Builder *b;
    Node *address;
    Node *length; /* The address of an i64. */
} TextBuffer;

static Node *build_u32(Builder *b, uint32_t value) { return build_constant(b, SCALAR_U32, value); }

/* Appends the non-zero bytes of the u32 `word`, from the least significant. The next byte overwrites a zero one. */
static void append_bytes(const TextBuffer *buffer, Node *word, int byte_count) {
    Builder *b = buffer->b;
    Node *length = build_load(b, SCALAR_I64, buffer->length);
    for (int i = 0; i < byte_count; i++) {
        Node *byte = build_convert(b, SCALAR_U8, build_binary(b, OP_SHR, word, build_u32(b, 8 * (uint32_t)i)));
        build_store(b, build_offset(b, buffer->address, length, build_int(b, 1)), byte);
        length = build_binary(b, OP_ADD, length, build_convert(b, SCALAR_I64, build_convert(b, SCALAR_BOOL, byte)));
    }
    build_store(b, buffer->length, length);
}

/* The UTF-8 of `code`, with its first byte least significant. */
static Node *encode_utf8(Builder *b, Node *code) {
    static const struct { uint32_t min_code, leading_bits; } forms[] = {{0x80, 0xc0}, {0x800, 0xe0}, {0x10000, 0xf0}};
    Node *word = code, *continuation = build_u32(b, 0), *remaining = code;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        Node *byte = build_binary(b, OP_OR, build_binary(b, OP_AND, remaining, build_u32(b, 0x3f)), build_u32(b, 0x80));
        continuation = build_binary(b, OP_SHL, build_binary(b, OP_OR, continuation, byte), build_u32(b, 8));
        remaining = build_binary(b, OP_SHR, remaining, build_u32(b, 6));
        Node *leading = build_binary(b, OP_OR, remaining, build_u32(b, forms[i].leading_bits));
        word = build_select(b, build_binary(b, OP_LT, code, build_u32(b, forms[i].min_code)), word,
                            build_binary(b, OP_OR, continuation, leading));
    }
    return word;
}

/* The text of the byte `code` between two of `quote`, in the format of encode_utf8. */
static Node *escape_byte(Builder *b, Node *code, Node *quote) {
    char table[256][MAX_ENCODED_SIZE] = {{0}};
    for (int byte = 0; byte < COUNT_OF(table); byte++) {
        char text[MAX_ENCODED_SIZE + 1] = {0};
        const char *special = "\t\n\r\\", *match = byte ? strchr(special, byte) : NULL;
        if (match)
            snprintf(text, sizeof text, "\\%c", "tnr\\"[match - special]);
        else
            snprintf(text, sizeof text, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", (unsigned char)byte);
        memcpy(table[byte], text, MAX_ENCODED_SIZE);
    }
    Node *entry = build_offset(b, intern_constant_data(b, table, sizeof table), build_convert(b, SCALAR_I64, code),
                               build_int(b, MAX_ENCODED_SIZE));
    return build_select(b, build_binary(b, OP_EQ, code, quote), build_u32(b, '\\' | '\'' << 8),
                        build_load(b, SCALAR_U32, entry));
}

/* As in Python, it is a double quote only if `bytes` has a single quote and no double one. */
static Node *choose_quote(Builder *b, Value bytes) {
    Node *has_single = convert_to_bool(b, CALL(b, "operator.contains", bytes, value_from_node(b, build_int(b, '\''))));
    Node *has_double = convert_to_bool(b, CALL(b, "operator.contains", bytes, value_from_node(b, build_int(b, '"'))));
    return build_select(b, build_binary(b, OP_AND, has_single, build_unary(b, OP_NOT, has_double)), build_u32(b, '"'),
                        build_u32(b, '\''));
}

Node *format_chars(Builder *b, Value chars) {
    size_t capacity = MAX_ENCODED_SIZE * (size_t)get_string_width(b, chars) + sizeof "b''";
    TextBuffer buffer = {b, build_local(b, capacity, 1)};
    buffer.length = build_local(b, sizeof(int64_t), sizeof(int64_t));
    build_store(b, buffer.length, build_int(b, 0));
    Node *quote = type_is_bytes(chars.type) ? choose_quote(b, chars) : NULL;
    if (quote) {
        append_bytes(&buffer, build_u32(b, 'b'), 1);
        append_bytes(&buffer, quote, 1);
    }
    LoopNest loops = build_loops(b, NODES(get_string_length(b, chars)));
    Node *code = load_character(b, chars, loops.indices[0]);
    append_bytes(&buffer, quote ? escape_byte(b, code, quote) : encode_utf8(b, code), MAX_ENCODED_SIZE);
    build_end_loops(b, &loops);
    if (quote) append_bytes(&buffer, quote, 1);
    append_bytes(&buffer, build_u32(b, 0), 1);
    return buffer.address;
}
