#include "compiler/transforms/autodiff/state.h"

#include "compiler/ir/cfg.h"

#include <string.h>

ValueInfo *get_value_info(const Differentiator *d, Node *node) {
    if (node_is_interned(node)) return NEW(d->arena, ValueInfo);
    if (!node->scratch) node->scratch = NEW(d->arena, ValueInfo);
    return node->scratch;
}

void reject_node(const Differentiator *d, const Node *node, const char *reason, ...) {
    va_list values;
    va_start(values, reason);
    const char *message = arena_vformat(d->arena, reason, values);
    va_end(values);
    const Gradient *gradient = d->gradient;
    const SourceLocation *location = node->location ? node->location : d->function->location;
    const char *source =
        gradient->resolver ? gradient->format_location(d->arena, gradient->resolver, "File", location, true) : "";
    int first_line_length = (int)strcspn(message, "\n");
    arena_throw(d->arena, status_new(KL_UNSUPPORTED, "cuda.grad cannot differentiate %.*s%s%s", first_line_length,
                                     message, source, message + first_line_length));
}

const char *describe_operation(const Differentiator *d, const Node *node) {
    if (node->op == OP_RESULT) node = node->args[0];
    if (node->op == OP_CALL) return arena_format(d->arena, "this call of %s()", node->callee->name);
    if (is_intrinsic(node, INTRINSIC_LIBRARY_FUNCTION)) return "this library function";
    if (node->op == OP_INTRINSIC) return arena_format(d->arena, "the operation `%s`", node->intrinsic->name);
    return "an operation on the bits of a float";
}

void build_rejection(Builder *b, Node *condition, const char *text) {
    build_node(b, OP_CHECK, SCALAR_VOID, NODES(condition))->site =
        create_raise_site(b->arena, b->location, "NotImplementedError",
                          arena_format(b->arena, "cuda.grad cannot differentiate %s", text));
}

Block *split_block_before(Builder *b, Node *node) {
    b->block = node->block;
    b->before = NULL;
    Block *tail = split_block_after(b->arena, b->function, node);
    node_remove(node);
    node_insert(tail, tail->first, node);
    return tail;
}
