#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/run/run_writer.h"

namespace posweep {

/// Where an attempt of training begins.
struct Start {
  std::int64_t step = 0;
  Config execution;  // of the checkpoint; null without one
  bool final_weights = false;
  std::filesystem::path file;
};

/// A run's checkpoints: finds, saves and prunes them. Every rank makes the same calls.
class CheckpointStore {
 public:
  CheckpointStore(const RunRequest& request, const Replicas& replicas, const TrainStep& train_step,
                  ProcessGroup group, RunWriter& writer);

  /// Loads the newest that loads on every rank. A damaged one gets a warning and is renamed, so
  /// that it never counts among those kept. A newer format, or another run's, is an AgreedFailure.
  std::optional<Start> load_newest(std::int64_t steps);

  /// Loads steps that another run has trained, copies their curve and updates `state`. They are all
  /// of a parent that this run copies, or else those of the trunk (the constant-rate phase that wsd
  /// runs share) up to the start of this run's decay.
  std::optional<Start> load_shared(std::int64_t steps, RunState& state);
  /// If the learning rate decays from the next step on, saves a trunk checkpoint for longer runs.
  void extend_trunk(const RunState& state, const Config& execution);

  bool overdue() const { return since_saving_.seconds() >= 60 * options_.minutes; }
  /// With the optimizer's state.
  void save(const RunState& state, const Config& execution);
  void save_final_weights(const RunState& state, const Config& execution);
  /// Deletes all but the two newest or, once the run has `ended`, what checkpoint.keep does not
  /// keep.
  void prune(bool ended);

 private:
  /// The first that loads on every rank, of those that `list` finds on rank 0.
  std::optional<Start> load_first(const std::function<std::vector<std::filesystem::path>()>& list,
                                  const std::string& id, std::int64_t steps);
  /// Empty where the run has none.
  std::filesystem::path trunk_folder(std::int64_t steps) const;
  void write(const std::filesystem::path& path, const std::string& id, const RunState& state,
             const Config& execution, const TrainStep* train_step);

  const RunRequest& request_;
  const CheckpointOptions& options_;
  const Replicas& replicas_;
  const TrainStep& train_step_;
  ProcessGroup group_;
  RunWriter& writer_;
  std::string run_id_;
  bool has_tokenizer_ = false;
  Stopwatch since_saving_;
};

}  // namespace posweep
