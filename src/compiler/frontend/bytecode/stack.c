/* Executes the instructions of one block symbolically, on a stack of nodes, and adds a node for each operation. */
#include "compiler/frontend/bytecode/error_messages.h"
#include "compiler/frontend/bytecode/reader.h"

#include <string.h>

typedef LIST(Node *) OperandList;

Node *reader_add_node(BytecodeReader *r, Op op, int count, Node *const *args) {
    Node *node = node_new(r->arena, op, SCALAR_VOID, count, args);
    node->location = r->location;
    if (r->block) node_insert(r->block, NULL, node);
    return node;
}

void reader_reject(BytecodeReader *r, const char *text) {
    reader_add_node(r, OP_PY_REJECT, 0, NULL)->text = text;
    reader_add_node(r, OP_UNREACHABLE, 0, NULL);
    r->block = NULL;
}

static Node *add_text_node(BytecodeReader *r, Op op, int count, Node *const *args, const char *text) {
    Node *node = reader_add_node(r, op, count, args);
    node->text = text;
    return node;
}

static Node *add_index_node(BytecodeReader *r, Op op, Node *operand, int index) {
    Node *node = reader_add_node(r, op, 1, &operand);
    node->index = index;
    return node;
}

static Node *add_constant(BytecodeReader *r, Object *object) {
    Node *node = reader_add_node(r, OP_PY_CONSTANT, 0, NULL);
    node->object = object;
    return node;
}

Node *reader_add_node_with_cells(BytecodeReader *r, Op op, int count, Node *const *args) {
    Node *node = reader_add_node(r, op, count + r->shared_cells.count, NULL);
    for (int i = 0; i < count; i++) node->args[i] = args[i];
    EACH (cell, r->shared_cells) node->args[count + cell_index] = ssa_read_variable(&r->ssa, cell.variable, r->block);
    return node;
}

/* ---- The stack ---- */

static void require_well_formed(BytecodeReader *r, bool condition) {
    if (!condition) arena_throw(r->arena, status_new(KL_UNSUPPORTED, ERROR_MALFORMED));
}

static void push_slot(BytecodeReader *r, StackSlot slot) { PUSH(r->arena, r->stack, slot); }
static void push_value(BytecodeReader *r, Node *value) { push_slot(r, (StackSlot){SLOT_VALUE, value, value}); }

static StackSlot *peek_slot(BytecodeReader *r, int depth) {
    require_well_formed(r, depth >= 1 && depth <= r->stack.count);
    return &r->stack.items[r->stack.count - depth];
}

/* The result is valid until the next push. */
static const StackSlot *pop_slots(BytecodeReader *r, int count) {
    const StackSlot *slots = count ? peek_slot(r, count) : NULL;
    r->stack.count -= count;
    return slots;
}

static StackSlot pop_slot(BytecodeReader *r) { return *pop_slots(r, 1); }
static Node *get_slot_value(BytecodeReader *r, StackSlot slot);
Node *reader_pop(BytecodeReader *r) { return get_slot_value(r, pop_slot(r)); }

static Node **pop_values(BytecodeReader *r, int count) {
    const StackSlot *slots = pop_slots(r, count);
    Node **values = NEW_ARRAY(r->arena, Node *, count);
    for (int i = 0; i < count; i++) values[i] = get_slot_value(r, slots[i]);
    return values;
}

/* ---- Constants that CPython itself pushes ---- */

/* Returns NULL unless `slot` holds a constant of that `kind`. */
static const ConstantInfo *get_slot_constant(BytecodeReader *r, StackSlot slot, ConstantKind kind) {
    if (slot.kind != SLOT_VALUE || slot.origin->op != OP_PY_CONSTANT || !slot.origin->object) return NULL;
    const ConstantInfo *info = r->resolver->describe_object(r->resolver, r->arena, slot.origin->object);
    return info->kind == kind ? info : NULL;
}

static const char *get_slot_key(BytecodeReader *r, StackSlot slot) {
    const ConstantInfo *string = get_slot_constant(r, slot, CONSTANT_STRING);
    return string ? string->bytes : NULL;
}

static const ConstantInfo *pop_constant_tuple(BytecodeReader *r) {
    const ConstantInfo *tuple = get_slot_constant(r, pop_slot(r), CONSTANT_TUPLE);
    require_well_formed(r, tuple);
    return tuple;
}

