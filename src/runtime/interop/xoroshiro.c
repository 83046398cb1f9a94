/* A step of the generator is linear over GF(2) in the state's 128 bits, so any number of steps is a bit matrix. A jump
 * of 2^64 steps then takes sixteen table look-ups, and any number of jumps a few matrix squarings. */
#include "runtime/interop/xoroshiro.h"

#include <pthread.h>

enum { STATE_BITS = 128, STATE_BYTES = STATE_BITS / 8 };

typedef struct BitMatrix {
    RandomState images[STATE_BITS]; /* The image of each basis vector. */
} BitMatrix;

static BitMatrix jump_matrix;
static RandomState jump_tables[STATE_BYTES][256];
static pthread_once_t tables_once = PTHREAD_ONCE_INIT;

static RandomState xor_states(RandomState a, RandomState b) { return (RandomState){a.s0 ^ b.s0, a.s1 ^ b.s1}; }

static uint64_t get_bits_from(RandomState state, int bit) { return (bit < 64 ? state.s0 : state.s1) >> bit % 64; }

static uint64_t rotate_left(uint64_t x, int shift) { return x << shift | x >> (64 - shift); }

static RandomState step_state(RandomState state) {
    uint64_t mixed = state.s0 ^ state.s1;
    return (RandomState){rotate_left(state.s0, 55) ^ mixed ^ mixed << 14, rotate_left(mixed, 36)};
}

/* Jumps 2^64 steps, with the jump polynomial that the generator's authors publish. */
static RandomState jump_by_polynomial(RandomState state) {
    const RandomState polynomial = {0xbeac0467eba5facb, 0xd86b048b86aa9922};
    RandomState sum = {0};
    for (int bit = 0; bit < STATE_BITS; bit++, state = step_state(state))
        if (get_bits_from(polynomial, bit) & 1) sum = xor_states(sum, state);
    return sum;
}

static RandomState apply_matrix(const BitMatrix *matrix, RandomState state) {
    RandomState sum = {0};
    for (int bit = 0; bit < STATE_BITS; bit++)
        if (get_bits_from(state, bit) & 1) sum = xor_states(sum, matrix->images[bit]);
    return sum;
}

static void init_jump_tables(void) {
    for (int bit = 0; bit < STATE_BITS; bit++) {
        uint64_t basis_bit = 1ULL << bit % 64;
        RandomState image = jump_by_polynomial(bit < 64 ? (RandomState){basis_bit, 0} : (RandomState){0, basis_bit});
        jump_matrix.images[bit] = image;
        RandomState *table = jump_tables[bit / 8];
        for (int filled_count = 1 << bit % 8, byte = 0; byte < filled_count; byte++)
            table[filled_count + byte] = xor_states(table[byte], image);
    }
}

static RandomState jump_once(RandomState state) {
    RandomState sum = {0};
#pragma GCC unroll 16
    for (int byte = 0; byte < STATE_BYTES; byte++)
        sum = xor_states(sum, jump_tables[byte][get_bits_from(state, 8 * byte) & 0xff]);
    return sum;
}

static RandomState jump_many(RandomState state, uint64_t count) {
    for (BitMatrix power = jump_matrix; count; count >>= 1) {
        if (count & 1) state = apply_matrix(&power, state);
        BitMatrix root = power;
        for (int bit = 0; bit < STATE_BITS; bit++) power.images[bit] = apply_matrix(&root, root.images[bit]);
    }
    return state;
}

/* SplitMix64, so that a small seed does not give a state with few bits set. */
static RandomState make_seed_state(uint64_t seed) {
    uint64_t z = seed + 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (RandomState){z ^ z >> 31, z ^ z >> 31};
}

void xoroshiro_fill(RandomState *states, size_t count, uint64_t seed, uint64_t first) {
    pthread_once(&tables_once, init_jump_tables);
    RandomState state = jump_many(make_seed_state(seed), first);
    for (size_t i = 0; i < count; i++, state = jump_once(state)) states[i] = state;
}
