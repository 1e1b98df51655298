#pragma once

#include <memory>
#include <string>

#include "trainer/device/device.h"
#include "trainer/run/run.h"
#include "trainer/step/train_step.h"

namespace posweep::testing {

/// In a Rig's batches, if its model masks documents.
inline constexpr std::int64_t kEndOfText = 5;

/// Adds a type to the table for as long as it exists.
class AddedEncoding {
 public:
  explicit AddedEncoding(EncodingType type) { encoding_types().push_back(std::move(type)); }
  AddedEncoding(const AddedEncoding&) = delete;
  AddedEncoding& operator=(const AddedEncoding&) = delete;
  ~AddedEncoding() { encoding_types().pop_back(); }
};

/// Run settings in YAML, on top of a very small model on the CPU.
RunSpec small_spec(const std::string& settings = "{}");

/// Tokens that mostly follow from the two before, so that a model has something to learn.
std::shared_ptr<const Dataset> patterned_tokens(std::int64_t vocabulary_size = 37,
                                                std::int64_t valid_tokens = 301);

/// The same, with an uneven share of each training row's targets ignored, and some rows wholly.
std::shared_ptr<const Dataset> with_ignored_targets(std::shared_ptr<const Dataset> dataset);

/// "cpu", and "cuda" where this build and machine have it, or POSWEEP_TEST_GPU=1 demands it.
std::vector<std::string> devices();

struct RigOptions {
  std::shared_ptr<const Dataset> dataset = patterned_tokens();
  Communicator* group = nullptr;  // null: this process alone
  int threads = 1;
  std::int64_t workers = 0;  // 0: as planned
  std::int64_t bucket_values = GradientBuckets::kBucketValues;
  /// Replaces the collectives that the device would use.
  std::function<std::unique_ptr<Collectives>()> collectives;
};

/// A model at step 0, with all that it takes to train it, and no folder.
struct Rig {
  explicit Rig(RunSpec given, const RigOptions& options = {});

  /// Moves every weight off its first value, since zeros and ones hide faults.
  void perturb(double deviation = 0.05) const;
  /// Trains from step 1 to the budget, and returns each step's loss.
  std::vector<double> train();
  Batch batch(std::int64_t step) const;
  /// In evaluation, on the CPU.
  at::Tensor logits(const Batch& batch) const;
  ProcessGroup process_group() { return {group, *collectives, failures}; }

  RunSpec spec;
  std::shared_ptr<const Dataset> dataset;
  std::unique_ptr<Communicator> alone = single_process();
  Communicator& group;
  FailureSync failures;
  std::unique_ptr<Device> device;
  std::unique_ptr<Collectives> collectives;
  std::int64_t steps;
  Replicas replicas;
  TrainStep train_step;
};

/// The largest difference, over the largest magnitude of `expected` or `floor` if that is more.
double relative_error(const at::Tensor& actual, const at::Tensor& expected, double floor = 1e-12);

}  // namespace posweep::testing
