#include "trainer/device/cuda/triton_kernels.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>

#include <bit>
#include <mutex>

namespace posweep {

std::string_view compiled_kernels();  // the output of catalogue.py

namespace {

class CompiledKernels final : public gpu::Launcher {
 public:
  CompiledKernels(std::string_view index, std::string_view code, int capability)
      : Launcher(index), code_(code) {
    // Machine code runs on later cards of its major version. For others the driver compiles PTX.
    const std::string own = fmt::format("sm_{}0", capability / 10);
    architecture_ = all().begin()->second.entry.find(own) != nullptr ? own : "ptx";
  }

 private:
  struct Loaded {
    cudaKernel_t handle = nullptr;
    unsigned threads = 0;
    int shared_bytes = 0;
  };

  /// Loads the kernel on first use. One cache suffices, since a process uses only one GPU.
  const Loaded& load(const Kernel& kernel) const {
    const std::scoped_lock lock(mutex_);
    if (const auto found = loaded_.find(&kernel); found != loaded_.end()) {
      return found->second;
    }
    const Config& compiled = kernel.entry.at(architecture_);
    const auto number = [&](const char* key) { return compiled.at(key).as_integer(key); };
    Loaded loaded{.threads = static_cast<unsigned>(32 * number("warps")),
                  .shared_bytes = static_cast<int>(number("shared"))};
    const std::string aligned(code_.substr(number("offset"), number("size")));
    cudaLibrary_t library = nullptr;
    C10_CUDA_CHECK(
        cudaLibraryLoadData(&library, aligned.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    C10_CUDA_CHECK(
        cudaLibraryGetKernel(&loaded.handle, library, compiled.at("symbol").scalar().c_str()));
    C10_CUDA_CHECK(
        cudaKernelSetAttributeForDevice(loaded.handle, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        loaded.shared_bytes, c10::cuda::current_device()));
    return loaded_[&kernel] = loaded;
  }

  void start(const Kernel& kernel, std::int64_t programs,
             const std::vector<gpu::Argument>& arguments) const override {
    // CUDA reads as many of each value's low bytes as its type has. Triton adds two pointers to
    // scratch memory, which our kernels do not use.
    std::vector<std::uint64_t> values(arguments.size() + 2);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (const auto* x = std::get_if<at::Tensor>(&arguments[i])) {
        values[i] = std::bit_cast<std::uint64_t>(x->defined() ? x->data_ptr() : nullptr);
      } else if (const auto* real = std::get_if<double>(&arguments[i])) {
        values[i] = std::bit_cast<std::uint32_t>(static_cast<float>(*real));
      } else {
        values[i] = std::get<std::int64_t>(arguments[i]);
      }
    }
    std::vector<void*> addresses;
    addresses.reserve(values.size());
    for (std::uint64_t& value : values) {
      addresses.push_back(&value);
    }
    const Loaded& loaded = load(kernel);
    C10_CUDA_CHECK(cudaLaunchKernel(loaded.handle, static_cast<unsigned>(programs), loaded.threads,
                                    addresses.data(), loaded.shared_bytes,
                                    c10::cuda::getCurrentCUDAStream()));
  }

  std::string_view code_;
  std::string architecture_;
  mutable std::mutex mutex_;
  mutable std::map<const Kernel*, Loaded> loaded_;
};

}  // namespace

const gpu::Launcher* triton_kernels(int capability) {
  if (capability < 80) {
    return nullptr;
  }
  const std::string_view all = compiled_kernels();
  static const CompiledKernels kernels(all.substr(0, all.find('\n')),
                                       all.substr(all.find('\n') + 1), capability);
  return &kernels;
}

}  // namespace posweep
