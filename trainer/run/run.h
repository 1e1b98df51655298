#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#include "datasets/dataset.h"
#include "dist/communicator.h"
#include "encodings/table.h"
#include "trainer/device/choice.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/run_spec.h"

namespace posweep {

struct RunProgress {
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t tokens = 0;
  double loss = 0;  // of this step's batch
  double lr = 0;
  double seconds = 0;                 // that this step took
  const Config* execution = nullptr;  // how the run is computed, as checkpoints record it
  double gradient_norm = 0;           // before clipping
};

/// How a run talks to whoever started it. Any of these may be empty.
struct RunHooks {
  /// Asked on every rank between steps and during evaluation, from one thread at a time. If it
  /// holds on one rank, the group saves and stops.
  std::function<bool()> stop_requested;
  /// Told on every rank, from any thread, at least once per micro-batch.
  std::function<void()> on_activity;
  /// Asked on the group's rank 0 before each write to the folder.
  std::function<bool()> still_owned;
  /// Told on the group's rank 0 after each step, and of each row of the curve.
  std::function<void(const RunProgress&)> on_step;
  std::function<void(const CurvePoint&)> on_curve_point;
};

struct RunRequest {
  const RunSpec& spec;
  const Dataset& dataset;
  /// DatasetSource::resolved(), stored in checkpoints so that they can be evaluated alone.
  Config dataset_entry;
  RunFolder folder;  // exists already
  Resources resources;
  RunHooks hooks;
  /// Where wsd runs share checkpoints of their constant-rate phase; empty to disable sharing.
  std::filesystem::path trunks = {};
  std::filesystem::path parent = {};  // the folder of RunSpec::parent_id, or its checkpoint
};

/// Thrown on every rank of the group, once still_owned() has said no. Nothing more was written.
class OwnershipLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Takes a run from wherever its folder left off to `done` or `diverged`, or to `stopped` on
/// request. A run that is done under another evaluation_key() is only evaluated again.
///
/// Every rank of `group` calls this and gets the same state. A fault that the ranks could agree on
/// (a full disk, a refused allocation) gives `failed` with its cause and leaves the group usable.
/// After any exception but OwnershipLost, the other ranks may be waiting: abort the job.
RunState train_run(const RunRequest& request, Communicator& group);

/// A hash of the final evaluation's settings and data. If it changes, the run is evaluated again.
std::string evaluation_key(const RunSpec& spec, const Dataset& dataset);

/// A hash of only what the validation loss depends on, so extra analyses do not change it.
std::string loss_key(const RunSpec& spec, const Dataset& dataset);

/// Refuses, as an InputError, what this dataset cannot give the run.
void check_runnable(const RunSpec& spec, const Dataset& dataset);

/// Refuses to train with a document mask that could do nothing. `entry` is the dataset's
/// DatasetSource::resolved(), and `dataset` is null until it is prepared.
void check_document_mask(const RunSpec& spec, const Config& entry, const Dataset* dataset);

}  // namespace posweep
