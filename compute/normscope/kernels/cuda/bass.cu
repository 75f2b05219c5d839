// BASS. All that touches pixels is in integers, so the order of threads and atomics is of no
// account. Everything that a step needs, the number of labels included, lies in one `Run` in
// device memory, so a captured graph holds for any image of its size and for any priors.

typedef long long i64;

// As in kernels/protocol.py and kernels/bass_model.py.
enum Sum { COUNT, COLOR, COLOR_SQUARED = 4, X = 7, Y, XX, XY, YY, SUMS };
const double COLOR_UNIT = 3200, PRIOR_WEIGHT = 50, EVIDENCE_SHAPE = 10000, LEAST_LOG_RATIO = -2;
const double LN2 = 0.6931471805599453, ROOT_HALF = 0.7071067811865476;
const int LOG_TERMS = 11;

const int NOBODY = -1, UNREACHED = 0x7FFFFFFF;

struct Terms { i64 color[3], x, y, xx, xy, yy, log_det; };
struct Links { int partner, winner, target, splits; };

// The layout of `_RUN` in segmenter.py.
struct Run {
    const short* colors;
    int *labels, *keys, *queue;
    i64 (*sums)[SUMS];
    double* prior_count;
    Terms* terms;
    Links* links;
    i64 width, height, count, queue_end, mismatch_price;
    double unit, color_std, alpha;
};

// Kernels take their items in turns, so that any grid covers them all.
#define FOR_EACH(item, count) \
    for (i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x; item < (count); \
         item += (i64)gridDim.x * blockDim.x)

__device__ inline i64 add_to(i64* total, i64 amount) {
    return (i64)atomicAdd((unsigned long long*)total, (unsigned long long)amount);
}

__device__ inline int label_at(const Run& run, i64 x, i64 y) {
    const bool inside = x >= 0 && x < run.width && y >= 0 && y < run.height;
    return inside ? run.labels[y * run.width + x] : NOBODY;
}

// ---- Sums and parameters -------------------------------------------------------------------

__device__ inline void add_pixel(i64* sums, const Run& run, i64 x, i64 y) {
    sums[COUNT] += 1;
    for (int channel = 0; channel < 3; channel++) {
        const i64 color = run.colors[3 * (y * run.width + x) + channel];
        sums[COLOR + channel] += color;
        sums[COLOR_SQUARED + channel] += color * color;
    }
    sums[X] += x, sums[Y] += y, sums[XX] += x * x, sums[XY] += x * y, sums[YY] += y * y;
}

__device__ inline void add_sums(i64* totals, const i64* sums, i64 sign) {
    for (int column = 0; column < SUMS; column++) add_to(totals + column, sign * sums[column]);
}

__device__ inline void move(const Run& run, i64 x, i64 y, int from, int to) {
    i64 pixel[SUMS] = {};
    add_pixel(pixel, run, x, y);
    add_sums(run.sums[from], pixel, -1);
    add_sums(run.sums[to], pixel, 1);
    run.labels[y * run.width + x] = to;
}

extern "C" __global__ void clear_sums(const Run* run, i64 capacity) {
    FOR_EACH(entry, capacity * SUMS) run->sums[entry / SUMS][entry % SUMS] = 0;
}

// A thread adds up a short stretch of pixels, so that few atomics are needed.
extern "C" __global__ void count_pixels(const Run* state) {
    const Run run = *state;
    const i64 stretch = 8, pixels = run.width * run.height;
    FOR_EACH(number, (pixels + stretch - 1) / stretch) {
        const i64 end = (number + 1) * stretch < pixels ? (number + 1) * stretch : pixels;
        i64 sums[SUMS] = {};
        for (i64 pixel = number * stretch; pixel < end; pixel++) {
            run.keys[pixel] = UNREACHED;
            if (run.labels[pixel] == NOBODY) continue;
            add_pixel(sums, run, pixel % run.width, pixel / run.width);
            if (pixel + 1 < end && run.labels[pixel + 1] == run.labels[pixel]) continue;
            add_sums(run.sums[run.labels[pixel]], sums, 1);
            for (int column = 0; column < SUMS; column++) sums[column] = 0;
        }
    }
}

