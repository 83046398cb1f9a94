/* Runs the cases in one .ir file. Each runs some passes on IR text, and compares the result with the expected text:
 *
 *     === the name of the case
 *     passes: analyse_memory_accesses eliminate_redundant_loads
 *     target: cpu                       gpu by default; cpu may be followed by `races` or `vectors`; or host
 *     signature: void(float32[::1])     gives the default assumptions; the entry has a parameter for each component
 *     constant: 1 256                   makes it a variant, in which that guard operand has that value
 *     gradient: 1 0 2                   the number of inputs, then the argument of each gradient array in `signature`
 *     unroll: 100 4                     first unrolls constant loops within 100 nodes, then a counted loop 4 times
 *     fast path: interior               then runs a step of the CPU's fast path: interior, selects, jam or vectors
 *     --- input
 *     --- expected                      or `--- unchanged`, or `--- error` and a part of the message
 *
 * Numbered values are renumbered before the comparison. */
#include "base/text.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verify.h"
#include "compiler/pass_manager.h"
#include "compiler/program/gradient.h"
#include "compiler/program/signature.h"
#include "compiler/targets/cpu/fast_path.h"
#include "compiler/targets/cpu/group_jamming.h"
#include "compiler/targets/cpu/if_conversion.h"
#include "compiler/targets/cpu/interior.h"
#include "compiler/transforms/loop_unrolling.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct TestCase {
    Arena *arena;
    const char *text, *actual;
} TestCase;

/* The text between `start` and the next `end`, or NULL if `text` has no `start`. */
static char *get_section(Arena *arena, const char *text, const char *start, const char *end) {
    const char *from = strstr(text, start);
    if (!from) return NULL;
    from += strlen(start);
    const char *to = strstr(from, end);
    return arena_copy(arena, from, to ? (size_t)(to - from) : strlen(from));
}

static const char *get_setting(const TestCase *test, const char *name) {
    const char *value = get_section(test->arena, test->text, arena_format(test->arena, "\n%s: ", name), "\n");
    return value ? value : "";
}

static Assumptions *create_test_assumptions(const TestCase *test, Program *program) {
    const char *signature = get_setting(test, "signature");
    if (!*signature) return NULL;
    program->signature = parse_signature(test->arena, signature);
    const char **names = NEW_ARRAY(test->arena, const char *, program->signature.parameter_count);
    for (int i = 0; i < program->signature.parameter_count; i++) names[i] = arena_format(test->arena, "argument%d", i);
    program->parameter_names = names;
    Assumptions *assumptions = get_default_assumptions(test->arena, program, NULL);
    for (char *cursor = (char *)get_setting(test, "constant"); *cursor;) {
        long operand = strtol(cursor, &cursor, 10), value = strtol(cursor, &cursor, 10);
        assumptions->ranges[operand] = (ValueAssumption){value, value};
        assumptions->is_variant = assumptions->is_forced = true;
    }
    return assumptions;
}

static Gradient *create_test_gradient(const TestCase *test) {
    char *cursor = (char *)get_setting(test, "gradient");
    if (!*cursor) return NULL;
    int input_count = (int)strtol(cursor, &cursor, 10);
    LIST(int) arguments = {0};
    while (*cursor) PUSH(test->arena, arguments, (int)strtol(cursor, &cursor, 10));
    Gradient gradient = {input_count, arguments.count - input_count, arguments.items};
    return arena_copy(test->arena, &gradient, sizeof gradient);
}

static void unroll_test_loops(const TestCase *test, PassContext *p) {
    char *cursor = (char *)get_setting(test, "unroll");
    if (!*cursor) return;
    int max_added_nodes = (int)strtol(cursor, &cursor, 10), factor = (int)strtol(cursor, &cursor, 10);
    Function *function = get_entry_function(p->module);
    unroll_constant_loops(p, function, max_added_nodes);
    CountedLoops loops = find_counted_loops(p->arena, function, find_loops(p->arena, function));
    if (factor) unroll_counted_loop(p, function, &loops.items[loops.count - 1], factor);
}

