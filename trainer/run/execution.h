#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "trainer/device/device.h"
#include "trainer/run/run_writer.h"
#include "trainer/step/train_step.h"

namespace posweep {

/// How a run is computed: all that the last bits of its result depend on. Checkpoints store it.
class ExecutionRecord {
 public:
  /// `earlier` is that of the checkpoint that the run resumes from, or null. A run that ran out of
  /// memory under the same plan gets back the micro-batch that it had.
  ExecutionRecord(const Config& earlier, const Device& device, int threads, Replicas& replicas,
                  const TrainStep& train_step, ProcessGroup group);

  const Config& config() const { return record_; }

  /// Every rank calls this after each step. It logs what only a step can show: the kernels that
  /// attention took, a graph, and a lack of memory.
  void update(std::int64_t step, RunWriter& writer);
  /// Also collective, and part of the first update(). Logs the kernels that failed their trial.
  void note_fallbacks(RunWriter& writer);

 private:
  void record_micro_batch();

  const Device& device_;
  const Replicas& replicas_;
  const TrainStep& train_step_;
  ProcessGroup group_;
  std::int64_t planned_micro_batch_;
  Config record_;
  std::set<std::string> logged_faults_;
  bool stepped_ = false;
};

/// "ranks 2 -> 3, threads 4 -> 2"; empty where the two agree.
std::string describe_changes(const Config& before, const Config& after);

}  // namespace posweep
