#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "trainer/run/run.h"

namespace posweep {

/// Of the models that encodings are tried in: all bytes, and the end of a text.
inline constexpr std::int64_t kTrialVocabulary = 257;

struct Finding {
  std::string subject;
  bool passed = true;
  std::string detail;
  bool skipped = false;  // it needs something that this machine lacks, which is no fault
  Config figures;        // for --json
};

/// What the checks of `posweep doctor` work with.
struct DoctorContext {
  std::string device;  // as in a sweep file
  Resources resources;
  Communicator& world;
  bool small = true;      // shapes that a CPU gets through
  std::string_view text;  // to train on
  std::function<void(const Finding&)> report;

  bool has_gpu() const;
  bool has_bf16() const;
  /// A run's settings in YAML, on this device.
  Config settings(const std::string& yaml) const;
  RunSpec spec(const std::string& yaml = "{}") const;
  /// Runs `check` and reports its finding. An exception becomes a failed finding, except that a
  /// CommunicationError is rethrown.
  void attempt(const std::string& subject, const std::function<Finding()>& check) const;
};

/// Opens each rank's device, and tries a sum the way gradients take. Collective; false if some
/// rank has no device.
bool check_devices(const DoctorContext& doctor);
/// The rates of copies and matrix products.
void check_rates(const DoctorContext& doctor);
/// Each fused operation against its reference kernel in float64.
void check_kernels(const DoctorContext& doctor);
/// A step's gradients with each encoding, against plain code on the CPU.
void check_encodings(const DoctorContext& doctor);
Finding compare_with_plain(const DoctorContext& doctor, const Config& changes);
/// One encoding, such as a user's: that it is causal, repeats itself, and has the right gradients.
void check_own_encoding(const DoctorContext& doctor, const std::string& name,
                        const Config& encoding);
/// The same as check_encodings, with the model's other options, and at a length where sums over
/// positions drift.
void check_model_options(const DoctorContext& doctor);
/// Whole runs: bf16 against float32, a stop and a resume, and a lack of memory.
void check_training(const DoctorContext& doctor);
/// Collective: a run on all ranks against one rank's, in numbers and in speed.
void check_ranks(const DoctorContext& doctor);
/// Speed and memory, on several shapes.
void check_speed(const DoctorContext& doctor);
/// Speed beside the same model in PyTorch, eager and compiled.
void check_against_pytorch(const DoctorContext& doctor);

}  // namespace posweep
