#include "compiler/transforms/autodiff/base_addresses.h"

#include "compiler/transforms/gvn.h"

typedef enum AddressPart { PART_BASE_INDEX, PART_OFFSET } AddressPart;

typedef struct BaseResolver {
    Differentiator *d;
    NodeList bases; /* A PART_BASE_INDEX indexes this. */
    Map parts;      /* By address and AddressPart. */
} BaseResolver;

Node *rebase_address(Builder *b, Node *address, Node *base) {
    if (address->op != OP_OFFSET) return base;
    return build_node(b, OP_OFFSET, SCALAR_PTR,
                      NODES(rebase_address(b, address->args[0], base), address->args[1], address->args[2]));
}

static bool is_merge(const Node *address) { return address->op == OP_PHI || address->op == OP_SELECT; }

/* A null address is that of a variable that is unassigned or None, which is not accessed. */
static NodeList list_bases(Arena *arena, Node *address) {
    NodeList worklist = {0}, bases = {0};
    Map visited = {0};
    PUSH(arena, worklist, address);
    EACH (item, worklist) {
        Node *base = get_base_address(item);
        if (node_is_constant(base) || map_get(&visited, &base, sizeof(Node *))) continue;
        map_put(arena, &visited, &base, sizeof(Node *), base);
        if (!is_merge(base)) PUSH(arena, bases, base);
        for (int i = base->op == OP_SELECT; is_merge(base) && i < base->arg_count; i++)
            PUSH(arena, worklist, base->args[i]);
    }
    return bases;
}

static int get_base_index(BaseResolver *resolver, Node *base) {
    EACH (known, resolver->bases)
        if (known == base) return known_index;
    PUSH(resolver->d->arena, resolver->bases, base);
    return resolver->bases.count - 1;
}

static Node *get_address_part(BaseResolver *resolver, Node *address, AddressPart part) {
    Differentiator *d = resolver->d;
    if (part == PART_BASE_INDEX) address = get_base_address(address);
    if (!is_merge(address) && address->op != OP_OFFSET)
        return module_intern(d->p->module, OP_CONSTANT, SCALAR_I64,
                             part == PART_OFFSET ? 0 : (uint64_t)get_base_index(resolver, address));
    uintptr_t key[] = {(uintptr_t)address, part};
    Node *value = map_get(&resolver->parts, key, sizeof key);
    if (value) return value;
    /* The node is recorded before its operands are, because a loop's phi depends on itself. */
    Builder b = create_builder_before(d->p, d->function, address);
    if (address->op == OP_OFFSET) {
        Node *product = build_node(&b, OP_MUL, SCALAR_I64, 2, address->args + 1);
        value = build_node(&b, OP_ADD, SCALAR_I64, NODES(NULL, product));
    } else {
        value = build_node(&b, address->op, SCALAR_I64, address->arg_count, address->args);
    }
    map_put(d->arena, &resolver->parts, key, sizeof key, value);
    for (int i = 0; i < address->arg_count; i++)
        if (address->args[i]->type == SCALAR_PTR) value->args[i] = get_address_part(resolver, address->args[i], part);
    return value;
}

/* `bases` has the `count` bases that remain possible. */
static Node *build_access_per_base(BaseResolver *resolver, Builder *b, const Node *access, int count,
                                   Node *const *bases) {
    Node *merge = get_base_address(access->args[0]);
    if (count == 1) {
        Node *copy = node_copy(b->arena, access), *offset = get_address_part(resolver, merge, PART_OFFSET);
        copy->args[0] = rebase_address(b, access->args[0], build_offset(b, bases[0], offset, build_int(b, 1)));
        node_insert(b->block, NULL, copy);
        return copy;
    }
    Node *base_index = get_address_part(resolver, merge, PART_BASE_INDEX);
    IfBlocks blocks = build_if(b, build_binary(b, OP_EQ, base_index, build_int(b, get_base_index(resolver, bases[0]))));
    Node *first = build_access_per_base(resolver, b, access, 1, bases);
    build_else(b, &blocks);
    Node *other = build_access_per_base(resolver, b, access, count - 1, bases + 1);
    build_end_if(b, &blocks);
    return access->type == SCALAR_VOID ? first : build_if_result(b, first, other);
}

void resolve_base_addresses(Differentiator *d) {
    NodeList accesses = {0};
    EACH (block, d->function->blocks)
        EACH_NODE (node, block)
            if (is_access(node) && is_merge(get_base_address(node->args[0]))) PUSH(d->arena, accesses, node);
    BaseResolver resolver = {d};
    EACH (access, accesses) {
        NodeList bases = list_bases(d->arena, access->args[0]);
        if (!bases.count) continue;
        Builder b = create_builder_before(d->p, d->function, access);
        Block *tail = split_block_before(&b, access);
        node_replace(access, build_access_per_base(&resolver, &b, access, bases.count, bases.items));
        build_jump(&b, tail);
    }
    if (accesses.count) simplify_function(d->p, d->function);
}
