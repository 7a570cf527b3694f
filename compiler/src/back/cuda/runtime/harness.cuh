// A program around the entry points. It reads and writes NumPy's .npy files, and prints times.
namespace harness {

using std::string;
using std::to_string;

constexpr const char* USAGE =
    "[--in NAME=FILE.npy]... [--out NAME=FILE.npy]... [--arg NAME=VALUE]... [--repeat N]";

struct Type {
  // The code is NumPy's name for it, without the byte order.
  string name, code;
  int bits;
  // These must be 0 in a file.
  uint64_t spare;
  // An element whose `magnitude` bits are above `limit` is written as `canonical`.
  uint64_t magnitude, limit, canonical;
  // A random element is `base` with any of the bits of `noise`.
  uint64_t base, noise;
};

struct Tensor {
  string name;
  Type type;
  std::vector<size_t> shape;
  // A state is both.
  bool is_input, is_output;
  string from = "", to = "";
  void* device = nullptr;

  size_t count() const {
    size_t all = 1;
    for (size_t len : shape) all *= len;
    return all;
  }

  // In a file, each packed element has a byte of its own.
  size_t element_size() const { return (type.bits + 7) / 8; }
  size_t bytes() const { return (count() * type.bits + 7) / 8; }

  string tuple() const {
    string text;
    for (size_t len : shape) text += (text.empty() ? "" : ",") + to_string(len);
    return "(" + text + (shape.size() == 1 ? ",)" : ")");
  }

  string described() const {
    return type.name + ", which NumPy saves as '" + type.code + "', in the shape " + tuple();
  }
};

struct Argument {
  string name;
  long long least, most, value = 0;
  bool is_given = false;

  string range() const { return "from " + to_string(least) + " to " + to_string(most); }
};

struct Program {
  std::vector<Tensor> tensors;
  std::vector<Argument> arguments;
};

[[noreturn]] inline void fail(int status, const string& why) {
  fprintf(stderr, "error: %s\n", why.c_str());
  exit(status);
}

inline void must(const char* why) {
  if (why) fail(1, why);
}

// Each element's bits, in row-major order.
inline std::vector<uint64_t> read(const Tensor& tensor) {
  const auto refuse = [&](const string& why) { fail(2, "cannot read " + tensor.from + ": " + why); };
  FILE* file = fopen(tensor.from.c_str(), "rb");
  if (!file) refuse(strerror(errno));
  unsigned char start[8];
  uint32_t length = 0;
  if (fread(start, 1, 8, file) != 8 || memcmp(start, "\x93NUMPY", 6) != 0 ||
      fread(&length, start[6] == 1 ? 2 : 4, 1, file) != 1) {
    refuse("it is not a .npy file");
  }
  string header;
  for (int c; length > 0 && (c = getc(file)) != EOF; --length) {
    if (c != ' ') header += char(c);
  }
  // A shape may end in a comma, and ml_dtypes saves e5m2 as `f1`.
  const auto has = [&](const string& part) { return header.find(part) != string::npos; };
  const auto is = [&](const string& code) { return has("'descr':'" + code + "'"); };
  const Type& type = tensor.type;
  const string shape = "'shape':" + tensor.tuple();
  const bool is_swapped = is(">" + type.code), is_e5m2 = is("<f1") || is("|f1");
  if (!(is_e5m2 ? type.name == "e5m2" : is("<" + type.code) || is("|" + type.code) || is_swapped) ||
      !(has(shape) || has(shape.substr(0, shape.size() - 1) + ",)"))) {
    refuse("`" + tensor.name + "` must be " + tensor.described());
  }
  std::vector<uint64_t> elements(tensor.count());
  const bool is_column_major = has("'fortran_order':True");
  for (size_t stored = 0; stored < elements.size(); ++stored) {
    size_t at = stored, rest = stored;
    if (is_column_major) {
      at = 0;
      for (size_t len : tensor.shape) at = at * len + rest % len, rest /= len;
    }
    for (size_t byte = 0, size = tensor.element_size(); byte < size; ++byte) {
      const int c = getc(file);
      if (c == EOF) refuse("it is cut short");
      elements[at] |= uint64_t(c) << 8 * (is_swapped ? size - 1 - byte : byte);
    }
    if (elements[at] & type.spare || (type.name == "bool" && elements[at] > 1)) {
      refuse("element " + to_string(at) + " has bits that " + type.name + " lacks");
    }
  }
  if (getc(file) != EOF) refuse("it has more data than its shape takes");
  fclose(file);
  return elements;
}

inline std::vector<uint64_t> random(const Tensor& tensor) {
  static uint64_t state = 1;
  std::vector<uint64_t> elements(tensor.count());
  for (uint64_t& bits : elements) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    bits = tensor.type.base | ((state ^ state >> 32) & tensor.type.noise);
  }
  return elements;
}

