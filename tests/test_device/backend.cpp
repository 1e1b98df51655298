// The test device as LibTorch sees it: memory, copies, views, and the CPU for all else.

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "tests/test_device/test_device.h"

namespace posweep::testing {
namespace {

using at::Tensor;

thread_local int uncounted = 0;

c10::Device device() { return {kTestDevice, 0}; }

/// Pages that are closed to the host except during a copy, so that reading them crashes.
class Memory final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t wanted) override {
    const std::size_t size = std::max<std::size_t>(wanted, 1);
    TestDevice& state = test_device();
    TORCH_CHECK(!state.broken, "the test device has failed");
    TORCH_CHECK_WITH(OutOfMemoryError,
                     state.live_bytes + static_cast<double>(size) <= state.limit_bytes,
                     "the test device is out of memory");
    state.live_bytes += static_cast<double>(size);
    state.peak_bytes = std::max(state.peak_bytes, state.live_bytes);
    void* data = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return {data, new Mapping{data, size}, &release, device()};
  }

  void copy_data(void* /*to*/, const void* /*from*/, std::size_t /*size*/) const override {
    TORCH_CHECK(false, "the test device cannot clone raw memory");
  }

 private:
  struct Mapping {
    void* data;
    std::size_t size;
  };

  static void release(void* context) {
    const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(context));
    test_device().live_bytes -= static_cast<double>(mapping->size);
    ::munmap(mapping->data, mapping->size);
  }
};

Memory& memory() {
  static Memory only;
  return only;
}

/// One device with one stream, on which all work is done at once.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kTestDevice; }
  c10::Device exchangeDevice(c10::Device /*other*/) const override { return device(); }
  c10::Device getDevice() const override { return device(); }
  void setDevice(c10::Device /*other*/) const override {}
  void uncheckedSetDevice(c10::Device /*other*/) const noexcept override {}
  c10::Stream getStream(c10::Device /*of*/) const override {
    return c10::Stream(c10::Stream::DEFAULT, device());
  }
  c10::Stream getDefaultStream(c10::Device of) const override { return getStream(of); }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, const c10::DeviceIndex /*index*/,
              const c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  bool isPinnedPtr(const void* /*data*/) const override { return false; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

/// A host tensor over the same memory, for as long as this object lives.
class Opened {
 public:
  explicit Opened(const Tensor& x) : x_(x) { protect(PROT_READ | PROT_WRITE); }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;
  ~Opened() { protect(PROT_NONE); }

  Tensor on_host() const {
    return x_.is_cpu() ? x_
                       : at::from_blob(x_.data_ptr(), x_.sizes(), x_.strides(),
                                       x_.options().device(at::kCPU));
  }

 private:
  void protect(int access) const {
    if (!x_.is_cpu()) {
      ::mprotect(x_.storage().mutable_data(), x_.storage().nbytes(), access);
    }
  }

  const Tensor& x_;
};

/// Without the repeats of a broadcast.
double bytes_of(const Tensor& x) {
  if (!x.defined() || x.is_cpu()) {
    return 0;
  }
  std::int64_t bytes = x.element_size();
  for (std::int64_t dimension = 0; dimension < x.dim(); ++dimension) {
    bytes *= x.stride(dimension) == 0 ? 1 : x.size(dimension);
  }
  return static_cast<double>(bytes);
}

Tensor copy_from(const Tensor& from, const Tensor& to, bool non_blocking) {
  if (to.numel() == 0) {
    return to;
  }
  const auto copy = [](const Tensors& both) {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    const Opened source(both[0]);
    const Opened target(both[1]);
    target.on_host().copy_(source.on_host());
  };
  if (uncounted > 0) {
    copy({from, to});
    return to;
  }
  TORCH_CHECK(!is_capturing() || (!from.is_cpu() && !to.is_cpu()),
              "a capture cannot copy from or to the host");
  note_operation(to.is_cpu() ? "download" : (from.is_cpu() ? "upload" : "copy"));
  test_device().counts.bytes += bytes_of(from) + bytes_of(to);
  test_device().counts.waits += to.is_cpu() || (from.is_cpu() && !non_blocking) ? 1 : 0;
  perform({from, to}, copy);
  return to;
}

const Tensor& grow(const Tensor& x, c10::IntArrayRef sizes,
                   std::optional<c10::MemoryFormat> /*format*/) {
  if (x.sizes() != sizes) {
    x.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    const std::size_t needed = (x.storage_offset() + x.numel()) * x.element_size();
    if (needed > x.storage().nbytes()) {
      x.storage().set_data_ptr_noswap(memory().allocate(needed));
      x.storage().set_nbytes(needed);
    }
  }
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter): the signature of resize_
}

