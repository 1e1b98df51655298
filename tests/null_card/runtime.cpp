// CUDA's runtime and driver. What is not defined here returns 0, which means success.

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "tests/null_card/card.h"

using namespace null_card;  // NOLINT(google-build-using-namespace): C linkage keeps these global

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  void* stream = nullptr;
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): constinit shows that it cannot throw.
constinit thread_local Configuration pushed;

std::size_t total_bytes() { return std::size_t{1} * card().model.gibibytes << 30; }
int most_shared_bytes() { return card().model.shared_kibibytes << 10; }

/// Pages that the host cannot touch unless they are `pinned`.
char* reserve(std::size_t bytes, bool pinned) {
  return static_cast<char*>(::mmap(nullptr, bytes + 1, pinned ? PROT_READ | PROT_WRITE : PROT_NONE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

bool lies_in(const std::map<const char*, std::size_t>& memory, const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  const auto after = memory.upper_bound(address);
  return after != memory.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

/// Machine code runs on later cards of its own major version. PTX runs on all later cards.
bool runs_here(const char* code) {
  const int capability = card().model.capability;
  if (std::string_view(code, SELFMAG) != ELFMAG) {
    const char* target = std::strstr(code, ".target sm_");
    return target != nullptr && std::stoi(target + std::strlen(".target sm_")) <= capability;
  }
  Elf64_Ehdr header;
  std::memcpy(&header, code, sizeof header);
  const int wanted =
      static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] < 8 ? 0 : 8));
  return (wanted & 255) / 10 == capability / 10 && (wanted & 255) <= capability;
}

bool is_taken_by_another_process() {
  static const bool taken = [] {
    const std::string file(setting("NULL_CARD_EXCLUSIVE"));
    return !file.empty() && ::flock(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666),
                                    LOCK_EX | LOCK_NB) != 0;
  }();
  return taken;
}

long succeed() { return 0; }

}  // namespace

// NOLINTBEGIN(readability-*, bugprone-reserved-identifier, cert-dcl*): the names are CUDA's
extern "C" {

// Devices and errors

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* index) { return *index = 0, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }
cudaError_t cudaPeekAtLastError() {
  return card().lasting_error != cudaSuccess ? card().lasting_error : last_error();
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error() = cudaSuccess;
  return error;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case cudaErrorDevicesUnavailable:
      return "CUDA-capable device(s) is/are busy or unavailable";
    default:
      return "refused by the null card";
  }
}
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*index*/) {
  const Model& model = card().model;
  cudaDeviceProp& p = *properties = {};
  ("null card " + std::to_string(model.capability)).copy(p.name, sizeof p.name - 1);
  p.major = model.capability / 10;
  p.minor = model.capability % 10;
  p.totalGlobalMem = total_bytes();
  p.multiProcessorCount = model.multiprocessors;
  p.warpSize = 32;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxBlocksPerMultiProcessor = 32;
  p.maxGridSize[0] = INT32_MAX;
  p.maxGridSize[1] = p.maxGridSize[2] = 65535;
  p.regsPerBlock = p.regsPerMultiprocessor = 65536;
  p.sharedMemPerBlock = 48 << 10;
  p.sharedMemPerBlockOptin = p.sharedMemPerMultiprocessor = most_shared_bytes();
  p.l2CacheSize = 40 << 20;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, index);
  const std::map<cudaDeviceAttr, int> known = {
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrComputeCapabilityMinor, p.minor},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
      {cudaDevAttrWarpSize, p.warpSize},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, static_cast<int>(p.sharedMemPerBlock)},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, most_shared_bytes()},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, most_shared_bytes()}};
  *value = known.contains(attribute) ? known.at(attribute) : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  void* own = ::dlsym(RTLD_DEFAULT, name);
  *function = own != nullptr ? own : reinterpret_cast<void*>(succeed);
  if (result != nullptr) {
    *result = cudaDriverEntryPointSuccess;
  }
  return cudaSuccess;
}

int cuCtxGetCurrent(void** context) { return *context = &card(), 0; }
int cuDevicePrimaryCtxGetState(int /*index*/, unsigned* flags, int* active) {
  return *flags = 0, *active = 1, 0;
}

// Kernels

void** __cudaRegisterFatBinary(void* /*code*/) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFunction(void** /*binary*/, const char* function, char* /*on_device*/,
                            const char* name) {
  const std::scoped_lock lock(card().mutex);
  card().kernel_names[function] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared, void* stream) {
  return pushed = {grid, block, shared, stream}, 0;
}

int __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, void** stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared = pushed.shared_bytes;
  *stream = pushed.stream;
  return 0;
}

int __cudaGetKernel(const void** kernel, const void* function) { return *kernel = function, 0; }

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** /*arguments*/,
                             std::size_t shared, cudaStream_t stream) {
  const std::scoped_lock lock(card().mutex);
  const std::string& name = card().kernel_names[kernel];
  if (CUDART_VERSION >= 13000 && card().model.capability < 75) {
    return reject(cudaErrorNoKernelImageForDevice, "CUDA 13 has no code for this card");
  }
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.y > 65535 || grid.z > 65535 ||
      block.x * block.y * block.z > 1024 || std::cmp_greater(shared, most_shared_bytes())) {
    return reject(cudaErrorInvalidConfiguration, "the grid, block or shared memory of " + name);
  }
  return launch(stream, name);
}

