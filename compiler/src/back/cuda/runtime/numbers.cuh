// Between elements and the GPU's own numbers, and from one type to another. Each conversion rounds
// once, from the exact value, and each NaN that is computed is the positive quiet one.

// The real number ±significand × 2^exponent, unless it is infinite or NaN.
struct Exact {
  enum Class { Finite, Infinite, Nan } kind;
  bool negative;
  uint64_t significand;
  int exponent;

  __device__ bool is_zero() const { return kind == Finite && significand == 0; }

  // The exponent of its leading bit.
  __device__ int top() const { return exponent + 63 - __clzll(significand); }

  // Whether `round` takes every inexact number of its sign away from zero.
  __device__ bool goes_outward(Round round) const {
    return round == Round::Away || round == (negative ? Round::Down : Round::Up);
  }

  // The magnitude as a whole number of 2^unit, or all ones if that is too large.
  __device__ uint64_t in_units(int unit, Round round) const {
    if (is_zero()) return 0;
    if (kind != Finite || top() - unit > 63) return ~uint64_t{0};
    if (exponent >= unit) return significand << (exponent - unit);
    const int dropped = unit - exponent;
    const uint64_t kept = dropped < 64 ? significand >> dropped : 0, half = uint64_t{1} << 63;
    // What is lost, as a fraction of a unit. Anything far below a half serves alike.
    const uint64_t lost = dropped <= 64 ? significand << (64 - dropped) : 1;
    if (round == Round::Even) return kept + (lost > half || (lost == half && kept % 2));
    return kept + (lost != 0 && (round == Round::Odd ? kept % 2 == 0 : goes_outward(round)));
  }
};

template <class T> __device__ T from_bits(uint64_t bits) { return T{decltype(T::bits)(bits)}; }

// The low bits of a whole number.
template <class T> __device__ T wrap(uint64_t number) {
  return from_bits<T>(T::IS_BOOL ? number != 0 : number & (~uint64_t{0} >> (64 - T::WIDTH)));
}

template <class T> __device__ int64_t whole(T x) {
  constexpr int UNUSED = T::LEAST < 0 ? 64 - T::WIDTH : 0;
  return T::IS_BOOL ? x.bits != 0 : int64_t(uint64_t{x.bits} << UNUSED) >> UNUSED;
}

__device__ inline Exact difference(int64_t a, int64_t b) {
  return {Exact::Finite, a < b, a < b ? uint64_t(b) - uint64_t(a) : uint64_t(a) - uint64_t(b), 0};
}

template <class T> __device__ Exact decode(T x) {
  if constexpr (T::IS_FLOAT) {
    const uint64_t bits = uint64_t{x.bits} >> T::SPARE, magnitude = bits & (T::SIGN - 1);
    const bool negative = bits & T::SIGN;
    if (magnitude > T::LARGEST + T::HAS_INFINITY) return {Exact::Nan, false, 0, 0};
    if (magnitude > T::LARGEST) return {Exact::Infinite, negative, 0, 0};
    if (T::IS_POWER) return {Exact::Finite, false, 1, T::LEAST + int(magnitude)};
    const uint64_t binades = greater(magnitude >> T::FRACTION, uint64_t{1}) - 1;
    return {Exact::Finite, negative, magnitude - (binades << T::FRACTION), T::LEAST + int(binades)};
  } else {
    return difference(whole(x), 0);
  }
}

// `zero` plus a number that is first rounded, within the range of T. A NaN counts as 0.
template <class T> __device__ T saturated(Exact x, Round round, int64_t zero) {
  const uint64_t room = (x.negative ? difference(zero, T::LEAST) : difference(T::MOST, zero)).significand;
  const uint64_t steps = x.kind == Exact::Nan ? 0 : lesser(x.in_units(0, round), room);
  return wrap<T>(x.negative ? uint64_t(zero) - steps : uint64_t(zero) + steps);
}

