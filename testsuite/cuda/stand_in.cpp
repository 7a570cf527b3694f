// The stand-in's threads, memory and matrix instructions.
//
// It is as unhelpful as a GPU may be. Each thread runs as far as it can before the next one starts, and
// their order turns round at each barrier. Fresh memory holds rubbish and ends at a guard page. A copy
// spoils its destination at once, and fills it only when its thread waits.

// Fortified `longjmp` refuses to change stacks.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <chrono>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx;

namespace stand_in {
namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK = 256 << 10, PAGE = 4096, RUBBISH = 0x7b;

enum class State { Ready, AtWarp, AtBarrier, Done };

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

// What a lane gives to an instruction of its whole warp.
struct Offer {
  const char* row;
  uint32_t a[4], b[2];
};

struct Thread {
  jmp_buf place;
  bool has_started;
  State state;
  std::vector<Copy> copies;
  // A lane may be an instruction ahead of those that still read its last offer.
  Offer offers[2];
  int turn;
};

Thread threads[MOST_THREADS];
jmp_buf scheduler;
void (*job)(const void*);
const void* job_closure;
char* shared;
size_t shared_bytes;

void require(bool holds, const char* what) {
  if (!holds) fprintf(stderr, "stand-in: %s\n", what), exit(3);
}

bool is_shared(const void* start, size_t bytes) {
  const char* at = static_cast<const char*>(start);
  return at >= shared && at + bytes <= shared + shared_bytes;
}

void yield(State state) {
  threads[threadIdx.x].state = state;
  if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) job(job_closure), yield(State::Done);
}

void resume(int index) {
  Thread& thread = threads[threadIdx.x = index];
  if (_setjmp(scheduler)) return;
  if (thread.has_started) _longjmp(thread.place, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK), 0, STACK};
  makecontext(&context, serve, 0);
  thread.has_started = true;
  setcontext(&context);
}

// Runs a warp until it comes to a barrier or ends.
State run_warp(int first, bool backwards) {
  for (;;) {
    for (int lane = 0; lane < WARP; ++lane) resume(first + (backwards ? WARP - 1 - lane : lane));
    const State state = threads[first].state;
    for (int lane = 0; lane < WARP; ++lane) require(threads[first + lane].state == state, "a warp has diverged");
    if (state != State::AtWarp) return state;
  }
}

// Waits for the warp's lanes, and returns what gives the offer of each.
auto exchange(const Offer& own) {
  const int first = threadIdx.x / WARP * WARP, turn = threads[threadIdx.x].turn ^= 1;
  threads[threadIdx.x].offers[turn] = own;
  yield(State::AtWarp);
  return [=](int lane) -> const Offer& { return threads[first + lane].offers[turn]; };
}

// The exponent of a format's smallest normal number.
int least_exponent(Format format) { return 2 - (1 << (format.exponent - 1)); }

double decode(uint32_t bits, Format format) {
  bits >>= format.spare;
  const uint32_t one = 1u << format.fraction, top = (1u << format.exponent) - 1;
  const uint32_t fraction = bits % one, exponent = bits / one & top;
  const double sign = bits / one >> format.exponent & 1 ? -1 : 1;
  // e4m3 has no infinity, and one NaN.
  if (exponent == top && (format.exponent != 4 || fraction == one - 1)) return fraction ? NAN : sign * INFINITY;
  const int scale = least_exponent(format) + std::max(int(exponent), 1) - 1 - format.fraction;
  return sign * ldexp(fraction + (exponent ? one : 0), scale);
}

// The exponent that a number has in a format: that of a subnormal is the least.
int exponent_of(double x, Format format) { return std::max(ilogb(x), least_exponent(format)); }

// One block of products, by the rule that Khattak and Mikaitis measured.
double add_block(int capability, Format in, Format out, double sum, const double* a, const double* b, int terms) {
  const bool is_hopper = capability == 90, is_single = out.fraction == 23;
  const int bits = in.fraction < 7 ? 13 : 24 + is_hopper;
  int top = (is_single ? -132 : -20) - is_hopper;
  double plain = sum;
  for (int k = 0; k < terms; ++k) plain += a[k] * b[k];
  if (!isfinite(plain)) return plain;
  if (sum != 0) top = std::max(top, exponent_of(sum, out));
  for (int k = 0; k < terms; ++k) {
    if (a[k] * b[k] != 0) top = std::max(top, exponent_of(a[k], in) + exponent_of(b[k], in));
  }
  const double unit = ldexp(1, top - bits);
  double total = trunc(sum / unit);
  for (int k = 0; k < terms; ++k) total += trunc(a[k] * b[k] / unit);
  total *= unit;
  const double last = ldexp(1, exponent_of(total, out) - std::min(bits, out.fraction));
  total = (is_single ? trunc(total / last) : rint(total / last)) * last + 0.0;
  return fabs(total) < ldexp(1, 2 - least_exponent(out)) ? total : total * INFINITY;
}

}  // namespace

