#include "compiler/analysis/invariant_writes.h"

enum {
    VARIES = 1,     /* The value depends on the loop's counter. */
    IS_PRIVATE = 2, /* The address is in a local array of the iteration. */
};
enum { MAX_ANALYSED_CALLS = 1000 };

typedef struct WriteAnalysis {
    Arena *arena;
    int call_count;
    bool private_contents_vary; /* A value with VARIES has been stored at an address with IS_PRIVATE. */
} WriteAnalysis;

static int get_flags(const uint8_t *flags, const Node *node) { return node_is_interned(node) ? 0 : flags[node->id]; }

static int infer_flags(WriteAnalysis *analysis, const uint8_t *flags, const Node *node) {
    if (node->op == OP_LOCAL) return IS_PRIVATE;
    int operand_flags = 0;
    for (int i = 0; i < node->arg_count; i++) operand_flags |= get_flags(flags, node->args[i]);
    Effects effects = get_node_effects(node);
    if (effects & WRITES && operand_flags == (VARIES | IS_PRIVATE)) analysis->private_contents_vary = true;
    if (effects & READS && operand_flags & IS_PRIVATE && analysis->private_contents_vary) operand_flags |= VARIES;
    return node->type == SCALAR_PTR ? operand_flags : operand_flags & VARIES;
}

static void propagate_flags(WriteAnalysis *analysis, Block *const *blocks, int block_count, uint8_t *flags) {
    for (bool changed = true; changed;) {
        bool contents_varied = analysis->private_contents_vary;
        changed = false;
        for (int i = 0; i < block_count; i++)
            EACH_NODE (node, blocks[i]) {
                int inferred = infer_flags(analysis, flags, node);
                changed |= (inferred & ~flags[node->id]) != 0;
                flags[node->id] |= inferred;
            }
        changed |= contents_varied != analysis->private_contents_vary;
    }
}

static bool search_blocks(WriteAnalysis *analysis, Block *const *blocks, int block_count, uint8_t *flags);

/* External and recursive functions are not analysed, and are assumed to have a loop-invariant write. */
static bool search_callee(WriteAnalysis *analysis, const uint8_t *flags, const Node *call) {
    const Function *callee = call->callee;
    if (callee->external || callee->inlining == INLINE_NEVER || ++analysis->call_count > MAX_ANALYSED_CALLS)
        return true;
    uint8_t *callee_flags = NEW_ARRAY(analysis->arena, uint8_t, callee->node_count);
    EACH (parameter, callee->parameters) callee_flags[parameter->id] = get_flags(flags, call->args[parameter_index]);
    return search_blocks(analysis, callee->blocks.items, callee->blocks.count, callee_flags);
}

static bool search_blocks(WriteAnalysis *analysis, Block *const *blocks, int block_count, uint8_t *flags) {
    propagate_flags(analysis, blocks, block_count, flags);
    for (int i = 0; i < block_count; i++)
        EACH_NODE (node, blocks[i]) {
            if (!(get_node_effects(node) & WRITES)) continue;
            /* A store or an intrinsic writes through its first operand. */
            if (node->op == OP_CALL ? search_callee(analysis, flags, node) : !get_flags(flags, node->args[0]))
                return true;
        }
    return false;
}

bool has_loop_invariant_write(Arena *arena, const Function *function, Block *const *blocks, int block_count,
                              const Node *counter) {
    uint8_t *flags = NEW_ARRAY(arena, uint8_t, function->node_count);
    flags[counter->id] = VARIES;
    return search_blocks(&(WriteAnalysis){arena}, blocks, block_count, flags);
}
