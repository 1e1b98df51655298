#include "trainer/run/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "support/csv.h"
#include "support/files.h"
#include "support/format_version.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kStateFormat = 1;
constexpr std::array kStatusNames = {"pending", "running", "stopped", "done", "diverged", "failed"};
constexpr std::string_view kCheckpointPrefix = "step-";

/// A table of ours, read by column name.
class Table {
 public:
  explicit Table(const fs::path& path) : source_(path.string()) {
    std::string text = fs::exists(path) ? read_file(path) : "";
    // A kill can cut the last line short, and a crashed host can leave zeros behind it.
    text.erase(std::min(text.find('\0'), text.size()));
    text.erase(text.rfind('\n') + 1);
    rows_ = parse_csv(text, source_);
  }

  std::size_t size() const { return rows_.empty() ? 0 : rows_.size() - 1; }

  const std::string& text(std::size_t row, std::string_view column) const {
    const auto& header = rows_.front().cells;
    const auto index = static_cast<std::size_t>(std::ranges::find(header, column) - header.begin());
    if (index == header.size() || rows_[row + 1].cells.size() != header.size()) {
      throw damaged(row, column);
    }
    return rows_[row + 1].cells[index];
  }

  double number(std::size_t row, std::string_view column) const {
    const auto value = parse_exact(text(row, column));
    if (!value) {
      throw damaged(row, column);
    }
    return *value;
  }

  std::int64_t integer(std::size_t row, std::string_view column) const {
    return static_cast<std::int64_t>(number(row, column));
  }

 private:
  std::runtime_error damaged(std::size_t row, std::string_view column) const {
    return std::runtime_error(fmt::format("{}:{}: the file is damaged: no readable {}", source_,
                                          rows_[row + 1].line, quote(column)));
  }

  std::string source_;
  std::vector<CsvRow> rows_;
};

std::string curve_lines(const std::vector<CurvePoint>& points) {
  std::string lines;
  for (const CurvePoint& point : points) {
    lines += fmt::format("{},{},{},{}\n", point.step, point.tokens, point.split, point.loss);
  }
  return lines;
}

}  // namespace

const char* status_name(RunStatus status) {
  return kStatusNames.at(static_cast<std::size_t>(status));
}

RunState state_from_json(const std::string& json, const std::string& source_name) {
  const Config stored = parse_yaml(json, source_name);
  const auto integer = [&](const char* key) { return stored.at(key).as_integer(key); };
  const auto number = [&](const char* key) { return stored.at(key).as_number(key); };
  const auto text = [&](const char* key) { return stored.at(key).as_text(key); };
  refuse_newer_format(stored.at("format"), kStateFormat);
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
          .curve_key = stored.find("curve_key") == nullptr ? "" : text("curve_key"),
          .cause = text("cause"),
          .seconds = number("seconds"),
          .core_seconds = number("core_seconds")};
}

std::string state_to_json(const RunState& state) {
  const Config stored = Config::map({{"format", Config::integer(kStateFormat)},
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
                                     {"core_seconds", Config::number(state.core_seconds)}});
  return stored.json();
}

RunState RunFolder::state() const {
  const fs::path file = path_ / "state.json";
  return fs::exists(file) ? state_from_json(read_file(file), file.string()) : RunState();
}

void RunFolder::write_state(const RunState& state) const {
  write_file(path_ / "state.json", state_to_json(state));
}

std::vector<CurvePoint> RunFolder::curve() const {
  const Table table(path_ / "curve.csv");
  std::vector<CurvePoint> points;
  points.reserve(table.size());
  for (std::size_t row = 0; row < table.size(); ++row) {
    points.push_back({table.integer(row, "step"), table.integer(row, "tokens"),
                      table.text(row, "split"), table.number(row, "loss")});
  }
  return points;
}

void RunFolder::write_curve(const std::vector<CurvePoint>& points) const {
  write_file(path_ / "curve.csv", "step,tokens,split,loss\n" + curve_lines(points));
}

void RunFolder::append_to_curve(const std::vector<CurvePoint>& points) const {
  append_to_file(path_ / "curve.csv", curve_lines(points));
}

void RunFolder::sync_curve() const { sync_to_disk(path_ / "curve.csv"); }

std::vector<Metric> RunFolder::metrics() const {
  const Table table(path_ / "metrics.csv");
  std::vector<Metric> metrics;
  metrics.reserve(table.size());
  for (std::size_t row = 0; row < table.size(); ++row) {
    metrics.push_back({table.integer(row, "step"), table.text(row, "split"),
                       table.text(row, "protocol"), table.text(row, "metric"),
                       table.integer(row, "eval_len"), table.text(row, "subset"),
                       table.number(row, "value")});
  }
  return metrics;
}

void RunFolder::write_metrics(const std::vector<Metric>& metrics) const {
  std::string text = "step,split,protocol,metric,eval_len,subset,value\n";
  for (const Metric& row : metrics) {
    text += csv_line({std::to_string(row.step), row.split, row.protocol, row.metric,
                      std::to_string(row.eval_len), row.subset, exact_text(row.value)});
  }
  write_file(path_ / "metrics.csv", text);
}

std::string RunFolder::sample() const {
  const fs::path file = path_ / "sample.txt";
  return fs::exists(file) ? read_file(file) : "";
}

void RunFolder::write_sample(const std::string& text) const {
  if (text.empty()) {
    fs::remove(path_ / "sample.txt");
  } else {
    write_file(path_ / "sample.txt", text);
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

}  // namespace posweep
