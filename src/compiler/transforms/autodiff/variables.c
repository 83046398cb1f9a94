/* A variable is a LOCAL with no `data`, whose operand is its initial value. Reads and writes are loads and stores.
 *
 * As in Cytron's construction, a phi can be needed only in the iterated dominance frontier of the writes. It is created
 * when a read reaches it. */
#include "compiler/transforms/autodiff/variables.h"

#include "compiler/analysis/address_flow.h"

typedef struct PromotedBlock {
    LIST(Block *) frontier;
    /* Each value is valid only while the member before it is the variable that is being promoted. */
    const Node *written_variable;
    Node *exit_value;
    const Node *merged_variable;
    Node *phi; /* NULL until a read needs it. */
} PromotedBlock;

typedef struct VariablePromotion {
    Arena *arena;
    PromotedBlock *blocks; /* By id. */
    NodeList phis;
} VariablePromotion;

Node *create_variable(Arena *arena, Node *initial_value) {
    return node_new(arena, OP_LOCAL, SCALAR_PTR, NODES(initial_value));
}

Node *read_variable(Builder *b, Node *variable) { return build_load(b, variable->args[0]->type, variable); }

void write_variable(Builder *b, Node *variable, Node *value) { build_store(b, variable, value); }

static bool accesses_variable(const Node *node) {
    return (node->op == OP_LOAD || node->op == OP_STORE) && node->args[0]->op == OP_LOCAL && !node->args[0]->data;
}

/* Sets the `scratch` of each variable to the NodeList of its accesses, in program order. */
static NodeList list_variables(Arena *arena, const Function *function) {
    NodeList variables = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!accesses_variable(node)) continue;
            Node *variable = node->args[0];
            if (!variable->scratch) {
                variable->scratch = NEW(arena, NodeList);
                PUSH(arena, variables, variable);
            }
            PUSH(arena, *(NodeList *)variable->scratch, node);
        }
    return variables;
}

static void find_dominance_frontiers(const VariablePromotion *promotion, const Function *function) {
    EACH (block, function->blocks)
        EACH (predecessor, block->predecessors)
            for (const Block *runner = predecessor; runner != block->immediate_dominator;
                 runner = runner->immediate_dominator) {
                PromotedBlock *info = &promotion->blocks[runner->id];
                if (info->frontier.count && info->frontier.items[info->frontier.count - 1] == block) break;
                PUSH(promotion->arena, info->frontier, block);
            }
}

/* Removes the writes, and the reads that follow one in their block. Returns the other reads. */
static NodeList promote_within_blocks(const VariablePromotion *promotion, const Node *variable) {
    NodeList exposed_reads = {0};
    LIST(PromotedBlock *) worklist = {0};
    EACH (access, *(const NodeList *)variable->scratch) {
        PromotedBlock *info = &promotion->blocks[access->block->id];
        if (access->op == OP_STORE) {
            if (info->written_variable != variable) PUSH(promotion->arena, worklist, info);
            info->written_variable = variable;
            info->exit_value = access->args[1];
            node_remove(access);
        } else if (info->written_variable == variable) {
            node_replace(access, info->exit_value);
        } else {
            PUSH(promotion->arena, exposed_reads, access);
        }
    }
    EACH (item, worklist)
        EACH (block, item->frontier) {
            PromotedBlock *info = &promotion->blocks[block->id];
            if (info->merged_variable == variable) continue;
            info->merged_variable = variable;
            info->phi = NULL;
            PUSH(promotion->arena, worklist, info);
        }
    return exposed_reads;
}

/* The value at the start of `block`, or at its end. A new phi gets its operands later, so that this does not recurse.
 */
static Node *find_reaching_value(VariablePromotion *promotion, const Node *variable, Block *block, bool is_at_end) {
    for (; block; block = block->immediate_dominator, is_at_end = true) {
        PromotedBlock *info = &promotion->blocks[block->id];
        if (is_at_end && info->written_variable == variable) return info->exit_value;
        if (info->merged_variable != variable) continue;
        if (info->phi) return info->phi;
        info->phi = node_new(promotion->arena, OP_PHI, variable->args[0]->type, block->predecessors.count, NULL);
        info->phi->location = block->first->location;
        node_insert(block, block->first, info->phi);
        PUSH(promotion->arena, promotion->phis, info->phi);
        return info->phi;
    }
    return variable->args[0];
}

static void promote_variable(VariablePromotion *promotion, const Node *variable) {
    int phi_index = promotion->phis.count;
    NodeList exposed_reads = promote_within_blocks(promotion, variable);
    EACH (read, exposed_reads) node_replace(read, find_reaching_value(promotion, variable, read->block, false));
    for (; phi_index < promotion->phis.count; phi_index++) {
        Node *phi = promotion->phis.items[phi_index];
        EACH (predecessor, phi->block->predecessors)
            phi->args[predecessor_index] = find_reaching_value(promotion, variable, predecessor, true);
    }
}

void promote_variables(Arena *arena, Function *function) {
    cfg_order(arena, function);
    cfg_dominators(arena, function);
    VariablePromotion promotion = {arena, NEW_ARRAY(arena, PromotedBlock, function->blocks.count)};
    find_dominance_frontiers(&promotion, function);
    NodeList variables = list_variables(arena, function);
    EACH (variable, variables) promote_variable(&promotion, variable);
    function_resolve(function);
}
