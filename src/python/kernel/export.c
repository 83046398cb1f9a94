/* A specialisation as Python data, from which `kernlet export` writes the tables that runtime/interop/export.c reads.
 * The dictionary's keys "guards" and "components" follow the member names in kernlet.h. */
#include "compiler/program/gradient.h"
#include "python/kernel/jit_bridge.h"
#include "python/kernel/overload_methods.h"

enum { MAX_REGISTERS_FOR_ANY_BLOCK = 64 };

/* Each item is (operand, low, high, zero_bits). */
static PyObject *list_range_guards(const GuardTable *guards) {
    PyObject *list = PyList_New(0);
    EACH (guard, guards->ranges) {
        ValueAssumption range = guard.assumption;
        if (list) append_item(&list, Py_BuildValue("illk", guard.operand, range.low, range.high, range.zero_bits));
    }
    return list;
}

/* Each item is (constant, terms), and each term is (coefficient, degree, three operands). */
static PyObject *list_relations(const GuardTable *guards) {
    PyObject *list = PyList_New(0);
    for (const Relation *relation = guards->relations; list && relation < guards->relations + guards->relation_count;
         relation++) {
        PyObject *terms = PyList_New(0);
        for (const RelationTerm *term = relation->terms; terms && term < relation->terms + relation->term_count; term++)
            append_item(&terms, Py_BuildValue("liiii", term->coefficient, term->degree, term->operands[0],
                                              term->operands[1], term->operands[2]));
        append_item(&list, Py_BuildValue("lN", relation->constant, terms));
    }
    return list;
}

static int64_t get_max_span_size(const GuardTable *guards, int component) {
    EACH (guard, guards->spans)
        if (guard.reference.component == component) return guard.max_size;
    return INT64_MAX;
}

/* Each item is (whether the kernel may store through the component, the maximum size of its MemorySpan). */
static PyObject *list_components(const CompiledKernel *kernel, const GuardTable *guards) {
    PyObject *list = PyList_New(0);
    for (int component = 0; list && component < kernel->options->program->component_count; component++)
        append_item(&list, Py_BuildValue("il", kernel->specialisation->may_write[component],
                                         get_max_span_size(guards, component)));
    return list;
}

/* The members of a kl_export_plan, without `step_count`. Each step is (operation, left, right, message). */
static PyObject *serialise_plan(const Program *program) {
    const kl_export_plan *plan = program->gradient ? &program->gradient->plan : &(kl_export_plan){0};
    PyObject *steps = PyList_New(0);
    for (int i = 0; steps && i < plan->step_count; i++) {
        const kl_export_step *step = &plan->steps[i];
        append_item(&steps, Py_BuildValue("Clly", step->operation, step->left, step->right, step->message));
    }
    return Py_BuildValue("iNii", plan->stage_count, steps, plan->fixed_size_step, plan->block_size_step);
}

static PyObject *serialise_kernel(const CompiledKernel *kernel) {
    const Specialisation *specialisation = kernel->specialisation;
    PyObject *parameters = PyList_New(0), *sites = PyList_New(0);
    EACH (parameter, specialisation->parameters) {
        if (parameters) append_item(&parameters, Py_BuildValue("ii", parameter.component, parameter.offset));
    }
    EACH (site, specialisation->sites) {
        const SourceLocation *location = site->location;
        if (sites)
            append_item(&sites, Py_BuildValue("yyyi", site->exception_name, site->text,
                                              location ? location->file : NULL, location ? location->line : 0));
    }
    const GuardTable *guards = specialisation->assumptions ? specialisation->assumptions->guards : &(GuardTable){0};
    Bytes code = kernel->build_options.is_cpu ? (Bytes){specialisation->source, specialisation->source_size}
                                              : kernel->build_result.code;
    const unsigned *grid = specialisation->geometry.grid, *block = specialisation->geometry.block;
    return Py_BuildValue("{s((III)(III)) sy# ss si sN sn sN sN sN sN sN}", "geometry", grid[0], grid[1], grid[2],
                         block[0], block[1], block[2], "code", code.data, (Py_ssize_t)code.size, "symbol",
                         specialisation->symbol, "cooperative", specialisation->is_cooperative, "parameters",
                         parameters, "parameters_size", (Py_ssize_t)specialisation->parameter_size, "sites", sites,
                         "guards", list_range_guards(guards), "relations", list_relations(guards), "components",
                         list_components(kernel, guards), "plan", serialise_plan(kernel->options->program));
}

static PyObject *compile_and_serialise(const CompileOptions *options, const CompileRequest *request) {
    CompiledKernel *kernel;
    if (CALL_JIT(compiled_kernel_create(options, request, &kernel)) < 0) return NULL;
    bool has_code = request->is_for_cpu || CALL_JIT(compiled_kernel_build(kernel)) == 0;
    PyObject *result = has_code ? serialise_kernel(kernel) : NULL;
    free_kernel_without_gil(kernel);
    return result;
}

PyObject *overload_export_variants(PyObject *self, PyObject *args) {
    const JitFunction *function = &((Overload *)self)->function;
    int output_kind, capability;
    if (!PyArg_ParseTuple(args, "ii", &output_kind, &capability)) return NULL;
    CompileRequest request = {.is_for_cpu = !capability,
                              .capability = capability,
                              .output_kind = (OutputKind)output_kind,
                              .get_assumptions = provide_fixed_assumptions};
    PyObject *list = PyList_New(0);
    const KernelList *kernels = function->kernel_lists;
    for (const CompiledKernel *baseline = kernels ? kernels->first : NULL; baseline; baseline = baseline->next)
        for (int i = 0; list && baseline->autotuner && i < MAX_VARIANTS && baseline->autotuner->accepted[i]; i++) {
            request.assumptions_context = baseline->autotuner->accepted[i]->given_assumptions;
            append_item(&list, compile_and_serialise(&function->options, &request));
        }
    return list;
}

PyObject *overload_export_specialisation(PyObject *self, PyObject *args) {
    Overload *overload = (Overload *)self;
    const CompileOptions *options = &overload->function.options;
    int output_kind, capability, is_default;
    if (!PyArg_ParseTuple(args, "iip", &output_kind, &capability, &is_default)) return NULL;
    if (overload->program->captures.count)
        return PyErr_Format(PyExc_ValueError,
                            "%s uses a global array that is on a device, or is over 4 KiB: make that an argument",
                            overload->program->name);
    CompileRequest request = {.is_for_cpu = !capability,
                              .capability = capability,
                              .output_kind = (OutputKind)output_kind,
                              .get_assumptions = is_default ? provide_default_assumptions : NULL};
    /* The generic specialisation also serves the blocks for which the default one uses too many registers. */
    if (!is_default && !options->target.max_threads) request.max_registers = MAX_REGISTERS_FOR_ANY_BLOCK;
    return compile_and_serialise(options, &request);
}
