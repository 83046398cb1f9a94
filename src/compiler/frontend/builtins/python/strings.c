/* A width is known at compile time, so most operations are unrolled over it. Those on constants then fold. */
#include "compiler/frontend/builtins/python/strings.h"

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/bounds.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/memory.h"

#include <string.h>

typedef LIST(Node *) CharacterList; /* Each a u32. */

/* ---- Characters ---- */

static int get_width(const Type *chars) { return (int)(chars->size / chars->element->size); }

static Node *get_character_address(Builder *b, Value chars, Node *index) {
    return build_offset(b, chars.components[0], index, build_int(b, (int64_t)chars.type->element->size));
}

static uint32_t decode_utf8(const char **text) {
    uint32_t code = (unsigned char)*(*text)++;
    if (code < 0xc0) return code;
    code &= code >= 0xf0 ? 0x07 : code >= 0xe0 ? 0x0f : 0x1f;
    while ((**text & 0xc0) == 0x80) code = code << 6 | (*(*text)++ & 0x3fU);
    return code;
}

/* A constant string becomes unpadded chars: its UTF-8 if `is_encoded`, and otherwise its code points. */
static Value convert_to_chars(Builder *b, Value string, bool is_encoded) {
    if (string.type != type_string) return string;
    const char *text = require_string(b, string, "this string");
    if (is_encoded)
        return value_new(b, get_unpadded_chars_type(b->arena, type_uint8, (int)strlen(text)), 1, string.components);
    LIST(uint32_t) codes = {0};
    while (*text) PUSH(b->arena, codes, decode_utf8(&text));
    return value_new(b, get_unpadded_chars_type(b->arena, type_uint32, codes.count),
                     NODES(intern_constant_data(b, codes.items, (size_t)codes.count * sizeof(uint32_t))));
}

int get_string_width(Builder *b, Value string) { return get_width(convert_to_chars(b, string, false).type); }

Node *load_character(Builder *b, Value string, Node *index) {
    Value chars = convert_to_chars(b, string, false);
    const Node *address = chars.components[0];
    size_t size = chars.type->element->size;
    if (address->op == OP_DATA && node_is_constant(index) && index->bits < address->data->size / size) {
        uint32_t code = 0;
        memcpy(&code, (const char *)address->data->bytes + index->bits * size, size);
        return build_constant(b, SCALAR_U32, code);
    }
    Value character =
        load_value(b, chars.type->element, get_character_address(b, chars, index), chars.type->is_unaligned);
    return convert_to_scalar(b, character, type_uint32);
}

static CharacterList load_characters(Builder *b, Value string) {
    Value chars = convert_to_chars(b, string, false);
    CharacterList characters = {0};
    for (int i = 0; i < get_width(chars.type); i++)
        PUSH(b->arena, characters, load_character(b, chars, build_int(b, i)));
    return characters;
}

static Node *get_character(Builder *b, CharacterList characters, int index) {
    return index < characters.count ? characters.items[index] : build_constant(b, SCALAR_U32, 0);
}

static bool is_padded(const Type *type) { return type->kind == TYPE_CHARS && !type->tag; }

Node *get_string_length(Builder *b, Value string) {
    if (!is_padded(string.type)) return build_int(b, get_string_width(b, string));
    CharacterList characters = load_characters(b, string);
    Node *length = build_int(b, 0);
    EACH (character, characters)
        length = build_select(b, build_convert(b, SCALAR_BOOL, character), build_int(b, character_index + 1), length);
    return length;
}

static Value make_character_string(Builder *b, Node *code) {
    if (node_is_constant(code) && code->bits && code->bits < 0x80) return make_string(b, (char[]){(char)code->bits, 0});
    Node *address = build_local(b, sizeof(uint32_t), sizeof(uint32_t));
    build_store(b, address, code);
    return value_new(b, get_unpadded_chars_type(b->arena, type_uint32, 1), 1, &address);
}

Value get_string_item(Builder *b, Value string, Node *index) {
    Node *code = get_string_width(b, string) ? load_character(b, string, index) : build_constant(b, SCALAR_U32, 0);
    if (type_is_bytes(string.type)) return value_from_node(b, build_convert(b, SCALAR_I64, code));
    return make_character_string(b, code);
}

/* ---- Builtins ---- */