static void run_fast_path_step(const char *step, PassContext *p) {
    enum { LANE_COUNT = 8 };
    if (!*step) return;
    Function **entry = &p->module->functions.items[p->module->functions.count - 1];
    SpeculationInfo speculation = analyse_speculation(p, *entry);
    const UniformityInfo *info = analyse_speculative_uniformity(p, *entry, 0, speculation.is_speculable);
    JamShape shape = {2, 2};
    if (!strcmp(step, "interior")) assume_interior(p, *entry);
    if (!strcmp(step, "selects")) convert_divergent_branches(p, info);
    if (!strcmp(step, "jam") && can_jam_groups(p, info, &speculation, shape))
        *entry = jam_groups(p, info, LANE_COUNT, shape);
    if (!strcmp(step, "vectors")) *entry = vectorise_fast_path(p, *entry, 0, LANE_COUNT).function;
}

static void run_passes(void *context) {
    TestCase *test = context;
    Arena *arena = test->arena;
    Module *module = parse_ir(arena, get_section(arena, test->text, "--- input\n", "\n--- "));
    const char *target_name = get_setting(test, "target");
    bool is_host = strstr(target_name, "host");
    Target target = {is_host || strstr(target_name, "cpu"), 90, .optimise = true,
                     .check_races = strstr(target_name, "races"),
                     .vector_size = strstr(target_name, "vectors") ? 32 : 0};
    Program program = {.name = "test",
                       .convention = is_host ? CONVENTION_HOST : CONVENTION_KERNEL,
                       .component_count = get_entry_function(module)->parameters.count,
                       .gradient = create_test_gradient(test)};
    Specialisation specialisation = {0};
    PassContext p = {
        arena, module, &program, &target, create_test_assumptions(test, &program), .specialisation = &specialisation};
    specialisation.arena.handler = arena->handler;
    unroll_test_loops(test, &p);
    for (char *name = strtok((char *)get_setting(test, "passes"), " "); name; name = strtok(NULL, " ")) {
        if (!find_pass(name)) arena_throw(arena, status_new(KL_INVALID_ARGUMENT, "no pass is named %s", name));
        run_pass(&p, find_pass(name));
    }
    run_fast_path_step(get_setting(test, "fast path"), &p);
    arena_free(&specialisation.arena);
    EACH (function, module->functions) {
        cfg_order(arena, function);
        cfg_dominators(arena, function);
        function_resolve(function);
        function_number(function);
        verify_function(arena, function);
    }
    test->actual = print_ir(arena, module);
}

static bool run_case(Arena *arena, const char *text) {
    TestCase test = {arena, text};
    kl_status status = arena_try(arena, run_passes, &test);
    if (status) test.actual = arena_strdup(arena, kl_status_message(status));
    kl_status_free(status);
    const char *error = get_section(arena, text, "--- error\n", "\n");
    const char *expected =
        get_section(arena, text, strstr(text, "--- unchanged") ? "--- input\n" : "--- expected\n", "\n--- ");
    if (error ? status && strstr(test.actual, error)
              : expected && !strcmp(test.actual, print_ir(arena, parse_ir(arena, expected))))
        return true;
    fprintf(stderr, "FAILED: %.*s. The result is:\n%s\n", (int)strcspn(text, "\n"), text, test.actual);
    return false;
}

typedef struct TestFile {
    Arena arena;
    const char *path;
    int case_count, failure_count;
} TestFile;

static void run_file(void *context) {
    TestFile *file = context;
    FILE *stream = fopen(file->path, "r");
    if (!stream) arena_throw(&file->arena, status_new(KL_INVALID_ARGUMENT, "cannot open %s", file->path));
    Text text = {&file->arena};
    text_add(&text, "\n");
    char buffer[4096];
    for (size_t size; (size = fread(buffer, 1, sizeof buffer, stream));) text_add_bytes(&text, buffer, size);
    fclose(stream);
    for (const char *start = text_get_string(&text); (start = strstr(start, "\n=== ")); start++) {
        file->case_count++;
        file->failure_count += !run_case(&file->arena, get_section(&file->arena, start, "\n=== ", "\n=== "));
    }
}

int main(int argc, char **argv) {
    TestFile file = {.path = argc > 1 ? argv[1] : ""};
    kl_status status = arena_try(&file.arena, run_file, &file);
    if (status) fprintf(stderr, "%s\n", kl_status_message(status));
    arena_free(&file.arena);
    return status || file.failure_count || !file.case_count;
}
