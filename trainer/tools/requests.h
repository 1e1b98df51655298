#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trainer/run/run.h"

// What the commands ask of a checkpoint. Nothing here writes to its folder.

namespace posweep {

struct ModelRequest {
  std::filesystem::path checkpoint;  // or a run's folder
  Config changes;                    // on top of the run's settings
  Resources resources;
};

struct MeasureRequest {
  /// An entry of `datasets`, or a file of text to be scored whole. With neither, the run's own
  /// data.
  Config dataset;
  std::filesystem::path text;
  Split split = Split::valid;
  std::vector<std::int64_t> lengths;  // none: the training length
  std::optional<std::int64_t> stride;
  /// In place of perplexities, every analysis that `changes` does not switch off.
  bool probe = false;
};

struct Measured {
  std::filesystem::path checkpoint;
  std::string data;  // its name
  std::vector<Metric> metrics;
};

/// Every rank calls this. A failure is an AgreedFailure.
Measured measure_checkpoint(const ModelRequest& model, const MeasureRequest& request,
                            Communicator& group);

/// Generates text as the `eval.sample_*` keys of `model.changes` specify.
std::string sample_checkpoint(const ModelRequest& model, std::int64_t seed);

}  // namespace posweep
