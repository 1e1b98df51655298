#include "trainer/run.h"

#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "trainer/device.h"
#include "trainer/divergence.h"
#include "trainer/evaluation/analyses.h"
#include "trainer/evaluation/perplexity.h"
#include "trainer/evaluation/stored_tokenizer.h"
#include "trainer/position_ids.h"
#include "trainer/resume.h"
#include "trainer/run_cost.h"
#include "trainer/schedule.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kCheckpointsKept = 2;

/// One stint of work on a run, from its newest checkpoint on.
class Training {
 public:
  Training(const RunRequest& request, const Processor& processor, Team team, Journal& journal,
           RunState& state)
      : request_(request),
        spec_(request.spec),
        folder_(request.folder),
        processor_(processor),
        team_(team),
        journal_(journal),
        state_(state) {}

  void run() {
    start();
    try {
      validate_if_due();
      while (state_.status == RunStatus::running && state_.step < state_.steps) {
        take_step();
      }
      if (state_.status == RunStatus::running) {
        finish();
      }
    } catch (const AgreedStop&) {
      if (state_.step < state_.steps) {
        save_and_prune();
      }
      conclude(RunStatus::stopped, "stopped on request");
    }
  }

 private:
  void start() {
    const Dataset& dataset = request_.dataset;
    team_.agreement.attempt([&] {
      cost_ = run_cost(spec_, dataset.vocabulary_size(), request_.encodings);
      const Capacity capacity =
          processor_.capacity(spec_, team_.group.size(), request_.resources.threads);
      const WorkPlan plan = plan_work(
          spec_, {spec_, cost_.params, dataset.vocabulary_size(), capacity.ranks, capacity.gpu},
          capacity);
      replicas_.emplace(spec_, dataset.vocabulary_size(), request_.encodings, plan,
                        processor_.device());
      learner_.emplace(*replicas_, dataset, cost_.steps, team_);
    });
    journal_.publish([&] { remove_pending_files(folder_.path()); });
    team_.agreement.settle();
    planned_micro_batch_ = replicas_->plan().micro_batch;

    header_ = {.vocabulary_size = dataset.vocabulary_size(),
               .run_id = run_id(spec_, dataset.fingerprint()),
               .config = spec_.resolved,
               .dataset = request_.dataset_entry};
    const auto found = resume(folder_, header_.run_id, team_, journal_,
                              [&](const fs::path& path, const CheckpointHeader& stored) {
                                load_checkpoint(path, *replicas_,
                                                stored.step < cost_.steps ? &*learner_ : nullptr);
                                has_final_weights_ = path == folder_.final_weights_path();
                              });
    if (!found) {
      has_final_weights_ = false;
      team_.agreement.attempt([&] { learner_->start_afresh(); });
    }
    // A run that ran out of memory under the same plan goes on as it did then.
    if (const Config* planned = found ? found->execution.find("planned_micro_batch") : nullptr;
        planned != nullptr && planned->as_integer("") == planned_micro_batch_) {
      replicas_->set_micro_batch(found->execution.at("micro_batch").as_integer("micro_batch"));
    }
    header_.execution = execution();
    if (const Config* kernels = found ? found->execution.find("attention") : nullptr) {
      header_.execution.set("attention", *kernels);  // until the first step shows today's
    }
    const RunState before = state_;
    finished_before_ = has_final_weights_ && !before.evaluation_key.empty();
    state_ = {.status = RunStatus::running,
              .step = found ? found->step : 0,
              .steps = cost_.steps,
              .evaluation_key = finished_before_ ? before.evaluation_key : "",
              .curve_key = finished_before_ ? before.curve_key : curve_key(),
              .seconds = before.seconds,
              .core_seconds = before.core_seconds};
    state_.tokens = state_.step * spec_.train.batch_tokens;
    journal_.log(fmt::format("{} at step {} of {} on {} with {}", found ? "resuming" : "starting",
                             state_.step, state_.steps, host_name(),
                             header_.execution.canonical()));
    if (const auto changes = found ? describe_changes(found->execution, header_.execution) : "";
        !changes.empty()) {
      journal_.log(
          "changed since the checkpoint, so results agree with an unbroken run's only to "
          "rounding: " +
          changes);
    }
    // A curve's points are all of one kind, so a finished run's stays as it is.
    if (!finished_before_) {
      const bool mixed = found && !before.curve_key.empty() && before.curve_key != state_.curve_key;
      if (mixed) {
        journal_.log(
            "the curve is now scored on other tokens, so its earlier validation points are "
            "dropped");
      }
      journal_.rewind_curve(state_.step, mixed ? 0 : state_.step);
    }
    journal_.flush(state_, /*now=*/true);
    team_.agreement.settle();
  }

