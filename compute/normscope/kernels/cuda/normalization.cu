// Normalization in any number format: values are carried in double and rounded after every step.
// Integers are passed as 64 bits, and an array that is absent as a null pointer.

typedef long long i64;

// The layout of kernels/rules.py, with every field a double.
enum Kind { UNCHANGED, SINGLE, FLOATING, FIXED };
struct Rule { double kind, scale, low, largest, overflow, flush_below; };
struct Rules { Rule input, sum, square, variance, scale, output, scalar; };

__device__ inline double clamped(double x, double low, double high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

__device__ inline double to_floating(double x, const Rule& rule) {
    // Adding a number whose last bit is the format's step makes the hardware round to nearest even.
    double power = __longlong_as_double(__double_as_longlong(x) & (0x7FFLL << 52));
    double shifter = clamped(power, rule.low, rule.largest) * rule.scale;
    double magnitude = (fabs(x) + shifter) - shifter;
    if (magnitude > rule.largest) magnitude = rule.overflow;
    return copysign(magnitude < rule.flush_below ? 0.0 : magnitude, x);
}

__device__ inline double rounded(double x, const Rule& rule) {
    if (rule.kind == UNCHANGED) return x;
    if (rule.kind == SINGLE) return (float)x;
    if (rule.kind == FLOATING) return to_floating(x, rule);
    return x != x ? 0.0 : clamped(floor(x * rule.scale + 0.5) / rule.scale, rule.low, rule.largest);
}

__device__ inline double read(const void* values, i64 is_wide, i64 index) {
    return is_wide ? ((const double*)values)[index] : ((const float*)values)[index];
}

// The offset of a position in a block of `rank` axes, which are listed from the outermost on.
__device__ inline i64 offset_of(i64 position, const i64* lengths, const i64* strides, i64 rank) {
    i64 offset = 0;
    for (i64 axis = rank - 1; axis > 0; axis--) {
        offset += position % lengths[axis] * strides[axis];
        position /= lengths[axis];
    }
    return offset + position * strides[0];
}

// ---- Sums ----------------------------------------------------------------------------------

// FUSED_SQUARES adds each square before it is rounded.
enum Method { TOTAL, SQUARES, FUSED_SQUARES, WELFORD, EXTREMES };
// With EXTREMES, `mean` is the least value so far and `total` the greatest.
struct State { double size, mean, total; };
const int MOST_THREADS = 1024;

__device__ inline double square(double a, const Rules& rules) {
    a = rounded(a, rules.square);
    return rounded(a * a, rules.square);
}

__device__ inline State enclose(State a, State b) {
    if (a.size == 0 || b.size == 0) return a.size == 0 ? b : a;
    const bool has_nan = b.mean != b.mean;
    return {a.size + b.size, has_nan || b.mean < a.mean ? b.mean : a.mean,
            has_nan || b.total > a.total ? b.total : a.total};
}

// In the tail of a set, each addition is first rounded to the scalar format.
__device__ inline State take(
    State state, double x, double centre, i64 method, const Rules& rules, bool in_tail) {
    x = rounded(x, rules.input);
    if (method == EXTREMES) return enclose(state, {1.0, x, x});
    state.size += 1;
    if (method != WELFORD) {
        if (method == SQUARES) x = square(x - centre, rules);
        if (method == FUSED_SQUARES) {
            x = rounded(x - centre, rules.square);
            x *= x;
        }
        const double total = in_tail ? rounded(state.total + x, rules.scalar) : state.total + x;
        state.total = rounded(total, method == TOTAL ? rules.sum : rules.variance);
    } else {
        double delta = rounded(x - state.mean, rules.sum);
        state.mean = rounded(state.mean + rounded(delta / state.size, rules.sum), rules.sum);
        double product = rounded(delta, rules.square) * rounded(x - state.mean, rules.square);
        state.total = rounded(state.total + rounded(product, rules.square), rules.variance);
    }
    return state;
}

__device__ inline State merge(State a, State b, i64 method, const Rules& rules) {
    if (method == EXTREMES) return enclose(a, b);
    State both = {a.size + b.size, 0.0, 0.0};
    both.total = rounded(a.total + b.total, method == TOTAL ? rules.sum : rules.variance);
    if (method == WELFORD) {
        double share = b.size / both.size, delta = rounded(b.mean - a.mean, rules.sum);
        double between = rounded(square(delta, rules) * (a.size * share), rules.variance);
        both.mean = rounded(a.mean + rounded(delta * share, rules.sum), rules.sum);
        both.total = rounded(both.total + between, rules.variance);
    }
    return both;
}

// Each thread is one lane of one piece; piece p is block p / sets of set p % sets. `kept` and
// `summed` hold the lengths of those axes and then their strides. Neighbouring threads are
// neighbouring lanes if terms are adjacent in memory, and neighbouring sets otherwise. The lanes take
// whole rows of `row` terms, and the rest are the tail.
extern "C" __global__ void __launch_bounds__(MOST_THREADS) sum_pieces(
    const void* values, i64 is_wide, const i64* kept, i64 kept_rank, const i64* summed,
    i64 summed_rank, i64 sets, i64 n, i64 block, i64 row, i64 lanes, i64 left_to_right,
    i64 method, const double* centres, const Rules* __restrict__ rules, State* out) {
    __shared__ State states[MOST_THREADS];
    const i64 *strides = summed + summed_rank, abreast = blockDim.x / lanes;
    const bool lanes_first = strides[summed_rank - 1] == 1;
    const i64 lane = lanes_first ? threadIdx.x % lanes : threadIdx.x / abreast;
    const i64 slot = lanes_first ? threadIdx.x / lanes : threadIdx.x % abreast;
    const i64 piece = blockIdx.x * abreast + slot, set = piece % sets, first = piece / sets * block;
    const i64 length = first >= n ? 0 : n - first < block ? n - first : block;
    const i64 body = length - length % row;
    const i64 start = offset_of(set, kept, kept + kept_rank, kept_rank);
    const double centre = centres ? centres[set] : 0.0;
    auto term = [&](i64 t) {
        return read(values, is_wide, start + offset_of(first + t, summed, strides, summed_rank));
    };

    State state = {0.0, 0.0, 0.0};
    for (i64 t = lane; t < body; t += lanes)
        state = take(state, term(t), centre, method, *rules, false);
    State* own = &states[slot * lanes + lane];
    if (left_to_right) {
        *own = state;
        __syncthreads();
        for (i64 next = 1; lane == 0 && body && next < lanes; next++)
            state = merge(state, own[next], method, *rules);
    }
    for (i64 span = 1; !left_to_right && span < lanes; span *= 2) {
        if (lane % (2 * span) == span) *own = state;
        __syncthreads();
        if (lane % (2 * span) == 0 && body) state = merge(state, own[span], method, *rules);
    }
    if (lane != 0 || length == 0) return;
    for (i64 t = body; t < length; t++) state = take(state, term(t), centre, method, *rules, true);
    out[piece] = state;
}

// One round of adding the blocks of each set in pairs, `span` blocks apart.
extern "C" __global__ void merge_blocks(
    State* states, i64 sets, i64 blocks, i64 span, i64 method, const Rules* __restrict__ rules) {
    const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x, left = thread / sets * 2 * span;
    if (left + span >= blocks) return;
    State* state = &states[left * sets + thread % sets];
    *state = merge(*state, state[span * sets], method, *rules);
}

// ---- Smooth activations, as in kernels/curves.py -------------------------------------------

enum Curve { NO_CURVE, GELU, GELU_TANH, SILU };
struct Series { double exp[14], erfc[21]; };

template <int TERMS>
__device__ inline double polynomial(const double (&series)[TERMS], double x) {
    double total = 0.0;
    for (int i = 0; i < TERMS; i++) total = total * x + series[i];
    return total;
}

__device__ inline double power_of_two(i64 k) { return __longlong_as_double((k + 1023) << 52); }

__device__ inline double exponential(double x, const Series& series) {
    x = x > -750.0 ? (x < 750.0 ? x : 750.0) : -750.0;
    const double k = floor(x * 1.4426950408889634 + 0.5);
    const double rest = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10;
    const i64 half = (i64)k >> 1;
    return polynomial(series.exp, rest) * power_of_two(half) * power_of_two((i64)k - half);
}

__device__ inline double complementary_error(double x, const Series& series) {
    const double a = fabs(x) < 28.0 ? fabs(x) : 28.0;
    const double square = a * a, high = floor(a * 1048576.0) / 1048576.0;
    const double lost = (high * high - square) + (a - high) * (a + high);
    const double scaled = polynomial(series.erfc, (a - 4) / (a + 4)) / (1 + 2 * a);
    const double tail = scaled * (1 - lost) * exponential(-square, series);
    return x < 0 ? 2 - tail : tail;
}

__device__ inline double curved(double y, i64 curve, const Series& series) {
    if (curve == GELU) return y / 2 * complementary_error(-y / 1.4142135623730951, series);
    const double u = curve == SILU ? y : 2 * (0.7978845608028654 * (y + 0.044715 * (y * y * y)));
    return y / (1 + exponential(-u, series));
}

// ---- From values to outputs ----------------------------------------------------------------

enum Operand { CENTRE, FACTOR, SKIP, WEIGHT, BIAS, OPERANDS };
enum Folding { NO_FOLDING, FOLD_MEAN, FOLD_ALL };

// Scales by multiply-adds that round once. `weight` and `bias` point to this value's, or are null.
__device__ inline double folded(
    double x, double centre, double factor, const double* weight, const double* bias, i64 folding,
    const Rule& rule) {
    if (folding == FOLD_ALL) {
        if (weight) factor = rounded(factor * *weight, rule);
        const double shift = rounded(centre * factor, rule);
        return rounded(x * factor - (bias ? rounded(shift - *bias, rule) : shift), rule);
    }
    double z = rounded(x * factor - rounded(centre * factor, rule), rule);
    if (weight) z *= *weight;
    return rounded(bias ? z + *bias : z, rule);
}

// `layout` holds the tensor's `rank` lengths, and then as many strides for each operand. With a
// `lookup`, the operands in the bit mask `looked_up` are indexed by it.
extern "C" __global__ void transform(
    const void* values, i64 is_wide, i64 size, const i64* __restrict__ layout, i64 rank,
    const double* centre, const double* factor, const double* skip, const double* weight,
    const double* bias, const i64* lookup, i64 looked_up, i64 divides, i64 round_before_weight,
    i64 folding, double lower, double upper, i64 curve, const Series* __restrict__ series,
    const Rules* __restrict__ rules, void* out, i64 out_is_wide) {
    const i64 index = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= size) return;
    i64 offsets[OPERANDS] = {0, 0, 0, 0, 0};
    for (i64 axis = rank - 1, rest = index; axis >= 0; axis--) {
        const i64 outer = axis ? rest / layout[axis] : 0, place = rest - outer * layout[axis];
        for (int k = 0; k < OPERANDS; k++) offsets[k] += place * layout[(k + 1) * rank + axis];
        rest = outer;
    }
    auto at = [&](Operand k) { return looked_up >> k & 1 ? lookup[index] : offsets[k]; };

    const double x = rounded(read(values, is_wide, index), rules->input);
    double z = x;
    if (folding != NO_FOLDING) {
        z = folded(x, centre[at(CENTRE)], factor[at(FACTOR)], weight ? weight + at(WEIGHT) : nullptr,
                   bias ? bias + at(BIAS) : nullptr, folding, rules->scale);
    } else {
        const Rule& scale = rules->scale;
        if (centre) z = rounded(z - centre[at(CENTRE)], scale);
        if (factor) z = rounded(divides ? z / factor[at(FACTOR)] : z * factor[at(FACTOR)], scale);
        if (skip && skip[at(SKIP)] > 0) z = x;
        if (weight && round_before_weight) z = rounded(rounded(z, rules->output), scale);
        if (weight) z = rounded(z * weight[at(WEIGHT)], scale);
        if (bias) z = rounded(z + bias[at(BIAS)], scale);
    }
    z = clamped(rounded(z, rules->output), lower, upper);
    // A bound beyond the range of fp8_e4m3 rounds to NaN, which min and max pass on.
    if (lower != lower || upper != upper) z = lower + upper;
    if (curve != NO_CURVE) z = rounded(curved(z, curve, *series), rules->output);
    if (out_is_wide) ((double*)out)[index] = z;
    else ((float*)out)[index] = (float)z;
}
