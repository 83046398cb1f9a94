/* The statements follow the dominator tree. A block with one predecessor is nested in that predecessor's branch. A join
 * block is a follower: it is placed after the code of its dominator, or after the loops that it exits. An edge that
 * fall-through, `break` and `continue` cannot express becomes a goto, so any control flow graph is supported. */
#include "compiler/codegen/structure.h"

/* Beyond this depth a goto replaces an `else`, since C compilers limit nesting. */
enum { MAX_NESTING_DEPTH = 48 };

typedef LIST(Block *) FollowerList;

typedef struct Structurer {
    Arena *arena;
    StructuredBody structure;
    bool *is_follower;
    FollowerList *after_code, *after_loop; /* By block id: its followers, and those of the loop that it heads. */
} Structurer;

typedef struct JumpTargets {
    Block *next;              /* Where control goes when it falls off the end of these statements. */
    Block *loop, *after_loop; /* Where `continue` and `break` lead. */
    int depth;
} JumpTargets;

static int count_dominated_blocks(const Block *block) { return block->dfs_out - block->dfs_in; }

/* Such a block is duplicated at each jump to it. */
static bool only_returns(const Block *block) { return block->first->op == OP_RETURN && !block->first->arg_count; }

static bool is_join_block(const Block *block) {
    int forward_edge_count = 0;
    EACH (predecessor, block->predecessors) forward_edge_count += !block_dominates(block, predecessor);
    return forward_edge_count > 1;
}

/* The outermost loop that contains the immediate dominator of `block` but not `block`, or NULL. */
static Loop *find_exited_loop(const Structurer *structurer, const Block *block) {
    Loop **loops = structurer->structure.loops, *exited = NULL;
    for (Loop *loop = loops[block->immediate_dominator->id]; loop && !loop_contains(loops, loop, block);
         loop = loop->parent)
        exited = loop;
    return exited;
}

static void choose_followers(Structurer *structurer, const Function *function) {
    /* The exit that dominates the most blocks follows its loop, even if it has only one predecessor. */
    Block **main_exits = NEW_ARRAY(structurer->arena, Block *, function->blocks.count);
    EACH (block, function->blocks) {
        Loop *exited = block->immediate_dominator ? find_exited_loop(structurer, block) : NULL;
        Block **main_exit = exited ? &main_exits[exited->header->id] : NULL;
        if (main_exit && !only_returns(block) &&
            (!*main_exit || count_dominated_blocks(block) >= count_dominated_blocks(*main_exit)))
            *main_exit = block;
    }
    EACH (block, function->blocks) {
        if (!block->immediate_dominator || only_returns(block)) continue;
        Loop *exited = find_exited_loop(structurer, block);
        if (!is_join_block(block) && !(exited && main_exits[exited->header->id] == block)) continue;
        structurer->is_follower[block->id] = true;
        FollowerList *followers = exited ? &structurer->after_loop[exited->header->id]
                                         : &structurer->after_code[block->immediate_dominator->id];
        PUSH(structurer->arena, *followers, block);
    }
}

static CStatement *add_statement(Structurer *structurer, CStatementList *out, CStatement contents) {
    CStatement *statement = arena_copy(structurer->arena, &contents, sizeof contents);
    PUSH(structurer->arena, *out, statement);
    return statement;
}

static bool may_fall_through(const CStatementList *statements) {
    if (!statements->count) return true;
    const CStatement *last = statements->items[statements->count - 1];
    if (last->kind == STATEMENT_IF) return may_fall_through(&last->body) || may_fall_through(&last->otherwise);
    return last->kind < STATEMENT_BREAK;
}

static bool is_nested_in_branch(const Structurer *structurer, const Block *from, const Block *target) {
    return target->immediate_dominator == from && !structurer->is_follower[target->id] && !only_returns(target);
}

/* Adds the edge from `from` to `target`. Returns `target` if its code must come next, and otherwise NULL. */
static Block *add_edge(Structurer *structurer, CStatementList *out, Block *from, Block *target, JumpTargets jumps) {
    if (target->first->op == OP_PHI) add_statement(structurer, out, (CStatement){STATEMENT_EDGE, from, target});
    if (is_nested_in_branch(structurer, from, target)) return target;
    if (target == jumps.next) return NULL;
    if (only_returns(target)) {
        add_statement(structurer, out, (CStatement){STATEMENT_EXIT, target});
    } else if (target == jumps.loop || target == jumps.after_loop) {
        add_statement(structurer, out, (CStatement){target == jumps.loop ? STATEMENT_CONTINUE : STATEMENT_BREAK});
    } else {
        add_statement(structurer, out, (CStatement){STATEMENT_GOTO, from, target});
        structurer->structure.has_label[target->id] = structurer->structure.has_gotos = true;
    }
    return NULL;
}

