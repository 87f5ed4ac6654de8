// Packs any source into any layout. Both are given at run time, so there is one kernel for all.
#include "layout.cuh"

// These three are described in source/field.rs.
struct Term {
    u64 stride;
    u32 divisor, modulus, by_row, unused;

    INLINE u32 digit(u32 row, u32 column) const {
        const u32 quotient = (by_row ? row : column) / divisor;
        return modulus ? quotient % modulus : quotient;
    }
};

struct Piece {
    u64 first_bit;
    Term terms[5], selector;
    u32 selected, width, shift, unused;
};

struct Field {
    const u8* tensor;
    Piece pieces[3];
    u32 addend, cleared;

    INLINE u32 read(u32 row, u32 column) const {
        u32 value = 0;
#pragma unroll
        for (const Piece& piece : pieces) {
            if (!piece.width || piece.selector.stride && piece.selector.digit(row, column) != piece.selected) continue;
            u64 bit = piece.first_bit;
#pragma unroll
            for (const Term& term : piece.terms) {
                if (term.stride) bit += term.digit(row, column) * term.stride;
            }
            // Tensors need not be aligned.
            u32 bits = 0;
#pragma unroll
            for (int byte = 0; byte < 4; byte++) {
                if (8 * byte < piece.width) bits |= (u32)tensor[bit / 8 + byte] << 8 * byte;
            }
            value |= (bits >> bit % 8 & ~0u >> 32 - piece.width) << piece.shift;
        }
        return value + addend & ~cleared;
    }
};

struct Packing {
    Field code, scale, zero, factors;
    u8* packed;
    // For each packed column, the source column, or ~0 for padding; and for each 16 packed columns,
    // a column that has their scale. Both are null if the columns are in order.
    const u32 *columns, *scale_columns;
    // The first position, as row << 32 | column, of a scale that is not finite, and of such a code.
    u64* faults;
    u64 tile_stride;
    // Source row `source_row` + i becomes packed row `first_row` + i.
    u32 source_row, first_row, rows, k;
    u32 code_kind, bits, scale_kind, scale_bytes, groups, zeros_at, factors_at, codes_at, unit_bytes, units;
};

INLINE bool is_finite(float value) { return fabsf(value) <= 3.402823466e38f; }

INLINE void pack_group(const Packing& p, u8* unit, u32 slot, u32 group, u32 row, u32 packed_column) {
    const u32 column = p.columns ? p.scale_columns[packed_column / 16] : packed_column;
    const u32 at = slot * p.groups + group, scale = p.scale.read(row, column);
    for (u32 byte = 0; byte < p.scale_bytes; byte++) unit[at * p.scale_bytes + byte] = scale >> 8 * byte;
    if (p.factors_at > p.zeros_at) unit[p.zeros_at + at] = p.zero.read(row, column);
    bool is_sound = is_finite(scale_value(p.scale_kind, scale));
    if (p.codes_at > p.factors_at && group == 0) {
        const u32 factors = p.factors.read(row, column);
        ((u32*)(unit + p.factors_at))[slot] = factors;
        is_sound = is_finite(F16::widen(factors)) && is_finite(F16::widen(factors >> 16));
    }
    if (!is_sound) atomicMin(p.faults, (u64)row << 32 | column);
}

// A block packs one unit at a time, and a thread one word. The memory starts zeroed, and padding
// stays so.
__global__ void __launch_bounds__(256) pack(Packing p) {
    await_inputs();
    // A code with all these bits set is not finite. No integer code is wide enough to have them
    // all.
    const u32 special = p.code_kind == E4M3 ? 0x7f : p.code_kind == PLAIN_F16 ? 0x7c00 : 0x7f80;
    const u32 first_tile = p.first_row / TILE_ROWS, tiles = (p.first_row + p.rows - 1) / TILE_ROWS + 1 - first_tile;
    for (u64 index = blockIdx.x; index < (u64)tiles * p.units; index += gridDim.x) {
        const u32 tile = first_tile + index / p.units, start = index % p.units * UNIT_COLUMNS;
        u8* const unit = p.packed + tile * p.tile_stride + index % p.units * p.unit_bytes;
        const u32 lane = threadIdx.x / 4 % 32, row_in_tile = lane / 4 + threadIdx.x / 2 % 2 * 8;
        // For a row before the first this wraps around, and so fails the test below.
        const u32 own_row = tile * TILE_ROWS + row_in_tile - p.first_row, row = p.source_row + own_row;
        if (own_row >= p.rows) continue;

        // The 16 threads of a row are its four lanes, for two words each of two vectors.
        const u32 group = lane % 4 + threadIdx.x % 2 * 4 + threadIdx.x / 128 * 8;
        const u32 group_start = start + group * (UNIT_COLUMNS / p.groups);
        if (group < p.groups && group_start < p.k) pack_group(p, unit, side_slot(row_in_tile), group, row, group_start);

        const u32 pairs = 16 / p.bits;
        for (u32 vector = threadIdx.x / 128; vector < p.bits / 2; vector += 2) {
            if (start + vector * 16 * pairs >= p.k) break;
            u32 word = 0;
            for (u32 element = 0; element < 2 * pairs; element++) {
                const u32 pair = (2 * vector + threadIdx.x % 2) * pairs + element / 2;
                u32 column = start + 8 * pair + 2 * (lane % 4) + element % 2;
                if (column >= p.k || p.columns && (column = p.columns[column]) == ~0u) continue;
                const u32 code = p.code.read(row, column) & (1 << p.bits) - 1;
                if ((code & special) == special) atomicMin(p.faults + 1, (u64)row << 32 | column);
                word |= p.code_kind == E2M1 ? e2m1_bits(code, element) : code << element / 2 * p.bits + element % 2 * 16;
            }
            ((u32*)(unit + p.codes_at + vector * VECTOR_BYTES))[threadIdx.x % 128] = word;
        }
    }
}
