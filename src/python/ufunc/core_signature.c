#include "python/ufunc/core_signature.h"

#include <ctype.h>

typedef struct CoreSignatureParser {
    CoreSignature *signature;
    const char *next;
    const char *expected; /* Set on failure. */
} CoreSignatureParser;

static bool accept_token(CoreSignatureParser *parser, const char *token) {
    while (isspace((unsigned char)*parser->next)) parser->next++;
    if (strncmp(parser->next, token, strlen(token))) return false;
    parser->next += strlen(token);
    return true;
}

static bool check_expected(CoreSignatureParser *parser, bool condition, const char *expected) {
    if (!condition) parser->expected = expected;
    return condition;
}

static bool is_name_character(unsigned char c) { return isalnum(c) || c == '_' || c >= 0x80; }

static bool parse_dimension(CoreSignatureParser *parser, unsigned char *out_index) {
    CoreSignature *signature = parser->signature;
    accept_token(parser, "");
    const char *start = parser->next;
    int length = 0;
    while (is_name_character((unsigned char)start[length])) length++;
    if (!check_expected(parser, length, "the name of a dimension")) return false;
    bool is_number = isdigit((unsigned char)*start);
    if (is_number &&
        !check_expected(parser, (int)strspn(start, "0123456789") == length && length < 18, "a name or a number"))
        return false;

    int index = 0;
    for (const CoreDimension *dimension = signature->dimensions; index < signature->dimension_count;
         index++, dimension++)
        if (dimension->length == length && !memcmp(signature->text + dimension->offset, start, (size_t)length)) break;
    if (!check_expected(parser, index < MAX_CORE_DIMENSIONS, "at most 64 names")) return false;
    if (index == signature->dimension_count)
        signature->dimensions[signature->dimension_count++] =
            (CoreDimension){(int)(start - signature->text), length, is_number ? strtoll(start, NULL, 10) : -1};
    parser->next += length;
    *out_index = (unsigned char)index;
    return true;
}

static bool parse_argument(CoreSignatureParser *parser) {
    CoreSignature *signature = parser->signature;
    if (!check_expected(parser, signature->argument_count < MAX_ARGUMENTS, "at most 32 arguments")) return false;
    if (!check_expected(parser, accept_token(parser, "("), "'('")) return false;
    int argument = signature->argument_count++, *ndim = &signature->ndim[argument];
    if (accept_token(parser, ")")) return true;
    do {
        if (!check_expected(parser, *ndim < KL_MAX_DIMS - 1, "at most 31 dimensions")) return false;
        if (!parse_dimension(parser, &signature->dimension_indices[argument][(*ndim)++])) return false;
    } while (accept_token(parser, ","));
    return check_expected(parser, accept_token(parser, ")"), "',' or ')'");
}

static bool parse_arguments(CoreSignatureParser *parser) {
    do {
        if (!parse_argument(parser)) return false;
    } while (accept_token(parser, ","));
    return true;
}

static bool is_at_end(CoreSignatureParser *parser) { return accept_token(parser, "") && !*parser->next; }

static bool parse_core_signature(CoreSignatureParser *parser) {
    if (!parse_arguments(parser)) return false;
    parser->signature->input_count = parser->signature->argument_count;
    if (accept_token(parser, "->") && !is_at_end(parser) && !parse_arguments(parser)) return false;
    return check_expected(parser, is_at_end(parser), "',', '->' or the end");
}

CoreSignature *core_signature_parse(const char *text) {
    enum { MAX_LENGTH = 1 << 16 };
    size_t length = strlen(text);
    if (length > MAX_LENGTH) {
        PyErr_Format(PyExc_ValueError, "a gufunc signature may have at most %d characters", MAX_LENGTH);
        return NULL;
    }
    CoreSignature *signature = PyMem_Calloc(1, sizeof *signature + length + 1);
    if (!signature) return (CoreSignature *)PyErr_NoMemory();
    CoreSignatureParser parser = {signature, memcpy(signature->text, text, length)};
    if (parse_core_signature(&parser)) return signature;
    PyErr_Format(PyExc_ValueError, "bad gufunc signature '%s': expected %s at %s%s%s. One looks like '(m,n),(n)->(m)'.",
                 text, parser.expected, *parser.next ? "'" : "the end", parser.next, *parser.next ? "'" : "");
    PyMem_Free(signature);
    return NULL;
}
