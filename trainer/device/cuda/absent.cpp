#include "support/errors.h"
#include "trainer/device/cuda/gpu.h"

namespace posweep {

bool built_with_cuda() { return false; }

std::string why_no_gpu() {
  return "this posweep was built without CUDA; build it with POSWEEP_CUDA=1 ./run.sh";
}

bool gpu_is_unusable() { return false; }

Card card_of(int /*local_rank*/) { return {}; }

std::unique_ptr<Device> open_gpu(const Resources& /*resources*/, bool /*deterministic*/) {
  throw InputError(why_no_gpu());
}

}  // namespace posweep