static void add_dominator_subtree(Structurer *structurer, CStatementList *out, Block *block, JumpTargets jumps);

static int estimate_arm_size(const Structurer *structurer, const Block *from, const Block *target, JumpTargets jumps) {
    return is_nested_in_branch(structurer, from, target) ? 1 + count_dominated_blocks(target) : target == jumps.next;
}

/* The smaller arm comes first. If it does not fall through, the other needs no `else`, which keeps long functions
 * flat. */
static Block *add_branch(Structurer *structurer, CStatementList *out, Block *block, JumpTargets jumps) {
    Block **targets = block->successors;
    bool is_negated = estimate_arm_size(structurer, block, targets[1], jumps) <
                      estimate_arm_size(structurer, block, targets[0], jumps);
    CStatement *if_statement =
        add_statement(structurer, out, (CStatement){STATEMENT_IF, block, .is_negated = is_negated});
    JumpTargets inner = jumps;
    if (++inner.depth > MAX_NESTING_DEPTH) inner.next = NULL;
    add_dominator_subtree(structurer, &if_statement->body,
                          add_edge(structurer, &if_statement->body, block, targets[is_negated], inner), inner);
    if (!may_fall_through(&if_statement->body)) return add_edge(structurer, out, block, targets[!is_negated], jumps);
    add_dominator_subtree(structurer, &if_statement->otherwise,
                          add_edge(structurer, &if_statement->otherwise, block, targets[!is_negated], inner), inner);
    if (if_statement->otherwise.count && (is_negated || !if_statement->body.count))
        *if_statement =
            (CStatement){STATEMENT_IF, block, NULL, !is_negated, if_statement->otherwise, if_statement->body};
    return NULL;
}

/* Returns the block whose code must come next, or NULL. */
static Block *add_block(Structurer *structurer, CStatementList *out, Block *block, JumpTargets jumps) {
    add_statement(structurer, out, (CStatement){STATEMENT_CODE, block});
    if (block->successors[1]) return add_branch(structurer, out, block, jumps);
    if (block->successors[0]) return add_edge(structurer, out, block, block->successors[0], jumps);
    add_statement(structurer, out, (CStatement){STATEMENT_EXIT, block});
    return NULL;
}

/* Adds `block`, which may be NULL, and the blocks that it dominates, except the followers of its enclosing loops. */
static void add_dominator_subtree(Structurer *structurer, CStatementList *out, Block *block, JumpTargets jumps) {
    while (block) {
        Loop *loop = structurer->structure.loops[block->id];
        bool opens_loop = loop && loop->header == block && jumps.loop != block;
        FollowerList followers = (opens_loop ? structurer->after_loop : structurer->after_code)[block->id];
        JumpTargets inner = jumps;
        if (followers.count) inner.next = followers.items[0];
        if (jumps.loop != block) add_statement(structurer, out, (CStatement){STATEMENT_LABEL, block});

        Block *next_block = NULL;
        if (opens_loop) {
            CStatement *loop_statement = add_statement(structurer, out, (CStatement){STATEMENT_LOOP, block});
            add_dominator_subtree(structurer, &loop_statement->body, block,
                                  (JumpTargets){block, block, inner.next, jumps.depth + 1});
        } else {
            next_block = add_block(structurer, out, block, inner);
        }
        EACH (follower, followers) {
            inner.next = follower;
            add_dominator_subtree(structurer, out, next_block, inner);
            next_block = follower;
        }
        block = next_block;
    }
}

StructuredBody structure_control_flow(Arena *arena, const Function *function) {
    int count = function->blocks.count;
    Structurer structurer = {
        .arena = arena,
        .structure = {.loops = find_loops(arena, function), .has_label = NEW_ARRAY(arena, bool, count)},
        .is_follower = NEW_ARRAY(arena, bool, count),
        .after_code = NEW_ARRAY(arena, FollowerList, count),
        .after_loop = NEW_ARRAY(arena, FollowerList, count),
    };
    choose_followers(&structurer, function);
    add_dominator_subtree(&structurer, &structurer.structure.body, function->blocks.items[0], (JumpTargets){0});
    return structurer.structure;
}
