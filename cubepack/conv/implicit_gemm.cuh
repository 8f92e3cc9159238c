// Each operation as a product of two matrices that are never stored. The left one is im2col's.
//
//   operation                          rows       depth      columns
//   Forward                            pixels     shape_k    filters
//   BackwardData, ForwardTransposed    pixels     shape_k    the weight's channels
//   BackwardWeight                     shape_k    pixels     filters
//
// Tensors come with their leading axes folded: an image is (pixel, channel), and a weight is
// (filter * volume + tap, channel).
#pragma once

// A block computes tile x tile results, `depth` terms at a time. kernels.py gives the values.
constexpr int tile = CONV_TILE, depth = CONV_DEPTH, threads = CONV_THREADS;

template <class Image, class Other, class Bias, class Result, class Im2col, class Args> struct Matrices {
    static constexpr bool forward = Args::operation == ConvolutionOperation::Forward;
    static constexpr bool to_weight = Args::operation == ConvolutionOperation::BackwardWeight;

    const Image& image;
    const Other& other;  // the weight, or for BackwardWeight the output's gradient
    const Bias& bias;
    const Result& out;
    const Im2col& im2col;
    const Args& args;

    __device__ Index rows() const { return to_weight ? Index(args.shape_k) : out.shape(0); }
    __device__ Index terms() const { return to_weight ? other.shape(0) : Index(args.shape_k); }
    __device__ Index columns() const { return to_weight ? other.shape(1) : out.shape(1); }

    __device__ __forceinline__ T left(Index row, Index term) const {
        if (row >= rows() || term >= terms()) return T(0.0f);
        const auto [tap, channel] = args.padded_channels.divmod(u32(to_weight ? row : term));
        if (channel >= args.channels) return T(0.0f);
        const Index pixel = im2col.to_source_pos(to_weight ? term : row, Index(tap));
        return pixel < 0 ? T(0.0f) : image(pixel, channel);
    }

    __device__ __forceinline__ T right(Index column, Index term) const {
        if (column >= columns() || term >= terms()) return T(0.0f);
        if constexpr (to_weight) {
            return other(term, column);
        } else {
            const auto [tap, channel] = args.padded_channels.divmod(u32(term));
            if (channel >= args.channels) return T(0.0f);
            return forward ? other(weight_row(column, tap), channel) : other(weight_row(channel, tap), column);
        }
    }

    __device__ __forceinline__ void store(Index row, Index column, Acc<T> sum) const {
        if (row >= rows() || column >= columns()) return;
        if constexpr (to_weight) {
            const auto [tap, channel] = args.padded_channels.divmod(u32(row));
            if (channel < args.channels) out(weight_row(column, tap), channel) = T(sum);
        } else {
            out(row, column) = T(bias ? sum + Acc<T>(bias(column)) : sum);
        }
    }

    __device__ Index weight_row(Index filter, u32 tap) const { return filter * im2col.volume + Index(tap); }
};

struct Cell { int line, term; };

// The e-th cell of a tile, counting across its lines or along them. Along them, a warp fills two at once.
template <class Product, bool Across> __device__ __forceinline__ Cell cell_of(int e) {
    if (Across) return {e % tile, e / tile};
    constexpr int gap = Product::line_gap;
    const int pair = e / (2 * depth), second = e / depth % 2;
    return {(pair / gap * 2 + second) * gap + pair % gap, e % depth};
}

// A Product holds the block's sums. It has `pitch`, `line_gap`, `accumulate(left, right)` and `each_sum(visit)`.
template <class Product, class... Parts> __device__ __forceinline__ void implicit_gemm(const Parts&... parts) {
    __shared__ __align__(32) T left[tile][Product::pitch];
    __shared__ __align__(32) T right[tile][Product::pitch];
    using Of = Matrices<Parts...>;
    const Of matrices{parts...};
    // The grid has one axis, since the others stop at 65,535 blocks.
    const Index across = (matrices.columns() + tile - 1) / tile;
    const Index row = Index(blockIdx.x) / across * tile, column = Index(blockIdx.x) % across * tile;

    Product product;
    for (Index term = 0; term < matrices.terms(); term += depth) {
        for (int e = threadIdx.x; e < tile * depth; e += threads) {
            // Neighbouring threads read neighbouring channels of each factor.
            const Cell a = cell_of<Product, Of::to_weight>(e), b = cell_of<Product, !Of::forward>(e);
            left[a.line][a.term] = matrices.left(row + a.line, term + a.term);
            right[b.line][b.term] = matrices.right(column + b.line, term + b.term);
        }
        __syncthreads();
        // Neighbouring threads hold neighbouring columns, but a weight's channels are rows: it is made transposed.
        product.accumulate(Of::to_weight ? right : left, Of::to_weight ? left : right);
        __syncthreads();
    }
    product.each_sum([&](int r, int c, Acc<T> sum) {
        matrices.store(row + (Of::to_weight ? c : r), column + (Of::to_weight ? r : c), sum);
    });
}
