#include "trainer/run/run.h"

#include <fmt/format.h>

#include "datasets/documents.h"
#include "datasets/task.h"
#include "support/hash.h"
#include "trainer/evaluation/analyses.h"
#include "trainer/run/position_ids.h"
#include "trainer/run/training.h"

namespace posweep {
namespace {

/// Records the failure where the folder still allows it; a full disk may not.
void record_failure(const std::string& cause, RunState& state, RunWriter& writer,
                    FailureSync& failures) {
  state.status = RunStatus::failed;
  state.loss.reset();
  state.cause = cause;
  writer.flush(state, /*now=*/true);
  writer.log("failed: " + cause);
  try {
    failures.throw_if_any_failed();
  } catch (const AgreedFailure& second) {
    state.cause += fmt::format(" (and that could not be recorded: {})", second.what());
  }
  if (writer.ownership_lost()) {
    throw OwnershipLost(cause);
  }
}

RunState train_or_fail(const RunRequest& request, Communicator& group) {
  FailureSync failures(group, request.hooks.stop_requested, request.hooks.on_activity);
  std::string stored;
  const std::string wanted_key = evaluation_key(request.spec, request.dataset);
  failures.attempt_on_root([&] {
    RunState found = request.folder.state();
    if (const bool done = found.status == RunStatus::done; !found.damage.empty()) {
      request.folder.set_aside(done ? "metrics.csv" : "state.json", found.damage);
      found.evaluation_key = done ? "damaged" : "";
      found.loss.reset();
    }
    if (found.status == RunStatus::done && found.evaluation_key != wanted_key &&
        !request.folder.has_weights()) {
      throw std::runtime_error(fmt::format(
          "{}, but it kept no weights to evaluate again; {}delete {} to train it anew",
          found.damage.empty() ? "its evaluation has changed" : "its metrics are damaged",
          found.damage.empty() ? "undo the change, or " : "", request.folder.path().string()));
    }
    stored = state_to_json(found);
  });
  try {
    failures.throw_if_any_failed();
  } catch (const AgreedFailure& failure) {
    return {.status = RunStatus::failed, .cause = failure.what()};  // the file is left as it is
  }
  RunState state = state_from_json(group.broadcast(stored), "");
  if (state.status == RunStatus::diverged ||
      (state.status == RunStatus::done && state.evaluation_key == wanted_key)) {
    return state;
  }
  RunWriter writer(request, group, failures);
  try {
    std::unique_ptr<Device> device;
    failures.attempt(
        [&] { device = open_device(request.spec.device_request(), request.resources); });
    failures.throw_if_any_failed();
    const auto collectives = device->connect(group, request.spec.parallel.timeout_seconds);
    train_attempt(request, *device, {group, *collectives, failures}, writer, state);
    failures.throw_if_any_failed();
  } catch (const AgreedFailure& failure) {
    record_failure(failure.what(), state, writer, failures);
  }
  return state;
}

}  // namespace

RunState train_run(const RunRequest& request, Communicator& group) {
  group.set_timeout(request.spec.parallel.timeout_seconds);
  // Return rank 0's state on every rank, since the ranks' timings differ.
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

std::string loss_key(const RunSpec& spec, const Dataset& dataset) {
  const Config* encoding = spec.evaluation_identity.find("encoding");
  return sha256(fmt::format("{} {} {} {}", dataset.fingerprint(Split::valid), spec.eval.max_tokens,
                            spec.eval.stride, encoding == nullptr ? "" : encoding->canonical()))
      .substr(0, 12);
}

void check_runnable(const RunSpec& spec, const Dataset& dataset, bool mask_is_optional) {
  check_analyses(spec, spec.eval, dataset);
  if (spec.eval.test && dataset.token_count(Split::test) == 0) {
    throw InputError(
        "eval.test is set, but the dataset has no test split; give it test_files, or "
        "remove eval.test");
  }
  if (spec.model.document_mask && !mask_is_optional &&
      end_of_text_of(dataset.tokenizer().get()) == kIgnoredTarget &&
      dynamic_cast<const TaskDataset*>(&dataset) == nullptr) {  // whose rows are one document each
    throw InputError(
        "model.document_mask needs an end-of-text token between documents, and this dataset's "
        "tokenizer has none; give it tokenizer: byte-eot or gpt2");
  }
  check_position_ids(spec, &dataset);
}

}  // namespace posweep
