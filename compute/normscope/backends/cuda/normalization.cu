// Normalization in any number format: values are carried in double and rounded after every step.
// Integers are passed as 64 bits, and an array that is absent as a null pointer.

typedef long long i64;

// The layout of backends/rules.py, with every field a double.
enum Kind { UNCHANGED, SINGLE, FLOATING, FIXED };
struct Rule { double kind, scale, low, largest, overflow, flush_below; };
struct Rules { Rule input, sum, square, variance, scale, output; };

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

enum Method { TOTAL, SQUARES, WELFORD };
struct State { double size, mean, total; };
const int MOST_THREADS = 1024;

__device__ inline double square(double a, const Rules& rules) {
    a = rounded(a, rules.square);
    return rounded(a * a, rules.square);
}

__device__ inline State take(State state, double x, double centre, i64 method, const Rules& rules) {
    x = rounded(x, rules.input);
    state.size += 1;
    if (method == TOTAL) {
        state.total = rounded(state.total + x, rules.sum);
    } else if (method == SQUARES) {
        state.total = rounded(state.total + square(x - centre, rules), rules.variance);
    } else {
        double delta = rounded(x - state.mean, rules.sum);
        state.mean = rounded(state.mean + rounded(delta / state.size, rules.sum), rules.sum);
        double product = rounded(delta, rules.square) * rounded(x - state.mean, rules.square);
        state.total = rounded(state.total + rounded(product, rules.square), rules.variance);
    }
    return state;
}

__device__ inline State merge(State a, State b, i64 method, const Rules& rules) {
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
// neighbouring lanes if terms are adjacent in memory, and neighbouring sets otherwise.
extern "C" __global__ void __launch_bounds__(MOST_THREADS) sum_pieces(
    const void* values, i64 is_wide, const i64* kept, i64 kept_rank, const i64* summed,
    i64 summed_rank, i64 sets, i64 n, i64 block, i64 lanes, i64 method, const double* centres,
    const Rules* __restrict__ rules, State* out) {
    __shared__ State states[MOST_THREADS];
    const i64 *strides = summed + summed_rank, abreast = blockDim.x / lanes;
    const bool lanes_first = strides[summed_rank - 1] == 1;
    const i64 lane = lanes_first ? threadIdx.x % lanes : threadIdx.x / abreast;
    const i64 slot = lanes_first ? threadIdx.x / lanes : threadIdx.x % abreast;
    const i64 piece = blockIdx.x * abreast + slot, set = piece % sets, first = piece / sets * block;
    const i64 length = first >= n ? 0 : n - first < block ? n - first : block;
    const i64 body = length - length % lanes;
    const i64 start = offset_of(set, kept, kept + kept_rank, kept_rank);
    const double centre = centres ? centres[set] : 0.0;
    auto term = [&](i64 t) {
        return read(values, is_wide, start + offset_of(first + t, summed, strides, summed_rank));
    };

    State state = {0.0, 0.0, 0.0};
    for (i64 t = lane; t < body; t += lanes) state = take(state, term(t), centre, method, *rules);
    State* own = &states[slot * lanes + lane];
    for (i64 span = 1; span < lanes; span *= 2) {
        if (lane % (2 * span) == span) *own = state;
        __syncthreads();
        if (lane % (2 * span) == 0 && body) state = merge(state, own[span], method, *rules);
    }
    if (lane != 0 || length == 0) return;
    for (i64 t = body; t < length; t++) state = take(state, term(t), centre, method, *rules);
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

// ---- From values to outputs ----------------------------------------------------------------

enum Operand { CENTRE, FACTOR, SKIP, WEIGHT, BIAS, OPERANDS };

// `layout` holds the tensor's `rank` lengths, and then as many strides for each operand. With a
// `lookup`, the operands in the bit mask `looked_up` are indexed by it.
extern "C" __global__ void transform(
    const void* values, i64 is_wide, i64 size, const i64* __restrict__ layout, i64 rank,
    const double* centre, const double* factor, const double* skip, const double* weight,
    const double* bias, const i64* lookup, i64 looked_up, i64 divides, double lower, double upper,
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
    if (centre) z = rounded(z - centre[at(CENTRE)], rules->scale);
    if (factor) z = rounded(divides ? z / factor[at(FACTOR)] : z * factor[at(FACTOR)], rules->scale);
    if (skip && skip[at(SKIP)] > 0) z = x;
    if (weight) z = rounded(z * weight[at(WEIGHT)], rules->scale);
    if (bias) z = rounded(z + bias[at(BIAS)], rules->scale);
    z = clamped(rounded(z, rules->output), lower, upper);
    // A bound beyond the range of fp8_e4m3 rounds to NaN, which min and max pass on.
    if (lower != lower || upper != upper) z = lower + upper;
    if (out_is_wide) ((double*)out)[index] = z;
    else ((float*)out)[index] = (float)z;
}
