// What each instruction does with one element, by its mnemonic.

// nvcc fuses a plain `a * b + c`, and leaves these as they are. Integers wrap.
__device__ inline float plus(float a, float b) { return __fadd_rn(a, b); }
__device__ inline float times(float a, float b) { return __fmul_rn(a, b); }
__device__ inline float over(float a, float b) { return __fdiv_rn(a, b); }
__device__ inline float minus(float a) { return -a; }
__device__ inline float root(float a) { return __fsqrt_rn(a); }
__device__ inline double plus(double a, double b) { return __dadd_rn(a, b); }
__device__ inline double times(double a, double b) { return __dmul_rn(a, b); }
__device__ inline double over(double a, double b) { return __ddiv_rn(a, b); }
__device__ inline double minus(double a) { return -a; }
__device__ inline double root(double a) { return __dsqrt_rn(a); }
__device__ inline int64_t plus(int64_t a, int64_t b) { return uint64_t(a) + uint64_t(b); }
__device__ inline int64_t times(int64_t a, int64_t b) { return uint64_t(a) * uint64_t(b); }
__device__ inline int64_t minus(int64_t a) { return 0 - uint64_t(a); }
__device__ inline int64_t over(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? minus(a) : a / b; }

template <class Real> __device__ Real left_over(Real a, Real b) {
  if constexpr (same<Real, int64_t>) return b == 0 || b == -1 ? 0 : a % b;
  else return fmod(a, b);
}

template <class Real> __device__ bool is_negative(Real a) {
  if constexpr (same<Real, int64_t>) return a < 0;
  else return signbit(a);
}

// A NaN wins, and -0 is below +0.
template <class Real> __device__ Real least(Real a, Real b) {
  return a < b || a != a || (a == b && is_negative(a)) ? a : b;
}

template <class Real> __device__ Real most(Real a, Real b) {
  return a > b || a != a || (a == b && !is_negative(a)) ? a : b;
}

// tensim's own exp, log, tanh and erf, step for step. Coefficients come lowest power first.
namespace elementary {

constexpr float LN_2 = 0.693147182f, LN_2_REST = -1.9046542e-9f;

template <class... Rest> __device__ float polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) return first;
  else return __fmaf_rn(polynomial(x, rest...), x, first);
}

__device__ inline float two_to(int n) { return __uint_as_float(uint32_t(n + 127) << 23); }

__device__ inline float exp(float x) {
  if (x != x) return x;
  if (x < -104.0f) return 0;
  // Adding 1.5 * 2^23 rounds to a whole number.
  const float shift = 12582912.0f, y = lesser(x, 89.0f);
  const float n = plus(__fmaf_rn(y, 1.44269502f, shift), -shift);
  const float r = __fmaf_rn(n, -LN_2_REST, __fmaf_rn(n, -LN_2, y));
  const float p = polynomial(r, 1.0f, 1.0f, 4.9999994e-1f, 1.6666521e-1f, 4.1668266e-2f,
                             8.368676e-3f, 1.3820743e-3f);
  // Scaling in two steps reaches both the subnormals and infinity.
  return times(times(p, two_to(int(n) >> 1)), two_to(int(n) - (int(n) >> 1)));
}

__device__ inline float log(float x) {
  if (!(x > 0 && x < INFINITY)) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
  const int scaled = x < two_to(-126) ? 23 : 0, bits = __float_as_uint(times(x, two_to(scaled)));
  // x = (1 + f) * 2^e, with 1 + f between the square roots of 1/2 and 2.
  const int e = (bits - 0x3f3504f3) >> 23;
  const float f = plus(__uint_as_float(bits - e * (1 << 23)), -1.0f), n = float(e - scaled);
  const float tail = polynomial(f, -4.9999988e-1f, 3.3333325e-1f, -2.5001603e-1f, 2.0002007e-1f,
                                -1.6608667e-1f, 1.4180936e-1f, -1.3245289e-1f, 1.2910962e-1f,
                                -7.624563e-2f);
  return __fmaf_rn(n, LN_2, __fmaf_rn(n, LN_2_REST, __fmaf_rn(times(tail, f), f, f)));
}

__device__ inline float tanh(float x) {
  const float a = least(fabsf(x), 10.0f), square = times(a, a);
  if (!(a < 0.625f)) return copysignf(plus(1.0f, -over(2.0f, plus(exp(plus(a, a)), 1.0f))), x);
  const float near = polynomial(square, -3.333328e-1f, 1.3331409e-1f, -5.3736918e-2f, 2.0629836e-2f,
                                -5.694468e-3f);
  return copysignf(__fmaf_rn(times(near, square), a, a), x);
}

__device__ inline float erf(float x) {
  const float a = least(fabsf(x), 4.0f);
  if (a < 1.0f) {
    const float near = polynomial(times(a, a), 1.2837917e-1f, -3.7612626e-1f, 1.1283579e-1f,
                                  -2.6853347e-2f, 5.187162e-3f, -7.997853e-4f, 7.806903e-5f);
    return copysignf(__fmaf_rn(near, a, a), x);
  }
  const float far = polynomial(plus(a, -1.0f), -1.8496056f, -2.638963f, -8.431668e-1f,
                               -4.129788e-2f, 9.54128e-3f, -1.5714439e-3f, 1.2161862e-4f);
  return copysignf(plus(1.0f, -exp(far)), x);
}

}  // namespace elementary

#define TENSIM_UNARY(name, result)               \
  template <class T> __device__ T name(T from) { \
    const auto x = value(from);                  \
    return element<T>(result);                   \
  }
