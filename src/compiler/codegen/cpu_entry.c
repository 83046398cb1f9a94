#include "compiler/codegen/cpu_entry.h"

#include "compiler/codegen/function.h"
#include "compiler/codegen/packed_parameters.h"

static void print_parameter_load(CPrinter *printer, const char *type, const char *name, int offset) {
    text_format(&printer->out, "    %s %s = kl_parameter(%s, %d);\n", type, name, type, offset);
}

typedef LIST(Function *) FunctionList;

/* Appends the functions that the entry point of `region` calls, beginning with the region's own. */
static void add_region_functions(Arena *arena, const CpuRegion *region, FunctionList *list) {
    Function *functions[] = {region->function, region->fast_path.function, region->setup, region->x_limit};
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (functions[i]) PUSH(arena, *list, functions[i]);
}

/* A CFunction that uses each parameter that any function of `region` does. */
static CFunction merge_region_uses(CPrinter *printer, const CpuRegion *region) {
    CFunction merged = {region->function};
    merged.uses_parameter = NEW_ARRAY(printer->arena, bool, region->function->parameters.count);
    merged.uses_implicit = NEW_ARRAY(printer->arena, bool, printer->implicit_parameters.count);
    FunctionList functions = {0};
    add_region_functions(printer->arena, region, &functions);
    EACH (function, functions) {
        const CFunction *c_function = get_c_function(function);
        for (int i = 0; i < function->parameters.count; i++) merged.uses_parameter[i] |= c_function->uses_parameter[i];
        for (int i = 0; i < printer->implicit_parameters.count; i++)
            merged.uses_implicit[i] |= c_function->uses_implicit[i];
    }
    return merged;
}

/* Returns the names of the variables, by parameter index. */
static const char **print_parameter_loads(CPrinter *printer, const CpuRegion *region, const int *offsets) {
    CFunction uses = merge_region_uses(printer, region);
    const char **names = create_parameter_names(&(NameScope){printer->arena, &printer->file_scope}, &uses);
    int first_input = region->function->parameters.count - region->input_slots.count;
    EACH (parameter, region->function->parameters) {
        const char *type = get_scalar_name(parameter->type), *name = names[parameter_index];
        if (name && parameter_index < first_input)
            print_parameter_load(printer, type, name, offsets[parameter_index]);
        else if (name)
            text_format(&printer->out, "    %s %s = kl_region_input(%s, %d);\n", type, name, type,
                        region->input_slots.items[parameter_index - first_input]);
    }
    EACH (implicit, printer->implicit_parameters) {
        if (!uses.uses_implicit[implicit_index]) continue;
        if (implicit.capture_index >= 0)
            print_parameter_load(printer, "ptr", implicit.name,
                                 offsets[printer->program->component_count + implicit.capture_index]);
        else if (implicit.initialiser)
            text_format(&printer->out, "    %s %s = %s;\n", implicit.type, implicit.name, implicit.initialiser);
    }
    return names;
}

static const char *format_helper_call(CPrinter *printer, Function *helper, const char **names, const char *result) {
    return format_call(printer, get_c_function(helper), names, &result);
}

/* `call` runs one thread or one SIMD group of `region`. */
static void print_thread_loops(CPrinter *printer, const CpuRegion *region, const char **names, const char *call) {
    static const char *const axis_orders[] = {"x, y, z", "y, x, z", "z, y, x"};
    const char *axes = axis_orders[region->axis], *step = region->loop == LOOP_EACH_THREAD ? "1" : "KL_LANE_COUNT";
    const FastPath *fast_path = &region->fast_path;
    text_format(&printer->out, "    KL_LOOP_SIZES(%c)\n", axes[0]);
    if (region->x_limit && !region->axis)
        text_format(&printer->out, "    %s;\n    if (loop_end > size_x) loop_end = size_x;\n",
                    format_helper_call(printer, region->x_limit, names, "loop_end"));
    if (fast_path->function)
        text_format(&printer->out, "    KL_EACH_RECTANGLE(%s, %s, %s,\n        %d, %d, %s)\n", axes, step, call,
                    fast_path->width, fast_path->height,
                    format_helper_call(printer, fast_path->function, names, "is_finished"));
    else
        text_format(&printer->out, "    KL_EACH_THREAD(%s, %s, %s)\n", axes, step, call);
}

/* The function that the runtime calls for each block. It unpacks the parameters, and runs `region` for the block's
 * threads. */
static void print_region_entry(CPrinter *printer, const CpuRegion *region, const char *prefix, const int *offsets) {
    text_format(&printer->out, "\n%s(const void *parameters, kl_cpu_work *work) {\n", prefix);
    const char **names = print_parameter_loads(printer, region, offsets);
    if (region->setup) text_format(&printer->out, "    %s;\n", format_helper_call(printer, region->setup, names, NULL));
    const char **results = NEW_ARRAY(printer->arena, const char *, region->function->results.count);
    EACH (type, region->function->results)
        results[type_index] =
            arena_format(printer->arena, "*(%s *)(work->results + %d)", get_scalar_name(type), type_index);
    const char *call = format_call(printer, get_c_function(region->function), names, results);
    if (region->loop == LOOP_ONE_THREAD)
        text_format(&printer->out, "    KL_ONE_THREAD %s;\n", call);
    else
        print_thread_loops(printer, region, names, call);
    text_add(&printer->out, "}\n");
}

void print_cpu_entry(CPrinter *printer) {
    const CpuPlan *plan = printer->cpu_plan;
    int region_count = plan->regions.count;
    FunctionList functions = {0};
    int *deadlock_sites = NEW_ARRAY(printer->arena, int, region_count);
    EACH (region, plan->regions) {
        print_function(printer, get_c_function(region.function), NULL);
        add_region_functions(printer->arena, &region, &functions);
        if (region.deadlock_site)
            deadlock_sites[region_index] = add_raise_site(printer->specialisation, region.deadlock_site);
    }
    int *offsets = lay_out_parameters(printer, functions.count, functions.items);
    unsigned traits = plan->traits | (plan->max_merged_size ? KL_MERGES_BLOCKS : 0);
    Text table = {printer->arena};
    EACH (region, plan->regions) {
        const char *name =
            region_index ? name_scope_create_name(&printer->file_scope, "region") : printer->specialisation->symbol;
        print_region_entry(printer, &region,
                           arena_format(printer->arena, "%svoid %s", region_index ? "static " : "", name), offsets);
        append_list_item(&table, "{%s, %d, %d}", name, region.sync_kind, deadlock_sites[region_index]);
    }
    text_format(&printer->out,
                "\nconst kl_cpu_plan %s_plan = {%d, %u, %zu, %zu, %zu, %d, (const kl_cpu_region[]){%s}, %u};\n",
                printer->specialisation->symbol, KL_CPU_PLAN_VERSION, traits, printer->specialisation->shared_size,
                plan->frame_size, plan->per_thread_size, region_count, text_get_string(&table), plan->max_merged_size);
}
