#include "trainer/tools/requests.h"

#include <fmt/format.h>

#include <algorithm>

#include "encodings/read.h"
#include "support/progress.h"
#include "support/text.h"
#include "trainer/evaluation/analyses.h"
#include "trainer/evaluation/perplexity.h"
#include "trainer/evaluation/sample.h"
#include "trainer/tools/chosen_data.h"
#include "trainer/tools/stored_model.h"

namespace posweep {
namespace {

Config eval_changes(const ModelRequest& model) {
  const Config* eval = model.changes.find("eval");
  return eval == nullptr ? Config() : *eval;
}

void reject_unused_keys(const Config& eval, bool sampling) {
  for (const auto& [key, value] : eval.entries()) {
    if (key.starts_with("sample_") != sampling || key == "test" || key == "every" ||
        key == "curve_tokens") {
      throw InputError(value.where(),
                       fmt::format("eval.{} has no effect on this command; see its --help", key));
    }
  }
}

/// The evaluation options for a request. The result's `lengths` lists every length to measure.
EvalOptions options_for(const RunSpec& spec, const Config& given, const MeasureRequest& request) {
  reject_unused_keys(given, /*sampling=*/false);
  EvalOptions options = spec.eval;
  std::vector lengths = request.lengths.empty() ? std::vector{spec.seq_len} : request.lengths;
  lengths.insert(lengths.end(), options.lengths.begin(), options.lengths.end());
  std::ranges::sort(lengths);
  options.lengths.assign(lengths.begin(), std::unique(lengths.begin(), lengths.end()));

  const bool causal = spec.train.objective == Objective::causal;
  options.stride = request.stride.value_or(options.stride);
  options.slide_longer = options.slide_longer && !request.stride;
  if (request.stride > lengths.back()) {
    throw InputError(fmt::format("--stride {} would skip tokens; it can be at most the length, {}",
                                 options.stride, lengths.back()));
  }
  if (options.stride > 0 && !causal) {
    throw InputError("--stride needs a model that predicts the next token, and this one is masked");
  }
  const auto switch_on = [&](const char* key, std::int64_t& count, std::int64_t usual) {
    count = request.probe && given.find(key) == nullptr ? usual : count;
  };
  switch_on("position_segments", options.position_segments, 8);
  switch_on("shuffle_draws", options.shuffle_draws, causal && !spec.model.document_mask ? 1000 : 0);
  switch_on("probe_steps", options.probe.steps, spec.model.document_mask ? 0 : 500);
  return options;
}

ChosenData open_data(const StoredModel& model, const MeasureRequest& request,
                     const EvalOptions& options, int threads) {
  try {
    return choose_data(model, request, options, threads);
  } catch (const InputError& error) {
    if (!request.dataset.is_null() || !request.text.empty() || model.header().dataset.is_null()) {
      throw;
    }
    throw InputError(fmt::format(
        "{}. This is the run's own data, at the path that it had then; if it has moved, give its "
        "new place with --dataset",
        error.what()));
  }
}

}  // namespace

Measured measure_checkpoint(const ModelRequest& model, const MeasureRequest& request,
                            Communicator& group) {
  const int threads = model.resources.threads;
  std::optional<StoredModel> stored;
  EvalOptions options;
  ChosenData data;
  std::unique_ptr<Device> device;
  std::optional<Replicas> replicas;
  collectively(group, [&] {
    stored.emplace(model.checkpoint, model.changes);
    options = options_for(stored->spec(), eval_changes(model), request);
    device = open_device(stored->spec().device_request(), model.resources);
    data = open_data(*stored, request, options, threads);
    RunSpec asked = stored->spec();
    asked.eval = options;
    check_runnable(asked, *data.dataset);
    ModelShape shape = asked.shape();
    shape.eval_lengths = options.lengths;
    check_encoding(asked.encoding, shape);
    replicas.emplace(stored->load(*device, group.size(), threads));
  });
  if (group.rank() == 0 && !data.warning.empty()) {
    warn(data.warning);
  }

  FailureSync failures(group);
  group.set_timeout(stored->spec().parallel.timeout_seconds);
  const auto collectives = device->connect(group, stored->spec().parallel.timeout_seconds);
  const ProcessGroup ranks{group, *collectives, failures};
  Measured measured{stored->path(), data.name};
  const auto keep = [&](std::vector<Metric> rows) {
    for (Metric& row : rows) {
      row.step = stored->header().step;
      row.split = request.text.empty() ? row.split : "text";
      row.protocol += stored->changed_settings();
      measured.metrics.push_back(std::move(row));
    }
  };
  for (const std::int64_t length : options.lengths) {
    const Evaluation evaluation{*replicas, *data.dataset, ranks, options, request.split, length};
    if (!request.probe) {
      keep(perplexity_metrics(evaluation));
    }
    if (!request.probe && length == stored->spec().seq_len) {
      keep(extrapolation_baseline(evaluation));
    }
    keep(analysis_metrics(evaluation));
  }
  return measured;
}

std::string sample_checkpoint(const ModelRequest& model, std::int64_t seed) {
  const StoredModel stored(model.checkpoint, model.changes);
  reject_unused_keys(eval_changes(model), /*sampling=*/true);
  const auto tokenizer = stored.tokenizer(model.resources.threads);
  const auto device = open_device(stored.spec().device_request(), model.resources);
  return sample_text(stored.load(*device, 1, 1), tokenizer.get(), stored.spec().eval.sample, seed);
}

}  // namespace posweep
