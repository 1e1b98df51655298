#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "support/config.h"
#include "trainer/step/train_step.h"

namespace posweep {

inline constexpr std::int64_t kCheckpointFormat = 1;

/// Everything in a checkpoint but its tensors. docs/formats.md describes the file.
struct CheckpointHeader {
  std::int64_t step = 0;
  std::int64_t vocabulary_size = 0;
  std::string run_id;
  Config config;     // RunSpec::resolved
  Config dataset;    // DatasetSource::resolved(), or null
  Config execution;  // what the last bits of a result depend on: build, processor, ranks...
};

/// A newer format is an InputError. Here and below, a damaged file is a DamagedFile.
CheckpointHeader read_checkpoint_header(const std::filesystem::path& path);

/// Sets the weights and, where a TrainStep is given, its share of the optimizer's state.
void load_checkpoint(const std::filesystem::path& path, const Replicas& replicas,
                     const TrainStep* train_step = nullptr);

/// Every rank calls this; rank 0 writes, and calls `before_publishing` just before the file gets
/// its name. Without a TrainStep only the weights are stored. A failure is an AgreedFailure, and
/// leaves the folder as it was.
void save_checkpoint(const std::filesystem::path& path, const CheckpointHeader& header,
                     const Replicas& replicas, const TrainStep* train_step, ProcessGroup group,
                     const std::function<void()>& before_publishing = {});

}  // namespace posweep
