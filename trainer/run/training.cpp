#include "trainer/run/training.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "support/files.h"
#include "support/text.h"
#include "trainer/device/kernel_trials.h"
#include "trainer/evaluation/analyses.h"
#include "trainer/evaluation/perplexity.h"
#include "trainer/optim/schedule.h"
#include "trainer/run/checkpoint_store.h"
#include "trainer/run/continuation.h"
#include "trainer/run/divergence.h"
#include "trainer/run/execution.h"
#include "trainer/run/run_cost.h"

namespace posweep {
namespace {

namespace fs = std::filesystem;

/// The loop of steps, and the evaluation at its end.
class Training {
 public:
  Training(const RunRequest& request, const Device& device, ProcessGroup group, RunWriter& writer,
           RunState& state, const RunCost& cost, Replicas& replicas, TrainStep& train_step,
           CheckpointStore& checkpoints, Start start)
      : request_(request),
        spec_(request.spec),
        folder_(request.folder),
        device_(device),
        group_(group),
        writer_(writer),
        state_(state),
        cost_(cost),
        replicas_(replicas),
        train_step_(train_step),
        checkpoints_(checkpoints),
        start_(std::move(start)),
        finished_before_(start_.final_weights && !state.evaluation_key.empty()),
        execution_(start_.execution, device, request.resources.threads, replicas, train_step,
                   group) {}

