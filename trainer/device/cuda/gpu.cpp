#include "trainer/device/cuda/gpu.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <fmt/format.h>
#include <nccl.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <set>

#include "dist/tensors/nccl.h"
#include "support/files.h"
#include "trainer/device/cuda/graph.h"
#include "trainer/device/cuda/triton_kernels.h"

namespace posweep {
namespace {

struct Peak {
  const char* model;
  double bf16;
  double float32;
};

// NVIDIA's figures for dense products, in FLOP/s. The first match counts.
constexpr std::array kPeaks = {
    Peak{"H100 PCIe", 756e12, 51e12},   Peak{"H100 NVL", 835e12, 60e12},
    Peak{"H200 NVL", 835e12, 60e12},    Peak{"NVIDIA H100", 989e12, 67e12},
    Peak{"NVIDIA H200", 989e12, 67e12}, Peak{"NVIDIA A100", 312e12, 19.5e12},
};

/// The GPUs that CUDA sees, queried once. After a fault CUDA answers no queries, but the error
/// message must still name the GPU.
struct Inventory {
  Inventory() {
    int count = 0;
    error = cudaGetDeviceCount(&count);
    cudaDriverGetVersion(&driver);
    for (int index = 0; error == cudaSuccess && index < count; ++index) {
      error = cudaGetDeviceProperties(&cards.emplace_back(), index);
    }
    if (error != cudaSuccess) {
      cards.clear();
      static_cast<void>(cudaGetLastError());  // clears it
    }
  }