Tensor copy_and_resize(const Tensor& from, const Tensor& to) {
  return copy_from(from, grow(to, from.sizes(), {}), false);
}

Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> type,
             std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
             std::optional<bool> /*pinned*/, std::optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &memory(),
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   type.value_or(at::kFloat), format);
}

Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                     std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                     std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(sizes, strides, &memory(),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           type.value_or(at::kFloat));
}

/// Replays it with the same arguments, into the results' same memory.
void record_call(const c10::OperatorHandle& operation, torch::jit::Stack arguments,
                 c10::ArrayRef<c10::IValue> results) {
  for (c10::IValue& value : arguments) {
    if (value.isTensor()) {
      value = frozen(value.toTensor());
    } else if (value.isTensorList()) {
      Tensors list = value.toTensorVector();
      std::ranges::transform(list, list.begin(), frozen);
      value = list;
    }
  }
  Tensors places;
  for (const c10::IValue& result : results) {
    places.push_back(frozen(result.toTensor()));
  }
  record([=] {
    torch::jit::Stack stack = arguments;
    at::native::cpu_fallback(operation, &stack);
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i].defined()) {
        places[i].copy_(stack[i].toTensor());
      }
    }
  });
}

void on_the_cpu(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = operation.schema();
  const std::string name = schema.name().substr(std::string_view("aten::").size());
  note_operation(name);
  DeviceCounts& counts = test_device().counts;
  static const std::set<std::string> waiting = {"_local_scalar_dense", "nonzero", "equal",
                                                "masked_select"};
  counts.waits += waiting.contains(name) ? 1 : 0;
  for (const c10::IValue& value : torch::jit::last(*stack, schema.arguments().size())) {
    const std::vector<Tensor> one =
        value.isTensor() ? std::vector{value.toTensor()} : std::vector<Tensor>();
    for (const Tensor& x : value.isTensorList() ? value.toTensorVector() : one) {
      // CUDA refuses this, and the fallback would not.
      TORCH_CHECK(!x.defined() || !x.is_cpu() || x.dim() == 0, name, " mixes host and device");
      counts.bytes += bytes_of(x);
    }
  }
  const Uncounted inside;
  const torch::jit::Stack arguments = torch::jit::last(*stack, schema.arguments().size()).vec();
  at::native::cpu_fallback(operation, stack, /*error_on_views=*/true);
  const auto results = torch::jit::last(*stack, schema.returns().size());
  if (is_capturing()) {
    TORCH_CHECK(!waiting.contains(name), "a capture cannot wait for ", name);
    record_call(operation, arguments, results);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const bool fresh = results[i].isTensor() && schema.returns()[i].alias_info() == nullptr;
    counts.bytes += fresh ? bytes_of(results[i].toTensor()) : 0;
  }
}

void register_backend() {
  c10::register_privateuse1_backend("test");
  c10::SetAllocator(kTestDevice, &memory());
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

}  // namespace

Uncounted::Uncounted() { ++uncounted; }
Uncounted::~Uncounted() { --uncounted; }

TestDevice& test_device() {
  static TestDevice* const state = (register_backend(), new TestDevice);  // outlives all tensors
  return *state;
}

void note_operation(const std::string& name) {
  TestDevice& state = test_device();
  ++state.counts.operations;
  const std::int64_t count = ++state.counts.by_name[name];
  state.broken = state.broken || (name == state.fatal_operation && count >= state.fatal_count);
  TORCH_CHECK(!state.broken, "the test device has failed");
}

// NOLINTBEGIN(bugprone-throwing-static-initialization): this is how LibTorch registers
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&on_the_cpu>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", grow);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  // One kernel on a GPU, where other devices get a composite of several.
  library.impl("native_layer_norm", torch::CppFunction::makeFromBoxedFunction<&on_the_cpu>());
}
// NOLINTEND(bugprone-throwing-static-initialization)

}  // namespace posweep::testing