  void run() {
    begin();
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
  void begin() {
    const bool resumed = start_.step > 0;
    const RunState before = state_;
    state_ = {.status = RunStatus::running,
              .step = start_.step,
              .steps = cost_.steps,
              .evaluation_key = finished_before_ ? before.evaluation_key : "",
              .curve_key = finished_before_ ? before.curve_key : curve_key(),
              .seconds = before.seconds,
              .core_seconds = before.core_seconds,
              .trunk_steps = resumed ? before.trunk_steps : 0,
              .step_seconds = before.step_seconds};
    if (finished_before_) {  // its result stands until there is a new one
      state_.loss = before.loss;
      state_.protocol = before.protocol;
      state_.loss_key = before.loss_key;
    }
    state_.tokens = state_.step * spec_.train.batch_tokens;
    writer_.log(fmt::format("{} at step {} of {} on {} with {}", resumed ? "resuming" : "starting",
                            state_.step, state_.steps, host_name(),
                            execution_.config().canonical()));
    if (const auto changes = describe_changes(start_.execution, execution_.config());
        !changes.empty()) {
      writer_.log(
          "changed since the checkpoint, so results agree with an unbroken run's only to "
          "rounding: " +
          changes);
    }
    // All validation points of a curve must be scored on the same tokens, so a finished run's curve
    // stays as it is.
    if (!finished_before_) {
      const bool mixed =
          resumed && !before.curve_key.empty() && before.curve_key != state_.curve_key;
      if (mixed) {
        writer_.log(
            "the curve is now scored on other tokens, so its earlier validation points are "
            "dropped");
      }
      writer_.rewind_curve(state_.step, mixed ? 0 : state_.step);
    }
    writer_.flush(state_, /*now=*/true);
    group_.failures.throw_if_any_failed();
  }

  void take_step() {
    const Stopwatch watch;
    const StepResult result = train_step_.run(state_.step + 1);
    const std::int64_t step = ++state_.step;
    state_.tokens = step * spec_.train.batch_tokens;
    const double seconds = count_time(watch);
    step_seconds_ += seconds;
    ++timed_steps_;
    if (spec_.train.is_timing()) {
      sorted_seconds_.insert(std::ranges::upper_bound(sorted_seconds_, seconds), seconds);
      state_.step_seconds = sorted_seconds_[sorted_seconds_.size() / 2];
    }
    execution_.update(step, writer_);
    writer_.add_to_curve({step, state_.tokens, "train", result.loss});
    if (!std::isfinite(result.loss) || !std::isfinite(result.gradient_norm)) {
      const std::string cause =
          fmt::format("at step {} the loss was {:.3g} and the gradient's norm {:.3g}", step,
                      result.loss, result.gradient_norm);
      if (step == 1) {  // As a divergence, this would send tuning through ever lower rates.
        throw AgreedFailure(cause +
                            ". That is before any update, so no learning rate can help; "
                            "look for an infinite or undefined value in the encoding");
      }
      end_without_loss(RunStatus::diverged, cause);
      return;
    }
    group_.failures.attempt_on_root([&] {
      if (request_.hooks.on_step) {
        request_.hooks.on_step({step, state_.steps, state_.tokens, result.loss,
                                learning_rate(spec_.train, step, state_.steps), seconds,
                                &execution_.config(), result.gradient_norm});
      }
    });
    if (step == state_.steps) {
      log_speed();
      log_memory();
      return;
    }
    if (step == state_.steps / 2 && give_up_if_behind()) {
      return;
    }
    if (validate_if_due()) {
      log_speed();
    }
    checkpoints_.extend_trunk(state_, execution_.config());
    writer_.flush(state_, /*now=*/false);

    // Signals and clocks differ between ranks, so they vote.
    const bool asked = request_.hooks.stop_requested && request_.hooks.stop_requested();
    std::array votes = {asked ? 1.0 : 0.0, checkpoints_.overdue() ? 1.0 : 0.0};
    group_.communicator.sum(votes);
    if (votes[0] > 0) {
      throw AgreedStop();
    }
    if (votes[1] > 0 || (spec_.checkpoint.every > 0 && step % spec_.checkpoint.every == 0)) {
      save_and_prune();
    }
  }

  bool give_up_if_behind() {
    if (!spec_.train.give_up_above) {
      return false;
    }
    std::array loss = {0.0};  // Only rank 0 has the curve.
    writer_.flush(state_, /*now=*/true);
    group_.failures.attempt_on_root([&] { loss[0] = halfway_loss(folder_.curve(), state_.steps); });
    group_.communicator.sum(loss);
    if (loss[0] > *spec_.train.give_up_above) {
      end_without_loss(
          RunStatus::abandoned,
          fmt::format("its training loss halfway was {:.3f}, clearly behind", loss[0]));
    }
    return state_.status == RunStatus::abandoned;
  }

  bool validate_if_due() {
    const std::int64_t every = spec_.eval.steps_between_points(state_.steps);
    const bool due = state_.step > 0 && state_.step < state_.steps && state_.step % every == 0;
    if (due) {
      ScoreJournal journal = open_journal();
      writer_.add_to_curve({state_.step, state_.tokens, "valid", curve_loss(journal)});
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

  double curve_loss(ScoreJournal& journal) {
    const Stopwatch watch;
    const Scores scores =
        score_split(replicas_, request_.dataset, Split::valid, curve_plan(), group_, &journal);
    count_time(watch);
    return scores.all.mean();
  }

  double count_time(const Stopwatch& watch) {
    // Leave kernel trials out of the run's time, since only the first run on a GPU waits for them.
    const double waited = device_.trials() == nullptr ? 0 : device_.trials()->seconds();
    const double seconds = watch.seconds() - (waited - std::exchange(trial_seconds_, waited));
    state_.seconds += seconds;
    state_.core_seconds += seconds * group_.size() * request_.resources.threads;
    return seconds;
  }

  void log_speed() {
    const double tokens_per_second =
        static_cast<double>(timed_steps_ * spec_.train.batch_tokens) / step_seconds_;
    const double flops_per_rank = tokens_per_second * cost_.flops_per_token / group_.size();
    const auto peak = device_.peak_flops(spec_.train.precision);
    writer_.log(
        fmt::format("step {}: {:.0f} tokens/s, {:.1f} GFLOP/s per rank{}", state_.step,
                    tokens_per_second, flops_per_rank / 1e9,
                    peak ? fmt::format(", MFU {:.1f}%", 100 * flops_per_rank / *peak) : ""));
  }

  void log_memory() {
    if (!device_.aten().is_cpu()) {
      const MemoryModel memory(spec_, cost_.params, request_.dataset.vocabulary_size(),
                               group_.size(), /*gpu=*/true);
      writer_.log(fmt::format("peak memory: {:.0f} MiB of {:.0f} planned",
                              device_.peak_bytes() / 0x1p20,
                              memory.peak_bytes(replicas_.plan()) / 0x1p20));
    }
  }

  /// For the evaluation at this step, which goes on from where an earlier start was interrupted.
  ScoreJournal open_journal() {
    const std::string key =
        fmt::format("{} {} {}", state_.step, curve_key(), evaluation_key(spec_, request_.dataset));
    std::string saved;
    group_.failures.attempt_on_root([&] {
      if (timed_steps_ > 0) {  // then the journal belongs to earlier weights
        fs::remove(folder_.journal_path());
      }
      saved = fs::exists(folder_.journal_path()) ? read_file(folder_.journal_path()) : "";
    });
    group_.failures.throw_if_any_failed();
    ScoreJournal journal;
    journal.read(group_.communicator.broadcast(saved), key);
    if (journal.rows() > 0) {
      writer_.log(fmt::format("the evaluation goes on after {} rows", journal.rows()));
    }
    journal.on_progress = [this, key, unsaved = Stopwatch()](const ScoreJournal& now) mutable {
      if (unsaved.seconds() > 1) {
        group_.failures.attempt_on_root([&] {
          writer_.require_ownership();
          write_file(folder_.journal_path(), now.text(key));
        });
        unsaved = {};
      }
    };
    return journal;
  }

  void finish() {
    const Keep keep = spec_.checkpoint.keep;
    if (timed_steps_ > 0 && (keep == Keep::last || keep == Keep::all)) {
      checkpoints_.save(state_, execution_.config());
    }
    // From here on, a restart only evaluates.
    if (!start_.final_weights) {
      writer_.publish([&] { fs::remove(folder_.journal_path()); });
      checkpoints_.save_final_weights(state_, execution_.config());
    }
    prune_at_end();

    const Stopwatch watch;
    ScoreJournal journal = open_journal();
    FinalEvaluation evaluated = evaluate_run({.replicas = replicas_,
                                              .dataset = request_.dataset,
                                              .group = group_,
                                              .options = spec_.eval,
                                              .journal = &journal});
    std::vector<Metric>& metrics = evaluated.metrics;
    count_time(watch);
    execution_.note_fallbacks(writer_);
    const Metric result = metrics.front();
    const bool as_on_curve =
        result.protocol == protocol_of(spec_.train, request_.dataset, Split::valid, curve_plan());
    if (!finished_before_) {
      writer_.add_to_curve(
          {state_.step, state_.tokens, "valid", as_on_curve ? result.value : curve_loss(journal)});
    }
    std::string trouble = std::isfinite(result.value) ? "" : "the validation loss is not finite";
    writer_.publish([&] {
      for (Metric& metric : metrics) {
        metric.step = state_.step;
      }
      state_.metrics_hash = folder_.write_metrics(metrics);
      for (Metric& metric : evaluated.distances) {
        metric.step = state_.step;
      }
      write_file(folder_.path() / kDistancesFile, metrics_to_csv(evaluated.distances));
      folder_.write_sample(evaluated.sample);
      fs::remove(folder_.journal_path());
      trouble = trouble.empty()
                    ? divergence_reason(folder_.curve(), request_.dataset.vocabulary_size())
                    : trouble;
    });
    if (trouble = group_.communicator.broadcast(trouble); !trouble.empty()) {
      end_without_loss(RunStatus::diverged, trouble);
      return;
    }
    state_.loss = result.value;
    state_.protocol = result.protocol;
    state_.evaluation_key = evaluation_key(spec_, request_.dataset);
    state_.loss_key = loss_key(spec_, request_.dataset);
    conclude(RunStatus::done, fmt::format("validation loss {}", result.value));
    if (keep == Keep::none && !finished_before_) {
      writer_.publish([&] { fs::remove(folder_.final_weights_path()); });
    }
  }

  void save_and_prune() {
    checkpoints_.save(state_, execution_.config());
    checkpoints_.prune(/*ended=*/false);
  }

  /// Evaluating again deletes nothing: the run may have finished under another `keep`.
  void prune_at_end() {
    if (!finished_before_) {
      checkpoints_.prune(/*ended=*/true);
    }
  }

  void end_without_loss(RunStatus status, const std::string& cause) {
    state_.cause = cause;
    state_.loss.reset();
    conclude(status, cause);
    prune_at_end();
  }

  void conclude(RunStatus status, const std::string& detail) {
    state_.status = status;
    writer_.log(fmt::format("{} at step {}: {}", status_name(status), state_.step, detail));
    writer_.flush(state_, /*now=*/true);
    group_.failures.throw_if_any_failed();
  }

  const RunRequest& request_;
  const RunSpec& spec_;
  const RunFolder& folder_;
  const Device& device_;
  ProcessGroup group_;
  RunWriter& writer_;
  RunState& state_;
  RunCost cost_;
  const Replicas& replicas_;
  TrainStep& train_step_;
  CheckpointStore& checkpoints_;
  Start start_;
  bool finished_before_;  // so it is only evaluated again
  ExecutionRecord execution_;
  std::int64_t timed_steps_ = 0;  // of this attempt
  double step_seconds_ = 0;
  double trial_seconds_ = 0;
  std::vector<double> sorted_seconds_;  // of a timing run's steps
};

}  // namespace

void train_attempt(const RunRequest& request, const Device& device, ProcessGroup group,
                   RunWriter& writer, RunState& state) {
  const RunSpec& spec = request.spec;
  const std::int64_t vocabulary = request.dataset.vocabulary_size();
  RunCost cost;
  std::optional<Replicas> replicas;
  std::optional<TrainStep> train_step;
  group.failures.attempt([&] {
    cost = run_cost(spec, vocabulary, 1, &request.dataset);
    const WorkPlan plan =
        plan_work(spec, cost.params, vocabulary, device, group.size(), request.resources.threads);
    replicas.emplace(spec, vocabulary, plan, device.aten());
    train_step.emplace(*replicas, request.dataset, cost.steps, group);
  });
  writer.publish([&] { remove_pending_files(request.folder.path()); });
  group.failures.throw_if_any_failed();

  CheckpointStore checkpoints(request, *replicas, *train_step, group, writer);
  std::optional<Start> start = checkpoints.load_newest(cost.steps);
  start = start ? start : checkpoints.load_shared(cost.steps, state);
  if (!start) {
    group.failures.attempt([&] { train_step->start_afresh(); });
  }
  if (!start && !spec.parent_id.empty()) {
    std::vector<std::string> fresh;
    group.failures.attempt([&] { fresh = load_parent(request, *replicas); });
    writer.log(fmt::format("continuing {}; new weights: {}",
                           spec.pretrained.empty() ? "run " + spec.parent_id : spec.pretrained,
                           fresh.empty() ? "none" : join(fresh, ", ")));
  }
  Training(request, device, group, writer, state, cost, *replicas, *train_step, checkpoints,
           start.value_or(Start()))
      .run();
}

}  // namespace posweep