inline void send(Tensor& tensor, const std::vector<uint64_t>& elements) {
  // Elements are read and written a word at a time.
  std::vector<unsigned char> data(tensor.bytes() + 8);
  for (size_t at = 0; at < elements.size(); ++at) {
    uint64_t word;
    const size_t bit = at * tensor.type.bits;
    memcpy(&word, &data[bit / 8], 8);
    word |= elements[at] << bit % 8;
    memcpy(&data[bit / 8], &word, 8);
  }
  must(checked(cudaMalloc(&tensor.device, data.size())));
  must(checked(cudaMemcpy(tensor.device, data.data(), data.size(), cudaMemcpyHostToDevice)));
}

inline void write(const Tensor& tensor) {
  const Type& type = tensor.type;
  std::vector<unsigned char> data(tensor.bytes() + 8);
  must(checked(cudaMemcpy(data.data(), tensor.device, data.size(), cudaMemcpyDeviceToHost)));
  string text = "{'descr': '<" + type.code + "', 'fortran_order': False, 'shape': " + tensor.tuple() + "}";
  text += string(63 - (text.size() + 10) % 64, ' ') + "\n";
  text = string("\x93NUMPY\1\0", 8) + char(text.size()) + char(text.size() >> 8) + text;
  for (size_t at = 0, count = tensor.count(); at < count; ++at) {
    uint64_t bits;
    memcpy(&bits, &data[at * type.bits / 8], 8);
    bits = bits >> at * type.bits % 8 & ~uint64_t{0} >> (64 - type.bits) & ~type.spare;
    if ((bits & type.magnitude) > type.limit) bits = type.canonical;
    text.append(reinterpret_cast<const char*>(&bits), tensor.element_size());
  }
  FILE* file = fopen(tensor.to.c_str(), "wb");
  if (!file || fwrite(text.data(), 1, text.size(), file) != text.size() || fclose(file) != 0) {
    fail(2, "cannot write " + tensor.to + ": " + strerror(errno));
  }
}

inline long long number(const string& text) {
  char* end;
  errno = 0;
  const long long value = strtoll(text.c_str(), &end, 10);
  if (text.empty() || *end || errno) fail(2, "`" + text + "` is not a whole number");
  return value;
}

inline string usage(const string& command, const Program& program) {
  string text = "usage: " + command + " " + USAGE;
  for (const Tensor& it : program.tensors) {
    text += string("\n  ") + (!it.is_output ? "input " : it.is_input ? "state " : "output ") + it.name + ": " + it.described();
  }
  for (const Argument& it : program.arguments) text += "\n  argument " + it.name + ": " + it.range();
  return text;
}

