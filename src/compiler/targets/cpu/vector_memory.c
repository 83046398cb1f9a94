#include "compiler/targets/cpu/vector_memory.h"

#include "compiler/targets/cpu/interleaved_stores.h"
#include "compiler/targets/cpu/vector_builder.h"
#include "compiler/targets/cpu/vector_values.h"

#include <stdlib.h>

enum { CACHE_LINE_SIZE = 64, MAX_LINEAR_DEPTH = 8 };

typedef struct GatherAddress { /* The address of lane n is base + indices[n] * scale. The indices are i32. */
    Node *base;                /* NULL if the address does not have that form. */
    Node *indices;
    int64_t scale;
} GatherAddress;

static GatherAddress match_gather_address(Vectoriser *v, const Node *address) {
    Uniformity uniformity = get_current_uniformity(v, address);
    if (uniformity.kind == UNIFORMITY_STRIDED)
        return (GatherAddress){get_scalar_value(v, address),
                               build_strided_vector(v, build_constant(&v->b, SCALAR_I32, 0), uniformity.stride), 1};
    if (address->op != OP_OFFSET || is_temporally_divergent(v->uniformity_info, address, v->source_block))
        return (GatherAddress){0};
    const Node *index = address->args[1], *stride = address->args[2], *i32_index = get_i32_index(address);
    if (is_uniform(get_current_uniformity(v, index)) && is_uniform(get_current_uniformity(v, stride))) {
        GatherAddress inner = match_gather_address(v, address->args[0]);
        if (inner.base)
            inner.base = build_offset(&v->b, inner.base, get_scalar_value(v, index), get_scalar_value(v, stride));
        return inner;
    }
    bool is_scale = node_is_constant(stride) && stride->bits <= 8 && __builtin_popcountll(stride->bits) == 1;
    if (!i32_index || !is_scale || is_temporally_divergent(v->uniformity_info, index, v->source_block) ||
        !is_uniform(get_current_uniformity(v, address->args[0])))
        return (GatherAddress){0};
    return (GatherAddress){get_scalar_value(v, address->args[0]), get_vector_value(v, i32_index),
                           (int64_t)stride->bits};
}

/* Whether elements `stride` bytes apart are contiguous, or so close that a few vector accesses are faster than a
 * gather, as the parts of complex numbers are. */
static bool is_dense_stride(ScalarType type, int64_t stride) {
    int size = get_scalar_size(type), max_spacing = size >= 4 ? 4 : 1;
    return stride % size == 0 && stride >= size && stride <= max_spacing * size;
}

/* Each access_* function stores `value` and returns NULL, or loads if `value` is NULL. */
static Node *access_dense(Vectoriser *v, ScalarType type, Node *address, int64_t stride, Node *value) {
    Builder *b = &v->b;
    int64_t spacing = stride / get_scalar_size(type);
    int vector_size = v->p->target->vector_size;
    bool permutes = vector_size == 64 || (vector_size == 32 && v->is_convergent && !value);
    if (spacing > 1) add_vector_cost(v, permutes ? 2.0 * (double)spacing : v->lane_count * 1.5);
    if (value && spacing > 1)
        build_intrinsic_with_template(b, INTRINSIC_VECTOR_STORE, "kl_vector_store_strided_$T($*)", SCALAR_VOID,
                                      NODES(value, address, build_int(b, spacing), v->mask));
    else if (value)
        build_intrinsic_with_template(b, INTRINSIC_VECTOR_STORE, "kl_vector_store_$T($*)", SCALAR_VOID,
                                      NODES(value, address, v->mask));
    else if (spacing > 1)
        return mark_as_vector(build_intrinsic_with_template(b, INTRINSIC_VECTOR_LOAD, "kl_vector_load_strided_$R($*)",
                                                            type, NODES(address, build_int(b, spacing), v->mask)));
    return value ? NULL : build_vector_load(v, type, address, v->mask);
}

typedef struct LinearValue { /* Lane n has first + n * stride, wrapping. The stride of an address is an i64. */
    Node *first;             /* NULL if the value does not have that form. */
    Node *stride;
} LinearValue;

static LinearValue match_linear_value(Vectoriser *v, const Node *node, int depth);

