// Layer norm and RMS norm in plain fp32, reading each value once.
//
// A warp holds one piece of up to 1024 values of a row in its registers, value i in lane i % 32,
// which is both the prescribed order of additions and the one that coalesces. A block holds
// whole rows.

typedef long long i64;

const int LANES = 32, DEPTH = 32, PIECE = LANES * DEPTH, MOST_WARPS = 16;
const unsigned EVERY_LANE = 0xFFFFFFFF;

struct Piece {
    float body[DEPTH], tail;
    int depth, tail_length;
};

__device__ __forceinline__ float term(float x, float centre, bool squared) {
    const float deviation = x - centre;
    return squared ? deviation * deviation : deviation;
}

// The lanes in pairs, then the tail one by one. Every lane gets the result.
__device__ __forceinline__ float total_of(const Piece& piece, float centre, bool squared) {
    float total = 0.0f;
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        if (i < piece.depth) total += term(piece.body[i], centre, squared);
    for (int span = 1; span < LANES; span *= 2) total += __shfl_xor_sync(EVERY_LANE, total, span);
    const float own = term(piece.tail, centre, squared);
    for (int lane = 0; lane < piece.tail_length; lane++) total += __shfl_sync(EVERY_LANE, own, lane);
    return total;
}

// The totals of a row's pieces in pairs, through `slots` in shared memory, one for each piece.
__device__ __forceinline__ float across_pieces(float total, float* slots, int piece, int pieces) {
    const int lane = threadIdx.x % LANES;
    if (lane == 0) slots[piece] = total;
    __syncthreads();
    total = lane < pieces ? slots[lane] : 0.0f;
    for (int span = 1; span < pieces; span *= 2) {
        const float other = __shfl_xor_sync(EVERY_LANE, total, span);
        if (lane + span < pieces) total += other;
    }
    return __shfl_sync(EVERY_LANE, total, 0);
}

extern "C" __global__ void __launch_bounds__(LANES * MOST_WARPS) normalize_rows(
    const float* __restrict__ rows, i64 count, i64 n, i64 centred, i64 ddof, double eps,
    const float* __restrict__ weight, const float* __restrict__ bias, double lower, double upper,
    float* __restrict__ out, float* __restrict__ means, float* __restrict__ variances) {
    __shared__ float sums[MOST_WARPS], squares[MOST_WARPS];
    const int pieces = ((int)n + PIECE - 1) / PIECE, rows_in_block = blockDim.x / LANES / pieces;
    const int warp = threadIdx.x / LANES, lane = threadIdx.x % LANES, number = warp % pieces;
    const i64 row = (i64)blockIdx.x * rows_in_block + warp / pieces;
    const int column = number * PIECE + lane, left = (int)n - number * PIECE;
    const int length = row >= count ? 0 : left < PIECE ? left : PIECE;
    const i64 start = row * n + column;

    Piece piece;
    piece.depth = length / LANES;
    piece.tail_length = length % LANES;
#pragma unroll
    for (int i = 0; i < DEPTH; i++) piece.body[i] = i < piece.depth ? rows[start + i * LANES] : 0.0f;
    piece.tail = lane < piece.tail_length ? rows[start + piece.depth * LANES] : 0.0f;

    auto total = [&](float centre, bool squared, float* slots) -> double {
        const float own = total_of(piece, centre, squared);
        return pieces == 1 ? own : across_pieces(own, slots + warp - number, number, pieces);
    };
    const float mean = centred ? (float)(total(0.0f, false, sums) / n) : 0.0f;
    const float variance = (float)(total(mean, true, squares) / (n - ddof));
    const float scale = (float)(1.0 / sqrt((double)(variance + (float)eps)));

    const float low = (float)lower, high = (float)upper;
    auto write = [&](float x, int i) {
        float z = (x - mean) * scale;
        if (weight) z *= weight[column + i * LANES];
        if (bias) z += bias[column + i * LANES];
        z = z < low ? low : z;
        out[start + i * LANES] = z > high ? high : z;
    };
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        if (i < piece.depth) write(piece.body[i], i);
    if (lane < piece.tail_length) write(piece.tail, piece.depth);
    if (column == 0 && row < count) {
        means[row] = mean;
        variances[row] = variance;
    }
}
