#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "datasets/catalog.h"
#include "launch/cli/command.h"
#include "launch/schedule/cpus.h"
#include "launch/sweep/axes.h"
#include "launch/sweep/defaults.h"
#include "launch/sweep/overrides.h"
#include "launch/sweep/sweep.h"
#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Sources = std::vector<std::shared_ptr<const DatasetSource>>;

int list(const Invocation& /*given*/) {
  Rows built_in = {{"built in", "what it is, and its download"}};
  for (const BuiltInDataset& dataset : built_in_datasets()) {
    built_in.push_back({dataset.name, dataset.summary});
  }
  Rows cached = {{"in the cache", "state", "folder", "size"}};
  for (const CacheEntry& entry : cache_entries()) {
    cached.push_back({entry.name, entry.state, entry.folder.lexically_relative(cache_folder()),
                      human_bytes(static_cast<double>(entry.bytes))});
  }
  fmt::print("{}\n{}The cache is {}{}.\n", text_table(built_in, 2),
             cached.size() > 1 ? text_table(cached, 3) + "\n" : "", cache_folder().string(),
             cached.size() > 1 ? "" : ", and is empty");
  return kExitDone;
}

Config tokenizer_of(const Invocation& given) {
  const Config tokenizer = Config::text(given.text("--tokenizer"));
  return given.has("--merges") ? Config::list({tokenizer, Config::text(given.text("--merges"))})
                               : tokenizer;
}

/// An entry of `datasets`, from a word of the command line.
Config entry_of(const std::string& word, const Invocation& given) {
  Config entry = Config::map({{"type", Config::text(word)}});
  if (word.starts_with('{')) {
    entry = parse_yaml(word, "the command line");
  } else if (find_built_in_dataset(word) == nullptr &&
             (word.find_first_of("./*") != std::string::npos || fs::exists(word))) {
    entry = Config::map({{"files", Config::text(word)}});
  }
  if (given.has("--tokenizer")) {
    entry.set("tokenizer", tokenizer_of(given));
  }
  return entry;
}

/// As in `run`, only that the keys of the other axes and of the runs have no bearing here.
void assign_in_sweep(const std::vector<std::string>& assignments, Config& file) {
  Config changes = Config::map();
  for (const std::string& assignment : assignments) {
    Config change = Config::map();
    apply_assignments({assignment}, change);
    changes = changes.merged_with(change);
  }
  Options keys(changes, "");
  for (const OptionInfo& known : top_level_keys()) {
    keys.take(known.key, "");
  }
  keys.finish();
  apply_assignments(assignments, file);
}

Sources sources_of(const std::string& word, const Invocation& given) {
  const Config defaults = current_defaults(false);
  if (!word.ends_with(".yaml") && !word.ends_with(".yml")) {
    Config entry = entry_of(word, given);
    apply_assignments(given.all("--set"), entry);
    return {read_dataset_source(with_dataset_defaults(entry, defaults), fs::current_path())};
  }
  if (given.has("--tokenizer")) {
    throw InputError("--tokenizer does not apply to a sweep file, whose datasets name their own");
  }
  SweepSource sweep = load_sweep_source(word, {});
  assign_in_sweep(given.all("--set"), sweep.file);
  Sources sources;
  for (const AxisEntry& entry :
       read_datasets(with_pretrained_tokenizer(sweep.file, sweep.base).at("datasets"),
                     {.base = sweep.base, .defaults = defaults})) {
    sources.push_back(entry.source);
  }
  return sources;
}

int prepare(const Invocation& given) {
  const int threads = given.threads(usable_cpus());
  Sources sources;
  for (const std::string& word : given.all("DATASET")) {
    std::ranges::move(sources_of(word, given), std::back_inserter(sources));
  }
  Rows rows = {{"dataset", "fingerprint", "vocabulary", "train", "valid", "test"}};
  for (const auto& source : sources) {
    const auto data = source->prepare(kAnyLength, threads);
    rows.push_back({source->name(), data->fingerprint().substr(0, 12),
                    std::to_string(data->vocabulary_size())});
    for (const Split split : {Split::train, Split::valid, Split::test}) {
      rows.back().push_back(std::to_string(data->token_count(split)));
    }
  }
  fmt::print("{}", text_table(rows, 2));
  return kExitDone;
}

int tokenize(const Invocation& given) {
  fmt::print("{}\n", fmt::join(tokenize_file(tokenizer_of(given), given.text("FILE")), " "));
  return kExitDone;
}

}  // namespace

Command data_command() {
  Argument tokenizer{"--tokenizer", "T", "byte, char, word, gpt2, a tokenizer.json or its folder"};
  const Argument merges{"--merges", "FILE", "The merges, where --tokenizer names a vocab.json"};
  const Command prepare_command{
      .name = "prepare",
      .summary = "Download and tokenize datasets ahead of a sweep, and print their token counts",
      .arguments = {{.name = "DATASET",
                     .help = "A sweep's YAML file, a built-in name, a path, or an entry such as "
                             "'{name: pile, max_tokens: 1B}'",
                     .required = true,
                     .repeatable = true},
                    {.name = "--set",
                     .value_name = "KEY=VALUE",
                     .help = "Override a key of the sweep file, as `run` does, or of any other "
                             "DATASET, as in max_tokens=1M; may be repeated",
                     .repeatable = true},
                    tokenizer,
                    merges,
                    {"--threads", "N", "Threads that tokenize (default: one per CPU)"}},
      .run = prepare};
  tokenizer.required = true;
  return {.name = "data",
          .summary = "List, prepare and tokenize corpora",
          .subcommands = {{.name = "list",
                           .summary = "List the built-in datasets and what the cache holds",
                           .run = list},
                          prepare_command,
                          {.name = "tokenize",
                           .summary = "Print the ids of a file, taken as one string",
                           .arguments = {tokenizer,
                                         merges,
                                         {.name = "FILE", .help = "UTF-8 text", .required = true}},
                           .run = tokenize}}};
}

}  // namespace posweep
