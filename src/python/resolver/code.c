#include "python/resolver/code.h"

#include "compiler/frontend/bytecode/bytecode.h"
#include "python/resolver/object_casts.h"
#include "python/resolver/scope.h"

static Object *wrap_constant(PyObject *object) { return object == Py_None ? NULL : as_compiler_object(object); }

/* ---- The interpreter ---- */

static _Atomic(const Interpreter *) running_interpreter;

static void describe_interpreter(ReferenceScope *scope, void *Py_UNUSED(context)) {
    Interpreter *interpreter = NEW(scope->arena, Interpreter);
    PyObject *module = scope_adopt(scope, PyImport_ImportModule("opcode"));
    PyObject *opcodes = scope_adopt(scope, PyMapping_Items(scope_get_attr(scope, module, "opmap")));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(opcodes); i++) {
        PyObject *pair = PyList_GET_ITEM(opcodes, i);
        int opcode = (int)scope_read_integer(scope, PyTuple_GET_ITEM(pair, 1));
        if (opcode < OPCODE_COUNT)
            interpreter_add_opcode(interpreter, opcode, PyUnicode_AsUTF8(PyTuple_GET_ITEM(pair, 0)));
    }
    for (int i = 0; i < COUNT_OF(interpreter->small_integers); i++)
        interpreter->small_integers[i] = as_compiler_object(scope_adopt(scope, PyLong_FromLong(i)));
    PyObject *common = scope_find_attr(scope, module, "_common_constants");
    for (int i = 0; common && i < PySequence_Size(common) && i < COUNT_OF(interpreter->common_constants); i++)
        interpreter->common_constants[i] = wrap_constant(scope_adopt(scope, PySequence_GetItem(common, i)));
    interpreter->assertion_error = as_compiler_object(PyExc_AssertionError);
    interpreter->minor_version = PY_MINOR_VERSION;
    PyObject *copy = scope_adopt(scope, PyBytes_FromStringAndSize((const char *)interpreter, sizeof *interpreter));
    Py_INCREF(scope->references); /* `copy` and the opcode names and constants that it points to must never be freed. */
    running_interpreter = (const void *)PyBytes_AS_STRING(copy);
}

/* ---- One code object ---- */

static int get_position_item(PyObject *position, int index) {
    PyObject *number = PyTuple_GET_ITEM(position, index);
    return number == Py_None ? -1 : (int)PyLong_AsLong(number);
}

/* Returns a location for each code unit. A unit with no line number gets the location of the previous one. */
static const SourceLocation **read_locations(ReferenceScope *scope, PyObject *object, const CodeInfo *code,
                                             int unit_count) {
    const SourceLocation **locations = NEW_ARRAY(scope->arena, const SourceLocation *, unit_count);
    const SourceLocation *previous = arena_copy(
        scope->arena, &(SourceLocation){code->file, code->name, code->first_line, -1, -1}, sizeof(SourceLocation));
    PyObject *positions = scope_adopt(scope, PyObject_CallMethod(object, "co_positions", NULL));
    for (int unit = 0; unit < unit_count; unit++) {
        PyObject *position = PyIter_Next(positions);
        if (!position && PyErr_Occurred()) throw_python_error(scope->arena);
        SourceLocation location = *previous;
        if (position && get_position_item(position, 0) >= 0) {
            location.line = get_position_item(position, 0);
            location.column = get_position_item(position, 2);
            location.end_column = get_position_item(position, 1) == location.line ? get_position_item(position, 3) : -1;
        }
        Py_XDECREF(position);
        if (location.line != previous->line || location.column != previous->column ||
            location.end_column != previous->end_column)
            previous = arena_copy(scope->arena, &location, sizeof location);
        locations[unit] = previous;
    }
    return locations;
}

/* A parameter that is also a cell variable has only one slot in `co_localsplusnames`. */
static void read_variables(ReferenceScope *scope, PyCodeObject *code, Bytecode *bytecode) {
    PyObject *names = code->co_localsplusnames;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        PUSH(scope->arena, bytecode->variables, scope_read_string(scope, PyTuple_GET_ITEM(names, i), NULL));
    bytecode->free_count = code->co_nfreevars;
}

static void read_tables(ReferenceScope *scope, PyCodeObject *code, Bytecode *bytecode) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(code->co_consts); i++) {
        PyObject *constant = PyTuple_GET_ITEM(code->co_consts, i);
        PUSH(scope->arena, bytecode->constants, wrap_constant(constant));
        if (PyCode_Check(constant)) PUSH(scope->arena, bytecode->inner_codes, as_compiler_object(constant));
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(code->co_names); i++)
        PUSH(scope->arena, bytecode->names, scope_read_string(scope, PyTuple_GET_ITEM(code->co_names, i), NULL));
    bytecode->exception_table = (const uint8_t *)PyBytes_AS_STRING(code->co_exceptiontable);
    bytecode->exception_table_size = (int)PyBytes_GET_SIZE(code->co_exceptiontable);
}

CodeInfo *read_code(ReferenceScope *scope, PyObject *object) {
    if (!running_interpreter) scope_check(scope, scope_run(describe_interpreter, NULL));
    PyCodeObject *code_object = (PyCodeObject *)scope_adopt(scope, Py_NewRef(object));
    Bytecode *bytecode = NEW(scope->arena, Bytecode);
    read_variables(scope, code_object, bytecode);
    read_tables(scope, code_object, bytecode);
    CodeInfo *code = NEW(scope->arena, CodeInfo);
    *code = (CodeInfo){
        .name = scope_read_string(scope, code_object->co_name, NULL),
        .file = scope_read_string(scope, code_object->co_filename, NULL),
        .first_line = code_object->co_firstlineno,
        .argument_count = code_object->co_argcount,
        .positional_only_count = code_object->co_posonlyargcount,
        .keyword_only_count = code_object->co_kwonlyargcount,
        .has_star_arguments = code_object->co_flags & CO_VARARGS,
        .has_star_keywords = code_object->co_flags & CO_VARKEYWORDS,
        .parameter_names = bytecode->variables.items,
        .bytecode = bytecode,
    };
    PyObject *units = scope_adopt(scope, PyCode_GetCode(code_object)); /* De-optimised: without specialised opcodes. */
    bytecode->is_generator_expression =
        code_object->co_flags & CO_GENERATOR && code->argument_count == 1 && !strcmp(code->parameter_names[0], ".0");
    bytecode->interpreter = running_interpreter;
    bytecode->units = (const uint8_t *)PyBytes_AS_STRING(units);
    bytecode->unit_count = (int)(PyBytes_GET_SIZE(units) / 2);
    bytecode->locations = read_locations(scope, object, code, bytecode->unit_count);
    return code;
}
