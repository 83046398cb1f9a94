#include "python/kernel/argument_conversion.h"

#include "compiler/ir/bits.h"
#include "python/runtime/layout.h"

#include <math.h>

typedef struct ConversionPlanner {
    Arena *arena;
    const MarshalledArguments *arguments;
    ArgumentConversion conversion;
    int next_component, next_array; /* Indices into `arguments`. */
    int argument_index;
} ConversionPlanner;

static void add_constant(ConversionPlanner *self, uint64_t constant) {
    PUSH(self->arena, self->conversion.components, ((ComponentConversion){-1, .constant = constant}));
}

/* Gets the range of integers that convert to `scalar_type` without overflow. */
static void get_integer_range(ScalarType scalar_type, int64_t *out_low, uint64_t *out_high) {
    /* No integer overflows the other floats. */
    static const int float_limits[SCALAR_TYPE_COUNT] = {
        [SCALAR_E4M3] = 464, [SCALAR_E5M2] = 61439, [SCALAR_F16] = 65519};
    int limit = float_limits[scalar_type];
    *out_high = limit                          ? (uint64_t)limit
                : scalar_is_float(scalar_type) ? UINT64_MAX
                                               : bits_wrap(scalar_type, UINT64_MAX);
    *out_low = limit ? -limit : scalar_is_float(scalar_type) ? INT64_MIN : 0;
    if (!scalar_is_signed(scalar_type)) return;
    *out_high = UINT64_MAX >> (65 - 8 * get_scalar_size(scalar_type));
    *out_low = (int64_t) ~*out_high;
}

static void add_narrowing_check(ConversionPlanner *self, ScalarType from, ScalarType to) {
    NarrowingCheck check = {self->next_component, self->argument_index, from, to};
    if (scalar_is_float(from)) {
        if (scalar_is_float(to)) return;
    } else {
        int64_t from_low, to_low;
        uint64_t from_high, to_high;
        get_integer_range(from, &from_low, &from_high);
        get_integer_range(to, &to_low, &to_high);
        if (to_low <= from_low && to_high >= from_high) return;
        check.low = (uint64_t)Py_MAX(from_low, to_low);
        check.max_offset = Py_MIN(from_high, to_high) - check.low;
    }
    PUSH(self->arena, self->conversion.checks, check);
}

static void add_component(ConversionPlanner *self, ScalarType from, ScalarType to) {
    if (from != to) add_narrowing_check(self, from, to);
    const MarshalledArguments *arguments = self->arguments;
    if (self->next_array < arguments->array_count &&
        arguments->arrays[self->next_array].component == self->next_component)
        self->conversion.array_components[self->next_array++] = self->conversion.components.count;
    PUSH(self->arena, self->conversion.components, ((ComponentConversion){self->next_component++, from, to}));
}

/* Always returns true. */
static bool add_copies(ConversionPlanner *self, const Type *type) {
    for (int i = 0; i < type->component_count; i++)
        if (type->component_types[i] != SCALAR_STATIC)
            add_component(self, type->component_types[i], type->component_types[i]);
    return true;
}

/* An array can be both C- and F-contiguous, which only its flags record. Writes to a read-only array are rejected at
 * the launch. */
static bool is_array_convertible(ConversionPlanner *self, const Type *from, const Type *to) {
    int flags = self->arguments->arrays[self->next_array].flags;
    bool both_are_integers = from->element->kind == TYPE_INTEGER && to->element->kind == TYPE_INTEGER;
    if (both_are_integers ? from->element->size != to->element->size : from->element != to->element) return false;
    self->conversion.signedness_differs |= from->element != to->element;
    if (from->ndim != to->ndim || (from->is_unaligned && !to->is_unaligned)) return false;
    return to->layout == 'A' || to->layout == from->layout || (to->layout == 'F' && (flags & VIEW_F_CONTIGUOUS));
}