  Config execution() const {
    const WorkPlan& plan = replicas_->plan();
    Config record =
        Config::map({{"posweep", Config::text(POSWEEP_VERSION)},
                     {"libtorch", Config::text(TORCH_VERSION)},
                     {"processor", Config::text(processor_.name())},
                     {"kernels", Config::text(spec_.train.fused_kernels ? "fused" : "plain")},
                     {"ranks", Config::integer(team_.group.size())},
                     {"collectives", Config::text(team_.collectives.name())},
                     {"threads", Config::integer(request_.resources.threads)},
                     {"lanes", Config::integer(plan.lanes)},
                     {"micro_batch", Config::integer(plan.micro_batch)},
                     {"shard_optimizer", Config::flag(learner_->sharded())}});
    if (!processor_.device().is_cpu()) {
      record.set("own_kernels", Config::flag(plan.kernels.own != nullptr));
    }
    if (plan.micro_batch != planned_micro_batch_) {
      record.set("planned_micro_batch", Config::integer(planned_micro_batch_));
    }
    return record;
  }

  /// What only a step can show: the kernels that attention took, and a lack of memory.
  void update_execution(bool halved) {
    // A rank without rows has run none.
    const auto by_rank = team_.group.all_gather(replicas_->model().attention_kernels());
    const std::string kernels = std::ranges::max(by_rank, {}, &std::string::size);
    const Config before = std::exchange(header_.execution, execution());
    header_.execution.set("attention", Config::text(kernels));
    if (halved) {
      journal_.log(fmt::format("step {}: out of memory; going on with micro_batch {}", state_.step,
                               replicas_->plan().micro_batch));
    }
    if (const Config* old = before.find("attention"); old == nullptr || old->scalar() != kernels) {
      journal_.log(
          fmt::format("attention: {}{}", kernels,
                      old == nullptr ? "" : ", but before the checkpoint " + old->scalar()));
    }
  }

  void take_step() {
    const Stopwatch watch;
    const std::int64_t micro_batch = replicas_->plan().micro_batch;
    const StepResult result = learner_->step(state_.step + 1);
    const std::int64_t step = ++state_.step;
    state_.tokens = step * spec_.train.batch_tokens;
    const double seconds = count_time(watch);
    step_seconds_ += seconds;
    if (const bool halved = replicas_->plan().micro_batch != micro_batch;
        ++timed_steps_ == 1 || halved) {
      update_execution(halved);
    }
    journal_.add_to_curve({step, state_.tokens, "train", result.loss});
    if (!std::isfinite(result.loss) || !std::isfinite(result.gradient_norm)) {
      diverge(fmt::format("at step {} the loss was {:.3g} and the gradient's norm {:.3g}", step,
                          result.loss, result.gradient_norm));
      return;
    }
    team_.agreement.attempt_on_root([&] {
      if (request_.hooks.on_step) {
        request_.hooks.on_step({step, state_.steps, state_.tokens, result.loss,
                                learning_rate(spec_.train, step, state_.steps), seconds,
                                &header_.execution});
      }
    });
    if (step == state_.steps) {
      log_speed();
      return;
    }
    if (validate_if_due()) {
      log_speed();
    }
    journal_.flush(state_, /*now=*/false);

    // Signals and clocks differ between ranks, so they vote.
    const bool asked = request_.hooks.stop_requested && request_.hooks.stop_requested();
    const bool overdue = since_checkpoint_.seconds() >= 60 * spec_.checkpoint.minutes;
    std::array votes = {asked ? 1.0 : 0.0, overdue ? 1.0 : 0.0};
    team_.group.sum(votes);
    if (votes[0] > 0) {
      throw AgreedStop();
    }
    if (votes[1] > 0 || (spec_.checkpoint.every > 0 && step % spec_.checkpoint.every == 0)) {
      save_and_prune();
    }
  }

  bool validate_if_due() {
    const std::int64_t every = spec_.eval.steps_between_points(state_.steps);
    const bool due = state_.step > 0 && state_.step < state_.steps && state_.step % every == 0;
    if (due) {
      journal_.add_to_curve({state_.step, state_.tokens, "valid", curve_loss()});
    }
    return due;
  }

  std::string curve_key() const {
    return fmt::format("{:.12} {}", request_.dataset.fingerprint(Split::valid),
                       curve_plan().max_tokens);
  }

