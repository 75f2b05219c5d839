// Runs an unchanged .cu file on the CPU. Each CUDA thread is a fibre, and a barrier yields until
// all that it waits for have arrived. Races stay unseen, but blocks and threads can run backwards.
// The test appends `#include` of the kernels and an EXPORT for each of them.
#include <ucontext.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __popc __builtin_popcount

namespace simulator {
struct Barrier { unsigned arrived, alive, generation; };
struct Fibre { ucontext_t context; bool done; char stack[1 << 15]; };
Fibre fibres[1024];
ucontext_t scheduler;
Barrier block, warps[32];
std::function<void()> kernel;
float exchanged[1024];
bool progressed;
}  // namespace simulator

struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace simulator {
void wait_at(Barrier& barrier) {
    const unsigned generation = barrier.generation;
    barrier.arrived++, progressed = true;
    while (barrier.generation == generation) {
        if (barrier.arrived == barrier.alive) barrier.arrived = 0, barrier.generation++;
        else swapcontext(&fibres[threadIdx.x].context, &scheduler);
    }
    progressed = true;
}

void run_thread() {
    kernel();
    fibres[threadIdx.x].done = progressed = true;
}

// False if the threads wait for each other for ever, as they do at a barrier that some never reach.
bool run_block(bool backwards) {
    const unsigned count = blockDim.x;
    block = {0, count, 0};
    for (unsigned i = 0; i < count; i++) {
        Fibre& fibre = fibres[i];
        if (!fibre.context.uc_link) getcontext(&fibre.context);
        fibre.context.uc_link = &scheduler, fibre.done = false;
        fibre.context.uc_stack = {fibre.stack, 0, sizeof fibre.stack};
        makecontext(&fibre.context, run_thread, 0);
        warps[i / 32] = {0, 32, 0};
    }
    for (unsigned running = count; running;) {
        progressed = false;
        for (unsigned i = 0; i < count; i++) {
            Fibre& fibre = fibres[threadIdx.x = backwards ? count - 1 - i : i];
            if (fibre.done) continue;
            swapcontext(&scheduler, &fibre.context);
            running -= fibre.done;
        }
        if (!progressed) return false;
    }
    return true;
}

template <class T> T as(long long bits) {
    static_assert(sizeof(T) == sizeof bits, "kernels take only 64-bit arguments");
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

template <class... A, size_t... I>
void prepare(void (*function)(A...), const long long* arguments, std::index_sequence<I...>) {
    kernel = [=] { function(as<A>(arguments[I])...); };
}

// 0 if all went well, 1 if `kinds` (p, i or d for each argument) is wrong, 2 for a deadlock.
template <class... A>
int launch(void (*function)(A...), int blocks, int threads, const char* kinds,
           const long long* arguments, bool backwards) {
    const std::string wanted = {(std::is_pointer_v<A> ? 'p' : std::is_integral_v<A> ? 'i' : 'd')...};
    if (wanted != kinds) return 1;
    prepare(function, arguments, std::index_sequence_for<A...>());
    gridDim.x = blocks, blockDim.x = threads;
    for (int i = 0; i < blocks; i++) {
        blockIdx.x = backwards ? blocks - 1 - i : i;
        if (!run_block(backwards)) return 2;
    }
    return 0;
}
}  // namespace simulator

#define EXPORT(name)                                                                          \
    extern "C" int launch_##name(int blocks, int threads, const char* kinds,                  \
                                 const long long* arguments, bool backwards) {                \
        return simulator::launch(name, blocks, threads, kinds, arguments, backwards);         \
    }

void __syncthreads() { simulator::wait_at(simulator::block); }

float __shfl_sync(unsigned, float value, int lane) {
    simulator::exchanged[threadIdx.x] = value;
    simulator::wait_at(simulator::warps[threadIdx.x / 32]);
    value = simulator::exchanged[threadIdx.x / 32 * 32 + lane];
    simulator::wait_at(simulator::warps[threadIdx.x / 32]);
    return value;
}

float __shfl_xor_sync(unsigned mask, float value, int bits) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits);
}

template <class T> T atomicAdd(T* at, T value) { return std::exchange(*at, *at + value); }
int atomicMax(int* at, int value) { return std::exchange(*at, std::max(*at, value)); }
int atomicMin(int* at, int value) { return std::exchange(*at, std::min(*at, value)); }
double __longlong_as_double(long long bits) { return simulator::as<double>(bits); }

long long __double_as_longlong(double value) {
    long long bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}
