#include "trainer/run/run.h"

#include <fmt/format.h>

#include <algorithm>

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
  if (is_lost(state.status) ||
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

[[noreturn]] void reject_mask(std::string_view cause_and_cure) {
  throw InputError(fmt::format(
      "model.document_mask, which the recipe modern also sets, would do nothing: {}; or set "
      "model.document_mask: false",
      cause_and_cure));
}

/// Looks no further than even the longest books need.
bool ends_a_document(const Dataset& dataset) {
  const WindowPlan plan{.length = 1 << 14, .max_tokens = 1 << 27};
  for (std::int64_t window = 0; window < dataset.window_count(Split::train, plan); ++window) {
    const Batch batch = dataset.evaluation_batch(Split::train, plan, window, 1);
    // Only a separator with a token on either side parts two documents.
    const auto used = std::ranges::find(batch.targets, kIgnoredTarget) - batch.targets.begin();
    const auto inputs = std::span(batch.inputs).first(used).subspan(window == 0 ? 1 : 0);
    if (std::ranges::count(inputs, batch.end_of_text) > 0) {
      return true;
    }
  }
  return false;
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

void check_runnable(const RunSpec& spec, const Dataset& dataset) {
  check_analyses(spec, spec.eval, dataset);
  if (spec.eval.test && dataset.token_count(Split::test) == 0) {
    throw InputError(
        "eval.test is set, but the dataset has no test split; give it test_files, or "
        "remove eval.test");
  }
  check_position_ids(spec, &dataset);
}

void check_document_mask(const RunSpec& spec, const Config& entry, const Dataset* dataset) {
  // A generated task needs no separator, since each of its rows is one document.
  if (!spec.model.document_mask || dynamic_cast<const TaskDataset*>(dataset) != nullptr) {
    return;
  }
  // Preparing may take hours, and the entry already tells that these tokenizers have no such token.
  const auto is = [&](const char* key, std::initializer_list<std::string_view> values) {
    const Config* value = entry.find(key);
    return std::ranges::count(values, value == nullptr ? "" : value->scalar()) > 0;
  };
  if (is("tokenizer", {"byte", "char", "word", "none"}) &&
      is("end_of_text", {"", "usual", "declared"})) {
    reject_mask(
        "the dataset has no end-of-text token. Give text that has several documents tokenizer: "
        "byte-eot or gpt2, or name the token between documents with the dataset's end_of_text");
  }
  if (dataset != nullptr && !ends_a_document(*dataset)) {
    reject_mask(
        "no document ends within the training tokens. A text file is one document, so give several "
        "files or JSON Lines, or name the token between documents with the dataset's end_of_text");
  }
}

}  // namespace posweep