/* `factor` must be uniform, or there is no match. */
static LinearValue match_linear_product(Vectoriser *v, const Node *node, const Node *factor, int depth) {
    LinearValue x =
        is_uniform(get_current_uniformity(v, factor)) ? match_linear_value(v, node, depth) : (LinearValue){0};
    if (!x.first) return x;
    Node *scale = get_scalar_value(v, factor);
    return (LinearValue){build_binary(&v->b, OP_MUL, x.first, scale), build_binary(&v->b, OP_MUL, x.stride, scale)};
}

/* Valid indices differ by less than 2^31, so the signed stride of an i32 index is exact even if a part of it wraps. */
static LinearValue match_linear_offset(Vectoriser *v, const Node *offset, int depth) {
    Builder *b = &v->b;
    const Node *i32_index = get_i32_index(offset);
    if (!is_uniform(get_current_uniformity(v, offset->args[2])) ||
        is_temporally_divergent(v->uniformity_info, offset->args[1], v->source_block))
        return (LinearValue){0};
    LinearValue base = match_linear_value(v, offset->args[0], depth);
    LinearValue index = match_linear_value(v, i32_index ? i32_index : offset->args[1], depth);
    if (!base.first || !index.first) return (LinearValue){0};
    Node *scale = get_scalar_value(v, offset->args[2]);
    Node *stride = build_binary(b, OP_MUL, build_convert(b, SCALAR_I64, index.stride), scale);
    return (LinearValue){build_offset(b, base.first, build_convert(b, SCALAR_I64, index.first), scale),
                         build_binary(b, OP_ADD, base.stride, stride)};
}

/* Matches a stride that is known only at run time, as where each lane has its own row. Every lane must be active. */
static LinearValue match_linear_value(Vectoriser *v, const Node *node, int depth) {
    Builder *b = &v->b;
    Uniformity uniformity = get_current_uniformity(v, node);
    if (uniformity.kind == UNIFORMITY_STRIDED)
        return (LinearValue){
            get_scalar_value(v, node),
            build_constant(b, node->type == SCALAR_PTR ? SCALAR_I64 : node->type, (uint64_t)uniformity.stride)};
    if (!depth || is_temporally_divergent(v->uniformity_info, node, v->source_block)) return (LinearValue){0};
    if (node->op == OP_OFFSET) return match_linear_offset(v, node, depth - 1);
    if (node->op == OP_MUL) {
        bool is_first_uniform = is_uniform(get_current_uniformity(v, node->args[0]));
        return match_linear_product(v, node->args[is_first_uniform], node->args[!is_first_uniform], depth - 1);
    }
    if (node->op != OP_ADD && node->op != OP_SUB) return (LinearValue){0};
    LinearValue x = match_linear_value(v, node->args[0], depth - 1),
                y = match_linear_value(v, node->args[1], depth - 1);
    if (!x.first || !y.first) return (LinearValue){0};
    return (LinearValue){build_binary(b, node->op, x.first, y.first), build_binary(b, node->op, x.stride, y.stride)};
}

static Node *access_linear(Vectoriser *v, ScalarType type, LinearValue linear, Node *value) {
    add_vector_cost(v, v->lane_count * (value ? 2 : 1) + 1);
    if (!value)
        return mark_as_vector(build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_LOAD,
                                                            "kl_vector_gather_linear_$R($*)", type,
                                                            NODES(linear.first, linear.stride, v->mask)));
    build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_STORE, "kl_vector_scatter_linear_$T($*)", SCALAR_VOID,
                                  NODES(value, linear.first, linear.stride, v->mask));
    return NULL;
}

static Node *access_scattered(Vectoriser *v, ScalarType type, const Node *address, GatherAddress gather, Node *value) {
    Builder *b = &v->b;
    bool has_gather_instruction = v->p->target->vector_size == 64 && gather.base && !value;
    LinearValue linear = v->is_convergent && !has_gather_instruction ? match_linear_value(v, address, MAX_LINEAR_DEPTH)
                                                                     : (LinearValue){0};
    if (linear.first) return access_linear(v, type, linear, value);
    add_vector_cost(v, v->lane_count * 1.5 + 4);
    if (gather.base && value) {
        build_intrinsic_with_template(b, INTRINSIC_VECTOR_STORE, "kl_vector_scatter_$T($*)", SCALAR_VOID,
                                      NODES(value, gather.base, gather.indices, build_int(b, gather.scale), v->mask));
    } else if (value) {
        build_intrinsic_with_template(b, INTRINSIC_VECTOR_STORE, "kl_vector_scatter_pointers_$T($*)", SCALAR_VOID,
                                      NODES(value, get_vector_value(v, address), v->mask));
    } else if (gather.base) {
        return mark_as_vector(
            build_intrinsic_with_template(b, INTRINSIC_VECTOR_LOAD, "kl_vector_gather_$R($*)", type,
                                          NODES(gather.base, gather.indices, build_int(b, gather.scale), v->mask)));
    } else {
        return mark_as_vector(build_intrinsic_with_template(b, INTRINSIC_VECTOR_LOAD,
                                                            "kl_vector_gather_pointers_$R($*)", type,
                                                            NODES(get_vector_value(v, address), v->mask)));
    }
    return NULL;
}

