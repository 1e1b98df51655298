#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "datasets/tokenizer.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/device/device.h"
#include "trainer/run/run_spec.h"

namespace posweep {

/// A checkpoint, as a command uses it. Whatever is wrong with the file is an InputError.
class StoredModel {
 public:
  /// `path` is a checkpoint, or a run's folder, of which the newest weights are taken. `changes`
  /// are settings on top of the stored ones; those that the weights do not allow are refused.
  StoredModel(const std::filesystem::path& path, const Config& changes);

  const std::filesystem::path& path() const { return path_; }
  const CheckpointHeader& header() const { return header_; }
  /// The stored settings with `changes` applied. Of the run's `eval`, only stride and max_tokens
  /// stay.
  const RunSpec& spec() const { return spec_; }
  /// The changes that can move a figure, as " encoding.base=500000"; empty for none.
  std::string changed_settings() const;

  /// Whether `dataset` has the vocabulary and the training tokens that the run had.
  bool was_trained_on(const Dataset& dataset) const;
  /// From beside the checkpoint; null where none lies there.
  std::shared_ptr<const Tokenizer> stored_tokenizer() const;
  /// stored_tokenizer(), or else the tokenizer of the run's dataset. Null if the data had none.
  std::shared_ptr<const Tokenizer> tokenizer(int threads) const;

  /// The weights, with a plan for one of `ranks` ranks.
  Replicas load(const Device& device, int ranks, int threads) const;

 private:
  std::filesystem::path path_;
  CheckpointHeader header_;
  RunSpec trained_;
  RunSpec spec_;
};

}  // namespace posweep
