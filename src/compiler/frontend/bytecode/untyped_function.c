/* Builds the CFG by following the instructions from the entry, with a block for each reachable jump target.
 *
 * The stack at the end of a block passes to its successors through an SSA variable for each depth. Only the entries
 * that the block changed are written, so one that it does not touch, such as the callee in f(a if c else b), needs no
 * phi. */
#include "compiler/frontend/bytecode/error_messages.h"
#include "compiler/frontend/bytecode/reader.h"

typedef struct BlockEntry {
    Block *block;
    int instruction_index;
    SlotList stack; /* As it was on the first edge into the block. */
} BlockEntry;

typedef struct BlockWalk {
    BytecodeReader reader;
    InstructionList instructions;
    BlockEntry **entries; /* Indexed by instruction. NULL where no block starts. */
    LIST(BlockEntry *) worklist;
} BlockWalk;

static int get_stack_variable(BytecodeReader *r, int depth) {
    int variable_index = r->bytecode->variables.count + depth;
    while (r->ssa.variables.count <= variable_index) ssa_add_variable(&r->ssa, NULL);
    return variable_index;
}

static void enter_block(BytecodeReader *r, const BlockEntry *entry) {
    r->block = entry->block;
    r->stack.count = 0;
    EACH (slot, entry->stack) {
        if (slot.kind == SLOT_VALUE)
            slot.value = ssa_read_variable(&r->ssa, get_stack_variable(r, slot_index), r->block);
        PUSH(r->arena, r->stack, slot);
    }
}

static void save_stack(BytecodeReader *r) {
    EACH (slot, r->stack) {
        int variable = get_stack_variable(r, slot_index);
        if (slot.kind == SLOT_VALUE && slot.value != ssa_read_variable(&r->ssa, variable, r->block))
            ssa_write_variable(&r->ssa, variable, r->block, slot.value);
    }
}

/* Only a dict that a conditional expression selects makes the stacks of two predecessors differ. */
static void check_stack(BlockWalk *walk, int instruction_index) {
    BytecodeReader *r = &walk->reader;
    const BlockEntry *entry = walk->entries[instruction_index];
    if (!entry) return;
    if (entry->stack.count != r->stack.count) arena_throw(r->arena, status_new(KL_UNSUPPORTED, ERROR_MALFORMED));
    EACH (slot, entry->stack) {
        StackSlot other = r->stack.items[slot_index];
        if (slot.kind != other.kind || slot.items != other.items) reader_reject(r, ERROR_DICT);
    }
}

static void add_edge(BlockWalk *walk, int successor_index, int instruction_index) {
    BytecodeReader *r = &walk->reader;
    BlockEntry *entry = walk->entries[instruction_index];
    if (!entry) {
        entry = walk->entries[instruction_index] = NEW(r->arena, BlockEntry);
        *entry = (BlockEntry){block_new(r->arena, r->untyped->function), instruction_index};
        EACH (slot, r->stack) PUSH(r->arena, entry->stack, slot);
        PUSH(r->arena, walk->worklist, entry);
    }
    r->block->successors[successor_index] = entry->block;
    PUSH(r->arena, entry->block->predecessors, r->block);
}

/* Adds a jump if `if_true` equals `if_false`, and otherwise a branch on `condition`. */
static void leave_block(BlockWalk *walk, Node *condition, int if_true, int if_false) {
    BytecodeReader *r = &walk->reader;
    if (!r->block) return;
    save_stack(r);
    check_stack(walk, if_true);
    check_stack(walk, if_false);
    if (!r->block) return;
    add_edge(walk, 0, if_true);
    if (if_true != if_false) add_edge(walk, 1, if_false);
    if (if_true != if_false)
        reader_add_node(r, OP_BRANCH, 1, &condition);
    else
        reader_add_node(r, OP_JUMP, 0, NULL);
}

static void end_block(BlockWalk *walk, const Instruction *terminator, int next) {
    BytecodeReader *r = &walk->reader;
    Node *operand = terminator->kind == DO_JUMP || terminator->kind == DO_REJECT ? NULL : reader_pop(r);
    switch (terminator->kind) {
    case DO_JUMP: leave_block(walk, NULL, terminator->operand, terminator->operand); break;
    case DO_JUMP_IF_TRUE: leave_block(walk, operand, terminator->operand, next); break;
    case DO_JUMP_IF_FALSE: leave_block(walk, operand, next, terminator->operand); break;
    case DO_RETURN:
        if (r->bytecode->is_generator_expression) operand = r->stack.items[ACCUMULATOR_SLOT].value;
        reader_add_node_with_cells(r, OP_RETURN, 1, &operand);
        break;
    case DO_RAISE:
        reader_add_node(r, OP_PY_RAISE, 1, &operand);
        reader_add_node(r, OP_UNREACHABLE, 0, NULL);
        break;
    default: reader_reject(r, terminator->text);
    }
}

