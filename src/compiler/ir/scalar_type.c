#include "compiler/ir/scalar_type.h"

#define AS_NAME(id, name, size) name,
#define AS_SIZE(id, name, size) size,

const char *get_scalar_name(ScalarType type) {
    static const char *const names[] = {SCALAR_TYPES(AS_NAME)};
    return names[type];
}

int get_scalar_size(ScalarType type) {
    static const int sizes[] = {SCALAR_TYPES(AS_SIZE)};
    return sizes[type];
}

ScalarType get_integer_scalar(int size, bool is_signed) {
    return (is_signed ? SCALAR_I8 : SCALAR_U8) + __builtin_ctz((unsigned)size);
}