static const char *get_tuple_key(BytecodeReader *r, const ConstantInfo *tuple, int index) {
    const ConstantInfo *item = r->resolver->describe_object(r->resolver, r->arena, tuple->items[index]);
    return item->kind == CONSTANT_STRING ? item->bytes : NULL;
}

/* ---- Lists and dicts ---- */

static void add_item(BytecodeReader *r, StackSlot *container, ContainerItem item) {
    item.previous = container->items;
    container->items = arena_copy(r->arena, &item, sizeof item);
}

typedef struct ContainerItems {
    ContainerItem *items;
    int count;
} ContainerItems;

static ContainerItems collect_items(BytecodeReader *r, StackSlot container) {
    ContainerItems result = {0};
    for (const ContainerItem *item = container.items; item; item = item->previous) result.count++;
    result.items = NEW_ARRAY(r->arena, ContainerItem, result.count);
    int index = result.count;
    for (const ContainerItem *item = container.items; item; item = item->previous) result.items[--index] = *item;
    return result;
}

static Node *convert_list_to_tuple(BytecodeReader *r, StackSlot list) {
    ContainerItems items = collect_items(r, list);
    OperandList parts = {0}, run = {0};
    EACH (item, items) {
        if (item.is_starred && run.count) PUSH(r->arena, parts, reader_add_node(r, OP_PY_TUPLE, run.count, run.items));
        if (item.is_starred) run.count = 0;
        OperandList *destination = item.is_starred ? &parts : &run;
        PUSH(r->arena, *destination, item.value);
    }
    if (!parts.count) return reader_add_node(r, OP_PY_TUPLE, run.count, run.items);
    if (run.count) PUSH(r->arena, parts, reader_add_node(r, OP_PY_TUPLE, run.count, run.items));
    return reader_add_node(r, OP_PY_JOIN, parts.count, parts.items);
}

/* Converts a list to a value, and rejects a dict. */
static Node *get_slot_value(BytecodeReader *r, StackSlot slot) {
    require_well_formed(r, slot.kind != SLOT_NULL);
    if (slot.kind == SLOT_VALUE) return slot.value;
    const SourceLocation *saved_location = r->location;
    r->location = slot.location;
    if (slot.kind == SLOT_DICT) reader_reject(r, ERROR_DICT);
    Node *tuple = convert_list_to_tuple(r, slot);
    Node *list = add_text_node(r, OP_PY_OPERATOR, 1, &tuple, "$list");
    r->location = saved_location;
    return list;
}

void reader_finish_list(BytecodeReader *r) {
    if (peek_slot(r, 1)->kind == SLOT_LIST) push_value(r, reader_pop(r));
}

/* A list that reader_finish_list converted too early is resumed from its value. */
static StackSlot pop_list(BytecodeReader *r) {
    StackSlot slot = pop_slot(r), list = {SLOT_LIST, .location = r->location};
    if (slot.kind == SLOT_LIST) return slot;
    add_item(r, &list, (ContainerItem){.value = get_slot_value(r, slot), .is_starred = true});
    return list;
}

static void build_list(BytecodeReader *r, int count) {
    Node **values = pop_values(r, count);
    StackSlot list = {SLOT_LIST, .location = r->location};
    for (int i = 0; i < count; i++) add_item(r, &list, (ContainerItem){.value = values[i]});
    push_slot(r, list);
}

static void add_to_list(BytecodeReader *r, bool is_starred) {
    Node *value = reader_pop(r);
    StackSlot list = pop_list(r);
    add_item(r, &list, (ContainerItem){.value = value, .is_starred = is_starred});
    push_slot(r, list);
}

static void add_pairs(BytecodeReader *r, StackSlot *dict, const StackSlot *pairs, int count) {
    for (int i = 0; i < 2 * count; i += 2)
        add_item(r, dict, (ContainerItem){.key = get_slot_key(r, pairs[i]), .value = get_slot_value(r, pairs[i + 1])});
}

static void build_dict(BytecodeReader *r, int count) {
    StackSlot dict = {SLOT_DICT, .location = r->location};
    add_pairs(r, &dict, pop_slots(r, 2 * count), count);
    push_slot(r, dict);
}

