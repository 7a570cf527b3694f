// Sums of products, from `a(k)` and `b(k)` in ascending k.

// What a Tensor Core gives, without one. Each block of TERMS products, and the sum so far, are
// truncated to BITS bits below their largest exponent, which is at least FLOOR. Their total is
// rounded to KEPT fraction bits.
template <int TERMS, int BITS, int FLOOR, Round ROUND, int KEPT, class Sum, class A, class B>
__device__ Sum block_sum(Sum sum, int64_t depth, A a, B b) {
  using In = decltype(a(0));
  for (int64_t first = 0; first < depth; first += TERMS) {
    const int64_t end = lesser(first + TERMS, depth);
    const Exact start = decode(sum);
    int top = start.significand ? greater(start.exponent + Sum::FRACTION, FLOOR) : FLOOR;
    // Only infinities and NaNs are added here.
    float beyond = start.kind == Exact::Finite ? 0.0f : value(sum);
    for (int64_t k = first; k < end; ++k) {
      const Exact x = decode(a(k)), y = decode(b(k));
      if (x.kind != Exact::Finite || y.kind != Exact::Finite) {
        beyond = plus(beyond, times(value(a(k)), value(b(k))));
      } else if (x.significand && y.significand) {
        top = greater(top, x.exponent + y.exponent + 2 * In::FRACTION);
      }
    }
    if (beyond != 0) {
      sum = element<Sum>(beyond);
      continue;
    }
    const auto truncated = [&](Exact term) {
      return int64_t(term.in_units(top - BITS, Round::Zero)) * (term.negative ? -1 : 1);
    };
    int64_t total = truncated(start);
    for (int64_t k = first; k < end; ++k) {
      const Exact x = decode(a(k)), y = decode(b(k));
      const bool negative = x.negative != y.negative;
      total += truncated({Exact::Finite, negative, x.significand * y.significand, x.exponent + y.exponent});
    }
    Exact exact = difference(total, 0);
    exact.exponent = top - BITS;
    const int unit = greater(exact.top(), 1 - Sum::BIAS) - KEPT;
    const uint64_t kept = exact.in_units(unit, ROUND);
    sum = encode<Sum>({Exact::Finite, total < 0 && kept != 0, kept, unit});
  }
  return sum;
}

// Where a sparse factor keeps the term `k` of `depth`, or -1 if it lacks that one. It keeps `kept` of
// each `group`, and `index(j)` is the place in its group of the `j`th that it keeps.
template <class Indices>
__device__ int64_t kept_term(Indices index, int64_t k, int64_t depth, int64_t kept, int64_t group,
                             char* context, int fault) {
  const int64_t first = k / group * kept, len = lesser(group, depth - k / group * group);
  int64_t found = -1, least = 0;
  for (int64_t j = first; j < first + lesser(kept, len); ++j) {
    const int64_t place = value(index(j));
    if (place < least || place >= len) report(context, fault);
    if (place == k % group) found = j;
    least = place + 1;
  }
  return found;
}

// On Tensor Cores, both factors are seen as rows along k. `fetch` gives a warp COUNT matrices of 8
// rows of 16 bytes, from `row` and `k`: first down the rows, and then along k. Of each matrix, lane i
// holds word i % 4 of row i / 4. Rows past the last give sums that nothing reads.

__device__ inline int lane() { return threadIdx.x % WARP; }

// A factor in any memory and layout. `at(row, k)` is an element.
template <class At> struct Gathered {
  At at;
  int rows;

  template <int COUNT> __device__ void fetch(uint32_t (&to)[COUNT], int row, int k, int depth) const {
    constexpr int SIZE = sizeof(at(0, 0));
#pragma unroll
    for (int matrix = 0; matrix < COUNT; ++matrix) {
      const int own = lesser(row + matrix % (COUNT / 2) * 8 + lane() / 4, rows - 1);
      const int first = k + (matrix / (COUNT / 2) * 16 + lane() % 4 * 4) / SIZE;
      to[matrix] = 0;
#pragma unroll
      for (int i = 0; i < 4 / SIZE; ++i) {
        if (first + i < depth) to[matrix] |= uint32_t{at(own, first + i).bits} << 8 * SIZE * i;
      }
    }
  }
};

template <class At> __device__ Gathered<At> gathered(int rows, At at) { return {at, rows}; }

// A factor in shared memory whose lines are `pitch` elements apart and start at multiples of 16
// bytes. A line runs along k, or if TRANSPOSED across the rows, which then come in eights.
// Its depth is a whole number of steps.
template <class In, bool TRANSPOSED> struct Aligned {
  const In* first;
  int pitch, rows;

  template <int COUNT> __device__ void fetch(uint32_t (&to)[COUNT], int row, int k, int) const {
    const int matrix = lane() / 8 % COUNT, line = lane() % 8;
    row += matrix % (COUNT / 2) * 8;
    k += matrix / (COUNT / 2) * 16 / int(sizeof(In));
    const int at = TRANSPOSED ? (k + line) * pitch + lesser(row, rows - 8)
                              : lesser(row + line, rows - 1) * pitch + k;
    ptx::load_matrices<TRANSPOSED>(to, first + at);
  }
};

// A panel of sums in registers. The warps form a grid with WARPS_DOWN rows, and each holds DOWN x
// ACROSS fragments of 16 x 8. `c(m, n)` points at a sum in memory, or is null past the edge.
template <class In, class Sum, int WARPS_DOWN, int DOWN, int ACROSS> struct Fragments {
  int top, left;
  Sum sums[DOWN][ACROSS][4];

  __device__ Fragments(int m, int n)
      : top(m + threadIdx.x / WARP % WARPS_DOWN * DOWN * 16),
        left(n + threadIdx.x / WARP / WARPS_DOWN * ACROSS * 8) {
    clear();
  }

  template <class Visit> __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS * 4; ++i) {
      const int down = i / 4 / ACROSS, across = i / 4 % ACROSS;
      const int m = top + down * 16 + i % 4 / 2 * 8 + lane() / 4;
      visit(sums[down][across][i % 4], m, left + across * 8 + lane() % 4 * 2 + i % 2);
    }
  }

  __device__ __forceinline__ void clear() {
    each([](Sum& sum, int, int) { sum = Sum{}; });
  }

  template <class C> __device__ __forceinline__ void load(C c) {
    each([&](Sum& sum, int m, int n) { if (const Sum* from = c(m, n)) sum = *from; });
  }

  template <class C> __device__ __forceinline__ void store(C c) {
    each([&](Sum& sum, int m, int n) { if (Sum* to = c(m, n)) *to = convert<Sum>(sum); });
  }

  // A last step that is short is filled up with zeros, which change nothing.
  template <class A, class B> __device__ __forceinline__ void add(int depth, A a, B b) {
    if (top >= a.rows || left >= b.rows) return;
    for (int k = 0; k < depth; k += 32 / sizeof(In)) {
      uint32_t rows[DOWN][4], columns[ACROSS][2];
#pragma unroll
      for (int down = 0; down < DOWN; ++down) a.fetch(rows[down], top + down * 16, k, depth);
#pragma unroll
      for (int across = 0; across < ACROSS; ++across) b.fetch(columns[across], left + across * 8, k, depth);
#pragma unroll
      for (int i = 0; i < DOWN * ACROSS; ++i) {
        ptx::mma<In>(sums[i / ACROSS][i % ACROSS], rows[i / ACROSS], columns[i % ACROSS]);
      }
    }
  }
};
