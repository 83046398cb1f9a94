#include "compiler/tiles/tensor_maps.h"

#include "compiler/tiles/array_access.h"
#include "compiler/tiles/launch_assumptions.h"

/* Every stride but the first is at least VECTOR_SIZE, so an index within such a span is below MAX_TENSOR_EXTENT. */
static const int64_t MAX_SPAN_SIZE = (int64_t)MAX_TENSOR_EXTENT * VECTOR_SIZE;

/* Multiplies `term` by `node`, and returns whether that is a product of constants and positive parameters. */
static bool multiply_term(const TileLowering *l, RelationTerm *term, const Node *node) {
    if (node_is_constant(node)) {
        int64_t factor = (int64_t)node->bits;
        return factor > 0 && factor <= MAX_TENSOR_EXTENT && (term->coefficient *= factor) <= MAX_TENSOR_EXTENT;
    }
    if (node->op == OP_MUL)
        return node->type == SCALAR_I64 && multiply_term(l, term, node->args[0]) &&
               multiply_term(l, term, node->args[1]);
    if (node->op == OP_CONVERT)
        return node->type == SCALAR_I64 && node->args[0]->type == SCALAR_I32 && multiply_term(l, term, node->args[0]);
    if (node->op != OP_PARAMETER || term->degree == COUNT_OF(term->operands)) return false;
    term->operands[term->degree++] = node->index;
    return may_assume_range(l->p, node, 1, MAX_TENSOR_EXTENT);
}

/* A NULL `extent` is for an index that is known to be in bounds. */
static bool add_axis(TileLowering *l, TensorMapSpec *map, Node **coordinates, Node *index, const Node *extent,
                     const Node *stride) {
    if (map->rank == MAX_TENSOR_RANK) return false;
    int axis = map->rank++;
    coordinates[axis] = index;
    map->extents[axis] = (RelationTerm){extent ? 1 : MAX_TENSOR_EXTENT};
    map->strides[axis] = (RelationTerm){1};
    if (extent && !multiply_term(l, &map->extents[axis], extent)) return false;
    if (map->extents[axis].degree > (map->extents[axis].coefficient == 1)) return false; /* It could be too large. */
    return multiply_term(l, &map->strides[axis], stride) &&
           (!axis || find_alignment(l->p, stride, VECTOR_SIZE) == VECTOR_SIZE);
}

bool try_describe_tensor(TileLowering *l, const Node *load, const SharedLayout *layout, TensorMapSpec *out_map,
                         Node **out_coordinates) {
    enum { MAX_BOX_EXTENT = 256 };
    const PaddedShape *shape = &get_tile_info(load)->shape;
    int inner_axis = get_contiguous_axis(load);
    *out_map = (TensorMapSpec){
        .item_size = layout->item_size, .row_size = layout->row_size, .row_count = shape->extents[!inner_axis]};
    if (is_shape_padded(shape) || out_map->row_count > MAX_BOX_EXTENT) return false;
    for (int i = 0; i < count_array_axes(load); i++) {
        Node *const *operands = get_axis_operands(load, load->args, i < 2 ? inner_axis ^ i : 1 - i);
        if (!add_axis(l, out_map, out_coordinates, operands[AXIS_OFFSET], operands[AXIS_EXTENT], operands[AXIS_STRIDE]))
            return false;
    }
    /* A view such as a[i] of an argument adds an axis. */
    const Node *address = load->args[TILE_DATA_OPERAND];
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        if (!add_axis(l, out_map, out_coordinates, address->args[1], NULL, address->args[2])) return false;
        assume_alignment(l->p, address->args[2], VECTOR_SIZE);
    }
    if (address->op != OP_PARAMETER) return false;
    out_map->address_component = address->index;
    return l->p->given->max_span_sizes[address->index] <= MAX_SPAN_SIZE;
}

int add_tensor_map(TileLowering *l, const TensorMapSpec *map) {
    PassContext *p = l->p;
    for (int i = 0; i < 2 * map->rank; i++) {
        const RelationTerm *term = i % 2 ? &map->strides[i / 2] : &map->extents[i / 2];
        for (int factor = 0; factor < term->degree; factor++)
            assume_range(p, l->function->parameters.items[term->operands[factor]], 1, MAX_TENSOR_EXTENT);
    }
    int64_t *max_span_size = &p->assumptions->max_span_sizes[map->address_component];
    if (*max_span_size > MAX_SPAN_SIZE) *max_span_size = MAX_SPAN_SIZE;
    PUSH(p->arena, p->specialisation->tensor_maps, *map);
    return p->specialisation->tensor_maps.count - 1;
}
