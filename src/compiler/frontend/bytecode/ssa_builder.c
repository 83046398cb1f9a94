/* A variable may need a phi in the iterated dominance frontier of the blocks that write it (Cytron and others, 1991).
 * Instead of renaming every variable in one walk, we look up the value that reaches each use, and make a phi when a
 * lookup first finds it. So dead phis are never created, and the work is proportional to the size of the result. */
#include "compiler/frontend/bytecode/ssa_builder.h"

#include <stdlib.h>

typedef struct SsaDefinition { /* A block that defines a variable, by a write or by a phi. */
    Block *block;
    Node *last_value; /* The last value that the block writes, or NULL. */
    bool is_join;
    Node *phi;                       /* If `is_join`. Created on demand. */
    struct SsaDefinition *dominator; /* The nearest definition that strictly dominates this one. */
} SsaDefinition;

typedef struct DefinitionSpan { /* From preorder index `start` up to the next span, `definition` is the nearest. */
    int start;
    SsaDefinition *definition;
} DefinitionSpan;

typedef struct SsaVariable {
    const char *name;
    Block *block; /* The last block that read or wrote it, */
    Node *value;  /* and its value there. */
    LIST(SsaDefinition *) definitions;
    LIST(DefinitionSpan) spans; /* Computed by the first lookup. */
    Node *undefined;
} SsaVariable;

typedef struct SsaBlockInfo {
    LIST(Block *) frontier;
    const SsaVariable *owner; /* The variable to which `definition` belongs. */
    SsaDefinition *definition;
} SsaBlockInfo;

/* A placeholder is a LOAD that is in no block's list. Its scratch is its variable, as is that of an unfinished phi. */
static bool is_placeholder(const Node *node) { return node->op == OP_LOAD; }

void ssa_add_variable(SsaBuilder *ssa, const char *name) {
    SsaVariable *variable = NEW(ssa->arena, SsaVariable);
    variable->name = name;
    PUSH(ssa->arena, ssa->variables, variable);
}

Node *ssa_read_variable(SsaBuilder *ssa, int variable_index, Block *block) {
    SsaVariable *variable = ssa->variables.items[variable_index];
    if (variable->block == block) return variable->value;
    variable->block = block;
    variable->value = node_new(ssa->arena, OP_LOAD, SCALAR_VOID, 0, NULL);
    variable->value->block = block;
    variable->value->scratch = variable;
    return variable->value;
}

static SsaDefinition *add_definition(Arena *arena, SsaVariable *variable, Block *block) {
    SsaDefinition *definition = NEW(arena, SsaDefinition);
    definition->block = block;
    PUSH(arena, variable->definitions, definition);
    return definition;
}

void ssa_write_variable(SsaBuilder *ssa, int variable_index, Block *block, Node *value) {
    SsaVariable *variable = ssa->variables.items[variable_index];
    int count = variable->definitions.count;
    SsaDefinition *definition = count ? variable->definitions.items[count - 1] : NULL;
    if (!definition || definition->block != block) definition = add_definition(ssa->arena, variable, block);
    definition->last_value = variable->value = value;
    variable->block = block;
    if (!value->name) value->name = variable->name;
}

static void compute_frontiers(SsaBuilder *ssa) {
    ssa->block_info = NEW_ARRAY(ssa->arena, SsaBlockInfo, ssa->function->blocks.count);
    EACH (join, ssa->function->blocks) {
        EACH (runner, join->predecessors) {
            for (; runner != join->immediate_dominator; runner = runner->immediate_dominator) {
                SsaBlockInfo *block_info = &ssa->block_info[runner->id];
                if (block_info->frontier.count && block_info->frontier.items[block_info->frontier.count - 1] == join)
                    break;
                PUSH(ssa->arena, block_info->frontier, join);
            }
        }
    }
}

static void add_join_definitions(SsaBuilder *ssa, SsaVariable *variable) {
    EACH (definition, variable->definitions) {
        ssa->block_info[definition->block->id].owner = variable;
        ssa->block_info[definition->block->id].definition = definition;
    }
    EACH (definition, variable->definitions) {
        EACH (join, ssa->block_info[definition->block->id].frontier) {
            SsaBlockInfo *block_info = &ssa->block_info[join->id];
            if (block_info->owner != variable) block_info->definition = add_definition(ssa->arena, variable, join);
            block_info->owner = variable;
            block_info->definition->is_join = true;
        }
    }
}

static int compare_preorder(const void *a, const void *b) {
    return (*(SsaDefinition *const *)a)->block->dfs_in - (*(SsaDefinition *const *)b)->block->dfs_in;
}

