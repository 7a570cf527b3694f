// Element types. Each is a struct that holds its bits, so nothing is converted or rounded unasked.

constexpr int THREADS = 256, WARP = 32;

// What a float's top exponent holds. `Power` is a format of positive powers of two and a NaN.
enum class Specials { Ieee, NanOnly, Numbers, Power };
enum class Round { Zero, Away, Down, Up, Even, Odd };

// The SPARE bits below the fraction count for nothing.
template <class Bits, int EXPONENT_BITS, int FRACTION_BITS, int SPARE_BITS, Specials KIND>
struct Float {
  Bits bits;

  static constexpr bool IS_FLOAT = true, IS_POWER = KIND == Specials::Power;
  static constexpr bool HAS_INFINITY = KIND == Specials::Ieee, HAS_NAN = KIND != Specials::Numbers;
  static constexpr int EXPONENT = EXPONENT_BITS, FRACTION = FRACTION_BITS, SPARE = SPARE_BITS;
  static constexpr int WIDTH = !IS_POWER + EXPONENT + FRACTION + SPARE;
  static constexpr int BIAS = (1 << (EXPONENT - 1)) - 1;
  // The exponent of the smallest positive value.
  static constexpr int LEAST = !IS_POWER - BIAS - FRACTION;
  // These three leave the spare bits out. A format without a NaN takes -0 for it.
  static constexpr uint64_t SIGN = uint64_t{1} << (EXPONENT + FRACTION);
  static constexpr uint64_t LARGEST = SIGN - 1 - (HAS_INFINITY ? uint64_t{1} << FRACTION : HAS_NAN);
  static constexpr uint64_t QUIET = LARGEST + 1 + (HAS_INFINITY ? uint64_t{1} << FRACTION >> 1 : 0);
};

// `bool` is the one whose greatest value is 1.
template <class Bits, int BITS, int64_t LEAST_VALUE, int64_t MOST_VALUE>
struct Integer {
  Bits bits;

  static constexpr bool IS_FLOAT = false, IS_BOOL = MOST_VALUE == 1;
  static constexpr int WIDTH = BITS;
  static constexpr int64_t LEAST = LEAST_VALUE, MOST = MOST_VALUE;
};

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

// Arithmetic on indices and on integer elements, for the host as well. It wraps.

template <class A, class B> __host__ __device__ auto lesser(A a, B b) { return a < b ? a : b; }
template <class A, class B> __host__ __device__ auto greater(A a, B b) { return a > b ? a : b; }

__host__ __device__ inline int64_t shift_left(int64_t a, int64_t by) {
  return uint64_t(by) < 64 ? uint64_t(a) << by : 0;
}

__host__ __device__ inline int64_t shift_right(int64_t a, int64_t by) {
  return a >> lesser(uint64_t(by), uint64_t{63});
}

// A negative exponent truncates toward zero, as division does.
__host__ __device__ inline int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1, square = base;
  for (uint64_t rest = exponent < 0 ? 0 - uint64_t(exponent) : exponent; rest; rest >>= 1) {
    if (rest & 1) result *= square;
    square *= square;
  }
  return result;
}
