/* Tiles in shared memory. Buffers that are never live together share addresses, so each write follows a barrier. */
#pragma once

#include "compiler/tiles/context.h"

/* The buffer is live at the current anchor, and wherever keep_buffer_live is called for it. */
SharedBuffer *create_buffer(TileLowering *l, int size);
void keep_buffer_live(TileLowering *l, SharedBuffer *buffer);
/* The bytes that a block may have for tiles, beside the kernel's own shared arrays. */
int get_shared_memory_budget(const TileLowering *l);
/* Gives each buffer its offset, after all the code has been added. If they do not fit, it rejects the kernel, unless
 * the caller `can_retry`. */
bool try_allocate_shared_buffers(TileLowering *l, bool can_retry);

/* The address at the u32 `offset` from TileLowering.memory. */
Node *build_shared_pointer(TileLowering *l, Node *offset);
/* The part of an offset that depends on the u32 `bits`, such as a thread's rank, which `map` turns into an index. */
Node *build_swizzled_offset(TileLowering *l, const SharedLayout *layout, const BitMap *map, Node *bits);
/* The offset of an element. `variable_part` is the exclusive or of results of build_swizzled_offset, and `index` has
 * the remaining bits of the element's index. */
Node *build_element_offset(TileLowering *l, const SharedTile *tile, Node *variable_part, unsigned index);

/* Copies `registers` to a new buffer. With `is_operand`, padding becomes zero, and wgmma may read the result. */
SharedTile *write_shared_tile(TileLowering *l, const PaddedShape *shape, const TileRegisters *registers, int inner_axis,
                              bool is_operand);
/* Fills each register whose index is within `mask`. `variable_part` is as above. */
void read_shared_elements(TileLowering *l, const SharedTile *tile, ScalarType type, Node *variable_part, unsigned mask,
                          TileRegisters *out_registers);
/* The same tile in another layout. */
const TileRegisters *convert_layout(TileLowering *l, const PaddedShape *shape, const TileRegisters *registers,
                                    const RegisterLayout *layout);