  cudaError_t error = cudaSuccess;
  int driver = 0;  // the newest CUDA that it runs; 0 without a driver
  std::vector<cudaDeviceProp> cards;
};

const Inventory& inventory() {
  static const Inventory found;
  return found;
}

std::size_t index_of(int local_rank) { return local_rank % inventory().cards.size(); }

std::string cuda_version(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

/// Such as 580.65.06.
std::string driver_release() {
  std::string line;
  std::getline(std::ifstream("/proc/driver/nvidia/version"), line);
  std::smatch found;
  return std::regex_search(line, found, std::regex(R"(\d{3}(\.\d+)+)")) ? found.str() : "unknown";
}

/// cuDNN uses the newest GPUs' special instructions, which the flash kernel does not. Torch knows
/// on which GPUs, and from which cuDNN version, its attention is faster and correct.
bool torch_prefers_cudnn(at::Device device) {
  const at::Tensor x =
      at::empty({1, 2, 128, 64}, at::TensorOptions(device).dtype(at::kBFloat16)).requires_grad_();
  return at::_fused_sdp_choice(x, x, x, {}, 0, /*is_causal=*/true) ==
         static_cast<std::int64_t>(at::SDPBackend::cudnn_attention);
}

class Gpu final : public Device {
 public:
  explicit Gpu(const Resources& resources)
      : index_(static_cast<c10::DeviceIndex>(index_of(resources.local_rank))),
        sharers_(resources.gpu_sharers),
        properties_(inventory().cards[index_of(resources.local_rank)]) {
    at::globalContext().lazyInitDevice(at::kCUDA);
    c10::cuda::set_device(index_);
    c10::cuda::CUDACachingAllocator::emptyCache();  // other ranks may need this memory
    c10::cuda::CUDACachingAllocator::resetPeakStats(index_);
  }

  at::Device aten() const override { return {at::kCUDA, index_}; }
  std::string name() const override { return properties_.name; }

  std::string software() const override {
    int nccl = 0;
    ncclGetVersion(&nccl);
    return fmt::format(
        "compute capability {}.{}, driver {} for CUDA {}, CUDA {}, cuDNN {}, NCCL {}",
        properties_.major, properties_.minor, driver_release(), cuda_version(inventory().driver),
        cuda_version(CUDART_VERSION), at::Context::versionCuDNN(), nccl);
  }

  double memory_bytes() const override {
    return static_cast<double>(properties_.totalGlobalMem) / sharers_;
  }

  bool limit_memory(double bytes) const override {
    c10::cuda::CUDACachingAllocator::setMemoryFraction(
        std::min(1.0, bytes / static_cast<double>(properties_.totalGlobalMem)), index_);
    return true;
  }

  /// cuDNN's attention may sum in any order, so deterministic runs do not use it.
  DeviceKernels kernels() const override {
    return {.cudnn = properties_.major >= 8 && !at::globalContext().deterministicAlgorithms() &&
                     torch_prefers_cudnn(aten()),
            .triton = triton_kernels((10 * properties_.major) + properties_.minor),
            .capture = capture_graph,
            .multiprocessors = properties_.multiProcessorCount};
  }

  double peak_bytes() const override {
    const auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(index_);
    return static_cast<double>(stats.allocated_bytes[0].peak);  // the first is of all pools
  }

  void reset_peak_bytes() const override {
    c10::cuda::CUDACachingAllocator::resetPeakStats(index_);
  }

  std::optional<double> peak_flops(Precision precision) const override {
    for (const Peak& peak : kPeaks) {
      if (name().find(peak.model) != std::string::npos && name().find("MIG") == std::string::npos) {
        return precision == Precision::bf16 ? peak.bf16 : peak.float32;
      }
    }
    return std::nullopt;
  }

  /// NCCL refuses ranks that share a card, or its MIG slices.
  std::unique_ptr<Collectives> own_collectives(Communicator& group,
                                               double timeout_seconds) const override {
    const std::vector<std::string> cards =
        group.all_gather(fmt::format("{} {}:{}:{}", host_name(), properties_.pciDomainID,
                                     properties_.pciBusID, properties_.pciDeviceID));
    const bool shared = std::set(cards.begin(), cards.end()).size() < cards.size();
    return shared ? nullptr : nccl_collectives(group, aten(), timeout_seconds);
  }

 private:
  c10::DeviceIndex index_;
  int sharers_;
  cudaDeviceProp properties_;
};

}  // namespace

bool built_with_cuda() { return true; }

bool gpu_is_unusable() {
  const Inventory& found = inventory();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = found.error == cudaErrorNoDevice || (visible != nullptr && *visible == '\0');
  return found.cards.empty() && !hidden && (found.driver > 0 || has_nvidia_device());
}

std::string why_no_gpu() {
  const Inventory& found = inventory();
  if (!found.cards.empty()) {
    return "";
  }
  if (gpu_is_unusable()) {
    return fmt::format(
        "CUDA cannot use this host's GPU ({}): {}, and this posweep is built for CUDA {}; have "
        "the driver updated or repaired",
        cudaGetErrorString(found.error),
        found.driver > 0 ? "its driver supports CUDA " + cuda_version(found.driver)
                         : "its driver's library does not load",
        cuda_version(CUDART_VERSION));
  }
  return fmt::format(
      "CUDA finds no GPU ({}); ask for one in the job, and check CUDA_VISIBLE_DEVICES",
      found.driver > 0 ? cudaGetErrorString(found.error) : "there is no NVIDIA driver");
}

Card card_of(int local_rank) {
  if (inventory().cards.empty()) {
    return {};
  }
  const cudaDeviceProp& card = inventory().cards[index_of(local_rank)];
  std::string uuid = "GPU";  // as nvidia-smi writes it
  for (int index = 0; const char byte : card.uuid.bytes) {
    const bool starts_group = index % 2 == 0 && index != 2 && index <= 10;
    uuid += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(byte));
    ++index;
  }
  const int capability = (10 * card.major) + card.minor;
  return {uuid, card.name, capability,
          /*too_old=*/capability < (CUDART_VERSION >= 13000 ? 75 : 70)};
}

std::unique_ptr<Device> open_gpu(const Resources& resources, bool deterministic) {
  // cuBLAS reads this once, so it is set also for runs that may precede a deterministic one.
  ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*overwrite=*/0);
  at::globalContext().setDeterministicAlgorithms(deterministic, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  // Many container images switch TF32 on, and for cuDNN's convolutions it is torch's default.
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowTF32CuDNN(false);
  return std::make_unique<Gpu>(resources);
}

}  // namespace posweep
