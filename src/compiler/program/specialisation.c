#include "compiler/program/specialisation.h"

#include <stdlib.h>

int add_raise_site(Specialisation *specialisation, const RaiseSite *site) {
    /* Searches only the last 64: copies of a check are usually close together, and a duplicate entry is harmless. */
    for (int i = specialisation->sites.count - 1; i >= 0 && i >= specialisation->sites.count - 64; i--)
        if (specialisation->sites.items[i] == site) return i;
    PUSH(&specialisation->arena, specialisation->sites, site);
    return specialisation->sites.count - 1;
}

void specialisation_free(Specialisation *specialisation) {
    if (!specialisation) return;
    arena_free(&specialisation->arena);
    free(specialisation);
}
