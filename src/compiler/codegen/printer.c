#include "compiler/codegen/printer.h"

void append_list_item(Text *list, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const char *item = arena_vformat(list->arena, format, values);
    va_end(values);
    if (list->length) text_add(list, ", ");
    text_add(list, item);
}