static bool plan_value_conversion(ConversionPlanner *self, const Type *from, const Type *to) {
    if (from == to) return add_copies(self, from);
    if (to->kind == TYPE_OPTIONAL) {
        add_constant(self, from != type_none);
        if (from != type_none) return plan_value_conversion(self, from, to->element);
        for (int i = 0; i < to->element->component_count; i++) add_constant(self, 0);
        return true;
    }
    if (from->kind == TYPE_ARRAY)
        return to->kind == TYPE_ARRAY && is_array_convertible(self, from, to) && add_copies(self, from);
    if (from->kind == TYPE_ENUM) return from->is_int_enum && plan_value_conversion(self, from->element, to);
    if (from->kind == TYPE_INTEGER && to->kind == TYPE_POINTER) return add_copies(self, from);
    if (type_is_tuple_or_dataclass(from)) {
        bool is_convertible = to->kind == from->kind && to->member_count == from->member_count &&
                              (to->kind == TYPE_TUPLE || to->identity == from->identity);
        for (int i = 0; is_convertible && i < from->member_count; i++)
            is_convertible = plan_value_conversion(self, from->members[i].type, to->members[i].type);
        return is_convertible;
    }
    if (!type_is_number(from) || !type_is_number(to) || from->component_count > to->component_count) return false;
    for (int i = 0; i < from->component_count; i++)
        add_component(self, from->component_types[i], to->component_types[i]);
    if (from->component_count < to->component_count) add_constant(self, 0);
    return true;
}

ArgumentConversion plan_argument_conversion(Arena *arena, const MarshalledArguments *arguments,
                                            const Type *const *types, int count, const Signature *signature) {
    ConversionPlanner self = {arena, arguments, {.array_components = NEW_ARRAY(arena, int, arguments->array_count)}};
    if (count != signature->parameter_count) return self.conversion;
    for (int i = 0; i < count; i++) {
        self.argument_index = i;
        if (!plan_value_conversion(&self, types[i], signature->parameters[i])) return self.conversion;
        ConversionRank rank = classify_conversion(types[i], signature->parameters[i]);
        self.conversion.rank_counts[rank == CONVERSION_NONE ? CONVERSION_UNSAFE : rank]++;
    }
    self.conversion.is_viable = self.conversion.is_identity = true;
    EACH (component, self.conversion.components)
        self.conversion.is_identity &= component.source == component_index && component.from == component.to;
    return self.conversion;
}

int compare_argument_conversions(const ArgumentConversion *a, const ArgumentConversion *b) {
    if (a->signedness_differs != b->signedness_differs) return a->signedness_differs ? 1 : -1;
    for (int kind = CONVERSION_UNSAFE; kind > CONVERSION_EXACT; kind--)
        if (a->rank_counts[kind] != b->rank_counts[kind]) return a->rank_counts[kind] - b->rank_counts[kind];
    return 0;
}

/* Whether a float is an integer that `to` represents. */
static bool converts_exactly(uint64_t bits, ScalarType from, ScalarType to) {
    int64_t low;
    uint64_t high;
    get_integer_range(to, &low, &high);
    double value = bits_to_real(from, bits);
    return value == trunc(value) && value >= (double)low && value < (double)high + 1;
}

const NarrowingCheck *find_failed_check(const ArgumentConversion *conversion, const uint64_t *components) {
    for (int i = 0; i < conversion->checks.count; i++) {
        const NarrowingCheck *check = &conversion->checks.items[i];
        uint64_t bits = components[check->source];
        if (scalar_is_float(check->from) ? !converts_exactly(bits, check->from, check->to)
                                         : bits - check->low > check->max_offset)
            return check;
    }
    return NULL;
}

const Type *match_signedness(Arena *arena, const Type *argument, const Type *parameter) {
    if (argument->kind != TYPE_ARRAY && !type_is_tuple_or_dataclass(argument)) return parameter;
    if (parameter->kind == TYPE_OPTIONAL)
        return get_optional_type(arena, match_signedness(arena, argument, parameter->element));
    Type matched = *parameter;
    if (argument->kind == TYPE_ARRAY) {
        matched.element = argument->element;
    } else {
        TypeMember *members = NEW_ARRAY(arena, TypeMember, matched.member_count);
        for (int i = 0; i < matched.member_count; i++) {
            members[i].name = parameter->members[i].name;
            members[i].type = match_signedness(arena, argument->members[i].type, parameter->members[i].type);
        }
        matched.members = members;
    }
    return type_intern(arena, &matched);
}

void apply_argument_conversion(const ArgumentConversion *conversion, const uint64_t *components,
                               uint64_t *out_components) {
    for (int i = 0; i < conversion->components.count; i++) {
        const ComponentConversion *component = &conversion->components.items[i];
        uint64_t bits = component->source < 0 ? component->constant : components[component->source];
        out_components[i] =
            component->from == component->to ? bits : bits_convert(bits, component->from, component->to);
    }
}
