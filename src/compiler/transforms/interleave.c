#include "compiler/transforms/interleave.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"

typedef struct SharedBlock { /* What was emitted for a block that is in no region. */
    Block *first;
    /* For a region's entry: by copy and then by position, the values that the region gives the phis of its join. */
    Node ***join_values;
} SharedBlock;

typedef struct Interleaver {
    Builder *b;
    const Function *source;
    const CopyValues *copies;
    DivergentRegions regions;
    int copy_count;
    Node ***node_maps;   /* By copy, and then by the id of the source's node. */
    SharedBlock *blocks; /* By the id of the source's block. */
} Interleaver;

/* The first copy that has the same values as `copy` for the parameters of `mask`. */
static int get_first_equal_copy(const Interleaver *s, int copy, unsigned mask) {
    int first = 0;
    for (int i = 0, stride = 1; i < s->copies->parameter_count; stride *= s->copies->counts[i++])
        if (mask >> i & 1) first += copy / stride % s->copies->counts[i] * stride;
    return first;
}

static Node *map_node(const Interleaver *s, int copy, Node *node) {
    return node_is_interned(node) || !s->node_maps[copy][node->id] ? node : s->node_maps[copy][node->id];
}

static Node *append_copy(const Interleaver *s, int copy, const Node *node) {
    Node *result = s->node_maps[copy][node->id] = node_copy(s->b->arena, node);
    for (int i = 0; node->op != OP_PHI && i < node->arg_count; i++) result->args[i] = map_node(s, copy, node->args[i]);
    node_insert(s->b->block, NULL, result);
    return result;
}

/* Emits `node` with its RESULT nodes, and returns the node after those. */
static Node *emit_node(const Interleaver *s, const Node *node) {
    Node *end = node->next;
    while (end->op == OP_RESULT) end = end->next;
    for (int copy = 0; copy < s->copy_count; copy++) {
        int first = get_first_equal_copy(s, copy, s->regions.masks[node->id]);
        for (const Node *each = node; each != end; each = each->next)
            s->node_maps[copy][each->id] = first == copy ? append_copy(s, copy, each) : s->node_maps[first][each->id];
    }
    return end;
}

static bool is_region_edge(const Interleaver *s, const DivergentRegion *region, const Block *from) {
    return from == region->entry || s->regions.by_member[from->id] == region;
}

/* Emits one copy of `region`, and leaves the builder in a new block where its paths merge. Returns the values there for
 * the phis of `region->join`. */
static Node **emit_region(const Interleaver *s, const DivergentRegion *region, int copy) {
    Builder *b = s->b;
    Block **block_map = NEW_ARRAY(b->arena, Block *, s->source->blocks.count), *entry = b->block;
    Block *merge = block_new(b->arena, b->function);
    append_copy(s, copy, region->entry->last);
    block_map[region->entry->id] = entry;
    clone_blocks(b->arena, b->function, region->blocks.items, region->blocks.count, block_map, s->node_maps[copy]);
    for (int k = 0; k < 2 && region->entry->successors[k]; k++)
        entry->successors[k] = block_map[region->entry->successors[k]->id];
    EACH (predecessor, region->join->predecessors) {
        if (!is_region_edge(s, region, predecessor)) continue;
        block_map[predecessor->id]->successors[predecessor->successors[0] != region->join] = merge;
        PUSH(b->arena, merge->predecessors, block_map[predecessor->id]);
    }
    b->block = merge;
    LIST(Node *) values = {0};
    for (const Node *phi = region->join->first; phi->op == OP_PHI; phi = phi->next) {
        Node *value = build_node(b, OP_PHI, phi->type, merge->predecessors.count, NULL), **operand = value->args;
        EACH (predecessor, region->join->predecessors)
            if (is_region_edge(s, region, predecessor)) *operand++ = map_node(s, copy, phi->args[predecessor_index]);
        PUSH(b->arena, values, value);
    }
    return values.items;
}

static void emit_block(const Interleaver *s, const Block *block) {
    Builder *b = s->b;
    SharedBlock *shared = &s->blocks[block->id];
    const DivergentRegion *region = s->regions.by_entry[block->id];
    b->block = shared->first;
    for (const Node *node = block->first; node != block->last;) node = emit_node(s, node);
    if (region) {
        shared->join_values = NEW_ARRAY(b->arena, Node **, s->copy_count);
        for (int copy = 0; copy < s->copy_count; copy++) shared->join_values[copy] = emit_region(s, region, copy);
        build_jump(b, s->blocks[region->join->id].first);
    } else {
        append_copy(s, 0, block->last);
        for (int k = 0; k < 2 && block->successors[k]; k++) {
            b->block->successors[k] = s->blocks[block->successors[k]->id].first;
            PUSH(b->arena, b->block->successors[k]->predecessors, b->block);
        }
    }
    b->block->scratch = (Block *)block;
}

static void complete_phis(const Interleaver *s, const Block *block) {
    const Block *emitted = s->blocks[block->id].first;
    int position = 0;
    for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next, position++)
        for (int copy = 0; copy < s->copy_count; copy++) {
            if (get_first_equal_copy(s, copy, s->regions.masks[phi->id]) != copy) continue;
            Node *result = s->node_maps[copy][phi->id];
            result->arg_count = emitted->predecessors.count;
            result->args = NEW_ARRAY(s->b->arena, Node *, result->arg_count);
            EACH (predecessor, emitted->predecessors) {
                const Block *from = predecessor->scratch;
                Node ***join_values = s->blocks[from->id].join_values;
                result->args[predecessor_index] =
                    join_values ? join_values[copy][position]
                                : map_node(s, copy, phi->args[get_predecessor_index(block, from)]);
            }
        }
}

void build_interleaved_copies(Builder *b, const Function *source, const CopyValues *copies) {
    Interleaver s = {b, source, copies, .copy_count = 1,
                     .blocks = NEW_ARRAY(b->arena, SharedBlock, source->blocks.count)};
    unsigned varying_mask = 0;
    for (int i = 0; i < copies->parameter_count; i++) {
        s.copy_count *= copies->counts[i];
        varying_mask |= (unsigned)(copies->counts[i] > 1) << i;
    }
    s.regions = find_divergent_regions(b->arena, source, copies->parameters, copies->parameter_count, varying_mask);
    s.node_maps = NEW_ARRAY(b->arena, Node **, s.copy_count);
    for (int copy = 0; copy < s.copy_count; copy++) {
        s.node_maps[copy] = NEW_ARRAY(b->arena, Node *, source->node_count);
        for (int i = 0, rest = copy; i < copies->parameter_count; rest /= copies->counts[i++])
            s.node_maps[copy][copies->parameters[i]->id] = copies->values[i][rest % copies->counts[i]];
    }
    EACH (block, source->blocks)
        if (!s.regions.by_member[block->id])
            s.blocks[block->id].first = block_index ? block_new(b->arena, b->function) : b->block;
    EACH (block, source->blocks)
        if (!s.regions.by_member[block->id]) emit_block(&s, block);
    EACH (block, source->blocks)
        if (!s.regions.by_member[block->id]) complete_phis(&s, block);
}