static void build_keyed_dict(BytecodeReader *r, int count) {
    const ConstantInfo *keys = pop_constant_tuple(r);
    require_well_formed(r, keys->item_count == count);
    Node **values = pop_values(r, count);
    StackSlot dict = {SLOT_DICT, .location = r->location};
    for (int i = 0; i < count; i++)
        add_item(r, &dict, (ContainerItem){.key = get_tuple_key(r, keys, i), .value = values[i]});
    push_slot(r, dict);
}

static void add_to_dict(BytecodeReader *r) {
    const StackSlot *pair = pop_slots(r, 2);
    add_pairs(r, peek_slot(r, 1), pair, 1);
}

static void unpack_sequence(BytecodeReader *r, int count, int star_index) {
    Node *value = reader_pop(r), *tuple = reader_add_node(r, OP_PY_UNPACK, 1, &value);
    tuple->unpacking = arena_copy(r->arena, &(Unpacking){count, star_index}, sizeof(Unpacking));
    for (int i = count - 1; i >= 0; i--) push_value(r, add_index_node(r, OP_PY_ITEM, tuple, i));
}

/* ---- Calls ---- */

/* The caller has popped `arguments`. This pops the callee, which was below them. */
static void add_call(BytecodeReader *r, CallShape shape, int count, Node *const *arguments) {
    const StackSlot *pair = pop_slots(r, 2);
    OperandList operands = {0};
    for (int i = 0; i < 2; i++)
        if (pair[i].kind != SLOT_NULL) PUSH(r->arena, operands, get_slot_value(r, pair[i]));
    require_well_formed(r, operands.count == 1 || (operands.count == 2 && !shape.is_starred));
    for (int i = 0; i < count; i++) PUSH(r->arena, operands, arguments[i]);
    shape.positional_count = operands.count - 1 - shape.keyword_count;
    Node *result = reader_add_node_with_cells(r, OP_PY_CALL, operands.count, operands.items);
    result->call = arena_copy(r->arena, &shape, sizeof shape);
    EACH (cell, r->shared_cells) {
        if (cell.is_assigned_by_calls && r->block)
            ssa_write_variable(&r->ssa, cell.variable, r->block, add_index_node(r, OP_PY_CELL, result, cell_index));
    }
    push_value(r, result);
}

static void add_keyword_call(BytecodeReader *r, int count) {
    const ConstantInfo *names = pop_constant_tuple(r);
    const char **keywords = NEW_ARRAY(r->arena, const char *, names->item_count);
    for (int i = 0; i < names->item_count; i++)
        require_well_formed(r, i < count && (keywords[i] = get_tuple_key(r, names, i)));
    add_call(r, (CallShape){.keyword_count = names->item_count, .keywords = keywords}, count, pop_values(r, count));
}

static void add_starred_call(BytecodeReader *r) {
    StackSlot dict = pop_slot(r);
    if (dict.kind == SLOT_VALUE) reader_reject(r, ERROR_KEYWORDS);
    ContainerItems pairs = collect_items(r, dict);
    Node **arguments = NEW_ARRAY(r->arena, Node *, 1 + pairs.count);
    const char **keywords = NEW_ARRAY(r->arena, const char *, pairs.count);
    arguments[0] = reader_pop(r);
    EACH (pair, pairs) {
        require_well_formed(r, pair.key);
        keywords[pair_index] = pair.key;
        arguments[1 + pair_index] = pair.value;
    }
    add_call(r, (CallShape){.is_starred = true, .keyword_count = pairs.count, .keywords = keywords}, 1 + pairs.count,
             arguments);
}

/* ---- Inner functions and imports ---- */

static void make_function(BytecodeReader *r) {
    StackSlot slot = pop_slot(r);
    require_well_formed(r, slot.kind == SLOT_VALUE && slot.origin->op == OP_PY_CONSTANT);
    const CodeInfo *code = NULL;
    EACH (inner, r->bytecode->inner_codes) {
        if (inner == slot.origin->object) code = r->resolver->get_code(r->resolver, r->arena, inner);
    }
    require_well_formed(r, code);
    if (code->argument_count && !strcmp(code->parameter_names[0], ".0") && !code->bytecode->is_generator_expression)
        reader_reject(r, ERROR_COMPREHENSION);
    InnerFunction inner = {slot.origin->object, code->bytecode->free_count, map_inner_cells(r, code->bytecode)};
    node_remove(slot.origin);
    Node *function = reader_add_node(r, OP_PY_FUNCTION, 0, NULL);
    function->inner = arena_copy(r->arena, &inner, sizeof inner);
    push_value(r, function);
}

