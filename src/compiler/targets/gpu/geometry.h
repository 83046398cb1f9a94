/* The launch geometry, for the passes that change how logical threads map to the hardware's.
 *
 * Those passes run only in a variant in which the grid, the block and the extents are constants. The guards of that
 * variant test the user's geometry, and the launch then uses Specialisation.geometry. */
#pragma once

#include "compiler/program/pass_context.h"

enum { WARP_SIZE = 32, MAX_BLOCK_THREADS = 1024 };
enum { SECTOR_SIZE = 32, LINE_SIZE = 128 }; /* Of the caches, in bytes. */
enum { MULTIPROCESSOR_COUNT = 132 };        /* An H100's. It affects only speed. */

/* In the baseline, asks for variants that have a constant geometry. Elsewhere it does nothing. */
void request_constant_geometry(PassContext *p);
/* Gives the geometry that the special registers now refer to. False in the baseline, in the tuner's plain candidate,
 * and if the launches differ in geometry or have an invalid one. */
bool get_constant_geometry(const PassContext *p, LaunchGeometry *out_geometry);
/* Declares that the code now expects `geometry`, and adds `description` to the notes. Any pass that relies on
 * get_constant_geometry calls this, even if it keeps the geometry. */
void set_hardware_geometry(PassContext *p, LaunchGeometry geometry, const char *description);
/* Adds a line to explain(), about an optimisation or an obstacle to one. */
#define add_optimisation_note(p, ...) \
    PUSH(&(p)->specialisation->arena, (p)->specialisation->notes, arena_format((p)->arena, __VA_ARGS__))
