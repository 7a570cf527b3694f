// What the entry points do on the host. Each function returns null, or else says what went wrong.

#define TENSIM_TRY(call) \
  if (const char* why = (call)) return why

inline const char* checked(cudaError_t status) {
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

// Each generation of Tensor Cores gives bits of its own, so a program runs only on those that it names.
inline const char* check_device(int least_major, int most_major, int shared, const char* refusal) {
  int device, major, room;
  TENSIM_TRY(checked(cudaGetDevice(&device)));
  TENSIM_TRY(checked(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device)));
  TENSIM_TRY(checked(cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)));
  if (major < least_major || major > most_major) return refusal;
  return shared <= room ? nullptr : "this program needs more shared memory for a block than this GPU has";
}

// Writes a constant, which the file holds in base 64 without padding.
inline const char* upload(char* to, size_t bytes, const char* text) {
  std::vector<unsigned char> data;
  data.reserve(bytes);
  uint32_t bits = 0;
  for (int held = 0; data.size() < bytes; ++text) {
    const char c = *text;
    bits = bits << 6 | (c >= 'a' ? c - 'a' + 26 : c >= 'A' ? c - 'A' : c >= '0' ? c - '0' + 52 : c == '+' ? 62 : 63);
    if ((held += 6) >= 8) data.push_back((unsigned char)(bits >> (held -= 8)));
  }
  return checked(cudaMemcpy(to, data.data(), bytes, cudaMemcpyHostToDevice));
}

template <class... Parameters, class... Arguments>
const char* launch(void (*kernel)(Parameters...), int blocks, int shared, cudaStream_t stream,
                   Arguments... arguments) {
  TENSIM_TRY(checked(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared)));
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(THREADS);
  config.dynamicSmemBytes = shared;
  config.stream = stream;
  return checked(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// A context starts with the number of the first fault since the last wait. `faults[0]` is null.
inline const char* first_fault(void* context, cudaStream_t stream, const char* const* faults) {
  int fault = 0;
  TENSIM_TRY(checked(cudaMemcpyAsync(&fault, context, sizeof fault, cudaMemcpyDeviceToHost, stream)));
  TENSIM_TRY(checked(cudaMemsetAsync(context, 0, sizeof fault, stream)));
  TENSIM_TRY(checked(cudaStreamSynchronize(stream)));
  return faults[fault];
}
