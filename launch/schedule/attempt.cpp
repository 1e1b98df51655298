#include "launch/schedule/attempt.h"

#include <fmt/format.h>

#include <cmath>

#include "analysis/tensorboard.h"
#include "launch/exit_codes.h"
#include "launch/folder/run_config.h"
#include "launch/schedule/watchdog.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace posweep {
namespace {

/// A run's TensorBoard files. They only repeat its curve, so a fault in them does not end it.
class Board {
 public:
  Board(const RunFolder& folder, const Lease* lease)
      : writer_(folder.path() / "tensorboard"), lease_(lease) {}

  void add(std::int64_t step, std::initializer_list<std::pair<std::string, double>> scalars) {
    if (broken_ || !lease_->still_owned()) {
      return;
    }
    try {
      for (const auto& [tag, value] : scalars) {
        writer_.add_scalar(tag, step, value);
      }
    } catch (const std::system_error& error) {
      broken_ = true;
      warn(error.what());
    }
  }

 private:
  TensorBoardWriter writer_;
  const Lease* lease_;
  bool broken_ = false;
};

RunHooks hooks_of(const JobContext& context, const ListedRun& run, Lease* lease, Board& board) {
  RunHooks hooks{.stop_requested = [&context] { return context.stop.requested(); }};
  if (lease == nullptr) {
    return hooks;
  }
  hooks.still_owned = [lease] { return lease->still_owned(); };
  hooks.on_step = [lease, &run, &board](const RunProgress& now) {
    lease->set_step(now.step);
    board.add(now.step,
              {{"loss/train", now.loss},
               {"lr", now.lr},
               {"gradient_norm", now.gradient_norm},
               {"tokens_per_second", static_cast<double>(run.size.batch_tokens) / now.seconds}});
  };
  hooks.on_curve_point = [&board](const CurvePoint& point) {
    if (point.split != "train") {
      board.add(point.step, {{"loss/" + point.split, point.loss}});
    }
  };
  return hooks;
}

/// Where a run keeps the scores that were added under these evaluation-only options of its
/// encoding, while the sweep asks for others.
std::filesystem::path shelf_of(const RunFolder& folder, const RunSpec& spec) {
  const Config* options = spec.evaluation_identity.find("encoding");
  const std::string key = sha256(options == nullptr ? "" : options->canonical()).substr(0, 12);
  return folder.path() / fmt::format("added-metrics-{}.csv", key);
}

/// Writes config.json, from which a loaded model takes its encoding. The added scores go with it.
void record_settings(const RunFolder& folder, const RunSpec& spec, const Config& config) {
  if (!folder.has_weights() && folder.state().status == RunStatus::done) {
    return;  // It cannot be evaluated again, so its results stay those of the old settings.
  }
  const std::filesystem::path added = folder.path() / kAddedMetricsFile;
  if (std::filesystem::exists(added)) {
    std::filesystem::path shelf = added.string() + ".damaged";
    try {
      shelf = shelf_of(folder, read_run_spec(read_run_config(folder).at("settings")));
    } catch (const InputError&) {
      warn(
          fmt::format("config.json no longer says which model was scored, so the added scores "
                      "move to {}",
                      shelf.string()));
    }
    std::filesystem::rename(added, shelf);
  }
  write_run_config(folder, config);
  if (const auto shelf = shelf_of(folder, spec); std::filesystem::exists(shelf)) {
    std::filesystem::rename(shelf, added);
  }
}

std::string describe_outcome(const RunState& state, const std::string& name) {
  if (state.status == RunStatus::done) {
    return fmt::format("done: {}: perplexity {:.4g} in {}", name, std::exp(state.loss.value_or(0)),
                       human_duration(state.seconds));
  }
  if (state.status == RunStatus::stopped) {
    return fmt::format("stopped: {}: saved at step {} of {}", name, state.step, state.steps);
  }
  return fmt::format("{}: {}: {}", status_name(state.status), name, state.cause);
}

}  // namespace

bool attempt_run(const JobContext& context, const Assignment& assignment, const std::string& name,
                 Communicator& group, const Claim* claim) {
  Lease* lease = claim == nullptr ? nullptr : claim->lease.get();
  const Plan& plan = context.plan;
  const ListedRun& run = assignment.run;
  const RunFolder folder(plan.folder.path() / assignment.folder);
  const RunSpec spec = plan.spec_of(run);
  const std::size_t dataset = plan.sweep.cells[run.task.cell].dataset;
  Board board(folder, lease);
  RunHooks hooks = hooks_of(context, run, lease, board);
  std::optional<StallWatch> stall;
  if (group.size() == 1) {
    stall.emplace(name, spec.parallel.timeout_seconds);
    hooks.on_activity = [&stall] { stall->note_activity(); };
  }
  try {
    if (run_id(spec, plan.data[dataset].dataset->fingerprint()) != run.id) {
      throw std::logic_error("its settings do not give its id, " + run.id);
    }
    if (lease != nullptr) {
      record_settings(folder, spec, plan.config_of(run, spec));
      for (const auto& [file, source] : python_sources(spec.encoding)) {  // for people to read
        write_file((folder.path() / file).replace_extension(".py"), source);
      }
    }
    const auto& pretrained = plan.sweep.cells[run.task.cell].pretrained;
    const RunState state =
        train_run({.spec = spec,
                   .dataset = *plan.data[dataset].dataset,
                   .dataset_entry = plan.sweep.datasets[dataset]->resolved(),
                   .folder = folder,
                   .resources = context.resources,
                   .hooks = hooks,
                   .trunks = plan.folder.trunks(),
                   .parent = spec.pretrained.empty() ? plan.folder.path() / assignment.parent_folder
                                                     : pretrained->checkpoint},
                  group);
    const bool usable =
        state.status != RunStatus::failed ||
        working_ranks(context, group).size() == static_cast<std::size_t>(group.size());
    if (lease != nullptr) {
      say(describe_outcome(state, name));
      // A run under which a second GPU fails is itself the likely cause, and must spare the rest.
      usable || claim->handed_back ? lease->release() : lease->hand_back();
    }
    return usable;
  } catch (const OwnershipLost&) {
    if (lease != nullptr && plan.folder.exists()) {
      warn(fmt::format("{}: another job has taken this run over, so this one leaves it", name));
    }
  } catch (const std::exception& error) {
    say(fmt::format("error: {}: {}", name, error.what()));
    context.world.abort(exit_code_of(error));
  }
  return true;
}

}  // namespace posweep
