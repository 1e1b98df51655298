#include "trainer/cuda/gpu.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <set>

#include "support/files.h"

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

class Gpu final : public Processor {
 public:
  explicit Gpu(const Resources& resources) {
    const int count = static_cast<unsigned char>(c10::cuda::device_count());
    const int index = resources.local_rank % count;
    index_ = static_cast<c10::DeviceIndex>(index);
    sharers_ = std::max(1, (resources.local_ranks - index + count - 1) / count);
    at::globalContext().lazyInitDevice(at::kCUDA);
    c10::cuda::set_device(index_);
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties_, index));
    c10::cuda::CUDACachingAllocator::emptyCache();  // the run before's, which others may need
  }

  at::Device device() const override { return {at::kCUDA, index_}; }
  std::string name() const override { return properties_.name; }
  double memory_bytes() const override {
    return static_cast<double>(properties_.totalGlobalMem) / sharers_;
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

 private:
  /// NCCL refuses ranks that share a card, so those go through MPI.
  std::unique_ptr<Collectives> connect_alike(Communicator& group,
                                             double timeout_seconds) const override {
    const std::vector<std::string> cards =
        group.all_gather(fmt::format("{} {}:{}:{}", host_name(), properties_.pciDomainID,
                                     properties_.pciBusID, properties_.pciDeviceID));
    const bool shared = std::set(cards.begin(), cards.end()).size() < cards.size();
    return shared || group.size() == 1 ? host_collectives(group)
                                       : nccl_collectives(group, device(), timeout_seconds);
  }

  c10::DeviceIndex index_ = 0;
  int sharers_ = 1;
  cudaDeviceProp properties_{};
};

}  // namespace

bool built_with_cuda() { return true; }

std::string why_no_gpu() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) {
    return "";
  }
  static_cast<void>(cudaGetLastError());  // clears it
  return fmt::format(
      "CUDA finds no GPU ({}); ask for one in the job, and check CUDA_VISIBLE_DEVICES",
      cudaGetErrorString(error));
}

std::unique_ptr<Processor> open_gpu(const Resources& resources, bool deterministic) {
  // cuBLAS reads this once, so it is set also for runs that may precede a deterministic one.
  ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*overwrite=*/0);
  at::globalContext().setDeterministicAlgorithms(deterministic, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  return std::make_unique<Gpu>(resources);
}

}  // namespace posweep