// ln x from + - * / alone, because library logarithms differ between devices. x is normal.
__device__ inline double logarithm(double x) {
    const i64 bits = __double_as_longlong(x);
    i64 exponent = (bits >> 52) - 1022;
    double mantissa = __longlong_as_double(bits - exponent * (1LL << 52));
    if (mantissa < ROOT_HALF) mantissa *= 2, exponent -= 1;
    const double ratio = (mantissa - 1) / (mantissa + 1);
    double series = 0.0;
    for (int term = LOG_TERMS - 1; term >= 0; term--)
        series = series * (ratio * ratio) + 2.0 / (2 * term + 1);
    return exponent * LN2 + ratio * series;
}

__device__ inline double evidence(const i64* sums, double color_std) {
    const double count = sums[COUNT];
    double spread = 0.0;
    for (int channel = 0; channel < 3; channel++) {
        const double total = sums[COLOR + channel];
        const double scatter = sums[COLOR_SQUARED + channel] - total * total / count;
        const double share = scatter / (COLOR_UNIT * COLOR_UNIT) / (2 * EVIDENCE_SHAPE * color_std);
        spread += logarithm(1 + share);
    }
    return -1.5 * logarithm(count) - (EVIDENCE_SHAPE + count / 2) * spread;
}

__device__ inline i64 nearest(double value) { return (i64)floor(value + 0.5); }

extern "C" __global__ void fit(const Run* run) {
    FOR_EACH(label, run->count) {
        const i64* sums = run->sums[label];
        if (sums[COUNT] == 0) continue;
        const double count = sums[COUNT], prior = run->prior_count[label], unit = run->unit;
        const double x = sums[X] / count, y = sums[Y] / count;
        const double weight = count + PRIOR_WEIGHT * prior - 3;
        double xx = (prior * prior + (sums[XX] - count * x * x)) / weight;
        double xy = (sums[XY] - count * x * y) / weight;
        double yy = (prior * prior + (sums[YY] - count * y * y)) / weight;
        if (xx * yy - xy * xy <= 0) xx += 1e-5, yy += 1e-5;
        const double det = xx * yy - xy * xy > 0 ? xx * yy - xy * xy : 1e-4;
        Terms& terms = run->terms[label];
        for (int c = 0; c < 3; c++) terms.color[c] = nearest(sums[COLOR + c] / count);
        terms.x = nearest(16 * x), terms.y = nearest(16 * y);
        terms.xx = nearest(256 * unit * (yy / det));
        terms.xy = nearest(256 * unit * (-xy / det));
        terms.yy = nearest(256 * unit * (xx / det));
        terms.log_det = nearest(unit * logarithm(det));
    }
}

// ---- The label update ----------------------------------------------------------------------

// Whether the marked neighbours are one arc that holds some, but not all, of the four sides.
__device__ inline bool is_simple(unsigned marks) {
    const unsigned before = marks << 1 | marks >> 7, sides = marks & 0x55;
    return __popc(marks & ~before) == 1 && sides != 0 && sides != 0x55;
}

__device__ inline i64 cost_of(const Run& run, int label, i64 x, i64 y) {
    const Terms& terms = run.terms[label];
    const i64 dx = 16 * x - terms.x, dy = 16 * y - terms.y;
    i64 cost = terms.log_det + (((terms.xx * dx + 2 * terms.xy * dy) * dx + terms.yy * dy * dy) >> 16);
    for (int channel = 0; channel < 3; channel++) {
        const i64 difference = run.colors[3 * (y * run.width + x) + channel] - terms.color[channel];
        cost += difference * difference;
    }
    return cost;
}

