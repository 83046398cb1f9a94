#include "compiler/targets/cpu/vector_builder.h"

Node *mark_as_vector(Node *node) {
    node->flags |= NODE_VECTOR;
    return node;
}

Node *build_vector_operation(Vectoriser *v, const char *c_template, ScalarType type, int count, Node *const *args) {
    return mark_as_vector(
        build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_OPERATION, c_template, type, count, args));
}

Node *build_vector_binary(Vectoriser *v, const char *c_template, Node *x, Node *y) {
    return build_vector_operation(v, c_template, x->type, NODES(x, y));
}

Node *build_full_mask(Vectoriser *v) { return build_constant(&v->b, SCALAR_U32, (1U << v->lane_count) - 1); }
Node *build_is_mask_empty(Vectoriser *v, Node *mask) {
    return build_binary(&v->b, OP_EQ, mask, build_constant(&v->b, SCALAR_U32, 0));
}

Node *build_all_active(Vectoriser *v, Node *condition) {
    return build_binary(&v->b, OP_EQ, build_binary(&v->b, OP_AND, v->mask, condition), v->mask);
}

Node *build_first_lane_index(Vectoriser *v, Node *mask) {
    return build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_OPERATION, "__builtin_ctz($0)", SCALAR_I32,
                                         NODES(mask));
}

Node *build_splat(Builder *b, Node *x) {
    return mark_as_vector(
        build_intrinsic_with_template(b, INTRINSIC_VECTOR_OPERATION, "kl_vector_splat_$R($0)", x->type, NODES(x)));
}

Node *build_constant_splat(Vectoriser *v, ScalarType type, int64_t bits) {
    return build_splat(&v->b, build_constant(&v->b, type, (uint64_t)bits));
}

Node *build_zero_vector(Builder *b, ScalarType type) {
    return type == SCALAR_BOOL ? build_constant(b, SCALAR_U32, 0) : build_splat(b, build_constant(b, type, 0));
}

Node *build_strided_vector(Vectoriser *v, Node *first, int64_t stride) {
    if (first->type == SCALAR_BOOL)
        return build_select(&v->b, first, build_full_mask(v), build_zero_vector(&v->b, SCALAR_BOOL));
    Node *splat = build_splat(&v->b, first);
    if (!stride) return splat;
    return build_vector_binary(
        v, "$0 + $1", splat,
        build_vector_operation(v, "kl_vector_iota_$R($0)", first->type, NODES(build_int(&v->b, stride))));
}

Node *build_vector_select(Vectoriser *v, Node *mask, Node *if_set, Node *if_clear) {
    add_vector_cost(v, 1);
    if (if_set->flags & NODE_VECTOR)
        return mark_as_vector(
            build_intrinsic(&v->b, INTRINSIC_VECTOR_SELECT, if_set->type, NODES(mask, if_set, if_clear)));
    Node *differences = build_binary(&v->b, OP_AND, mask, build_binary(&v->b, OP_XOR, if_set, if_clear));
    return build_binary(&v->b, OP_XOR, if_clear, differences);
}

Node *build_vector_compare(Vectoriser *v, Op op, Node *x, Node *y) {
    static const char *const c_templates[] = {"kl_vector_eq_$T($*)", "kl_vector_ne_$T($*)", "kl_vector_lt_$T($*)",
                                              "kl_vector_le_$T($*)"};
    return build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_OPERATION, c_templates[op - OP_EQ], SCALAR_U32,
                                         NODES(x, y));
}

Node *build_vector_bitcast(Vectoriser *v, ScalarType type, Node *x) {
    return x->type == type ? x : build_vector_operation(v, "(kl_vector_$R)$0", type, NODES(x));
}

Node *build_unsigned_vector(Vectoriser *v, Node *x) {
    return build_vector_bitcast(v, get_integer_scalar(get_scalar_size(x->type), false), x);
}

/* gcc scalarises a conversion that more than doubles or halves the width, so integers are converted in steps. */
Node *build_vector_convert(Vectoriser *v, ScalarType type, Node *x) {
    if (x->type == type) return x;
    int from_size = get_scalar_size(x->type), to_size = get_scalar_size(type);
    if (scalar_is_float(type) && scalar_is_integer(x->type) && from_size < 4)
        return build_vector_convert(v, type, build_vector_convert(v, SCALAR_I32, x));
    bool is_direct =
        scalar_is_integer(type) ? scalar_is_integer(x->type) : x->type == SCALAR_F32 || x->type == SCALAR_I32;
    if (is_direct && to_size > from_size && to_size * v->lane_count <= v->p->target->vector_size)
        return build_vector_operation(v, "(kl_vector_$R)KL_WIDEN(kl_typed_vector_$R, (kl_typed_vector_$T)$0)", type,
                                      NODES(x));
    bool needs_steps = to_size > 2 * from_size || from_size > 2 * to_size;
    if (needs_steps && scalar_is_integer(x->type))
        return build_vector_convert(
            v, type,
            build_vector_convert(
                v, get_integer_scalar(to_size > from_size ? 2 * from_size : from_size / 2, scalar_is_signed(x->type)),
                x));
    return build_vector_operation(v, "(kl_vector_$R)KL_CONVERT((kl_typed_vector_$T)$0, kl_typed_vector_$R)", type,
                                  NODES(x));
}

Node *build_extract_lane(Vectoriser *v, Node *vector, Node *lane) {
    Builder *b = &v->b;
    if (vector->flags & NODE_VECTOR)
        return build_intrinsic_with_template(b, INTRINSIC_VECTOR_OPERATION, "$0[$1]", vector->type,
                                             NODES(vector, lane));
    Node *shifted = build_binary(b, OP_SHR, vector, build_convert(b, SCALAR_U32, lane));
    return build_convert(b, SCALAR_BOOL, build_binary(b, OP_AND, shifted, build_constant(b, SCALAR_U32, 1)));
}

Node *build_entry_mask(Vectoriser *v) {
    Builder *b = &v->b;
    if (v->uniformity_info->is_speculable) return build_full_mask(v);
    Node *remaining_count = build_binary(b, OP_SUB, get_special_register(b, SPECIAL_LOOP_END),
                                         get_special_register(b, SPECIAL_THREAD_INDEX + v->uniformity_info->axis));
    return build_intrinsic_with_template(b, INTRINSIC_VECTOR_OPERATION, "kl_low_lane_mask($0)", SCALAR_U32,
                                         NODES(remaining_count));
}

Node *build_vector_load(Vectoriser *v, ScalarType type, Node *address, Node *mask) {
    return mark_as_vector(build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_LOAD, "kl_vector_load_$R($*)", type,
                                                        NODES(address, mask)));
}

Node *convert_from_storage(Vectoriser *v, ScalarType type, Node *x) {
    return type == SCALAR_BOOL ? build_vector_compare(v, OP_NE, x, build_constant_splat(v, x->type, 0)) : x;
}