  WindowPlan curve_plan() const {
    const auto [few, many] = std::minmax(spec_.eval.curve_tokens, spec_.eval.max_tokens);
    return {spec_.seq_len, spec_.seq_len, few > 0 ? few : many};
  }

  double curve_loss() {
    const Stopwatch watch;
    const Scores scores =
        score_split(*replicas_, request_.dataset, Split::valid, curve_plan(), team_);
    count_time(watch);
    return scores.all.mean();
  }

  double count_time(const Stopwatch& watch) {
    const double seconds = watch.seconds();
    state_.seconds += seconds;
    state_.core_seconds += seconds * team_.group.size() * request_.resources.threads;
    return seconds;
  }

  void log_speed() {
    const double tokens_a_second =
        static_cast<double>(timed_steps_ * spec_.train.batch_tokens) / step_seconds_;
    const double flops_a_rank = tokens_a_second * cost_.flops_per_token / team_.group.size();
    const auto peak = processor_.peak_flops(spec_.train.precision);
    journal_.log(fmt::format("step {}: {:.0f} tokens/s, {:.1f} GFLOP/s a rank{}", state_.step,
                             tokens_a_second, flops_a_rank / 1e9,
                             peak ? fmt::format(", MFU {:.1f}%", 100 * flops_a_rank / *peak) : ""));
  }

  /// The curve reaches the disk first, so that it never lacks a step that a checkpoint has.
  void save(const fs::path& path, const Learner* learner) {
    journal_.flush(state_, /*now=*/true);
    if (!std::exchange(has_tokenizer_, true) && spec_.checkpoint.keep != Keep::none) {
      journal_.publish([&] {
        store_tokenizer(folder_.path(), header_.run_id, request_.dataset.tokenizer().get());
      });
    }
    header_.step = state_.step;
    save_checkpoint(path, header_, *replicas_, learner, team_,
                    [&] { journal_.require_ownership(); });
    since_checkpoint_ = {};
  }

  void save_and_prune() {
    save(folder_.checkpoint_path(state_.step), &*learner_);
    prune_checkpoints(kCheckpointsKept);
  }

  /// Evaluating again deletes nothing: the run may have finished under another `keep`.
  void prune_checkpoints(std::size_t kept) {
    if (finished_before_ || spec_.checkpoint.keep == Keep::all) {
      return;
    }
    journal_.publish([&] {
      const std::vector<fs::path> newest_first = folder_.checkpoints();
      for (std::size_t i = kept; i < newest_first.size(); ++i) {
        fs::remove(newest_first[i]);
      }
    });
  }

  void finish() {
    const Keep keep = spec_.checkpoint.keep;
    if (timed_steps_ > 0 && (keep == Keep::last || keep == Keep::all)) {
      save(folder_.checkpoint_path(state_.step), &*learner_);
    }
    // From here on, a restart only evaluates.
    if (!has_final_weights_) {
      save(folder_.final_weights_path(), nullptr);
    }
    prune_checkpoints(keep == Keep::last ? 1 : 0);

    const Stopwatch watch;
    FinalEvaluation evaluated =
        evaluate_run({*replicas_, request_.dataset, request_.encodings, team_, spec_.eval});
    std::vector<Metric>& metrics = evaluated.metrics;
    count_time(watch);
    const Metric result = metrics.front();
    const bool as_on_curve =
        result.protocol == protocol_of(spec_.train, request_.dataset, Split::valid, curve_plan());
    if (!finished_before_) {
      journal_.add_to_curve(
          {state_.step, state_.tokens, "valid", as_on_curve ? result.value : curve_loss()});
    }
    std::string trouble = std::isfinite(result.value) ? "" : "the validation loss is not finite";
    journal_.publish([&] {
      for (Metric& metric : metrics) {
        metric.step = state_.step;
      }
      folder_.write_metrics(metrics);
      folder_.write_sample(evaluated.sample);
      trouble = trouble.empty() ? explosion(folder_.curve(), header_.vocabulary_size) : trouble;
    });
    if (trouble = team_.group.broadcast(trouble); !trouble.empty()) {
      diverge(trouble);
      return;
    }
    state_.loss = result.value;
    state_.protocol = result.protocol;
    state_.evaluation_key = evaluation_key(spec_, request_.dataset);
    conclude(RunStatus::done, fmt::format("validation loss {}", result.value));
    if (keep == Keep::none && !finished_before_) {
      journal_.publish([&] { fs::remove(folder_.final_weights_path()); });
    }
  }

