// Reads packed weights. layout.rs describes where they lie.
#pragma once
#include "array.cuh"

enum Code { INT4, INT8, E4M3, E2M1, PLAIN_F16, PLAIN_BF16 };
enum Scale { SCALE_F16, SCALE_BF16, SCALE_F32, SCALE_E8M0, SCALE_TWO_LEVEL, SCALE_WITH_MINIMUM, SCALE_NONE };

constexpr int TILE_ROWS = 16, UNIT_COLUMNS = 128, VECTOR_BYTES = 512;

template <int BYTES> struct Unsigned { typedef u8 Type; };
template <> struct Unsigned<2> { typedef u16 Type; };
template <> struct Unsigned<4> { typedef u32 Type; };

// The index of a row's scales within its tile. Rows r and r + 8 belong to one lane, so they are
// adjacent.
INLINE int side_slot(int row) { return row % 8 * 2 + row / 8; }

// Decodes a scale's bits. Two-level scales are integers.
INLINE float scale_value(int kind, u32 bits) {
    switch (kind) {
        case SCALE_F16: return F16::widen(bits);
        case SCALE_BF16: return Bf16::widen(bits);
        case SCALE_F32: return __uint_as_float(bits);
        case SCALE_E8M0: return fmaxf(__uint_as_float(bits << 23), 0x1p-127f);
        case SCALE_NONE: return 1;
        default: return (signed char)bits;
    }
}

// Adjacent bytes, held in whole registers. The compiler would take an array of bytes apart in two steps.
template <int COUNT>
struct Bytes {
    Array<typename Unsigned<COUNT < 4 ? COUNT : 4>::Type, (COUNT + 3) / 4> words;

    INLINE u32 operator[](int index) const { return with_low_byte(0, words.at[index / 4], index % 4); }

    // The exact product. In the mantissa of 2^23 a byte adds its value, which is quicker than a conversion.
    INLINE float times(int index, float factor) const {
        const u32 sum = with_low_byte(hidden_one() * 0x4b000000, words.at[index / 4], index % 4);
        return fmaf(__uint_as_float(sum), factor, -0x1p23f * factor);
    }
};

// 2^EXPONENT in the 16-bit type X, in both halves of a word.
template <class X, int EXPONENT>
constexpr u32 POWERS = 0x10001u * (X::BIAS + EXPONENT << X::MANTISSA);

constexpr u32 SIGNS = 0x80008000;

// A small float's magnitude, placed in the low exponent bits and the high mantissa bits of X, is its value with the
// wrong exponent bias, subnormal values included. A multiplication corrects that.
template <class X, int BIAS>
INLINE u32 rebiased(u32 placed) {
    return X::fma_pairs(placed, POWERS<X, X::BIAS - BIAS>, SIGNS);
}

template <class X>
INLINE u32 e4m3_pair(u32 word, int pair) {
    constexpr int PLACE = X::MANTISSA - 3;
    constexpr u32 MAGNITUDES = 0x007f007f << PLACE;
    if (pair == 1) return rebiased<X, 7>(word >> 8 - PLACE & MAGNITUDES | word & SIGNS);
    // One multiply-add moves the code, and carries its sign up to X's.
    return rebiased<X, 7>((word & 0x00ff00ff) * (hidden_one() << PLACE) + (SIGNS - (0x00800080 << PLACE)) & (SIGNS | MAGNITUDES));
}

// Where the bits of an E2M1 code lie in a word, given its index in the word. Turned left by 0, 3 or 6 bits, the word has
// one of its first three pairs where bf16 needs them. The last pair fills the gaps.
INLINE u32 e2m1_bits(u32 code, u32 element) {
    const u32 pair = element / 2, mantissa = code & 1, exponent = code >> 1 & 3, sign = code >> 3;
    const u32 bits = pair < 3 ? sign << 15 | exponent << 7 | mantissa << 6 : mantissa << 3 | (exponent & 1) << 4 | exponent >> 1 | sign << 1;
    return turned_left(bits << element % 2 * 16, 32 - 3 * min(pair, 2u));
}

// The pair with its magnitudes placed in X, and not yet rebiased. Each multiplication adds up copies of the bits,
// shifted so that no two meet.
template <class X>
INLINE u32 e2m1_pair(u32 word, int pair) {
    constexpr u32 IN_BF16 = 0x81c081c0, IN_F16 = 0x8e008e00;
    const u32 last = (turned_left(word, 6) & 0x001b001b) * 0x4108 & IN_BF16;
    if constexpr (X::MANTISSA == F16::MANTISSA) {
        return (pair < 3 ? (word & IN_BF16 >> 3 * pair) * (9 << 3 * pair) : last * 9) & IN_F16;
    } else {
        return pair == 3 ? last : (pair == 1 ? word * (hidden_one() << 3) : turned_left(word, 3 * pair)) & IN_BF16;
    }
}

