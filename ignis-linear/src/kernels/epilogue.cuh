// The epilogue, which turns finished sums into the output.
#pragma once
#include "array.cuh"

enum Activation { IDENTITY, RELU, GELU, SILU };

// GELU's tanh form is x times the logistic function of a cubic.
INLINE float gelu(float x) { return x * logistic(x * fmaf(0.0713548163f, x * x, 1.5957691216f)); }

// The sums of N adjacent columns in R rows, which share each branch of the epilogue. A row may be there twice.
template <int N, int R>
struct Rows {
    u32 indices[R];
    Array<float, N> first[R], second[R];
};

// y = activation(first + bias) · (second + bias) + y. There is a second product only with a gate.
struct Epilogue {
    void* y;
    const void* biases[2];
    u64 y_stride;
    u32 activation, is_gated, adds, is_f32, has_f32_biases, unused;

    // Each of these functions handles N adjacent columns, of which the first `count` exist.
    template <class X, int N>
    static INLINE Array<float, N> load(const void* from, u64 at, u32 count, bool is_f32) {
        if (is_f32) return Array<float, N>::load((const float*)from + at, count);
        const auto bits = Array<u16, N>::load((const u16*)from + at, count);
        Array<float, N> values;
#pragma unroll
        for (int i = 0; i < N; i++) values.at[i] = X::widen(bits.at[i]);
        return values;
    }

    template <class X, int N>
    static INLINE Array<u16, N> round(const Array<float, N>& values) {
        Array<u16, N> bits;
#pragma unroll
        for (int i = 0; i < N; i++) bits.at[i] = X::round(values.at[i]);
        return bits;
    }

    template <class X, int N, int R>
    INLINE void write(const Rows<N, R>& rows, u32 column, u32 count) const {
        if (is_f32) {
            each<R>([&](int r) { rows.first[r].store((float*)y + rows.indices[r] * y_stride + column, count); });
        } else {
            each<R>([&](int r) { round<X>(rows.first[r]).store((u16*)y + rows.indices[r] * y_stride + column, count); });
        }
    }

    template <class X, int N, int R>
    INLINE void store(Rows<N, R> rows, u32 column, u32 bias_index, u32 count) const {
        const auto add_bias = [&](const void* bias, Array<float, N> (&sums)[R]) {
            const auto values = load<X, N>(bias, bias_index, count, has_f32_biases);
            each<R>([&](int r) { sums[r] += values; });
        };
        const auto change = [&](auto to) {
            each<R * N>([&](int i) { rows.first[i / N].at[i % N] = to(rows.first[i / N].at[i % N], rows.second[i / N].at[i % N]); });
        };
        // One branch in place of seven: a small product waits for each.
        if (!((u64)biases[0] | activation | is_gated | adds)) return write<X>(rows, column, count);
        if (biases[0]) add_bias(biases[0], rows.first);
        if (biases[1]) add_bias(biases[1], rows.second);
        if (activation == SILU) {
            change([](float x, float) { return x * logistic(x); });
        } else if (activation == GELU) {
            change([](float x, float) { return gelu(x); });
        } else if (activation == RELU) {
            change([](float x, float) { return x < 0 ? 0 : x; });
        }
        if (is_gated) change([](float x, float second) { return x * second; });
        if (adds) each<R>([&](int r) { rows.first[r] += load<X, N>(y, rows.indices[r] * y_stride + column, count, is_f32); });
        write<X>(rows, column, count);
    }
};