// The cheapest label of north, south, west and east, or NOBODY if the pixel may not move.
__device__ inline int best_label(const Run& run, i64 x, i64 y) {
    const int ring[8] = {
        label_at(run, x, y - 1), label_at(run, x + 1, y - 1), label_at(run, x + 1, y),
        label_at(run, x + 1, y + 1), label_at(run, x, y + 1), label_at(run, x - 1, y + 1),
        label_at(run, x - 1, y), label_at(run, x - 1, y - 1)};
    const int sides[4] = {0, 4, 6, 2};
    int best = NOBODY;
    i64 lowest = 0;
    unsigned seen = 0;
#pragma unroll
    for (int side = 0; side < 4; side++) {
        const int label = ring[sides[side]];
        if (label == NOBODY || seen >> sides[side] & 1) continue;
        unsigned marks = 0;
#pragma unroll
        for (int place = 0; place < 8; place++) marks |= (ring[place] == label) << place;
        if (!is_simple(marks)) return NOBODY;
        seen |= marks;
        const i64 cost = cost_of(run, label, x, y) + run.mismatch_price * (8 - __popc(marks));
        if (best == NOBODY || cost < lowest) best = label, lowest = cost;
    }
    return best;
}

// One pass over the pixels with these parities. None of them is a neighbour of another.
extern "C" __global__ void sweep(const Run* state, i64 x_parity, i64 y_parity) {
    const Run run = *state;
    const i64 columns = (run.width + 1 - x_parity) / 2, rows = (run.height + 1 - y_parity) / 2;
    FOR_EACH(number, columns * rows) {
        const i64 x = number % columns * 2 + x_parity, y = number / columns * 2 + y_parity;
        const int label = label_at(run, x, y);
        const int best = label == NOBODY ? NOBODY : best_label(run, x, y);
        if (best != NOBODY && best != label) move(run, x, y, label, best);
    }
}

// ---- Merges and splits ---------------------------------------------------------------------

extern "C" __global__ void clear_links(Run* run) {
    FOR_EACH(label, run->count) run->links[label] = {NOBODY, NOBODY, NOBODY, 0};
    FOR_EACH(once, 1) run->queue_end = 0;
}

extern "C" __global__ void find_partners(const Run* state, i64 dx, i64 dy) {
    const Run run = *state;
    FOR_EACH(pixel, run.width * run.height) {
        const int other = label_at(run, pixel % run.width + dx, pixel / run.width + dy);
        const int label = run.labels[pixel];
        if (label != NOBODY && other != label) atomicMax(&run.links[label].partner, other);
    }
}

extern "C" __global__ void find_winners(const Run* run) {
    FOR_EACH(label, run->count) {
        const int partner = run->links[label].partner;
        if (partner == NOBODY) continue;
        const i64 *own = run->sums[label], *other = run->sums[partner];
        i64 both[SUMS];
        for (int column = 0; column < SUMS; column++) both[column] = own[column] + other[column];
        const double std = run->color_std;
        const double gain = evidence(both, std) - evidence(own, std) - evidence(other, std);
        if (gain - logarithm(run->alpha) > LEAST_LOG_RATIO)
            atomicMax(&run->links[partner].winner, (int)label);
    }
}

extern "C" __global__ void join_winners(const Run* run) {
    FOR_EACH(label, run->count) {
        const Links& links = run->links[label];
        const bool has_won = links.partner != NOBODY && run->links[links.partner].winner == label;
        if (links.winner == NOBODY || has_won) continue;
        run->links[links.winner].target = (int)label;
        run->prior_count[label] += run->prior_count[links.winner];
    }
}