/* Tests at run time whether the lanes' addresses are `stride` apart, and falls back on a gather or a scatter. `stride`
 * may be 0 for a load. */
static Node *access_likely_dense(Vectoriser *v, ScalarType type, const Node *address, int64_t stride, Node *value) {
    Builder *b = &v->b;
    GatherAddress gather = match_gather_address(v, address);
    if (gather.base && stride % gather.scale) gather.base = NULL;
    Node *vector = gather.base ? gather.indices : get_vector_value(v, address);
    Node *steps =
        build_strided_vector(v, build_constant(b, vector->type, 0), gather.base ? stride / gather.scale : stride);
    Node *starts = build_vector_binary(v, "$0 - $1", vector, steps),
         *start = build_extract_lane(v, starts, build_first_lane_index(v, v->mask));
    IfBlocks if_blocks =
        build_if(b, build_all_active(v, build_vector_compare(v, OP_EQ, starts, build_splat(b, start))));
    if (gather.base)
        start = build_offset(b, gather.base, build_convert(b, SCALAR_I64, start), build_int(b, gather.scale));
    Node *dense = stride ? access_dense(v, type, start, stride, value) : build_splat(b, build_load(b, type, start));
    build_else(b, &if_blocks);
    double cost = v->cost;
    Node *scattered = access_scattered(v, type, address, gather, value);
    v->cost = cost + 8 * v->frequency;
    build_end_if(b, &if_blocks);
    return value ? NULL : mark_as_vector(build_if_result(b, dense, scattered));
}

/* Each lane has its own elements in an interleaved local array, so inactive lanes can load theirs and store them back.
 * That avoids a masked store, which would stall the next load. */
static Node *access_interleaved_local(Vectoriser *v, ScalarType type, Node *address, Node *value) {
    Node *old = build_vector_load(v, type, address, build_full_mask(v));
    if (!value) return old;
    value = build_vector_select(v, v->mask, value, old);
    build_intrinsic_with_template(&v->b, INTRINSIC_VECTOR_STORE, "kl_vector_store_$T($*)", SCALAR_VOID,
                                  NODES(value, address, build_full_mask(v)));
    return NULL;
}

Node *vectorise_access(Vectoriser *v, const Node *node) {
    if (node->op == OP_STORE && vectorise_interleaved_store(v, node)) return NULL;
    const Node *address = node->args[0];
    ScalarType value_type = get_accessed_type(node), type = get_storage_type(value_type);
    Node *value = node->op == OP_STORE ? get_vector_value(v, node->args[1]) : NULL;
    if (value && value_type == SCALAR_BOOL)
        value = build_vector_select(v, value, build_constant_splat(v, type, 1), build_constant_splat(v, type, 0));
    Uniformity uniformity = get_current_uniformity(v, address);
    bool is_dense = is_dense_stride(type, uniformity.stride);
    Node *loaded;
    const Node *base = get_base_address(node->args[0]);
    if (uniformity.kind == UNIFORMITY_STRIDED && base->op == OP_LOCAL && uniformity.stride == base->data->lane_stride &&
        is_dense)
        loaded = access_interleaved_local(v, type, get_scalar_value(v, address), value);
    else if (uniformity.kind == UNIFORMITY_STRIDED && is_dense)
        loaded = access_dense(v, type, get_scalar_value(v, address), uniformity.stride, value);
    else if (uniformity.kind == UNIFORMITY_LIKELY_STRIDED && (is_dense || (!uniformity.stride && !value)))
        loaded = access_likely_dense(v, type, address, uniformity.stride, value);
    else {
        loaded = access_scattered(v, type, address, match_gather_address(v, address), value);
        v->has_scattered_access |= uniformity.kind == UNIFORMITY_VARYING || llabs(uniformity.stride) >= CACHE_LINE_SIZE;
    }
    return loaded ? convert_from_storage(v, value_type, loaded) : NULL;
}
