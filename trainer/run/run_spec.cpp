#include "trainer/run/run_spec.h"

#include <cmath>

#include "encodings/python/source.h"
#include "encodings/read.h"
#include "support/choices.h"
#include "support/hash.h"
#include "trainer/optim/schedule.h"

namespace posweep {
namespace {

/// Raise this with any fix that changes what a run computes: `run` then asks for --retrain.
constexpr std::int64_t kResultRevision = 1;
constexpr std::int64_t kDefaultSeed = 1;

/// Reads one section with `read`, and enters it in the run's resolved settings and identity.
template <typename Read>
auto read_section(Options& run, const std::string& name, Read read) {
  const Config* given = run.take(name, "");
  Options options(given == nullptr ? Config() : *given, name);
  auto section = read(options);
  Config resolved = options.resolved();
  if (resolved.find("tokens") != nullptr) {
    resolved.erase("steps");  // or it would read back as two budgets
  }
  run.record(name, resolved, options.identity());
  return section;
}

void read_parent(Options& run, RunSpec& spec) {
  if (!run.has("parent")) {
    return;
  }
  read_section(run, "parent", [&](Options& parent) {
    spec.parent_id = parent.text("run_id", "", "");
    if (parent.has("from")) {
      spec.pretrained = parent.text("from", "", "");
      parent.exclude_from_identity("from");
      parent.integer("step", 0, Range::at_least(0), "");  // One run has many checkpoints.
      parent.finish();
      return true;
    }
    spec.inherited_tokens = parent.integer("tokens", 0, Range::at_least(0), "");
    // Its text is a hash of the evaluation, which gives each copy an id of its own.
    spec.copies_parent = parent.has("copy") && !parent.text("copy", "", "").empty();
    parent.finish();
    return true;
  });
}

std::string hash_of(Config identity, const std::string& data_fingerprint) {
  identity.set("data", Config::text(data_fingerprint));
  identity.set("revision", Config::integer(kResultRevision));
  return sha256(identity.canonical()).substr(0, 12);
}

}  // namespace

RunSpec read_run_spec(const Config& settings) {
  Options run(settings, "");
  RunSpec spec;
  spec.seed = run.integer("seed", kDefaultSeed, Range::between(0, 1e15), "");
  spec.seq_len = run.integer("seq_len", 256, Range::between(1, kMaxLength), "");
  spec.device = choose<DeviceChoice>(run, "device", {"auto", "cpu", "cuda"}, "");
  spec.model = read_section(run, "model", read_model_options);
  spec.train =
      read_section(run, "train", [&](Options& o) { return read_train_options(o, spec.seq_len); });
  spec.eval = read_section(run, "eval", [&](Options& o) {
    return read_eval_options(o, spec.seq_len, spec.train.objective);
  });
  spec.checkpoint = read_section(run, "checkpoint", read_checkpoint_options);
  spec.parallel = read_section(run, "parallel", read_parallel_options);
  read_parent(run, spec);
  if (run.has("budget_model")) {
    spec.budget_model = read_section(run, "budget_model", read_model_options);
    // A model of baseline values has an empty identity, but must still change the id.
    if (run.identity().find("budget_model") == nullptr) {
      run.record("budget_model", Config(run.resolved().at("budget_model")),
                 Config::text("baseline"));
    }
  }
  if (spec.train.mup && spec.train.mup->covers_encodings && spec.model.scale_scores) {
    spec.model.score_factor =
        std::sqrt(kMupHeadWidth / static_cast<double>(spec.shape().head_width));
  }
  run.take("encoding", "");
  run.finish();
  python_time_limit() = spec.parallel.timeout_seconds;
  ModelShape shape = spec.shape();
  shape.eval_lengths = spec.eval.lengths;
  const EncodingSettings encoding = check_encoding(settings.at("encoding"), shape);
  spec.encoding = encoding.resolved;
  run.record("encoding", encoding.resolved, encoding.identity);
  if (const Config* changed = run.identity().find("eval")) {
    spec.evaluation_identity = *changed;
    spec.evaluation_identity.erase("every");
    spec.evaluation_identity.erase("curve_tokens");
  }
  if (!encoding.evaluation_identity.is_null()) {
    spec.evaluation_identity.set("encoding", encoding.evaluation_identity);
  }
  spec.position_id_limits = encoding.position_id_limits;
  spec.encoding_works_on_blocks = encoding.works_on_blocks;
  spec.encoding_transforms = encoding.transforms;
  for (const auto& window : encoding.windows) {
    spec.windows.push_back(window.value_or(spec.model.window));
  }
  for (const char* key : {"device", "eval", "checkpoint", "parallel"}) {
    run.exclude_from_identity(key);
  }
  spec.resolved = run.resolved();
  spec.identity = run.identity();
  if (spec.train.mup && !mup_obstacle(spec).empty()) {
    throw InputError(settings.at("train").at("parametrization").where(),
                     "train.parametrization is mup, whose rules need " + mup_obstacle(spec));
  }
  return spec;
}

std::string mup_obstacle(const RunSpec& spec) {
  const ModelOptions& model = spec.model;
  for (const auto& [met, setting] :
       {std::pair(model.init == InitScheme::gpt2, "model.init: gpt2"),
        {model.norm_position == NormPosition::pre && model.final_norm,
         "norm_place: pre and final_norm"},
        {model.adaptive_cutoffs.empty(), "a model without adaptive_cutoffs"},
        {spec.resolved.at("train").at("optimizer").scalar() != "nesterov", "AdamW or Muon"}}) {
    if (!met) {
      return setting;
    }
  }
  return "";
}

std::map<std::string, std::vector<OptionInfo>> run_option_help() {
  const auto keys_of = [](auto read) {
    Options options({}, "");
    read(options);
    return options.known();
  };
  return {
      {"model", keys_of(read_model_options)},
      {"train", keys_of([](Options& options) { read_train_options(options, 1); })},
      {"eval", keys_of([](Options& options) { read_eval_options(options, 1, Objective::causal); })},
      {"checkpoint", keys_of(read_checkpoint_options)},
      {"parallel", keys_of(read_parallel_options)}};
}

std::string run_id(const RunSpec& spec, const std::string& data_fingerprint) {
  return hash_of(spec.identity, data_fingerprint);
}

std::string run_id(const RunSpec& spec, const std::string& data_fingerprint, std::int64_t seed,
                   const std::string& parent_id) {
  Config identity = spec.identity;
  seed == kDefaultSeed ? identity.erase("seed") : identity.set("seed", Config::integer(seed));
  if (!parent_id.empty()) {
    identity = identity.merged_with(
        Config::map({{"parent", Config::map({{"run_id", Config::text(parent_id)}})}}));
  }
  return hash_of(identity, data_fingerprint);
}

std::string trunk_id(const RunSpec& spec, std::int64_t steps, const std::string& data_fingerprint) {
  Config train = spec.identity.at("train");
  for (const char* key : {"steps", "tokens_per_param", "flops", "minutes", "step_seconds",
                          "decay_share", "final_lr_ratio"}) {
    train.erase(key);
  }
  train.set("warmup", Config::integer(warmup_steps(spec.train, steps)));
  Config identity = spec.identity;
  identity.set("train", train);
  return hash_of(identity, data_fingerprint);
}

}  // namespace posweep