static Value lower_assign(Builder *b, const BuiltinCall *call) {
    Value target = call->args[0];
    if (target.type->kind != TYPE_CHARS) return NO_VALUE;
    if (call->args[1].type->kind == TYPE_OPTIONAL) return NO_VALUE;
    if (!type_is_string(call->args[1].type))
        throw_type_error(b, "cannot assign %s to %s", describe_value(b, call->args[1]), target.type->name);
    CharacterList characters = load_characters(b, convert_to_chars(b, call->args[1], type_is_bytes(target.type)));
    for (int i = 0; i < get_width(target.type); i++)
        store_value(b, target.type->element, get_character_address(b, target, build_int(b, i)),
                    target.type->is_unaligned, value_from_node(b, get_character(b, characters, i)));
    return NONE_VALUE;
}

/* Returns false unless both arguments are strings. */
static bool check_string_operands(Builder *b, const BuiltinCall *call) {
    const Type *x = call->args[0].type, *y = call->args[1].type;
    if (!type_is_string(x) || !type_is_string(y)) return false;
    if (type_is_bytes(x) != type_is_bytes(y))
        throw_type_error(b,
                         "bytes cannot be compared with a str: they are never equal\nWrite the constant as b\"...\".");
    return true;
}

/* `op` is OP_EQ or OP_LT. Padding sorts before every character, so only trailing zero characters need the lengths. */
static Node *compare_strings(Builder *b, Op op, Value x, Value y) {
    /* Constants are interned, so equal strings have the same address. */
    if (op == OP_EQ && x.type == type_string && y.type == type_string) {
        if (get_constant_string(x) && get_constant_string(y)) return build_bool(b, x.components[0] == y.components[0]);
        return build_binary(b, OP_EQ, x.components[0], y.components[0]);
    }
    CharacterList left = load_characters(b, x), right = load_characters(b, y);
    Node *result = x.type->tag || y.type->tag ? build_binary(b, op, get_string_length(b, x), get_string_length(b, y))
                                              : build_bool(b, op == OP_EQ);
    for (int i = (left.count > right.count ? left.count : right.count) - 1; i >= 0; i--) {
        Node *p = get_character(b, left, i), *q = get_character(b, right, i);
        result = build_binary(b, OP_AND, build_binary(b, OP_EQ, p, q), result);
        if (op == OP_LT) result = build_binary(b, OP_OR, build_binary(b, OP_LT, p, q), result);
    }
    return result;
}

enum { ORDERS = 1, SWAPS = 2, NEGATES = 4 }; /* The flags in the `int_data` of a comparison. */

static Value lower_compare(Builder *b, const BuiltinCall *call) {
    if (!check_string_operands(b, call)) return NO_VALUE;
    int flags = call->builtin->int_data;
    bool is_swapped = flags & SWAPS;
    Node *result = compare_strings(b, flags & ORDERS ? OP_LT : OP_EQ, call->args[is_swapped], call->args[!is_swapped]);
    return value_from_node(b, flags & NEGATES ? build_unary(b, OP_NOT, result) : result);
}

static Value lower_len(Builder *b, const BuiltinCall *call) {
    if (!type_is_string(call->args[0].type)) return NO_VALUE;
    Node *length = get_string_length(b, call->args[0]);
    return value_from_node(b, call->builtin->int_data ? build_convert(b, SCALAR_BOOL, length) : length);
}

static Value lower_concatenate(Builder *b, const BuiltinCall *call) {
    if (call->args[0].type != type_string || call->args[1].type != type_string) return NO_VALUE;
    const char *x = require_string(b, call->args[0], "this string");
    return make_string(b, arena_format(b->arena, "%s%s", x, require_string(b, call->args[1], "this string")));
}