template <int CODE_, int SCALE, int GROUPS_, bool ZEROS>
struct Layout {
    static constexpr int CODE = CODE_, SCALE_KIND = SCALE, GROUPS = GROUPS_;
    static constexpr int BITS = CODE == INT4 || CODE == E2M1 ? 4 : CODE < PLAIN_F16 ? 8 : 16;
    static constexpr int PAIRS_IN_WORD = 16 / BITS;
    static constexpr bool IS_PLAIN = SCALE == SCALE_NONE;
    static constexpr bool HAS_MINIMUM = SCALE == SCALE_WITH_MINIMUM, HAS_FACTORS = HAS_MINIMUM || SCALE == SCALE_TWO_LEVEL;
    static constexpr int SCALE_BYTES = SCALE == SCALE_NONE ? 0 : SCALE == SCALE_F32 ? 4 : SCALE <= SCALE_BF16 ? 2 : 1;
    static constexpr int ZEROS_AT = TILE_ROWS * GROUPS * SCALE_BYTES;
    static constexpr int FACTORS_AT = ZEROS_AT + (ZEROS ? TILE_ROWS * GROUPS : 0);
    static constexpr int CODES_AT = FACTORS_AT + (HAS_FACTORS ? TILE_ROWS * 4 : 0);
    static constexpr int UNIT_BYTES = CODES_AT + BITS / 2 * VECTOR_BYTES;
    typedef typename Unsigned<SCALE_BYTES>::Type ScaleBits;

    // A weight is (code − zero) · scale − minimum.
    struct Group {
        u32 zero;
        float scale, minimum;
    };

    static INLINE Group group(u32 scale_bits, u32 zero_bits, u32 factors) {
        const float scale = scale_value(SCALE, scale_bits);
        if (!HAS_FACTORS) return {ZEROS ? zero_bits : 8, scale, 0};
        return {0, F16::widen(factors) * scale, HAS_MINIMUM ? F16::widen(factors >> 16) * zero_bits : 0};
    }

    // Group `index` of the row at `slot` (see `side_slot`).
    static INLINE Group group_at(const u8* unit, int slot, int index) {
        const int at = slot * GROUPS + index;
        return group(SCALE_BYTES ? ((const ScaleBits*)unit)[at] : 0, ZEROS ? unit[ZEROS_AT + at] : 0,
                     HAS_FACTORS ? ((const u32*)(unit + FACTORS_AT))[slot] : 0);
    }

    // The scales, zero points and factors of rows `row` and `row` + 8.
    struct Sides {
        Array<ScaleBits, 2 * GROUPS> scales = {};
        Bytes<2 * GROUPS> small_scales = {}, zeros = {};
        Array<u32, 2> factors = {};

        INLINE void load(const u8* unit, int row) {
            if (SCALE_BYTES > 1) scales = ((const decltype(scales)*)unit)[row];
            if (SCALE_BYTES == 1) small_scales = ((const decltype(small_scales)*)unit)[row];
            if (ZEROS) zeros = ((const decltype(zeros)*)(unit + ZEROS_AT))[row];
            if (HAS_FACTORS) factors = ((const decltype(factors)*)(unit + FACTORS_AT))[row];
        }

        INLINE Group get(int half, int index) const {
            const int at = half * GROUPS + index;
            const u32 both = factors.at[half];
            // Q4_K's scales and minimums have six bits, so no sign.
            if (HAS_MINIMUM) return {0, small_scales.times(at, F16::widen(both)), zeros.times(at, F16::widen(both >> 16))};
            return group(SCALE_BYTES == 1 ? small_scales[at] : scales.at[at], zeros[at], both);
        }
    };

    // The results of `decode` are too small by this factor. Sums in f32 can make up for f16's bias, but not for bf16's.
    template <class X>
    static constexpr float GAIN = CODE == INT4 ? 1 << X::MANTISSA - 1 : CODE == E2M1 && X::BIAS == F16::BIAS ? 1 << F16::BIAS - 1 : 1;

    // Decodes one pair of a word's codes, minus their zero point, exactly to two X. Plain codes are
    // X already.
    template <class X>
    static INLINE u32 decode(u32 word, int pair, u32 zero) {
        // BASE is 2^MANTISSA, so an integer that is ORed into its mantissa is added to its value.
        constexpr u32 BASE = POWERS<X, X::MANTISSA>, ONES = POWERS<X, 0>;
        const u32 low = word >> BITS * pair;
        if constexpr (CODE == INT4) {
            // Read as X, a byte is a multiple of the smallest subnormal number, so its high nibble
            // needs no shift.
            const u32 bytes = word >> pair / 2 * 8, offset = X::fma_pairs(zero * 0x10001, SIGNS | POWERS<X, X::BIAS>, SIGNS);
            return pair % 2 ? X::fma_pairs(bytes & 0x00f000f0, POWERS<X, X::BIAS - 4>, offset)
                            : X::fma_pairs(bytes & 0x000f000f, POWERS<X, X::BIAS>, offset);
        } else if constexpr (CODE == INT8 && X::MANTISSA >= 8) {
            return X::fma_pairs(mask_and_flip<0x00ff00ff, BASE | 0x00800080>(low), ONES, SIGNS | BASE | 0x00800080);
        } else if constexpr (CODE == INT8) {
            // bf16's mantissa holds only seven bits. The code's sign bit doubles the 128 that is
            // subtracted.
            return X::fma_pairs(mask_and_flip<0x007f007f, BASE>(low), ONES, mask_and_flip<0x00800080, SIGNS | BASE>(low));
        } else if constexpr (CODE == E4M3) {
            return e4m3_pair<X>(word, pair);
        } else if constexpr (CODE == E2M1) {
            return GAIN<X> > 1 ? e2m1_pair<X>(word, pair) : rebiased<X, 1>(e2m1_pair<X>(word, pair));
        } else {
            return word;
        }
    }
};
