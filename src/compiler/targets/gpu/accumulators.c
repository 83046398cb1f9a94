#include "compiler/targets/gpu/accumulators.h"

#include "compiler/analysis/loops.h"
#include "compiler/analysis/thread_values.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/logical_blocks.h"

#include <math.h>

Node *build_identity(Builder *b, Update update) {
    switch (update.id) {
    case INTRINSIC_ATOMIC_AND: return build_constant(b, update.type, UINT64_MAX);
    case INTRINSIC_ATOMIC_MIN: return build_constant(b, update.type, (uint64_t)get_type_range(update.type).high);
    case INTRINSIC_ATOMIC_MAX: return build_constant(b, update.type, (uint64_t)get_type_range(update.type).low);
    case INTRINSIC_ATOMIC_REAL_MIN: return build_real(b, update.type, INFINITY);
    case INTRINSIC_ATOMIC_REAL_MAX: return build_real(b, update.type, -INFINITY);
    case INTRINSIC_ATOMIC_NANMIN:
    case INTRINSIC_ATOMIC_NANMAX: return build_real(b, update.type, NAN);
    default: return scalar_is_float(update.type) ? build_real(b, update.type, -0.0) : build_constant(b, update.type, 0);
    }
}

/* The condition of KL_ATOMIC_UPDATE, for the four float updates that compare. */
static Node *build_replacement_test(Builder *b, IntrinsicId id, Node *old, Node *value) {
    bool is_minimum = id == INTRINSIC_ATOMIC_REAL_MIN || id == INTRINSIC_ATOMIC_NANMIN;
    Node *lower = is_minimum ? value : old, *higher = is_minimum ? old : value;
    if (id == INTRINSIC_ATOMIC_REAL_MIN || id == INTRINSIC_ATOMIC_REAL_MAX)
        return build_binary(b, OP_LT, lower, higher);
    Node *is_number = build_binary(b, OP_EQ, value, value);
    return build_binary(b, OP_AND, is_number, build_unary(b, OP_NOT, build_binary(b, OP_LE, higher, lower)));
}

Node *build_combination(Builder *b, Update update, Node *first, Node *second) {
    switch (update.id) {
    case INTRINSIC_ATOMIC_ADD: return build_binary(b, OP_ADD, first, second);
    case INTRINSIC_ATOMIC_AND: return build_binary(b, OP_AND, first, second);
    case INTRINSIC_ATOMIC_OR: return build_binary(b, OP_OR, first, second);
    case INTRINSIC_ATOMIC_XOR: return build_binary(b, OP_XOR, first, second);
    case INTRINSIC_ATOMIC_MIN: return build_binary(b, OP_MIN, first, second);
    case INTRINSIC_ATOMIC_MAX: return build_binary(b, OP_MAX, first, second);
    default: return build_select(b, build_replacement_test(b, update.id, first, second), second, first);
    }
}

Node *build_warp_reduction(Builder *b, Update update, Node *value) {
    for (int distance = LANE_COUNT / 2; distance; distance /= 2)
        value = build_combination(b, update, value,
                                  build_warp_shuffle(b, INTRINSIC_SHUFFLE_DOWN, value, build_i32(b, distance)));
    return value;
}

Node *build_identity_test(Builder *b, Update update, Node *value) {
    ScalarType type = get_integer_scalar(get_scalar_size(update.type), false);
    Node *bits = build_bitcast(b, type, value);
    return build_binary(b, OP_NE, bits, build_bitcast(b, type, build_identity(b, update)));
}

Node *redirect_to_accumulator(PassContext *p, Node *const *atomics, int count) {
    Function *entry = get_entry_function(p->module);
    Update update = get_update(atomics[0]);
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    size_t size = (size_t)get_scalar_size(update.type);
    Node *accumulator = build_local(&b, size, size);
    build_store(&b, accumulator, build_identity(&b, update));
    for (int i = 0; i < count; i++) {
        b = create_builder_before(p, entry, atomics[i]);
        b.flags = 0;
        Node *old = build_load(&b, update.type, accumulator);
        build_store(&b, accumulator, build_combination(&b, update, old, atomics[i]->args[1]));
        node_remove(atomics[i]);
    }
    return accumulator;
}