/* A loop over the start of the match, in which the comparison with `needle` is unrolled. */
static Node *search_string(Builder *b, Value haystack, Value needle) {
    int width = get_string_width(b, haystack);
    CharacterList characters = load_characters(b, needle);
    Node *length = get_string_length(b, needle), *is_found = build_local(b, 1, 1);
    if (!width) return build_binary(b, OP_EQ, length, build_int(b, 0));
    Node *last_start = build_binary(b, OP_SUB, get_string_length(b, haystack), length);
    build_store(b, is_found, build_bool(b, false));
    LoopNest loops = build_loops(b, NODES(build_binary(b, OP_ADD, last_start, build_int(b, 1))));
    Node *is_match = build_bool(b, true);
    EACH (character, characters) {
        Node *offset = build_int(b, character_index), *index = build_binary(b, OP_ADD, loops.indices[0], offset);
        Node *actual = load_character(b, haystack, build_binary(b, OP_MIN, index, build_int(b, width - 1)));
        Node *is_padding = build_binary(b, OP_LE, length, offset);
        is_match = build_binary(b, OP_AND, is_match,
                                build_binary(b, OP_OR, is_padding, build_binary(b, OP_EQ, actual, character)));
    }
    build_store(b, is_found, build_binary(b, OP_OR, build_load(b, SCALAR_BOOL, is_found), is_match));
    build_end_loops(b, &loops);
    return build_load(b, SCALAR_BOOL, is_found);
}

/* Converts an integer to a u32, and raises ValueError with `message` unless it is in [0, limit). */
static Node *check_character_code(Builder *b, Value integer, int limit, const char *message) {
    Node *code = build_convert(b, SCALAR_U64, integer.components[0]);
    raise_if(b, build_binary(b, OP_LE, build_constant(b, SCALAR_U64, (uint64_t)limit), code), "ValueError", message, 0,
             NULL);
    return build_convert(b, SCALAR_U32, code);
}

static Value lower_contains(Builder *b, const BuiltinCall *call) {
    Value haystack = call->args[0], needle = call->args[1];
    if (type_is_bytes(haystack.type) && type_is_integral(needle.type)) {
        Node *code = check_character_code(b, needle, 256, "byte must be in range(0, 256)");
        return value_from_node(b, search_string(b, haystack, make_character_string(b, code)));
    }
    if (!check_string_operands(b, call)) return NO_VALUE;
    if (haystack.type != type_string || needle.type != type_string)
        return value_from_node(b, search_string(b, haystack, needle));
    const char *text = require_string(b, haystack, "this string");
    return value_from_node(b, build_bool(b, strstr(text, require_string(b, needle, "this string"))));
}

static Value lower_getitem(Builder *b, const BuiltinCall *call) {
    Value string = call->args[0], index = call->args[1];
    if (!type_is_string(string.type) || !type_is_integral(index.type)) return NO_VALUE;
    return get_string_item(b, string, wrap_and_check_index(b, index, get_string_length(b, string)));
}

static Value lower_ord(Builder *b, const BuiltinCall *call) {
    Value string = call->args[0];
    if (!type_is_string(string.type)) return NO_VALUE;
    Node *length = get_string_length(b, string);
    if (node_is_constant(length) && length->bits != 1)
        throw_type_error(b, "ord() expected a character, but string of length %d found", (int)length->bits);
    raise_if(b, build_binary(b, OP_NE, length, build_int(b, 1)), "TypeError",
             "ord() expected a character, but string of length {} found", NODES(length));
    return value_from_node(b, build_convert(b, SCALAR_I64, load_character(b, string, build_int(b, 0))));
}

static Value lower_chr(Builder *b, const BuiltinCall *call) {
    if (!type_is_integral(call->args[0].type)) return NO_VALUE;
    return make_character_string(b,
                                 check_character_code(b, call->args[0], 0x110000, "chr() arg not in range(0x110000)"));
}

const Builtin string_builtins[] = {
    {"$assign", "target, source", lower_assign},
    {"operator.eq", "a, b", lower_compare},
    {"operator.ne", "a, b", lower_compare, NULL, NEGATES},
    {"operator.lt", "a, b", lower_compare, NULL, ORDERS},
    {"operator.gt", "a, b", lower_compare, NULL, ORDERS | SWAPS},
    {"operator.le", "a, b", lower_compare, NULL, ORDERS | SWAPS | NEGATES},
    {"operator.ge", "a, b", lower_compare, NULL, ORDERS | NEGATES},
    {"len", "obj", lower_len, NULL, false},
    {"bool", "x", lower_len, NULL, true},
    {"operator.add", "a, b", lower_concatenate},
    {"operator.contains", "a, b", lower_contains},
    {"operator.getitem", "a, b", lower_getitem},
    {"ord", "c", lower_ord},
    {"chr", "i", lower_chr},
    {0},
};
