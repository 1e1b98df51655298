#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "datasets/dataset.h"
#include "encodings/table.h"
#include "support/config.h"
#include "support/options.h"
#include "trainer/checkpoint/options.h"
#include "trainer/evaluation/options.h"
#include "trainer/step/options.h"

namespace posweep {

/// Everything about one run but its data and its names, checked.
struct RunSpec : StepSpec {
  DeviceChoice device = DeviceChoice::automatic;
  EvalOptions eval;
  CheckpointOptions checkpoint;
  std::string parent_id;  // of the run whose final weights this one starts from
  /// The parent is a pretrained model from outside the sweep, which the user calls this.
  std::string pretrained;
  /// It takes those weights as its own final ones, and only evaluates them in another way.
  bool copies_parent = false;
  /// The model whose parameters count for train.tokens_per_param, if that is not its own.
  std::optional<ModelOptions> budget_model;

  /// Every key, defaults included; read_run_spec reads it back.
  Config resolved;
  /// The keys that change the weights and differ from their defaults.
  Config identity;
  /// Likewise for the final evaluation.
  Config evaluation_identity;
  /// Set where the encoding reads the dataset's position ids.
  std::optional<PositionIdLimits> position_id_limits;

  DeviceRequest device_request() const { return {device, train.precision, train.deterministic}; }
};

/// `settings` is a map of seed, seq_len, device, encoding (a map: `type` and that type's options),
/// model, train, eval, checkpoint and parallel, each with single values, and maybe budget_model and
/// parent (a map of run_id, and either tokens and maybe copy, or from and step). Writes nothing.
RunSpec read_run_spec(const Config& settings);

/// A setting that muP's rules need and `spec` lacks; or empty.
std::string mup_obstacle(const RunSpec& spec);

/// The keys of the sections model, train, eval, checkpoint and parallel.
std::map<std::string, std::vector<OptionInfo>> run_option_help();

/// A 12-digit hex hash of the settings and data that determine the run's final weights.
std::string run_id(const RunSpec& spec, const std::string& data_fingerprint);

/// The id of `spec` with another `seed` and `parent_id`, without parsing the settings again.
std::string run_id(const RunSpec& spec, const std::string& data_fingerprint, std::int64_t seed,
                   const std::string& parent_id);

/// The id of the constant-rate phase of a warmup-stable-decay run. Runs that differ only in their
/// budgets share its checkpoints.
std::string trunk_id(const RunSpec& spec, std::int64_t steps, const std::string& data_fingerprint);

}  // namespace posweep