/* A list that ends its block is one arm of a conditional expression. Any other list is the same on every path. */
static bool is_conditional_list(const Instruction *instruction) {
    bool builds_list = instruction->kind >= DO_LIST && instruction->kind <= DO_EXTEND;
    return builds_list && (instruction[1].is_jump_target || instruction[1].kind == DO_JUMP);
}

static void read_block(BlockWalk *walk, const BlockEntry *entry) {
    BytecodeReader *r = &walk->reader;
    enter_block(r, entry);
    for (int index = entry->instruction_index; r->block; index++) {
        const Instruction *instruction = &walk->instructions.items[index];
        if (instruction->is_jump_target && index != entry->instruction_index) {
            leave_block(walk, NULL, index, index);
            return;
        }
        r->location = instruction->location;
        if (instruction->kind >= DO_JUMP) {
            end_block(walk, instruction, index + 1);
            return;
        }
        reader_execute(r, instruction);
        if (is_conditional_list(instruction)) reader_finish_list(r);
    }
}

static Node *add_parameter(BytecodeReader *r, const char *name) {
    Function *function = r->untyped->function;
    Node *parameter = node_new(r->arena, OP_PARAMETER, SCALAR_VOID, 0, NULL);
    parameter->index = function->parameters.count;
    parameter->name = name;
    parameter->location = r->location;
    PUSH(r->arena, function->parameters, parameter);
    return parameter;
}

/* Creates the entry block, which defines the parameters and the free variables. */
static void begin_function(BytecodeReader *r) {
    const CodeInfo *code = r->untyped->code;
    Function *function = r->untyped->function = r->ssa.function = NEW(r->arena, Function);
    SourceLocation location = {code->file, code->name, code->first_line, -1, -1};
    function->name = code->name;
    function->location = r->location = arena_copy(r->arena, &location, sizeof location);
    r->block = block_new(r->arena, function);
    int parameter_count =
        code->argument_count + code->keyword_only_count + code->has_star_arguments + code->has_star_keywords;
    int first_free = r->bytecode->variables.count - r->bytecode->free_count;
    EACH (name, r->bytecode->variables) {
        ssa_add_variable(&r->ssa, name);
        if (name_index >= parameter_count && name_index < first_free) continue;
        bool is_free = name_index >= first_free;
        Node *node = is_free ? reader_add_node(r, OP_PY_FREE, 0, NULL) : add_parameter(r, name);
        if (is_free) node->index = name_index - first_free;
        ssa_write_variable(&r->ssa, name_index, r->block, node);
    }
    for (int slot = REDUCER_SLOT; r->bytecode->is_generator_expression && slot <= ACCUMULATOR_SLOT; slot++) {
        Node *parameter = add_parameter(r, slot == REDUCER_SLOT ? "reducer" : "accumulator");
        PUSH(r->arena, r->stack, ((StackSlot){SLOT_VALUE, parameter, parameter}));
    }
}

const UntypedFunction *read_untyped_function(Arena *arena, ObjectResolver *resolver, const CodeInfo *code) {
    BlockWalk walk = {{arena, resolver, code->bytecode, NEW(arena, UntypedFunction), .ssa = {arena}}};
    BytecodeReader *r = &walk.reader;
    r->untyped->code = code;
    r->untyped->is_generator_expression = code->bytecode->is_generator_expression;
    walk.instructions = bytecode_decode(arena, code->bytecode);
    walk.entries = NEW_ARRAY(arena, BlockEntry *, walk.instructions.count);
    find_shared_cells(r);
    begin_function(r);
    leave_block(&walk, NULL, 0, 0);
    EACH (entry, walk.worklist) read_block(&walk, entry);

    Function *function = r->untyped->function;
    cfg_order(arena, function);
    cfg_dominators(arena, function);
    ssa_resolve(&r->ssa);
    function_number(function);
    return r->untyped;
}