// Takes the `NAME=…` after a flag, if the flag has that name. A name may hold `=` itself.
inline bool assign(const string& flag, const string& text, Program& program) {
  const auto after = [&](const string& name, bool is_given) {
    if (text.compare(0, name.size() + 1, name + "=") != 0) return (const char*)nullptr;
    if (is_given) fail(2, "`" + flag + " " + name + "` is given twice");
    return text.c_str() + name.size() + 1;
  };
  for (Tensor& it : program.tensors) {
    string* file = flag == "--in" && it.is_input ? &it.from : flag == "--out" && it.is_output ? &it.to : nullptr;
    if (const char* path = file ? after(it.name, !file->empty()) : nullptr) {
      *file = path;
      if (file->size() > 4 && file->compare(file->size() - 4, 4, ".npy") == 0) return true;
      fail(2, "`" + *file + "` is not named as a .npy file, and the harness has no other format");
    }
  }
  for (Argument& it : program.arguments) {
    if (const char* value = flag == "--arg" ? after(it.name, it.is_given) : nullptr) {
      it.value = number(value);
      if (it.value < it.least || it.value > it.most) fail(2, "`" + it.name + "` must be " + it.range());
      return it.is_given = true;
    }
  }
  return false;
}

// Returns how many runs are to be timed.
inline long long parse(int count, char** words, Program& program) {
  const string help = usage(words[0], program);
  long long repeat = 10;
  for (int at = 1; at < count; at += 2) {
    const string flag = words[at];
    if (flag == "--help" || flag == "-h") puts(help.c_str()), exit(0);
    if (flag != "--in" && flag != "--out" && flag != "--arg" && flag != "--repeat") {
      fail(2, "there is no flag `" + flag + "`\n" + help);
    }
    if (at + 1 == count) fail(2, "`" + flag + "` needs a value");
    const string text = words[at + 1];
    if (flag == "--repeat") {
      if ((repeat = number(text)) < 0) fail(2, "`--repeat` cannot be negative");
    } else if (!assign(flag, text, program)) {
      fail(2, "`" + text + "` starts with no `NAME=` that `" + flag + "` takes\n" + help);
    }
  }
  for (const Argument& it : program.arguments) {
    if (!it.is_given) fail(2, "give `--arg " + it.name + "=VALUE`");
  }
  return repeat;
}

// Without any `--in`, float inputs are random and the others are zero. Outputs are those of the
// first run, which is not timed.
inline int run(int count, char** words, Program& program, const char* (*create)(void**),
               const char* (*launch)(void*, const Program&), const char* (*wait)(void*, cudaStream_t)) {
  std::vector<Tensor>& tensors = program.tensors;
  const long long repeat = parse(count, words, program);
  bool has_files = false;
  for (const Tensor& tensor : tensors) has_files |= !tensor.from.empty();
  for (Tensor& tensor : tensors) {
    const bool is_missing = tensor.from.empty() && !tensor.is_output;
    if (is_missing && has_files) fail(2, "give `--in " + tensor.name + "=FILE.npy`");
    // A state starts at zero, and an output as anything.
    const bool is_state = tensor.is_input && tensor.is_output;
    send(tensor, !tensor.from.empty() ? read(tensor) : is_state ? std::vector<uint64_t>() : random(tensor));
  }
  void* context;
  must(create(&context));
  must(launch(context, program));
  must(wait(context, nullptr));
  for (const Tensor& tensor : tensors) {
    if (!tensor.to.empty()) write(tensor);
  }
  cudaEvent_t start, end;
  must(checked(cudaEventCreate(&start)));
  must(checked(cudaEventCreate(&end)));
  double least = INFINITY, total = 0;
  for (long long run = 0; run < repeat; ++run) {
    float time;
    must(checked(cudaEventRecord(start, nullptr)));
    must(launch(context, program));
    must(checked(cudaEventRecord(end, nullptr)));
    must(wait(context, nullptr));
    must(checked(cudaEventElapsedTime(&time, start, end)));
    least = lesser(least, time), total += time;
  }
  if (repeat > 0) printf("%.4f ms at best, and %.4f ms in the mean of %lld runs\n", least, total / repeat, repeat);
  return 0;
}

}  // namespace harness
