#include "trainer/tools/profiler.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include "support/files.h"

namespace posweep {

void start_profiler(bool gpu) {
  using namespace torch::profiler::impl;
  const ProfilerConfig config(ProfilerState::KINETO);
  const std::set activities = {ActivityType::CPU, gpu ? ActivityType::CUDA : ActivityType::CPU};
  torch::autograd::profiler::prepareProfiler(config, activities);
  torch::autograd::profiler::enableProfiler(config, activities);
}

void save_profile(const std::string& file) {
  PendingFile pending(file);
  torch::autograd::profiler::disableProfiler()->save(pending.temporary_path());
  pending.commit();
}

}  // namespace posweep
