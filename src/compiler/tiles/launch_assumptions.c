#include "compiler/tiles/launch_assumptions.h"

#include "compiler/ir/patterns.h"

enum { MAX_DEPTH = 16, MAX_VISITS = 1000, NO_COMPONENT = -1 };

static const LaunchValues *get_launch(const PassContext *p) {
    return p->given->sample_count ? &p->given->samples[p->given->sample_count - 1] : NULL;
}

static int get_component(const PassContext *p, const Node *node) {
    if (node->op == OP_CAPTURE) return p->program->component_count + node->index;
    return node->op == OP_PARAMETER ? node->index : NO_COMPONENT;
}

/* Later passes copy ranges from `given`, so that gets the assumption too. */
static void add_assumption(PassContext *p, int operand, ValueAssumption added) {
    Assumptions *given = arena_copy(p->arena, p->given, sizeof *given);
    given->ranges = arena_copy(p->arena, given->ranges,
                               (size_t)(given->component_count + GEOMETRY_OPERAND_COUNT) * sizeof(ValueAssumption));
    p->given = given;
    ValueAssumption *ranges[] = {&given->ranges[operand], &p->assumptions->ranges[operand]};
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        if (added.low > ranges[i]->low) ranges[i]->low = added.low;
        if (added.high < ranges[i]->high) ranges[i]->high = added.high;
        ranges[i]->zero_bits |= added.zero_bits;
    }
}

void assume_block_shape(PassContext *p, int default_thread_count, int *out_block) {
    for (int axis = 0; axis < 3; axis++) {
        out_block[axis] = get_launch(p) ? (int)get_launch(p)->block[axis] : axis ? 1 : default_thread_count;
        add_assumption(p, p->given->component_count + OPERAND_BLOCK_SIZE + axis,
                       (ValueAssumption){out_block[axis], out_block[axis]});
    }
}

/* ---- Alignment ---- */

typedef struct AlignmentSearch {
    PassContext *p;
    const Node *path[MAX_DEPTH];
    int depth, visit_count;
} AlignmentSearch;

static int get_value_alignment(uint64_t value, int limit) { return 1 << __builtin_ctzll(value | (uint64_t)limit); }

/* Such guards multiply the specialisations, so they stop where relations do. */
static void assume_misaligned(PassContext *p, MisalignmentGuard added) {
    EACH (guard, p->assumptions->misalignments)
        if (guard.component == added.component && guard.alignment >= added.alignment) return;
    if (!p->given->forbids_relations) PUSH(p->arena, p->assumptions->misalignments, added);
}

static int search_alignment(AlignmentSearch *search, const Node *node, int limit, bool adds_assumptions);

/* The second factor goes first, because it is the constant, if there is one. */
static int search_product(AlignmentSearch *search, Node *const *factors, int limit, bool adds_assumptions) {
    int second = search_alignment(search, factors[1], limit, adds_assumptions);
    return second * search_alignment(search, factors[0], limit / second, adds_assumptions);
}

static int search_operands(AlignmentSearch *search, const Node *node, int limit, bool adds_assumptions) {
    int first_operand = 0, end = node->arg_count;
    switch (node->op) {
    case OP_MUL: return search_product(search, node->args, limit, adds_assumptions);
    case OP_OFFSET: limit = search_product(search, node->args + 1, limit, adds_assumptions); /* fallthrough */
    case OP_CONVERT: end = 1; break;
    case OP_SHL: {
        uint64_t count = node_is_constant(node->args[1]) ? node->args[1]->bits : 0;
        int factor = get_value_alignment(count < 32 ? 1U << count : 0, limit);
        return factor * search_alignment(search, node->args[0], limit / factor, adds_assumptions);
    }
    case OP_SELECT: first_operand = 1; break;
    case OP_STEP: /* A counter that saturates ends its loop. */
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_MIN:
    case OP_MAX:
    case OP_WRAP:
    case OP_PHI: break;
    default: return 1;
    }
    for (int i = first_operand; i < end; i++) limit = search_alignment(search, node->args[i], limit, adds_assumptions);
    return limit;
}

static int search_alignment(AlignmentSearch *search, const Node *node, int limit, bool adds_assumptions) {
    if (limit == 1 || (!scalar_is_integer(node->type) && node->type != SCALAR_PTR)) return 1;
    if (node_is_constant(node)) return get_value_alignment(node->bits, limit);
    if (node->op == OP_SHARED) return get_value_alignment(node->data->alignment, limit);
    int component = get_component(search->p, node);
    if (component != NO_COMPONENT) {
        const LaunchValues *launch = get_launch(search->p);
        int alignment = get_value_alignment(launch ? launch->components[component] : 0, limit);
        if (adds_assumptions)
            add_assumption(search->p, component, (ValueAssumption){INT64_MIN, INT64_MAX, (uint64_t)alignment - 1});
        else if (alignment < limit)
            assume_misaligned(search->p, (MisalignmentGuard){component, (uint64_t)limit});
        return alignment;
    }
    for (int i = 0; i < search->depth; i++)
        if (search->path[i] == node) return limit; /* By induction over the iterations of a loop. */
    if (search->depth == MAX_DEPTH || (!adds_assumptions && ++search->visit_count > MAX_VISITS)) return 1;
    search->path[search->depth++] = node;
    int alignment = search_operands(search, node, limit, adds_assumptions);
    search->depth--;
    return alignment;
}

int find_alignment(PassContext *p, const Node *node, int limit) {
    return search_alignment(&(AlignmentSearch){p}, node, limit, false);
}

void assume_alignment(PassContext *p, const Node *node, int alignment) {
    search_alignment(&(AlignmentSearch){p}, node, alignment, true);
}

/* ---- Ranges and aliasing ---- */

bool may_assume_range(const PassContext *p, const Node *parameter, int64_t low, int64_t high) {
    const LaunchValues *launch = get_launch(p);
    return !launch || assumption_holds((ValueAssumption){low, high}, (int64_t)launch->components[parameter->index]);
}

void assume_range(PassContext *p, const Node *parameter, int64_t low, int64_t high) {
    add_assumption(p, parameter->index, (ValueAssumption){low, high});
}

bool try_assume_disjoint(PassContext *p, const Node *x, const Node *y) {
    int components[] = {get_component(p, x), get_component(p, y)};
    bool are_known =
        (components[0] != NO_COMPONENT || is_shared_base(x)) && (components[1] != NO_COMPONENT || is_shared_base(y));
    if (x == y || !are_known) return false;
    if (is_shared_base(x) || is_shared_base(y)) return true;
    for (int i = 0; i < COUNT_OF(components); i++)
        if (!p->given->may_alias[components[i]]) return p->assumptions->noalias[components[i]] = true;
    return false;
}
