#include "compiler/frontend/values/bounds.h"

#include "compiler/frontend/values/context.h"

bool is_bounds_checking_enabled(Builder *b) { return get_options(b)->boundscheck != BOUNDS_CHECK_OFF; }

/* NULL if no check is needed. */
static Node *build_bounds_check(Builder *b, Node *index, Node *extent, const char *text, int count,
                                Node *const *values) {
    if (!is_bounds_checking_enabled(b)) return NULL;
    if (node_is_constant(index) && node_is_constant(extent) && index->bits < extent->bits) return NULL;
    RaiseSite site = {b->location, NULL, "IndexError", text,
                      .optional = get_options(b)->boundscheck != BOUNDS_CHECK_ON};
    Node *check = build_node(b, OP_BOUNDS, SCALAR_VOID, count + 2, NULL);
    check->site = arena_copy(b->arena, &site, sizeof site);
    check->args[0] = index;
    check->args[1] = extent;
    for (int i = 0; i < count; i++) check->args[i + 2] = values[i];
    return check;
}

void add_bounds_check(Builder *b, Node *index, Node *extent, const char *text, int count, Node *const *values) {
    build_bounds_check(b, index, extent, text, count, values);
}

Node *add_deferrable_bounds_check(Builder *b, Node *index, Node *extent, const char *text, int count,
                                  Node *const *values) {
    Node *check = build_bounds_check(b, index, extent, text, count, values);
    if (!check || !check->site->optional) return index;
    check->type = index->type;
    return check;
}

Node *wrap_index(Builder *b, Value index, Node *extent) {
    Node *index_int64 = build_convert(b, SCALAR_I64, index.components[0]);
    return scalar_is_signed(index.type->scalar_type) ? build_binary(b, OP_WRAP, index_int64, extent) : index_int64;
}

const char *get_index_placeholder(Value index) { return index.type == type_uint64 ? "{u}" : "{}"; }

Node *wrap_and_check_index(Builder *b, Value index, Node *extent) {
    Node *wrapped = wrap_index(b, index, extent);
    add_bounds_check(b, wrapped, extent,
                     arena_format(b->arena, "index %s is out of bounds for size {}", get_index_placeholder(index)),
                     NODES(build_convert(b, SCALAR_I64, index.components[0]), extent));
    return wrapped;
}
