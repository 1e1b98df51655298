#include "launch/cli/commands/checkpoint_arguments.h"

#include <fmt/format.h>

#include <cmath>

#include "dist/world.h"
#include "encodings/python/source.h"
#include "launch/schedule/cpus.h"
#include "launch/sweep/axes.h"
#include "launch/sweep/defaults.h"
#include "launch/sweep/overrides.h"
#include "support/csv.h"
#include "support/numbers.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

MeasureRequest read_measure_request(const Invocation& given) {
  MeasureRequest request;
  if (given.has("--text") && (given.has("--dataset") || given.has("--split"))) {
    throw InputError("--text scores one whole file; leave out --dataset and --split");
  }
  request.text = given.text("--text");
  if (given.has("--dataset")) {
    request.dataset = with_dataset_defaults(parse_yaml(given.text("--dataset"), "--dataset"),
                                            current_defaults(false));
  }
  if (given.has("--text") ? request.text.empty()
                          : given.has("--dataset") && request.dataset.is_null()) {
    throw InputError("--text and --dataset cannot be empty");
  }
  request.split = given.choice("--split", {"valid", "test"}) == "test" ? Split::test : Split::valid;
  for (const std::string& list : given.all("--length")) {
    for (const std::string& length : posweep::split(list, ',')) {
      request.lengths.push_back(as_options("--length", std::string(trim(length)))
                                    .integer("--length", 0, Range::between(1, 1 << 20), ""));
    }
  }
  return request;
}

std::string readable(const Metric& row) {
  if (std::isnan(row.value)) {
    return "not applicable";
  }
  return row.metric == "scored_tokens" ? fmt::format("{:.0f}", row.value)
                                       : fmt::format("{:.7g}", row.value);
}

void print_table(const Measured& measured) {
  std::vector<std::vector<std::string>> rows = {
      {"metric", "subset", "split", "protocol", "length", "value"}};
  for (const Metric& row : measured.metrics) {
    rows.push_back({row.metric, row.subset, row.split, row.protocol, std::to_string(row.eval_len),
                    readable(row)});
  }
  fmt::print("{} (step {}) on {}\n{}", measured.checkpoint.string(), measured.metrics.at(0).step,
             measured.data, text_table(rows, 4));
}

void print_csv(const Measured& measured) {
  fmt::print("dataset,step,split,protocol,metric,eval_len,subset,value\n");
  for (const Metric& row : measured.metrics) {
    fmt::print("{}", csv_line({measured.data, std::to_string(row.step), row.split, row.protocol,
                               row.metric, std::to_string(row.eval_len), row.subset,
                               exact_text(row.value)}));
  }
}

void print_json(const Measured& measured) {
  for (const Metric& row : measured.metrics) {
    const Config line =
        Config::map({{"dataset", Config::text(measured.data)},
                     {"step", Config::integer(row.step)},
                     {"split", Config::text(row.split)},
                     {"protocol", Config::text(row.protocol)},
                     {"metric", Config::text(row.metric)},
                     {"eval_len", Config::integer(row.eval_len)},
                     {"subset", Config::text(row.subset)},
                     {"value", std::isfinite(row.value) ? Config::number(row.value) : Config()}});
    fmt::print("{}\n", line.canonical());
  }
}

}  // namespace

Argument checkpoint_argument() {
  return {.name = "CHECKPOINT", .help = "An .h5 file, or a run's folder", .required = true};
}

Argument trust_argument() {
  return {"--trust-code", "", "Run Python code that is stored with the results"};
}

void read_trust(const Invocation& given) {
  if (given.has("--trust-code")) {
    trust_stored_code();
  }
}

std::vector<Argument> model_arguments(const std::vector<Argument>& own,
                                      const std::vector<EvalOption>& options) {
  std::vector arguments = {checkpoint_argument(), trust_argument()};
  arguments.insert(arguments.end(), own.begin(), own.end());
  for (const EvalOption& option : options) {
    arguments.push_back(option.argument);
  }
  arguments.push_back({.name = "--set",
                       .value_name = "KEY=VALUE",
                       .help = "Change encoding.*, eval.*, device or train.precision",
                       .repeatable = true});
  arguments.push_back({"--threads", "N", "Threads per rank (its share of the cores)"});
  return arguments;
}

ModelRequest read_model_request(const Invocation& given, const std::vector<EvalOption>& options,
                                Communicator& world) {
  read_trust(given);
  Config changes = Config::map();
  const Config sections = apply_assignments(given.all("--set"), changes);
  changes = changes.merged_with(sections);
  for (const auto& [argument, key] : options) {
    if (given.has(argument.name)) {
      const Config value = Config::text(given.text(argument.name)).located({argument.name});
      changes = changes.merged_with(Config::map({{"eval", Config::map({{key, value}})}}));
    }
  }
  return {given.text("CHECKPOINT"), changes, share_hosts(world, given.threads())};
}

Command measuring_command(std::string name, std::string summary, std::vector<Argument> own,
                          std::vector<EvalOption> options,
                          std::function<void(const Invocation&, MeasureRequest&)> adjust) {
  own.insert(own.begin(),
             {{"--split", "SPLIT", "valid (the default) or test"},
              {"--dataset", "DATASET", "Other data than the run's: a name, or an entry in braces"},
              {"--text", "FILE", "Other data than the run's: all of a text file"},
              {.name = "--length",
               .value_name = "N[,N...]",
               .help = "Tokens per window (the training length)",
               .repeatable = true},
              {"--csv", "", "Print CSV, at full precision"},
              {"--json", "", "Print a line of JSON per row"}});
  options.insert(options.begin(), {{"--max-tokens", "N",
                                    "Score only the first N tokens; 0 for all (as the run did)"},
                                   "max_tokens"});
  const auto run = [options, adjust = std::move(adjust)](const Invocation& given) {
    const auto world = open_world();
    if (reject_world(*world)) {
      return kExitBadInput;
    }
    return on_all_ranks(*world, [&] {
      MeasureRequest request = read_measure_request(given);
      adjust(given, request);
      const Measured measured =
          measure_checkpoint(read_model_request(given, options, *world), request, *world);
      if (measured.metrics.empty()) {
        throw InputError("every analysis is switched off, so there is nothing to measure");
      }
      if (world->rank() == 0) {
        (given.has("--json") ? print_json
                             : (given.has("--csv") ? print_csv : print_table))(measured);
      }
    });
  };
  return {std::move(name), std::move(summary), model_arguments(own, options), run};
}

int on_one_rank(const std::function<std::string()>& result) {
  if (find_launch().value_or(Launch()).rank == 0) {
    fmt::print("{}\n", result());
  }
  return kExitDone;
}

}  // namespace posweep
