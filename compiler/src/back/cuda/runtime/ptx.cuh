// All the PTX. A compiler other than nvcc gets these functions from its own <cuda_runtime.h>.

#ifdef __CUDACC__
namespace ptx {

__device__ inline char* shared_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

__device__ inline float from_f16(uint16_t bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

__device__ inline uint16_t to_f16(float x) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// Starts a copy from global to shared memory, which `wait_for_copies` ends.
template <int BYTES>
__device__ void start_copy(void* to, const void* from) {
  const uint32_t near = shared_address(to);
  const size_t far = __cvta_generic_to_global(from);
  if constexpr (BYTES == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(near), "l"(far) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(near), "l"(far), "n"(BYTES)
                 : "memory");
  }
}

__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// A warp loads COUNT matrices of 8 rows of 16 bytes. Lane i names row i % 8 of matrix i / 8.
template <bool TRANSPOSED, int COUNT>
__device__ void load_matrices(uint32_t (&to)[COUNT], const void* row) {
  const uint32_t at = shared_address(row);
#define TENSIM_LDMATRIX(form)                                                          \
  if constexpr (COUNT == 4) {                                                          \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form " {%0, %1, %2, %3}, [%4];"       \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(at) : "memory"); \
  } else {                                                                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" form " {%0, %1}, [%2];"               \
                 : "=r"(to[0]), "=r"(to[1]) : "r"(at) : "memory");                     \
  }
  if constexpr (TRANSPOSED) {
    TENSIM_LDMATRIX(".trans.shared.b16")
  } else {
    TENSIM_LDMATRIX(".shared.b16")
  }
#undef TENSIM_LDMATRIX
}

// A warp adds a product to 16 x 8 sums. The factors have 32 bytes along k.
template <class In, class Sum>
__device__ void mma(Sum (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#define TENSIM_FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])
  if constexpr (same<Sum, f32>) {
    float x[4];
    for (int i = 0; i < 4; ++i) x[i] = __uint_as_float(d[i].bits);
#define TENSIM_MMA(type, shape)                                                               \
  if constexpr (same<In, type>)                                                               \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." #type "." #type ".f32 "            \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                 : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3]) : TENSIM_FACTORS);
    TENSIM_MMA(tf32, "m16n8k8")
    TENSIM_MMA(f16, "m16n8k16")
    TENSIM_MMA(bf16, "m16n8k16")
    TENSIM_MMA(e4m3, "m16n8k32")
    TENSIM_MMA(e5m2, "m16n8k32")
#undef TENSIM_MMA
    for (int i = 0; i < 4; ++i) d[i].bits = __float_as_uint(x[i]);
  } else {
    uint32_t x[2];
    for (int i = 0; i < 2; ++i) x[i] = d[2 * i].bits | uint32_t{d[2 * i + 1].bits} << 16;
#define TENSIM_MMA(type, shape)                                                    \
  if constexpr (same<In, type>)                                                    \
    asm volatile("mma.sync.aligned." shape ".row.col.f16." #type "." #type ".f16 " \
                 "{%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"                 \
                 : "+r"(x[0]), "+r"(x[1]) : TENSIM_FACTORS);
    TENSIM_MMA(f16, "m16n8k16")
    TENSIM_MMA(e4m3, "m16n8k32")
    TENSIM_MMA(e5m2, "m16n8k32")
#undef TENSIM_MMA
    for (int i = 0; i < 4; ++i) d[i].bits = uint16_t(x[i / 2] >> i % 2 * 16);
  }
#undef TENSIM_FACTORS
}

}  // namespace ptx
#endif