// A pixel's key is twice its distance from the nearer seed, plus 1 if that is B's: A takes ties.
__device__ inline void flood(const Run& run, int label, int* queue, int* end, i64* of_b) {
    i64 own[SUMS] = {};
    for (int first = 0, last = 2; first < last;) {
        for (int place = first + threadIdx.x; place < last; place += blockDim.x) {
            const int pixel = ((volatile int*)queue)[place], key = ((volatile int*)run.keys)[pixel];
            const i64 x = pixel % run.width, y = pixel / run.width;
            if (key & 1) add_pixel(own, run, x, y);
            for (int side = 0; side < 4; side++) {
                const i64 dx = (side == 0) - (side == 1), dy = (side == 2) - (side == 3);
                if (label_at(run, x + dx, y + dy) != label) continue;
                const int other = (int)(pixel + dy * run.width + dx);
                if (atomicMin(&run.keys[other], key + 2) == UNREACHED) queue[atomicAdd(end, 1)] = other;
            }
        }
        __syncthreads();
        first = last, last = *end;
        __syncthreads();
    }
    if (own[COUNT]) add_sums(of_b, own, 1);
    __syncthreads();
}

// A block cuts one superpixel at a time, between seeds (dx, dy) to each side of its mean.
extern "C" __global__ void try_splits(Run* state, i64 dx, i64 dy) {
    __shared__ i64 of_b[SUMS], queue_start;
    __shared__ int end;
    const Run run = *state;
    for (int label = blockIdx.x; label < run.count; label += gridDim.x) {
        const i64* whole = run.sums[label];
        if (whole[COUNT] < 2) continue;
        const i64 x = whole[X] / whole[COUNT], y = whole[Y] / whole[COUNT];
        if (label_at(run, x + dx, y + dy) != label || label_at(run, x - dx, y - dy) != label) continue;
        if (threadIdx.x == 0) {
            queue_start = add_to(&state->queue_end, whole[COUNT]), end = 2;
            for (int column = 0; column < SUMS; column++) of_b[column] = 0;
            for (int part = 0; part < 2; part++) {
                const i64 seed = y * run.width + x + (1 - 2 * part) * (dy * run.width + dx);
                run.queue[queue_start + part] = (int)seed, run.keys[seed] = part;
            }
        }
        __syncthreads();
        flood(run, label, run.queue + queue_start, &end, of_b);
        if (threadIdx.x != 0) continue;
        i64 of_a[SUMS];
        for (int column = 0; column < SUMS; column++) of_a[column] = whole[column] - of_b[column];
        const double std = run.color_std;
        const double gain = evidence(of_a, std) + evidence(of_b, std) - evidence(whole, std);
        run.links[label].splits = gain > LEAST_LOG_RATIO;
    }
}

// One block hands out the new labels, in rising order of their parents.
extern "C" __global__ void number_splits(Run* run) {
    __shared__ int counts[1024];
    const i64 count = run->count, share = (count + blockDim.x - 1) / blockDim.x;
    const i64 first = threadIdx.x * share, last = first + share < count ? first + share : count;
    int own = 0, next = (int)count;
    for (i64 label = first; label < last; label++) own += run->links[label].splits;
    counts[threadIdx.x] = own;
    __syncthreads();
    for (unsigned earlier = 0; earlier < threadIdx.x; earlier++) next += counts[earlier];
    for (i64 label = first; label < last; label++) {
        if (!run->links[label].splits) continue;
        const double half = run->prior_count[label] / 2;
        run->prior_count[label] = run->prior_count[next] = half > 1 ? half : 1;
        run->links[label].target = next++;
    }
    if (threadIdx.x == blockDim.x - 1) run->count = next;
}

// Move each pixel to its label's target: all of them after a merge, part B after a split.
extern "C" __global__ void relabel(const Run* state, i64 only_b) {
    const Run run = *state;
    FOR_EACH(pixel, run.width * run.height) {
        const int label = run.labels[pixel], target = label == NOBODY ? NOBODY : run.links[label].target;
        if (target != NOBODY && (!only_b || run.keys[pixel] & 1))
            move(run, pixel % run.width, pixel / run.width, label, target);
        run.keys[pixel] = UNREACHED;
    }
}