/* Closes the spans of `innermost` and its dominators that end by `preorder_index`. Returns the first still open. */
static SsaDefinition *close_spans(Arena *arena, SsaVariable *variable, SsaDefinition *innermost, int preorder_index) {
    for (; innermost && innermost->block->dfs_out <= preorder_index; innermost = innermost->dominator)
        PUSH(arena, variable->spans, ((DefinitionSpan){innermost->block->dfs_out, innermost->dominator}));
    return innermost;
}

static void compute_spans(Arena *arena, SsaVariable *variable) {
    if (variable->definitions.count)
        qsort(variable->definitions.items, variable->definitions.count, sizeof(SsaDefinition *), compare_preorder);
    PUSH(arena, variable->spans, (DefinitionSpan){0});
    SsaDefinition *innermost = NULL;
    EACH (definition, variable->definitions) {
        definition->dominator = close_spans(arena, variable, innermost, definition->block->dfs_in);
        PUSH(arena, variable->spans, ((DefinitionSpan){definition->block->dfs_in, definition}));
        innermost = definition;
    }
    close_spans(arena, variable, innermost, INT32_MAX);
}

/* The definition in `block` or its nearest dominator, or NULL if there is none. */
static SsaDefinition *find_nearest_definition(SsaBuilder *ssa, SsaVariable *variable, const Block *block) {
    if (!variable->spans.count) {
        add_join_definitions(ssa, variable);
        compute_spans(ssa->arena, variable);
    }
    int low = 0, high = variable->spans.count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (variable->spans.items[middle].start <= block->dfs_in)
            low = middle;
        else
            high = middle;
    }
    return variable->spans.items[low].definition;
}

static Node *prepend_node(SsaBuilder *ssa, const SsaVariable *variable, Block *block, Op op, int count) {
    Node *node = node_new(ssa->arena, op, SCALAR_VOID, count, NULL);
    node->name = variable->name;
    node->location = block->first->location;
    node_insert(block, block->first, node);
    return node;
}

static Node *get_phi(SsaBuilder *ssa, SsaVariable *variable, SsaDefinition *definition) {
    if (definition->phi) return definition->phi;
    Block *block = definition->block;
    definition->phi = prepend_node(ssa, variable, block, OP_PHI, block->predecessors.count);
    definition->phi->scratch = variable;
    PUSH(ssa->arena, ssa->unfinished_phis, definition->phi);
    return definition->phi;
}

/* The value at the end of the block of `definition`. It may be a placeholder. */
static Node *get_value_after(SsaBuilder *ssa, SsaVariable *variable, SsaDefinition *definition) {
    if (definition) return definition->last_value ? definition->last_value : get_phi(ssa, variable, definition);
    if (!variable->undefined)
        variable->undefined = prepend_node(ssa, variable, ssa->function->blocks.items[0], OP_PY_UNDEFINED, 0);
    return variable->undefined;
}

static Node *get_entry_value(SsaBuilder *ssa, SsaVariable *variable, const Block *block) {
    SsaDefinition *definition = find_nearest_definition(ssa, variable, block);
    if (!definition || definition->block != block) return get_value_after(ssa, variable, definition);
    if (definition->is_join) return get_phi(ssa, variable, definition);
    return get_value_after(ssa, variable, definition->dominator);
}

static Node *resolve_placeholder(SsaBuilder *ssa, Node *node) {
    Node *value = node;
    for (; is_placeholder(value); value = value->replacement)
        if (!value->replacement) value->replacement = get_entry_value(ssa, value->scratch, value->block);
    while (node != value) { /* Path compression. */
        Node *next = node->replacement;
        if (!value->name) value->name = node->name;
        node->replacement = value;
        node = next;
    }
    return value;
}

void ssa_resolve(SsaBuilder *ssa) {
    compute_frontiers(ssa);
    EACH (block, ssa->function->blocks) {
        EACH_NODE (node, block) {
            if (node->op == OP_PHI) continue;
            for (int i = 0; i < node->arg_count; i++) node->args[i] = resolve_placeholder(ssa, node->args[i]);
        }
    }
    EACH (phi, ssa->unfinished_phis) {
        SsaVariable *variable = phi->scratch;
        phi->scratch = NULL;
        EACH (predecessor, phi->block->predecessors) {
            SsaDefinition *definition = find_nearest_definition(ssa, variable, predecessor);
            phi->args[predecessor_index] = resolve_placeholder(ssa, get_value_after(ssa, variable, definition));
        }
    }
}