/* Replaces `function`, which has no users yet, with a node that has `defaults` too. */
static Node *add_defaults(BytecodeReader *r, Node *function, ContainerItems defaults) {
    int old_count = function->arg_count;
    Node *result = reader_add_node(r, OP_PY_FUNCTION, old_count + defaults.count, NULL);
    const char **names = NEW_ARRAY(r->arena, const char *, result->arg_count);
    for (int i = 0; i < result->arg_count; i++) {
        result->args[i] = i < old_count ? function->args[i] : defaults.items[i - old_count].value;
        names[i] = i < old_count ? function->inner->default_names[i] : defaults.items[i - old_count].key;
    }
    InnerFunction *inner = arena_copy(r->arena, function->inner, sizeof *inner);
    inner->default_names = names;
    result->inner = inner;
    node_remove(function);
    return result;
}

static ContainerItems collect_positional_defaults(BytecodeReader *r, const CodeInfo *code, StackSlot tuple) {
    const ConstantInfo *constant = get_slot_constant(r, tuple, CONSTANT_TUPLE);
    require_well_formed(r, constant || (tuple.origin && tuple.origin->op == OP_PY_TUPLE));
    ContainerItems defaults = {.count = constant ? constant->item_count : tuple.origin->arg_count};
    require_well_formed(r, defaults.count <= code->argument_count);
    defaults.items = NEW_ARRAY(r->arena, ContainerItem, defaults.count);
    for (int i = 0; i < defaults.count; i++) {
        defaults.items[i].key = code->parameter_names[code->argument_count - defaults.count + i];
        defaults.items[i].value = constant ? add_constant(r, constant->items[i]) : tuple.origin->args[i];
    }
    return defaults;
}

static void set_function_attribute(BytecodeReader *r, FunctionAttribute attribute) {
    Node *function = reader_pop(r);
    StackSlot slot = pop_slot(r);
    require_well_formed(r, function->op == OP_PY_FUNCTION);
    if (attribute == FUNCTION_DEFAULTS) {
        const CodeInfo *code = r->resolver->get_code(r->resolver, r->arena, function->inner->code);
        function = add_defaults(r, function, collect_positional_defaults(r, code, slot));
    } else if (attribute == FUNCTION_KEYWORD_DEFAULTS) {
        function = add_defaults(r, function, collect_items(r, slot));
    } else if (attribute == FUNCTION_CLOSURE && slot.kind == SLOT_VALUE && slot.value->op == OP_PY_TUPLE) {
        node_remove(slot.value); /* Cells are matched by name, and need not have values yet. */
    }
    push_value(r, function);
}

/* `import a.b` gives a, and `from a.b import c` gives a.b. */
static void import_module(BytecodeReader *r, const char *module) {
    bool has_names = get_slot_constant(r, pop_slot(r), CONSTANT_TUPLE);
    const ConstantInfo *level = get_slot_constant(r, pop_slot(r), CONSTANT_VALUE);
    if (!level || level->components[0]) reader_reject(r, ERROR_RELATIVE_IMPORT);
    Node *node = add_text_node(r, OP_PY_IMPORT, 0, NULL, module);
    const char *dot = strchr(module, '.');
    if (dot && !has_names) node = add_text_node(r, OP_PY_IMPORT, 0, NULL, arena_copy(r->arena, module, dot - module));
    push_value(r, node);
}

/* ---- One instruction ---- */

static void copy_slot(BytecodeReader *r, int depth) {
    if (depth == 1) reader_finish_list(r);
    push_slot(r, *peek_slot(r, depth));
}

static void swap_slots(BytecodeReader *r, int depth) {
    StackSlot top = *peek_slot(r, 1);
    *peek_slot(r, 1) = *peek_slot(r, depth);
    *peek_slot(r, depth) = top;
}

static void store_variable(BytecodeReader *r, int variable, Node *value) {
    if (r->block) ssa_write_variable(&r->ssa, variable, r->block, value);
}

