#include "trainer/run/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "support/csv.h"
#include "support/files.h"
#include "support/format_version.h"
#include "support/hash.h"
#include "support/numbers.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kStateFormat = 1;
constexpr std::array kStatusNames = {"pending",  "running", "stopped",  "done",
                                     "diverged", "failed",  "abandoned"};
constexpr std::string_view kCheckpointPrefix = "step-";
constexpr std::string_view kCurveHeader = "step,tokens,split,loss";

std::string text_of(const fs::path& file) { return fs::exists(file) ? read_file(file) : ""; }

std::string short_hash(const std::string& text) { return sha256(text).substr(0, 12); }

std::optional<CurvePoint> read_point(const std::string& line) {
  const std::vector<std::string> cells = split(line, ',');
  if (cells.size() != 4 || (cells[2] != "train" && cells[2] != "valid")) {
    return std::nullopt;
  }
  const auto step = parse_integer(cells[0]);
  const auto tokens = parse_integer(cells[1]);
  const auto loss = parse_exact(cells[3]);
  return step && tokens && loss ? std::optional(CurvePoint{*step, *tokens, cells[2], *loss})
                                : std::nullopt;
}

/// Whether `text` is the metrics.csv that came with a done run's state.
bool fits(const RunState& state, const std::string& text) {
  try {
    const std::vector<Metric> metrics = metrics_from_csv(text, "");
    return text.ends_with('\n') && !metrics.empty() && metrics.front().value == state.loss &&
           (state.metrics_hash.empty() || state.metrics_hash == short_hash(text));
  } catch (const InputError&) {
    return false;
  }
}

std::string curve_lines(const std::vector<CurvePoint>& points) {
  std::string lines;
  for (const CurvePoint& point : points) {
    lines += fmt::format("{},{},{},{}\n", point.step, point.tokens, point.split, point.loss);
  }
  return lines;
}

RunState state_of(const Config& stored) {
  const auto integer = [&](const char* key) { return stored.at(key).as_integer(key); };
  const auto number = [&](const char* key) { return stored.at(key).as_number(key); };
  const auto text = [&](const char* key) { return stored.at(key).as_text(key); };
  const auto added = [&](const char* key) { return stored.find(key) == nullptr ? "" : text(key); };
  reject_newer_format(stored.at("format"), kStateFormat);
  const auto* status = std::ranges::find(kStatusNames, text("status"));
  if (status == kStatusNames.end()) {
    throw InputError(stored.at("status").where(), "unknown status " + quote(text("status")));
  }
  return {.status = static_cast<RunStatus>(status - kStatusNames.begin()),
          .step = integer("step"),
          .steps = integer("steps"),
          .tokens = integer("tokens"),
          .loss = stored.at("loss").is_null() ? std::nullopt : std::optional(number("loss")),
          .protocol = text("protocol"),
          .evaluation_key = text("evaluation_key"),
          .curve_key = added("curve_key"),
          .cause = text("cause"),
          .seconds = number("seconds"),
          .core_seconds = number("core_seconds"),
          .trunk_steps = stored.find("trunk_steps") == nullptr ? 0 : integer("trunk_steps"),
          .loss_key = added("loss_key"),
          .metrics_hash = added("metrics_hash"),
          .step_seconds = stored.find("step_seconds") == nullptr ? 0 : number("step_seconds")};
}

}  // namespace

const char* status_name(RunStatus status) {
  return kStatusNames.at(static_cast<std::size_t>(status));
}

RunState state_from_json(const std::string& json, const std::string& source_name) {
  return state_of(parse_yaml(json, source_name));
}

std::string state_to_json(const RunState& state) {
  Config stored = Config::map({{"format", Config::integer(kStateFormat)},
                               {"status", Config::text(status_name(state.status))},
                               {"step", Config::integer(state.step)},
                               {"steps", Config::integer(state.steps)},
                               {"tokens", Config::integer(state.tokens)},
                               {"loss", state.loss ? Config::number(*state.loss) : Config()},
                               {"protocol", Config::text(state.protocol)},
                               {"evaluation_key", Config::text(state.evaluation_key)},
                               {"curve_key", Config::text(state.curve_key)},
                               {"cause", Config::text(state.cause)},
                               {"seconds", Config::number(state.seconds)},
                               {"core_seconds", Config::number(state.core_seconds)},
                               {"trunk_steps", Config::integer(state.trunk_steps)},
                               {"loss_key", Config::text(state.loss_key)},
                               {"metrics_hash", Config::text(state.metrics_hash)}});
  if (state.step_seconds > 0) {
    stored.set("step_seconds", Config::number(state.step_seconds));
  }
  return stored.json();
}

std::string metrics_to_csv(const std::vector<Metric>& metrics) {
  std::string text = "step,split,protocol,metric,eval_len,subset,value\n";
  for (const Metric& row : metrics) {
    text += csv_line({std::to_string(row.step), row.split, row.protocol, row.metric,
                      std::to_string(row.eval_len), row.subset, exact_text(row.value)});
  }
  return text;
}

