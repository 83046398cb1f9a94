#include "compiler/analysis/memory_access.h"

#include "compiler/analysis/polling.h"

typedef enum AddressUses { USE_READ = READS, USE_WRITE = WRITES, USE_ESCAPE = 4, USE_ANY = 7 } AddressUses;

typedef struct UseAnalysis {
    PassContext *p;
    uint8_t **nodes;  /* By function id and node id. */
    uint8_t *results; /* By function id: how its callers use the addresses that it returns. */
    uint8_t *captures;
    uint8_t unknown_address_uses;
    bool changed;
} UseAnalysis;

static void add_uses(UseAnalysis *analysis, uint8_t *set, int uses) {
    analysis->changed |= (uses & ~*set) != 0;
    *set |= uses;
}

static void add_node_uses(UseAnalysis *analysis, const Function *function, const Node *node, int uses) {
    if (node->type != SCALAR_PTR) return;
    if (node->op == OP_CAPTURE) add_uses(analysis, &analysis->captures[node->index], uses);
    if (!node_is_interned(node)) add_uses(analysis, &analysis->nodes[function->id][node->id], uses);
}

/* How `node` uses an address operand, given the uses of its own result. */
static int get_operand_uses(const UseAnalysis *analysis, const Function *function, const Node *node, int operand_index,
                            int result_uses) {
    switch (node->op) {
    case OP_PHI:
    case OP_SELECT:
    case OP_OFFSET: return result_uses;
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return 0;
    case OP_LOAD: return USE_READ;
    case OP_STORE: return operand_index == 0 ? USE_WRITE : USE_ESCAPE;
    case OP_RETURN: return analysis->results[function->id];
    case OP_CALL: return node->callee->external ? USE_ANY : analysis->nodes[node->callee->id][operand_index];
    case OP_INTRINSIC: {
        if (is_intrinsic(node, INTRINSIC_IS_MISALIGNED)) return 0;
        bool is_readonly = operand_index < 32 && node->intrinsic->readonly_operands >> operand_index & 1;
        int accesses = node->intrinsic->effects & (is_readonly ? READS : READS | WRITES);
        return accesses | (accesses && node->type != SCALAR_PTR ? 0 : USE_ESCAPE);
    }
    default: return USE_ESCAPE;
    }
}

static void propagate_uses(UseAnalysis *analysis, const Function *function, const Node *node) {
    int result_uses = analysis->nodes[function->id][node->id];
    for (int i = 0; i < node->arg_count; i++)
        if (node->args[i]->type == SCALAR_PTR)
            add_node_uses(analysis, function, node->args[i],
                          get_operand_uses(analysis, function, node, i, result_uses));

    const Node *call = node->op == OP_RESULT ? node->args[0] : node;
    if (call->op == OP_CALL && call->callee->external)
        add_uses(analysis, &analysis->unknown_address_uses, USE_ANY);
    else if (call->op == OP_CALL)
        add_uses(analysis, &analysis->results[call->callee->id], result_uses);
    else if (node->op != OP_PHI && node->op != OP_SELECT && node->op != OP_OFFSET && node->op != OP_LOCAL)
        add_uses(analysis, &analysis->unknown_address_uses, result_uses);
}

static UseAnalysis compute_uses(PassContext *p) {
    Module *module = p->module;
    UseAnalysis analysis = {p, NEW_ARRAY(p->arena, uint8_t *, module->functions.count),
                            NEW_ARRAY(p->arena, uint8_t, module->functions.count),
                            NEW_ARRAY(p->arena, uint8_t, count_capture_nodes(p->program))};
    EACH (function, module->functions)
        analysis.nodes[function->id] = NEW_ARRAY(p->arena, uint8_t, function->node_count);
    analysis.results[get_entry_function(module)->id] = USE_ESCAPE;
    do {
        analysis.changed = false;
        EACH (function, module->functions)
            for (int i = function->blocks.count - 1; i >= 0; i--)
                for (Node *node = function->blocks.items[i]->last; node; node = node->previous)
                    propagate_uses(&analysis, function, node);
    } while (analysis.changed);
    return analysis;
}

/* A read-only array is noalias if no written array overlaps it. A written array also requires that the kernel has no
 * barrier, fence or atomic: `__restrict__` would let the C compiler keep its elements in registers across one, and
 * miss other threads' stores. */
static void infer_noalias(PassContext *p, const Assumptions *given, const uint8_t *uses,
                          MemoryAccessInfo *access_info) {
    bool may_written_alias = false,
         orders_memory = get_entry_function(p->module)->effects & (ORDERS_MEMORY | CONVERGENT);
    for (int component = 0; component < given->component_count; component++)
        may_written_alias |= access_info->written[component] && given->may_alias[component];
    for (int component = 0; component < p->program->component_count; component++) {
        if (!uses[component] || uses[component] & USE_ESCAPE) continue;
        if (access_info->written[component])
            access_info->noalias[component] = !given->may_alias[component] && !orders_memory;
        else
            access_info->noalias[component] = !given->may_alias[component] || !may_written_alias;
    }
}

void analyse_memory_accesses(PassContext *p) {
    UseAnalysis analysis = compute_uses(p);
    const Function *entry = get_entry_function(p->module);
    int argument_count = p->program->component_count, count = argument_count + count_capture_nodes(p->program);
    MemoryAccessInfo access_info = {NEW_ARRAY(p->arena, bool, count), NEW_ARRAY(p->arena, bool, count),
                                    NEW_ARRAY(p->arena, bool, count)};
    for (int component = 0; component < count; component++) {
        int uses = component < argument_count ? analysis.nodes[entry->id][component]
                                              : analysis.captures[component - argument_count];
        if (uses & USE_ESCAPE) uses |= analysis.unknown_address_uses;
        access_info.read[component] = uses & USE_READ;
        access_info.written[component] = uses & USE_WRITE;
    }
    bool are_all_addresses_known = !(analysis.unknown_address_uses & (USE_READ | USE_WRITE));
    if (p->given && are_all_addresses_known && !may_poll_memory(p))
        infer_noalias(p, p->given, analysis.nodes[entry->id], &access_info);
    p->access_info = access_info;
}