/* A name that is popped as soon as it is loaded is a statement of its own, such as a call without its parentheses. */
static void discard_slot(BytecodeReader *r) {
    StackSlot slot = pop_slot(r);
    bool is_last_node = slot.kind == SLOT_VALUE && r->block && slot.value == r->block->last;
    if (is_last_node && (slot.value->op == OP_PY_GLOBAL || slot.value->op == OP_PY_ATTRIBUTE))
        add_text_node(r, OP_PY_OPERATOR, 1, &slot.value, "$discard");
}

static void advance_iterator(BytecodeReader *r) {
    Node *state = reader_pop(r), *item = reader_add_node(r, OP_PY_CURRENT, 1, &state);
    push_value(r, reader_add_node(r, OP_PY_ADVANCE, 1, &state));
    push_value(r, item);
}

static void accumulate_item(BytecodeReader *r) {
    Node *item = reader_pop(r);
    require_well_formed(r, r->stack.count > ACCUMULATOR_SLOT);
    Node *operands[] = {r->stack.items[REDUCER_SLOT].value, r->stack.items[ACCUMULATOR_SLOT].value, item};
    operands[1] = r->stack.items[ACCUMULATOR_SLOT].value = add_text_node(r, OP_PY_OPERATOR, 3, operands, "$accumulate");
    push_value(r, add_text_node(r, OP_PY_OPERATOR, 2, operands, "$is_decided"));
}

void reader_execute(BytecodeReader *r, const Instruction *instruction) {
    int operand = instruction->operand;
    switch (instruction->kind) {
    case DO_POP: discard_slot(r); break;
    case DO_COPY: copy_slot(r, operand); break;
    case DO_SWAP: swap_slots(r, operand); break;
    case DO_NULL: push_slot(r, (StackSlot){SLOT_NULL}); break;
    case DO_CONSTANT: push_value(r, add_constant(r, instruction->object)); break;
    case DO_GLOBAL: push_value(r, add_text_node(r, OP_PY_GLOBAL, 0, NULL, instruction->text)); break;
    case DO_LOAD: push_value(r, ssa_read_variable(&r->ssa, operand, r->block)); break;
    case DO_STORE: store_variable(r, operand, reader_pop(r)); break;
    case DO_DELETE: store_variable(r, operand, reader_add_node(r, OP_PY_UNDEFINED, 0, NULL)); break;
    case DO_IMPORT: import_module(r, instruction->text); break;
    case DO_ATTRIBUTE:
        push_value(r, add_text_node(r, OP_PY_ATTRIBUTE, operand, pop_values(r, operand), instruction->text));
        break;
    case DO_OPERATOR:
        push_value(r, add_text_node(r, OP_PY_OPERATOR, operand, pop_values(r, operand), instruction->text));
        break;
    case DO_TUPLE: push_value(r, reader_add_node(r, OP_PY_TUPLE, operand, pop_values(r, operand))); break;
    case DO_LIST: build_list(r, operand); break;
    case DO_APPEND: add_to_list(r, false); break;
    case DO_EXTEND: add_to_list(r, true); break;
    case DO_LIST_TO_TUPLE: push_value(r, convert_list_to_tuple(r, pop_list(r))); break;
    case DO_DICT: build_dict(r, operand); break;
    case DO_KEYED_DICT: build_keyed_dict(r, operand); break;
    case DO_DICT_ADD: add_to_dict(r); break;
    case DO_UNPACK: unpack_sequence(r, operand, -1); break;
    case DO_UNPACK_STAR: unpack_sequence(r, (operand & 255) + 1 + (operand >> 8), operand & 255); break;
    case DO_CALL: add_call(r, (CallShape){0}, operand, pop_values(r, operand)); break;
    case DO_CALL_KEYWORDS: add_keyword_call(r, operand); break;
    case DO_CALL_STARRED: add_starred_call(r); break;
    case DO_FUNCTION: make_function(r); break;
    case DO_FUNCTION_ATTRIBUTE: set_function_attribute(r, (FunctionAttribute)operand); break;
    case DO_ITERATE: push_value(r, reader_add_node(r, OP_PY_ITERATE, 1, pop_values(r, 1))); break;
    case DO_HAS_NEXT:
        push_value(r, reader_add_node(r, OP_PY_MORE, 1, &(Node *){get_slot_value(r, *peek_slot(r, 1))}));
        break;
    case DO_NEXT: advance_iterator(r); break;
    case DO_ACCUMULATE: accumulate_item(r); break;
    default: require_well_formed(r, false);
    }
}
