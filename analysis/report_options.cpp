#include "analysis/report_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/report_files.h"
#include "analysis/tables/cells.h"
#include "support/files.h"
#include "support/format_version.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

constexpr std::int64_t kStoredVersion = 1;

/// Whether two spellings name one amount: 1e9 and "1e+09 tokens", 1k and 1000.
bool same_amount(const std::string& given, const std::string& name) {
  const auto given_words = split(given, ' ');
  const auto name_words = split(name, ' ');
  if (given_words.empty() || name_words.empty()) {
    return false;
  }
  const auto amount = parse_number(given_words[0]);
  return amount && amount == parse_number(name_words[0]) &&
         (given_words.size() == 1 || given_words.back() == name_words.back());
}

Headline read_headline(Options& options, const SweepNames& names) {
  Headline headline;
  std::vector<std::string> axis_names;
  std::ranges::transform(kAxes, std::back_inserter(axis_names), axis_name);
  const std::string chosen = options.choice("axis", axis_names, "the axis of the headline");
  headline.axis = *std::ranges::find(kAxes, chosen, axis_name);
  const auto& levels = names.levels[headline.axis];
  headline.from = read_name(options, "from", levels, "its first end; by default the first level");
  headline.to = read_name(options, "to", levels, "its other end; by default the last level");
  headline.axis_given = options.has("axis") || options.has("from") || options.has("to");
  if (headline.axis_given && levels.size() < 2) {
    options.reject("axis", fmt::format("is {}, which has only one level to compare", chosen));
  }
  if (!headline.from.empty() && headline.from == headline.to) {
    options.reject("to", "must differ from `from`");
  }
  for (const Axis axis : kAxes) {
    headline.at[axis] =
        read_name(options, axis_name(axis), names.levels[axis],
                  fmt::format("the {} that is held fixed; by default the {}", axis_name(axis),
                              is_ordered(axis) ? "largest" : "first"));
  }
  if (!headline.at[headline.axis].empty()) {
    options.reject(chosen, "cannot be fixed, as the headline runs along it; use `from` and `to`");
  }
  options.finish();
  return headline;
}

Measure read_measure(Options& options) {
  Measure measure;
  measure.metric = options.text("metric", "loss", "what the verdicts rank by");
  measure.metric = measure.metric == "perplexity" ? "loss" : measure.metric;
  measure.eval_len = options.integer("eval_len", 0, Range::at_least(0),
                                     "its window or problem size; 0 for each run's own");
  measure.subset = options.text("subset", "", "its part of the data");
  if (const Config* given = options.take("higher_is_better", "which way the metric runs")) {
    measure.higher_is_better = given->as_flag("report.higher_is_better");
    options.record("higher_is_better", Config::flag(*measure.higher_is_better), {});
  }
  return measure;
}

std::string read_target(Options& options, const SweepNames& names) {
  const std::string target = options.text(
      "forecast", "",
      "the size to forecast, by name or in parameters; by default ten times the largest");
  const double amount = analysis::label_value(target).value_or(0);
  if (!target.empty() && spelling_among(target, names.levels[Axis::size]).empty() &&
      (amount <= 0 || !std::isfinite(amount))) {
    options.reject("forecast", fmt::format("is {}, but must name one of the sizes or be a number "
                                           "above 0, such as 7b",
                                           quote(target)));
  }
  return target;
}

ReportOptions read_section(const Config& section, const SweepNames& names,
                           std::vector<OptionInfo>& keys) {
  Options options(section, "report");
  ReportOptions read;
  read.margin = options.number("margin", read.margin, Range::above(0),
                               "a gap smaller than this, in the metric's unit, does not matter");
  read.margin_given = options.has("margin");
  read.measure = read_measure(options);
  if (read.measure.is_loss() && read.measure.sign() < 0) {
    options.reject("higher_is_better", "cannot be true of the loss; name the metric that it is of");
  }
  read.equal_compute = options.flag("equal_compute", false,
                                    "the rivals had equal compute, so their tokens may differ");
  read.baseline = read_name(options, "baseline", names.encodings,
                            "the encoding that figures measure gaps to; by default the first");
  read.baseline_only =
      options.choice("pairs", {"all", "baseline"}, "which pairs are tested") == "baseline";
  if (read.baseline_only && read.baseline.empty()) {
    options.reject("pairs", "is baseline, so report.baseline must name an encoding");
  }
  read.forecast = read_target(options, names);
  // Every stored report.json has this key. The one rule holds both of its error rates.
  options.choice("correction", {"fdr", "holm"}, "no effect, since both rates are held");
  const Config* given = options.take("headline", "the comparison that the answer rests on");
  Options headline(given == nullptr ? Config() : *given, "report.headline");
  read.headline = read_headline(headline, names);
  Config resolved_headline = headline.resolved();
  if (!read.headline.axis_given) {
    resolved_headline.erase("axis");
  }
  options.record("headline", resolved_headline, {});
  options.finish();
  read.resolved = options.resolved();
  // The margin's default follows the metric, and a new key would reopen stored interim analyses.
  for (const char* key : {"margin", "equal_compute", "forecast"}) {
    if (!options.has(key)) {
      read.resolved.erase(key);
    }
  }
  keys = options.known();
  for (const OptionInfo& key : headline.known()) {
    keys.push_back({"headline." + key.key, key.default_value, key.help});
  }
  return read;
}

}  // namespace

std::string spelling_among(const std::string& name, const std::vector<std::string>& known) {
  if (std::ranges::find(known, name) != known.end()) {
    return name;
  }
  std::vector<std::string> alike;
  std::ranges::copy_if(known, std::back_inserter(alike), [&](const std::string& candidate) {
    return lowercase(candidate) == lowercase(name) || same_amount(name, candidate);
  });
  return alike.size() == 1 ? alike[0] : "";
}

std::string read_name(Options& options, const std::string& key,
                      const std::vector<std::string>& known, const std::string& help) {
  const Config* value = options.take(key, help);
  if (value == nullptr) {
    return {};
  }
  const std::string given = value->as_text(key);
  std::string name = spelling_among(given, known);
  if (std::ranges::find(known, name) == known.end()) {
    options.reject(key, fmt::format("is {}, which is not among the runs; {}", quote(given),
                                    suggest(given, known)));
  }
  options.record(key, Config::text(name), {});
  return name;
}

ReportOptions read_report_options(const Config& section, const SweepNames& names) {
  std::vector<OptionInfo> keys;
  return read_section(section, names, keys);
}

Measure read_measure(const Config& section) {
  Options options(section, "report");
  return read_measure(options);
}

std::vector<OptionInfo> report_option_keys() {
  std::vector<OptionInfo> keys;
  read_section({}, {}, keys);
  return keys;
}

void store_report_options(const std::filesystem::path& folder, const std::string& sweep_name,
                          const ReportOptions& options) {
  const Config stored =
      Config::map({{"version", Config::integer(kStoredVersion)},
                   {"name", Config::text(sweep_name)},
                   {"report", options.resolved.is_map() ? options.resolved : Config::map()}});
  write_file(folder / kReportOptionsFile, stored.json());
}

StoredReportOptions load_report_options(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / kReportOptionsFile)) {
    return {};
  }
  const Config stored = load_yaml(folder / kReportOptionsFile);
  reject_newer_format(stored.at("version"), kStoredVersion);
  return {stored.at("name").as_text("name"), stored.at("report")};
}

}  // namespace posweep