bool merge_repeated_atomics(PassContext *p, const AtomicArray *array) {
    bool changed = false;
    EACH (later, array->atomics)
        for (int i = 0; i < later_index; i++) {
            Node *earlier = array->atomics.items[i];
            if (earlier->block != later->block || earlier->args[0] != later->args[0]) continue;
            Builder b = create_builder_before(p, get_entry_function(p->module), later);
            b.flags = 0;
            later->args[1] = build_combination(&b, get_update(later), earlier->args[1], later->args[1]);
            node_remove(earlier);
            changed = true;
        }
    return changed;
}

/* ---- Loops ---- */

typedef struct InvariantAtomic {
    Loop *const *loops;
    const Loop *loop; /* The outermost in which its address is invariant. */
    const Node *atomic;
} InvariantAtomic;

static bool is_invariant(Loop *const *loops, const Loop *loop, const Node *node, int *budget) {
    if (!loop_contains(loops, loop, node->block)) return true;
    if (--*budget < 0 || !is_arithmetic(node)) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_invariant(loops, loop, node->args[i], budget)) return false;
    return true;
}

static InvariantAtomic find_invariant_atomic(PassContext *p, const AtomicArray *array) {
    enum { MAX_ADDRESS_NODES = 32 };
    InvariantAtomic result = {find_loops(p->arena, get_entry_function(p->module))};
    EACH (atomic, array->atomics) {
        int64_t offset;
        if (get_constant_offset(atomic->args[0], &offset)) continue;
        for (const Loop *loop = result.loops[atomic->block->id]; loop; loop = loop->parent)
            if (is_invariant(result.loops, loop, atomic->args[0], &(int){MAX_ADDRESS_NODES}))
                result = (InvariantAtomic){result.loops, loop, atomic};
        if (result.atomic) break;
    }
    return result;
}

bool has_invariant_atomic(PassContext *p, const AtomicArray *array) { return find_invariant_atomic(p, array).atomic; }

/* The copies have no flags, since the loop may not have computed the address. */
static Node *copy_invariant(Builder *b, const InvariantAtomic *invariant, Node *node) {
    if (!loop_contains(invariant->loops, invariant->loop, node->block)) return node;
    Node *operands[3];
    for (int i = 0; i < node->arg_count; i++) operands[i] = copy_invariant(b, invariant, node->args[i]);
    return build_node(b, node->op, node->type, node->arg_count, operands);
}

static void flush_on_edge(PassContext *p, const InvariantAtomic *invariant, Node *accumulator, Block *from, Block *to) {
    Function *entry = get_entry_function(p->module);
    Update update = get_update(invariant->atomic);
    Block *first = split_edge(p->arena, entry, from, to);
    Builder b = {p->arena, p->module, entry, first, .location = invariant->atomic->location};
    Node *value = build_load(&b, update.type, accumulator);
    IfBlocks blocks = build_if(&b, build_identity_test(&b, update, value));
    build_intrinsic(&b, update.id, update.type,
                    NODES(copy_invariant(&b, invariant, invariant->atomic->args[0]), value));
    build_store(&b, accumulator, build_identity(&b, update));
    build_end_if(&b, &blocks);
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b.block->successors[0] = to;
    to->predecessors.items[get_predecessor_index(to, first)] = b.block;
}

bool sink_invariant_atomics(PassContext *p, const AtomicArray *array) {
    InvariantAtomic invariant = find_invariant_atomic(p, array);
    if (!invariant.atomic) return false;
    LIST(Node *) atomics = {0};
    EACH (atomic, array->atomics)
        if (atomic->args[0] == invariant.atomic->args[0] &&
            loop_contains(invariant.loops, invariant.loop, atomic->block))
            PUSH(p->arena, atomics, atomic);
    Node *accumulator = redirect_to_accumulator(p, atomics.items, atomics.count);
    Function *entry = get_entry_function(p->module);
    for (int id = 0, block_count = entry->blocks.count; id < block_count; id++) {
        Block *block = entry->blocks.items[id];
        if (!loop_contains(invariant.loops, invariant.loop, block)) continue;
        for (int i = 0; i < 2 && block->successors[i]; i++)
            if (!loop_contains(invariant.loops, invariant.loop, block->successors[i]))
                flush_on_edge(p, &invariant, accumulator, block, block->successors[i]);
    }
    return true;
}
