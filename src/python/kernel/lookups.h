/* Records what typing reads from Python, so that a derived program is typed with the same values.
 *
 * One signature can need several programs: a ufunc has a kernel for each layout of its arguments. A derived program
 * takes each global, closure cell, attribute, item, default, overload and captured array that its parent read from the
 * parent's record, even if Python code has reassigned it since. Hold the GIL. */
#pragma once

#include "base/map.h"
#include "python/resolver/resolver.h"

typedef struct RecordingResolver {
    PythonResolver python;
    ObjectResolver inner; /* Resolves the lookups that are not in `parent`. */
    Map *record;          /* Allocated in the program's arena. `python` keeps its objects alive. */
    const Map *parent;    /* NULL, or the record of a program that outlives the typing of this one. */
} RecordingResolver;

/* Wraps the current callbacks of `resolver->python`. */
void start_recording_lookups(RecordingResolver *resolver, Map *record, const Map *parent);