#define TENSIM_BINARY(name, Result, result)                    \
  template <class T> __device__ Result name(T left, T right) { \
    const auto a = value(left), b = value(right);              \
    return element<Result>(result);                            \
  }
TENSIM_UNARY(negv, minus(x))
TENSIM_UNARY(absv, is_negative(x) ? minus(x) : x)
TENSIM_UNARY(notv, T::IS_BOOL ? x ^ 1 : ~x)
TENSIM_UNARY(floorv, floor(x))
TENSIM_UNARY(ceilv, ceil(x))
TENSIM_UNARY(roundv, rint(x))
TENSIM_UNARY(sqrtv, root(x))
TENSIM_UNARY(expv, elementary::exp(x))
TENSIM_UNARY(logv, elementary::log(x))
TENSIM_UNARY(tanhv, elementary::tanh(x))
TENSIM_UNARY(erfv, elementary::erf(x))
TENSIM_BINARY(addv, T, plus(a, b))
TENSIM_BINARY(subv, T, plus(a, minus(b)))
TENSIM_BINARY(multv, T, times(a, b))
TENSIM_BINARY(divv, T, over(a, b))
TENSIM_BINARY(remv, T, left_over(a, b))
TENSIM_BINARY(minv, T, least(a, b))
TENSIM_BINARY(maxv, T, most(a, b))
TENSIM_BINARY(powv, T, power(a, b))
TENSIM_BINARY(andv, T, a & b)
TENSIM_BINARY(orv, T, a | b)
TENSIM_BINARY(xorv, T, a ^ b)
TENSIM_BINARY(shlv, T, shift_left(a, b))
TENSIM_BINARY(shrv, T, shift_right(a, b))
TENSIM_BINARY(eqv, boolean, int64_t{a == b})
TENSIM_BINARY(neqv, boolean, int64_t{a != b})
TENSIM_BINARY(lessv, boolean, int64_t{a < b})
TENSIM_BINARY(leqv, boolean, int64_t{a <= b})
TENSIM_BINARY(greatv, boolean, int64_t{a > b})
TENSIM_BINARY(geqv, boolean, int64_t{a >= b})
#undef TENSIM_UNARY
#undef TENSIM_BINARY

// a * b + c, rounded once to the type of c.
template <class A, class B, class C> __device__ C fmav(A a, B b, C c) {
  if constexpr (!C::IS_FLOAT) {
    return element<C>(plus(times(value(a), value(b)), value(c)));
  } else if constexpr (same<C, f64>) {
    return element<C>(__fma_rn(double(value(a)), double(value(b)), value(c)));
  } else if constexpr (same<C, f32>) {
    return element<C>(__fmaf_rn(float(value(a)), float(value(b)), value(c)));
  } else {
    // The product is exact, and Knuth's two-sum gives what the addition loses. Rounding to odd
    // then keeps the sum from being rounded twice.
    const double x = value(c), y = times(double(value(a)), double(value(b))), sum = plus(x, y);
    const double part = plus(sum, -x), lost = plus(plus(x, -plus(sum, -part)), plus(y, -part));
    long long bits = __double_as_longlong(sum);
    if ((lost < 0 || lost > 0) && bits % 2 == 0) bits += (lost < 0) == (sum < 0) ? 1 : -1;
    return element<C>(__longlong_as_double(bits));
  }
}

template <class T> __device__ T iota(T start, T step, int64_t count) {
  if constexpr (T::IS_FLOAT) {
    return element<T>(plus(double(value(start)), times(double(count), double(value(step)))));
  } else {
    return element<T>(plus(value(start), times(count, value(step))));
  }
}

template <class To, class From, class Scale, class Bias>
__device__ To convert(From from, Scale scale, Bias bias, Round round, bool saturate) {
  const double x = double(value(from)), by = value(scale), offset = value(bias);
  const bool divides = From::IS_FLOAT && !To::IS_FLOAT && !same<To, boolean>;
  const double y = divides ? over(plus(x, -offset), by) : plus(times(x, by), offset);
  return convert<To>(element<f64>(y), round, saturate);
}

template <class To, class From> __device__ To narrow(From x, char* context, int fault) {
  const To y = convert<To>(x);
  if (fabs(value(y)) < INFINITY) return y;
  if (decode(y).kind != decode(x).kind) report(context, fault);
  return y;
}

template <class From, class To> __device__ To quantize(From x, From scale, To zero) {
  const From quotient = divv(x, scale);
  if constexpr (To::IS_FLOAT) return convert<To>(addv(quotient, convert<From>(zero)), Round::Even, true);
  else return saturated<To>(decode(quotient), Round::Even, value(zero));
}

template <class From, class To> __device__ To dequantize(From x, To scale, From zero) {
  return multv(encode<To>(difference(value(x), value(zero))), scale);
}

// What an element of a scaled factor stands for. An element of 1 counts for `unit`.
template <class Values, class T, class Scale, class Zero>
__device__ Values scaled(T x, Scale scale, Zero zero, float unit) {
  using Real = decltype(value(scale));
  return element<Values>(times(plus(Real(value(x)), -Real(value(zero))), times(value(scale), Real(unit))));
}

// Whether a later element takes the place of the best so far. A NaN wins, and -0 equals +0.
template <bool GREATEST, class T> __device__ bool beats(T later, T best) {
  const auto a = value(later), b = value(best);
  return (GREATEST ? a > b : a < b) || (a != a && b == b);
}

// The row that an index picks, or -1 after a fault. A negative index wraps once.
template <class T> __device__ int64_t pick(T index, int64_t rows, char* context, int fault) {
  const int64_t row = value(index) < 0 ? value(index) + rows : value(index);
  if (row >= 0 && row < rows) return row;
  report(context, fault);
  return -1;
}