int __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                       std::size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* kernel,
                                void** arguments) {
  return cudaLaunchKernel(kernel, how->gridDim, how->blockDim, arguments, how->dynamicSmemBytes,
                          how->stream);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  const auto* bytes = static_cast<const char*>(code);
  note(std::string_view(bytes, SELFMAG) == ELFMAG ? "load cubin" : "load ptx");
  if (!runs_here(bytes)) {
    return reject(cudaErrorNoKernelImageForDevice, "the code is for another card");
  }
  create(library);
  return outside_capture("loading code");
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t /*of*/, const char* name) {
  const std::scoped_lock lock(card().mutex);
  create(kernel);
  card().kernel_names[*kernel] = name;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* /*kernel*/, cudaFuncAttribute attribute, int value) {
  return attribute == cudaFuncAttributeMaxDynamicSharedMemorySize && value > most_shared_bytes()
             ? reject(cudaErrorInvalidValue, "too much shared memory")
             : cudaSuccess;
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int /*index*/) {
  return cudaFuncSetAttribute(kernel, attribute, value);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  *attributes = {};
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  for (const int compiled : {70, 75, 80, 86, 90, 100, 120}) {  // what torch has code for
    if (compiled <= card().model.capability) {
      attributes->ptxVersion = attributes->binaryVersion = compiled;
    }
  }
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int,
                                                          std::size_t) {
  return *blocks = 2, cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   std::size_t, unsigned) {
  return *blocks = 2, cudaSuccess;
}

// Memory

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  const std::scoped_lock lock(card().mutex);
  const std::string limit(setting("NULL_CARD_FREE_MIB"));
  if (const cudaError_t error = outside_capture("cudaMalloc"); error != cudaSuccess) {
    return error;
  }
  if (is_taken_by_another_process()) {
    return last_error() = cudaErrorDevicesUnavailable;
  }
  if (card().used_bytes + bytes > (limit.empty() ? total_bytes() : std::stoul(limit) << 20)) {
    return last_error() = cudaErrorMemoryAllocation;
  }
  char* start = reserve(bytes, /*pinned=*/false);
  card().device_memory[start] = bytes;
  card().used_bytes += bytes;
  return *pointer = start, cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  const std::scoped_lock lock(card().mutex);
  const auto block = card().device_memory.extract(static_cast<char*>(pointer));
  if (block.empty()) {
    return cudaSuccess;
  }
  ::munmap(pointer, block.mapped() + 1);
  card().used_bytes -= block.mapped();
  return outside_capture("cudaFree");
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  const std::scoped_lock lock(card().mutex);
  char* start = reserve(bytes, /*pinned=*/true);
  card().pinned_memory[start] = bytes;
  return *pointer = start, outside_capture("cudaHostAlloc");
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return *total = total_bytes(), *free = *total - card().used_bytes, cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const std::scoped_lock lock(card().mutex);
  *attributes = {};
  if (lies_in(card().device_memory, pointer)) {
    attributes->type = cudaMemoryTypeDevice;
  } else if (lies_in(card().pinned_memory, pointer)) {
    attributes->type = cudaMemoryTypeHost;
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* /*from*/, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (card().capturing != nullptr && kind != cudaMemcpyDeviceToDevice) {
    note("FAULT a capture freezes an address of the host's");
  }
  if (kind == cudaMemcpyDeviceToHost) {
    std::memset(to, bytes == 1 && setting("NULL_CARD_ANSWER") != "no" ? 1 : 0, bytes);
  }
  return enqueue(stream, "copy");
}

cudaError_t cudaMemsetAsync(void* /*to*/, int /*value*/, std::size_t /*bytes*/,
                            cudaStream_t stream) {
  return enqueue(stream, "fill");
}

// Streams and graphs

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = 0, *greatest = -5, cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return create(stream);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return create(event); }
cudaError_t cudaEventQuery(cudaEvent_t /*event*/) { return outside_capture("cudaEventQuery"); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  note("wait");
  return outside_capture("a wait", /*always=*/stream == card().capturing);
}

cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(card().capturing); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return stream == nullptr ? outside_capture("joining the default stream", /*always=*/true)
                           : cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode()), cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  note("capture");
  card().capturing = stream;
  card().nodes = 0;
  card().capture_broken = false;
  ++card().captures;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status =
      card().capture_broken ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  if (stream == nullptr || stream != card().capturing) {
    *status = cudaStreamCaptureStatusNone;
  }
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t**, const cudaGraphEdgeData**,
                                     std::size_t*) {
  if (id != nullptr) {
    *id = card().captures;
  }
  if (graph != nullptr) {
    create(graph);
  }
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  note("captured");
  card().capturing = nullptr;
  *graph = nullptr;
  return card().capture_broken ? last_error() = cudaErrorStreamCaptureInvalidated : create(graph);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t /*graph*/, cudaGraphNode_t*, std::size_t* count) {
  return *count = card().nodes, cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t,
                                          unsigned long long) {
  return create(executable);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t /*executable*/, cudaStream_t stream) {
  return enqueue(stream, "replay");
}

}  // extern "C"
// NOLINTEND(readability-*, bugprone-reserved-identifier, cert-dcl*)