template <class T> __device__ T encode(Exact x, Round round = Round::Even, bool saturate = false) {
  if constexpr (T::IS_FLOAT) {
    const auto element = [](uint64_t bits) { return from_bits<T>(bits << T::SPARE); };
    if (x.kind == Exact::Nan) return element(T::QUIET);
    if (T::IS_POWER && (x.negative || x.is_zero())) return element(saturate ? 0 : T::QUIET);
    uint64_t magnitude = x.is_zero() ? 0 : ~uint64_t{0};
    if (x.kind == Exact::Finite && !x.is_zero()) {
      // The leading bit, and any carry out of the fraction, add themselves to the exponent.
      const int unit = greater(x.top() - T::FRACTION, T::LEAST);
      magnitude = (uint64_t(unit - T::LEAST) << T::FRACTION) + x.in_units(unit, round);
      magnitude -= T::IS_POWER && magnitude > 0;
    }
    const uint64_t sign = x.negative ? T::SIGN : 0;
    const bool may_overflow = x.kind != Exact::Finite || round == Round::Even || x.goes_outward(round);
    if (magnitude <= T::LARGEST || saturate || !may_overflow || !T::HAS_NAN) {
      return element(sign | lesser(magnitude, T::LARGEST));
    }
    return element(T::HAS_INFINITY ? sign | (T::LARGEST + 1) : T::QUIET);
  } else if constexpr (T::IS_BOOL) {
    return wrap<T>(!x.is_zero());
  } else {
    return saturated<T>(x, round, 0);
  }
}

// An element in the type in which it computes: float, double or int64_t.
template <class T> __device__ auto value(T x) {
  if constexpr (!T::IS_FLOAT) return whole(x);
  else if constexpr (same<T, f64>) return __longlong_as_double(x.bits);
  else if constexpr (same<T, f32>) return __uint_as_float(x.bits);
  else if constexpr (same<T, f16>) return ptx::from_f16(x.bits);
  else if constexpr (same<T, bf16>) return __uint_as_float(uint32_t{x.bits} << 16);
  else if constexpr (same<T, tf32>) return __uint_as_float(x.bits >> T::SPARE << T::SPARE);
  else return value(encode<f32>(decode(x)));
}

// The element that is nearest to a float, ties to even.
template <class T> __device__ T element(float x) {
  const uint32_t bits = __float_as_uint(x);
  if constexpr (same<T, f32>) return from_bits<T>(x != x ? T::QUIET : bits);
  else if constexpr (same<T, f16>) return from_bits<T>(x != x ? T::QUIET : ptx::to_f16(x));
  else if constexpr (same<T, bf16>) {
    return from_bits<T>(x != x ? T::QUIET : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  } else return encode<T>(decode(f32{bits}));
}

template <class T> __device__ T element(double x) {
  const f64 exact = from_bits<f64>(x != x ? f64::QUIET : __double_as_longlong(x));
  if constexpr (same<T, f64>) return exact;
  else return encode<T>(decode(exact));
}

// An integer wraps.
template <class T> __device__ T element(int64_t x) { return wrap<T>(x); }

template <class To, class From> __device__ To convert(From x) {
  if constexpr (From::IS_FLOAT) return element<To>(value(x));
  else return encode<To>(decode(x));
}

template <class To, class From> __device__ To convert(From x, Round round, bool saturate) {
  return encode<To>(decode(x), round, saturate);
}

// Notes the first fault of a run. It goes on, and its outputs mean nothing.
__device__ inline void report(char* context, int fault) { atomicCAS(reinterpret_cast<int*>(context), 0, fault); }

// Elements of under 8 bits lie side by side, from the least significant bit up.

template <class T> __device__ T get(const T* tensor, int64_t index) {
  const int64_t bit = index * T::WIDTH;
  const int high = (bit & 7) + T::WIDTH > 8 ? tensor[(bit >> 3) + 1].bits : 0;
  return from_bits<T>((tensor[bit >> 3].bits | high << 8) >> (bit & 7) & ((1 << T::WIDTH) - 1));
}

// Other threads write the elements beside it.
template <class T> __device__ void put(T* tensor, int64_t index, T x) {
  const int64_t bit = index * T::WIDTH;
  unsigned* word = reinterpret_cast<unsigned*>(tensor) + (bit >> 5);
  uint64_t mask = ((uint64_t{1} << T::WIDTH) - 1) << (bit & 31), bits = uint64_t{x.bits} << (bit & 31);
  for (; mask; mask >>= 32, bits >>= 32, ++word) {
    atomicAnd(word, ~unsigned(mask));
    atomicOr(word, unsigned(bits));
  }
}

// Waits for the block's threads, and for the copies that they have started.
__device__ inline void sync_block() {
  ptx::wait_for_copies();
  __syncthreads();
}

// Both addresses are multiples of BYTES.
template <int BYTES> __device__ void copy(void* to, const void* from) {
  struct alignas(BYTES) Words { uint32_t word[BYTES / 4]; };
  *static_cast<Words*>(to) = *static_cast<const Words*>(from);
}