  void diverge(const std::string& cause) {
    state_.cause = cause;
    conclude(RunStatus::diverged, cause);
    prune_checkpoints(spec_.checkpoint.keep == Keep::last ? 1 : 0);
  }

  void conclude(RunStatus status, const std::string& detail) {
    state_.status = status;
    journal_.log(fmt::format("{} at step {}: {}", status_name(status), state_.step, detail));
    journal_.flush(state_, /*now=*/true);
    team_.agreement.settle();
  }

  const RunRequest& request_;
  const RunSpec& spec_;
  const RunFolder& folder_;
  const Processor& processor_;
  Team team_;
  Journal& journal_;
  RunState& state_;
  RunCost cost_;
  CheckpointHeader header_;
  std::optional<Replicas> replicas_;
  std::optional<Learner> learner_;
  std::int64_t planned_micro_batch_ = 0;
  bool has_final_weights_ = false;
  bool finished_before_ = false;
  bool has_tokenizer_ = false;
  std::int64_t timed_steps_ = 0;  // of this stint
  double step_seconds_ = 0;
  Stopwatch since_checkpoint_;
};

/// Records the failure where the folder still allows it; a full disk may not.
void record_failure(const std::string& cause, RunState& state, Journal& journal,
                    Agreement& agreement) {
  state.status = RunStatus::failed;
  state.loss.reset();
  state.cause = cause;
  journal.flush(state, /*now=*/true);
  journal.log("failed: " + cause);
  try {
    agreement.settle();
  } catch (const AgreedFailure& second) {
    state.cause += fmt::format(" (and that could not be recorded: {})", second.what());
  }
  if (journal.ownership_lost()) {
    throw OwnershipLost(cause);
  }
}

RunState train_or_fail(const RunRequest& request, Communicator& group) {
  Agreement agreement(group, request.hooks.stop_requested, request.hooks.on_activity);
  std::string stored;
  const std::string wanted_key = evaluation_key(request.spec, request.dataset);
  agreement.attempt_on_root([&] {
    const RunState found = request.folder.state();
    if (found.status == RunStatus::done && found.evaluation_key != wanted_key &&
        !fs::exists(request.folder.final_weights_path()) && request.folder.checkpoints().empty()) {
      throw std::runtime_error(
          fmt::format("its evaluation has changed, but it kept no weights to evaluate again; undo "
                      "the change, or delete {} to train it anew",
                      request.folder.path().string()));
    }
    stored = state_to_json(found);
  });
  try {
    agreement.settle();
  } catch (const AgreedFailure& failure) {
    return {.status = RunStatus::failed, .cause = failure.what()};  // the file is left as it is
  }
  RunState state = state_from_json(group.broadcast(stored), "");
  if (state.status == RunStatus::diverged ||
      (state.status == RunStatus::done && state.evaluation_key == wanted_key)) {
    return state;
  }
  Journal journal(request, group, agreement);
  try {
    std::unique_ptr<Processor> processor;
    agreement.attempt([&] { processor = open_processor(request.spec, request.resources); });
    agreement.settle();
    const auto collectives = processor->connect(group, request.spec.parallel.timeout_seconds);
    Training(request, *processor, {group, *collectives, agreement}, journal, state).run();
    agreement.settle();
  } catch (const AgreedFailure& failure) {
    record_failure(failure.what(), state, journal, agreement);
  }
  return state;
}

}  // namespace

RunState train_run(const RunRequest& request, Communicator& group) {
  group.set_timeout(request.spec.parallel.timeout_seconds);
  // Each rank has its own clock.
  const std::string state = group.broadcast(state_to_json(train_or_fail(request, group)));
  return state_from_json(state, "");
}

std::string evaluation_key(const RunSpec& spec, const Dataset& dataset) {
  Config asked = spec.evaluation_identity;
  asked.set("valid_data", Config::text(dataset.fingerprint(Split::valid)));
  if (spec.eval.test) {
    asked.set("test_data", Config::text(dataset.fingerprint(Split::test)));
  }
  return sha256(asked.canonical()).substr(0, 12);
}

void check_runnable(const RunSpec& spec, const Dataset& dataset) {
  check_analyses(spec, dataset);
  if (spec.eval.test && dataset.token_count(Split::test) == 0) {
    throw InputError(
        "eval.test is set, but the dataset has no test split; give it test_files, or "
        "remove eval.test");
  }
  check_position_ids(spec, &dataset);
}

}  // namespace posweep
