#include "compiler/targets/gpu/addresses.h"

#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/narrow.h"

enum { MAX_TERMS = 8, MAX_FACTORS = 6 };

typedef struct AddressTerm { /* One offset: the product of its factors and its scale, in bytes. */
    Node *factors[MAX_FACTORS];
    int count;
    int64_t scale;
} AddressTerm;

typedef struct AddressChain { /* From the last offset to the first. */
    AddressTerm terms[MAX_TERMS];
    int count;
    uint64_t constant; /* The sum of the constant offsets, which have no term. */
    int64_t unit;      /* Divides every scale. */
    Node *base;
} AddressChain;

static int64_t get_common_divisor(int64_t a, int64_t b) { return b ? get_common_divisor(b, a % b) : a < 0 ? -a : a; }

/* Factorises a stride, to find the item size among its factors. Returns false if there are too many. */
static bool add_factors(AddressTerm *term, Node *node) {
    Node *value = node->op == OP_CONVERT && node->args[0]->type == SCALAR_I32 ? node->args[0] : node;
    if (node_is_constant(value)) {
        Int128 scale = term->scale * get_integer_value(value);
        term->scale = (int64_t)scale;
        return interval_contains(get_type_range(SCALAR_I32), scale);
    }
    if (value->op == OP_MUL && value->flags & NODE_WELL_DEFINED)
        return add_factors(term, value->args[0]) && add_factors(term, value->args[1]);
    if (term->count == MAX_FACTORS - 1) return false;
    term->factors[term->count++] = value;
    return true;
}

static bool parse_chain(Node *address, AddressChain *chain) {
    for (*chain = (AddressChain){0}; address->op == OP_OFFSET; address = address->args[0]) {
        Node *index = address->args[1], *stride = address->args[2];
        if (node_is_constant(index) && node_is_constant(stride)) {
            chain->constant += index->bits * stride->bits;
            continue;
        }
        if (chain->count == MAX_TERMS || is_wide_index(index)) return false;
        AddressTerm *term = &chain->terms[chain->count++];
        term->scale = 1;
        if (!add_factors(term, stride)) return false;
        term->factors[term->count++] = index;
        chain->unit = get_common_divisor(chain->unit, term->scale);
    }
    chain->base = address;
    return chain->unit && (chain->count > 1 || chain->terms[0].count > 1);
}

/* Whether `base` spans at most INT32_MAX units. If so, adds that to the assumptions. */
static bool assume_compact_span(PassContext *p, const Node *base, int64_t unit) {
    int64_t limit = unit * INT32_MAX;
    if (base->op != OP_PARAMETER || p->given->max_span_sizes[base->id] > limit) return false;
    if (limit < p->assumptions->max_span_sizes[base->id]) p->assumptions->max_span_sizes[base->id] = limit;
    return true;
}

static Node *build_flat_address(Builder *b, const AddressChain *chain) {
    Node *sum = NULL;
    for (const AddressTerm *term = chain->terms + chain->count; term-- > chain->terms;) {
        /* The stride alone may wrap, but then its axis has one element, and the index is zero. */
        b->flags = 0;
        Node *stride = build_constant(b, SCALAR_I32, (uint64_t)(term->scale / chain->unit));
        for (int i = 0; i < term->count - 1; i++)
            stride = build_binary(b, OP_MUL, build_convert(b, SCALAR_I32, term->factors[i]), stride);
        Node *index = build_convert(b, SCALAR_I32, term->factors[term->count - 1]);
        b->flags = NODE_WELL_DEFINED;
        Node *product = build_binary(b, OP_MUL, index, stride);
        sum = sum ? build_binary(b, OP_ADD, sum, product) : product;
    }
    b->flags = 0;
    Node *address = build_offset(b, chain->base, build_convert(b, SCALAR_I64, sum), build_int(b, chain->unit));
    return build_offset(b, address, build_int(b, (int64_t)chain->constant), build_int(b, 1));
}

/* Copies each extension next to its use. NVRTC emits a full 64-bit product for one that is in another block. */
static void extend_at_uses(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 1; node->op == OP_OFFSET && i < 3; i++) {
                Node *wide = node->args[i];
                if (wide->op != OP_CONVERT || !scalar_is_integer(wide->args[0]->type)) continue;
                node_insert(block, node, node->args[i] = node_copy(p->arena, wide));
                node->args[i]->location = node->location;
            }
    clean_up_function(p, function);
}

void flatten_addresses(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    EACH (block, entry->blocks)
        EACH_NODE (node, block) {
            AddressChain chain;
            if (!is_access(node) || !parse_chain(node->args[0], &chain) ||
                !assume_compact_span(p, chain.base, chain.unit))
                continue;
            Builder b = create_builder_before(p, entry, node);
            node->args[0] = build_flat_address(&b, &chain);
        }
    simplify_function(p, entry);
    extend_at_uses(p, entry);
}