void run(unsigned blocks, unsigned count, size_t bytes, void (*thread)(const void*), const void* closure) {
  static bool backwards;
  static char* const end = static_cast<char*>(allocate(256 << 10)) + (256 << 10);
  require(blocks > 0 && count % WARP == 0 && count <= MOST_THREADS, "a launch has a bad shape");
  job = thread, job_closure = closure, shared_bytes = bytes, shared = end - bytes;
  const bool blocks_backwards = backwards;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = blocks_backwards ? blocks - 1 - block : block;
    memset(shared, RUBBISH, bytes);
    for (State state = State::Ready; state != State::Done; backwards = !backwards) {
      for (unsigned warp = 0; warp < count; warp += WARP) {
        const State own = run_warp(backwards ? count - WARP - warp : warp, backwards);
        require(warp == 0 || own == state, "only some threads came to a barrier");
        state = own;
      }
    }
    for (Thread& ended : threads) ended.copies.clear();
  }
}

void* allocate(size_t bytes) {
  const size_t used = (bytes + 15) / 16 * 16, pages = (used + PAGE - 1) / PAGE * PAGE;
  void* start = mmap(nullptr, pages + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED && mprotect(start, pages, PROT_READ | PROT_WRITE) == 0, "there is no memory");
  return static_cast<char*>(memset(start, RUBBISH, pages)) + pages - used;
}

char* shared_memory() { return shared; }

void start_copy(void* to, const void* from, size_t bytes) {
  require((uintptr_t(to) | uintptr_t(from)) % bytes == 0, "a copy is misaligned");
  require(is_shared(to, bytes) && !is_shared(from, 1), "a copy is not from global to shared memory");
  memset(to, RUBBISH, bytes);
  threads[threadIdx.x].copies.push_back({to, from, bytes});
}

void wait_for_copies() {
  for (const Copy& copy : threads[threadIdx.x].copies) memcpy(copy.to, copy.from, copy.bytes);
  threads[threadIdx.x].copies.clear();
}

// Lane l gets elements 2(l % 4) and the next of row l / 4, of each matrix or of its transpose.
void load_matrices(uint32_t* to, int count, bool transposed, const void* row) {
  require(uintptr_t(row) % 16 == 0 && is_shared(row, 16), "ldmatrix has a bad row");
  const auto offer = exchange({static_cast<const char*>(row), {}, {}});
  const int lane = threadIdx.x % WARP;
  for (int matrix = 0; matrix < count; ++matrix) {
    uint16_t pair[2];
    for (int half = 0; half < 2; ++half) {
      const int down = lane / 4, across = lane % 4 * 2 + half;
      memcpy(&pair[half], offer(matrix * 8 + (transposed ? across : down)).row + 2 * (transposed ? down : across), 2);
    }
    memcpy(&to[matrix], pair, 4);
  }
}

// The fragments are those of PTX's m16n8k8, m16n8k16 and m16n8k32, for elements of 4, 2 and 1 bytes.
void mma(int capability, Format in, Format out, uint32_t* d, const uint32_t* a, const uint32_t* b) {
  const int width = 1 + in.exponent + in.fraction + in.spare, per_word = 32 / width, depth = 8 * per_word;
  require(width > 8 || capability == 89, "only Ada has mma for fp8");
  const auto offer = exchange({nullptr, {a[0], a[1], a[2], a[3]}, {b[0], b[1]}});
  const int lane = threadIdx.x % WARP, terms = capability == 90 ? depth : depth / 2;
  for (int i = 0; i < 4; ++i) {
    const int m = lane / 4 + i / 2 * 8, n = lane % 4 * 2 + i % 2;
    double row[32], column[32], sum = decode(d[i], out);
    for (int k = 0; k < depth; ++k) {
      const int word = k / per_word, shift = k % per_word * width;
      row[k] = decode(offer(m % 8 * 4 + word % 4).a[word / 4 * 2 + m / 8] >> shift, in);
      column[k] = decode(offer(n * 4 + word % 4).b[word / 4] >> shift, in);
    }
    for (int k = 0; k < depth; k += terms) sum = add_block(capability, in, out, sum, row + k, column + k, terms);
    // A GPU's NaN has all of its fraction set.
    const uint32_t nan = (1u << (out.exponent + out.fraction)) - 1;
    d[i] = isnan(sum) ? nan : out.fraction == 23 ? __float_as_uint(sum) : to_f16(sum);
  }
}

float from_f16(uint16_t bits) { return same_bits<_Float16>(bits); }
uint16_t to_f16(float x) { return same_bits<uint16_t>(_Float16(x)); }

double now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace stand_in

void __syncthreads() { stand_in::yield(stand_in::State::AtBarrier); }
