// Stands in for CUDA, so that a file from `--emit cuda` runs on a CPU just as it is.
//
// It has what those files use and no more: threads, barriers, shared memory, copies that land late,
// `ldmatrix` and `mma`. Define COMPUTE_CAPABILITY as 80, 89 or 90, and link stand_in.cpp.
#ifndef TENSIM_STAND_IN
#define TENSIM_STAND_IN

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <string>
#include <vector>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
extern dim3 threadIdx, blockIdx;

namespace stand_in {

// The bits of a float type's exponent and fraction, and the bits below those.
struct Format { int exponent, fraction, spare; };

void run(unsigned blocks, unsigned threads, size_t shared, void (*thread)(const void*), const void* closure);
void* allocate(size_t bytes);
char* shared_memory();
void start_copy(void* to, const void* from, size_t bytes);
void wait_for_copies();
void load_matrices(uint32_t* to, int count, bool transposed, const void* row);
void mma(int capability, Format in, Format sum, uint32_t* d, const uint32_t* a, const uint32_t* b);
float from_f16(uint16_t bits);
uint16_t to_f16(float x);
double now();

template <class To, class From> To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace stand_in

namespace tensim::ptx {

using stand_in::from_f16, stand_in::shared_memory, stand_in::to_f16, stand_in::wait_for_copies;

template <int BYTES> void start_copy(void* to, const void* from) { stand_in::start_copy(to, from, BYTES); }

template <bool TRANSPOSED, int COUNT> void load_matrices(uint32_t (&to)[COUNT], const void* row) {
  stand_in::load_matrices(to, COUNT, TRANSPOSED, row);
}

template <class In, class Sum> void mma(Sum (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  uint32_t sums[4] = {d[0].bits, d[1].bits, d[2].bits, d[3].bits};
  stand_in::mma(COMPUTE_CAPABILITY, {In::EXPONENT, In::FRACTION, In::SPARE}, {Sum::EXPONENT, Sum::FRACTION, 0}, sums, a, b);
  for (int i = 0; i < 4; ++i) d[i].bits = sums[i];
}

}  // namespace tensim::ptx

// Device functions. Threads take turns, so plain updates are atomic.

void __syncthreads();
inline int __clzll(uint64_t x) { return x ? __builtin_clzll(x) : 64; }
inline float __uint_as_float(uint32_t x) { return stand_in::same_bits<float>(x); }
inline uint32_t __float_as_uint(float x) { return stand_in::same_bits<uint32_t>(x); }
inline double __longlong_as_double(long long x) { return stand_in::same_bits<double>(x); }
inline long long __double_as_longlong(double x) { return stand_in::same_bits<long long>(x); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fsqrt_rn(float a) { return sqrtf(a); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __ddiv_rn(double a, double b) { return a / b; }
inline double __dsqrt_rn(double a) { return sqrt(a); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline void atomicAnd(unsigned* word, unsigned bits) { *word &= bits; }
inline void atomicOr(unsigned* word, unsigned bits) { *word |= bits; }
inline void atomicCAS(int* word, int old, int next) { *word = *word == old ? next : *word; }

// The host's functions. Each has finished when it returns.

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum { cudaDevAttrComputeCapabilityMajor, cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = struct Stream*;
using cudaEvent_t = double*;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int) {
  const int shared = (COMPUTE_CAPABILITY == 80 ? 163 : COMPUTE_CAPABILITY == 90 ? 227 : 99) << 10;
  return *value = attribute == cudaDevAttrComputeCapabilityMajor ? COMPUTE_CAPABILITY / 10 : shared, cudaSuccess;
}
inline cudaError_t cudaMalloc(void** to, size_t bytes) { return *to = stand_in::allocate(bytes), cudaSuccess; }
inline cudaError_t cudaFree(void*) { return cudaSuccess; }
inline cudaError_t cudaMemset(void* to, int byte, size_t bytes) { return memset(to, byte, bytes), cudaSuccess; }
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) { return cudaMemset(to, byte, bytes); }
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { return memmove(to, from, bytes), cudaSuccess; }
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) { return cudaMemcpy(to, from, bytes, kind); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new double, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return *event = stand_in::now(), cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) { return *ms = *end - *start, cudaSuccess; }

template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel, int, int shared) {
  const int kib = COMPUTE_CAPABILITY == 80 ? 163 : COMPUTE_CAPABILITY == 89 ? 99 : 227;
  return shared <= kib * 1024 ? cudaSuccess : cudaErrorInvalidValue;
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel, Arguments... arguments) {
  const auto call = [&] { kernel(arguments...); };
  const auto thread = [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); };
  stand_in::run(config->gridDim.x, config->blockDim.x, config->dynamicSmemBytes, thread, &call);
  return cudaSuccess;
}

#endif