std::vector<Metric> metrics_from_csv(const std::string& text, const std::string& source_name) {
  std::vector<Metric> metrics;
  const std::vector<CsvRow> rows = parse_csv(text, source_name);
  for (std::size_t row = 1; row < rows.size(); ++row) {
    const auto& [line, cells] = rows[row];
    if (cells.size() < 7 || !parse_integer(cells[0]) || !parse_integer(cells[4]) ||
        !parse_exact(cells[6])) {
      throw InputError({source_name, line}, "the file is damaged");
    }
    metrics.push_back({*parse_integer(cells[0]), cells[1], cells[2], cells[3],
                       *parse_integer(cells[4]), cells[5], *parse_exact(cells[6])});
  }
  return metrics;
}

RunState RunFolder::state() const {
  const fs::path file = path_ / "state.json";
  if (!fs::exists(file)) {
    return {};
  }
  const std::string text = read_file(file);
  RunState state;
  Config format = Config::integer(kStateFormat);
  try {
    const Config stored = parse_yaml(text, file.string());
    format = Config::integer(stored.at("format").as_integer("")).located(stored.where());
    state = state_of(stored);
  } catch (const InputError&) {
    reject_newer_format(format, kStateFormat);
    return {.damage = file.string() + " is damaged, so the run goes on from its newest weights"};
  }
  if (state.status == RunStatus::done && !fits(state, text_of(path_ / "metrics.csv"))) {
    state.damage = fmt::format(
        "{} is damaged or does not agree with state.json, so the run is evaluated again",
        (path_ / "metrics.csv").string());
  }
  return state;
}

std::vector<Metric> RunFolder::more_metrics(const char* file) const {
  return metrics_from_csv(text_of(path_ / file), (path_ / file).string());
}

void RunFolder::write_state(const RunState& state) const {
  write_file(path_ / "state.json", state_to_json(state));
}

Curve RunFolder::read_curve(std::int64_t steps, bool done) const {
  std::vector<std::string> lines = split(text_of(path_ / "curve.csv"), '\n');
  lines.pop_back();  // a kill can cut the last line short
  Curve curve;
  bool whole = true;
  std::int64_t trained = 0;
  for (const std::string& line : lines) {
    if (const auto point = read_point(line)) {
      curve.points.push_back(*point);
      trained += point->split == "train" && point->step <= steps ? 1 : 0;
    } else if (line != kCurveHeader && trained < steps) {
      whole = false;
    }
  }
  if (!whole || trained != steps ||
      (done && (curve.points.empty() || curve.points.back().split != "valid"))) {
    curve.damage =
        fmt::format("{} is damaged, so the curve lacks rows; the loss does not depend on them",
                    (path_ / "curve.csv").string());
  }
  return curve;
}

void RunFolder::write_curve(const std::vector<CurvePoint>& points) const {
  write_file(path_ / "curve.csv", fmt::format("{}\n{}", kCurveHeader, curve_lines(points)));
}

void RunFolder::append_to_curve(const std::vector<CurvePoint>& points) const {
  append_to_file(path_ / "curve.csv", curve_lines(points));
}

void RunFolder::sync_curve() const { sync_to_disk(path_ / "curve.csv"); }

std::vector<Metric> RunFolder::metrics() const {
  return metrics_from_csv(text_of(path_ / "metrics.csv"), (path_ / "metrics.csv").string());
}

std::string RunFolder::write_metrics(const std::vector<Metric>& metrics) const {
  const std::string text = metrics_to_csv(metrics);
  write_file(path_ / "metrics.csv", text);
  return short_hash(text);
}

std::string RunFolder::sample() const { return text_of(path_ / "sample.txt"); }

void RunFolder::write_sample(const std::string& text) const {
  if (text.empty()) {
    fs::remove(path_ / "sample.txt");
  } else {
    write_file(path_ / "sample.txt", text);
  }
}

void RunFolder::set_aside(const std::string& name, const std::string& damage) const {
  warn(damage);
  log(damage);
  if (fs::exists(path_ / name)) {
    write_file(path_ / (name + ".damaged"), read_file(path_ / name));
  }
}

void RunFolder::log(const std::string& message) const {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  ::gmtime_r(&now, &utc);
  std::array<char, 32> stamp{};
  static_cast<void>(std::strftime(stamp.data(), stamp.size(), "%FT%TZ", &utc));
  append_to_file(path_ / "log.txt", fmt::format("{} {}\n", stamp.data(), message));
}

fs::path RunFolder::checkpoint_path(std::int64_t step) const {
  return path_ / fmt::format("{}{:09}.h5", kCheckpointPrefix, step);
}

std::vector<fs::path> RunFolder::checkpoints() const {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, absent)) {
    const std::string stem = entry.path().stem().string();
    if (stem.starts_with(kCheckpointPrefix) && entry.path().extension() == ".h5" &&
        parse_integer(stem.substr(kCheckpointPrefix.size()))) {
      found.push_back(entry.path());
    }
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

fs::path RunFolder::final_weights_path() const { return path_ / "final.h5"; }

bool RunFolder::has_weights() const {
  return fs::exists(final_weights_path()) || !checkpoints().empty();
}

}  // namespace posweep
