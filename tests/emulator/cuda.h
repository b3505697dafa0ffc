// As much of CUDA as our kernels use, so that g++ can build them. It goes before the source of each program.
#define EMULATED
#include <math.h>
#include <string.h>
#include <type_traits>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static  // blocks run one after another
#define __launch_bounds__(...)

struct alignas(8) float2 { float x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
static uint4 threadIdx, blockIdx, blockDim, gridDim;

#include "arithmetic.h"
#include "fibres.h"
#include "launch.h"
#include "tensor.h"

inline void __syncthreads() { emulator::wait_at(emulator::block_barrier); }
inline void __syncwarp() { emulator::gather_warp(0); }

// Warp operations ignore their mask, and wait for all lanes.
template <class T> T __shfl_sync(unsigned, T value, int lane) { return emulator::gather_warp(value)[lane]; }

template <class T> T __shfl_xor_sync(unsigned mask, T value, int step) {
    return __shfl_sync(mask, value, emulator::own_lane() ^ step);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned step) {
    const unsigned lane = emulator::own_lane();
    return __shfl_sync(mask, value, lane < step ? lane : lane - step);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    const bool* votes = emulator::gather_warp(vote);
    unsigned ballot = 0;
    for (int lane = 0; lane < emulator::LANES; ++lane) ballot |= unsigned(votes[lane]) << lane;
    return ballot;
}

// Fibres switch only at barriers, so this cannot be interrupted.
template <class T> T atomicAdd(T* address, T value) { return std::exchange(*address, *address + value); }
template <class T> T atomicMin(T* address, T value) { return std::exchange(*address, value < *address ? value : *address); }

template <class T> T __ldg(const T* address) { return *address; }
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
