/* Nothing here recurses, because generated kernels have very long chains of blocks. */
#include "compiler/ir/cfg.h"

enum { UNVISITED = -1, VISITED = -2 };

/* The second successor is visited first, so that the first precedes it in reverse postorder. */
static Block *find_unvisited_successor(const Block *block) {
    for (int i = 1; i >= 0; i--)
        if (block->successors[i] && block->successors[i]->id == UNVISITED) return block->successors[i];
    return NULL;
}

void cfg_order(Arena *arena, Function *function) {
    int count = function->blocks.count, depth = 0, start = count;
    /* The depth-first stack grows from the front of `order`, and the result from the back. */
    Block **order = NEW_ARRAY(arena, Block *, count);
    EACH (block, function->blocks) block->id = UNVISITED;
    for (Block *next = function->blocks.items[0]; next || depth;
         next = depth ? find_unvisited_successor(order[depth - 1]) : NULL) {
        if (next) {
            next->id = VISITED;
            order[depth++] = next;
        } else {
            order[--start] = order[--depth];
        }
    }
    EACH (block, function->blocks)
        for (int i = 0; block->id == UNVISITED && i < 2 && block->successors[i]; i++)
            if (block->successors[i]->id == VISITED) block_drop_predecessor(block->successors[i], block);
    function->blocks.items = order + start;
    function->blocks.count = function->blocks.capacity = count - start;
    EACH (block, function->blocks) block->id = block_index;
}

static Block *find_common_dominator(Block *a, Block *b) {
    while (a != b) {
        if (a->id > b->id)
            a = a->immediate_dominator;
        else
            b = b->immediate_dominator;
    }
    return a;
}

/* Cooper, Harvey and Kennedy's iteration. Returns whether anything changed. */
static bool refine_dominators(Function *function) {
    bool changed = false;
    EACH (block, function->blocks) {
        Block *dominator = NULL;
        /* In reverse, so that each search is short when a chain of branches leads to one block. */
        for (int i = block->predecessors.count - 1; i >= 0; i--) {
            Block *predecessor = block->predecessors.items[i];
            if (predecessor->immediate_dominator || predecessor->id == 0)
                dominator = dominator ? find_common_dominator(dominator, predecessor) : predecessor;
        }
        changed |= dominator != block->immediate_dominator;
        block->immediate_dominator = dominator;
    }
    return changed;
}

void cfg_dominators(Arena *arena, Function *function) {
    EACH (block, function->blocks) block->immediate_dominator = block->first_child = block->next_sibling = NULL;
    while (refine_dominators(function)) continue;

    int *descendants = NEW_ARRAY(arena, int, function->blocks.count);
    for (int i = function->blocks.count - 1; i > 0; i--) {
        Block *block = function->blocks.items[i];
        block->next_sibling = block->immediate_dominator->first_child;
        block->immediate_dominator->first_child = block;
        descendants[block->immediate_dominator->id] += descendants[i] + 1;
    }
    function->blocks.items[0]->dfs_in = 0;
    EACH (block, function->blocks) {
        block->dfs_out = block->dfs_in + 1;
        for (Block *child = block->first_child; child; child = child->next_sibling) {
            child->dfs_in = block->dfs_out;
            block->dfs_out += descendants[child->id] + 1;
        }
    }
}

Block **list_dominator_preorder(Arena *arena, const Function *function) {
    Block **order = NEW_ARRAY(arena, Block *, function->blocks.count);
    EACH (block, function->blocks) order[block->dfs_in] = block;
    return order;
}

/* ---- Editing ---- */

void fold_branch(Block *block, int kept_index) {
    block_drop_predecessor(block->successors[!kept_index], block);
    block->successors[0] = block->successors[kept_index];
    block->successors[1] = NULL;
    block->last->op = OP_JUMP;
    block->last->arg_count = 0;
}

void replace_successor(Block *block, const Block *old_successor, Block *new_successor) {
    block->successors[block->successors[0] != old_successor] = new_successor;
}

Block *split_edge(Arena *arena, Function *function, Block *from, Block *to) {
    Block *middle = block_new(arena, function);
    replace_successor(from, to, middle);
    PUSH(arena, middle->predecessors, from);
    middle->successors[0] = to;
    to->predecessors.items[get_predecessor_index(to, from)] = middle;
    return middle;
}

Block *split_block_after(Arena *arena, Function *function, Node *node) {
    Block *block = node->block, *tail = block_new(arena, function);
    while (node->next) {
        Node *moved = node->next;
        node_remove(moved);
        node_insert(tail, NULL, moved);
    }
    for (int i = 0; i < 2 && block->successors[i]; i++) {
        Block *successor = tail->successors[i] = block->successors[i];
        successor->predecessors.items[get_predecessor_index(successor, block)] = tail;
        block->successors[i] = NULL;
    }
    return tail;
}
