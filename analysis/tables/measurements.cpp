#include "analysis/tables/measurements.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <set>

#include "analysis/statistics/sample.h"
#include "analysis/tables/cells.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// Reads chosen columns of one of our own tables row by row: curves.csv may not fit in memory.
class RowStream {
 public:
  RowStream(const std::filesystem::path& file, std::initializer_list<std::string_view> columns,
            std::string_view optional_column = {})
      : name_(file.string()), stream_(file, std::ios::binary) {
    if (!read_row()) {
      return;
    }
    width_ = cells_.size();
    for (const std::string_view column : columns) {
      const auto found = std::ranges::find(cells_, column);
      if (found == cells_.end() && column != optional_column) {
        throw InputError({name_, line_}, fmt::format("the header has no column {}", column));
      }
      columns_.push_back(static_cast<std::size_t>(found - cells_.begin()));
    }
  }

  bool next() {
    const bool found = read_row();
    if (found && cells_.size() != width_) {
      throw InputError({name_, line_}, fmt::format("this row has {} cells, but the header has {}",
                                                   cells_.size(), width_));
    }
    return found;
  }

  /// `column` indexes the constructor's list. The text is empty if the table lacks that column.
  std::string_view text(std::size_t column) const {
    return columns_[column] < width_ ? cells_[columns_[column]] : std::string_view();
  }

  double number(std::size_t column) const {
    const auto value = text(column).empty() ? kUnknown : parse_exact(text(column));
    if (!value) {
      throw InputError({name_, line_}, quote(text(column)) + " is not a number");
    }
    return *value;
  }

  std::int64_t integer(std::size_t column) const {
    const double value = number(column);
    return std::isfinite(value) ? std::llround(value) : 0;
  }

 private:
  bool read_row() {
    cells_.clear();
    while (cells_.empty() && std::getline(stream_, text_)) {
      ++line_;
      if (text_.find('"') == std::string::npos && text_.find('\'') == std::string::npos) {
        split_plain_row();
      } else {
        split_quoted_row();
      }
    }
    return !cells_.empty();
  }

  void split_plain_row() {
    const std::string_view row(text_.data(), text_.size() - (text_.ends_with('\r') ? 1 : 0));
    for (std::size_t start = 0; !row.empty() && start <= row.size();) {
      const std::size_t end = std::min(row.find(',', start), row.size());
      cells_.push_back(row.substr(start, end - start));
      start = end + 1;
    }
  }

  void split_quoted_row() {
    auto quotes = std::ranges::count(text_, '"');
    for (std::string more; quotes % 2 == 1 && std::getline(stream_, more); ++line_) {
      quotes += std::ranges::count(more, '"');
      text_ += '\n' + more;
    }
    unquoted_ = std::move(parse_csv(text_, name_).at(0).cells);
    cells_.assign(unquoted_.begin(), unquoted_.end());
  }

  std::string name_;
  std::ifstream stream_;
  int line_ = 0;
  std::size_t width_ = 0;
  std::vector<std::size_t> columns_;
  std::string text_;
  std::vector<std::string> unquoted_;
  std::vector<std::string_view> cells_;
};

class TrainMeans {
 public:
  explicit TrainMeans(double all_tokens = 0) : all_tokens_(all_tokens) {}

  void add(double tokens, double loss) {
    if (all_tokens_ > 0 && tokens > 0) {
      const double index = std::ceil(std::min(tokens / all_tokens_, 1.0) * kTrainParts) - 1;
      Part& part = parts_.at(static_cast<std::size_t>(index));
      part = {std::max(part.tokens, tokens), part.sum + loss, part.steps + 1};
    }
  }

  Curve curve() const {
    Curve points;
    for (const Part& part : parts_) {
      if (part.steps > 0) {
        points[part.tokens] = part.sum / part.steps;
      }
    }
    return points;
  }

 private:
  struct Part {
    double tokens = 0;
    double sum = 0;
    double steps = 0;
  };

  double all_tokens_;
  std::array<Part, kTrainParts> parts_;
};

/// The runs whose validation curve would share a figure with one that was scored on other tokens.
std::vector<const Run*> with_unlike_curves(
    const Results& results, const std::unordered_map<std::string_view, std::string>& scored_on) {
  std::map<GridPoint, std::vector<const Run*>> across_sizes;
  for (const Run& run : results.runs()) {
    if (run.counts() && scored_on.contains(run.id)) {
      GridPoint grid_point = run.grid_point;
      grid_point[Axis::size] = 0;
      across_sizes[grid_point].push_back(&run);
    }
  }
  std::vector<const Run*> unlike;
  for (const auto& [grid_point, runs] : across_sizes) {
    const std::string& first = scored_on.at(runs.front()->id);
    if (std::ranges::any_of(runs, [&](const Run* run) { return scored_on.at(run->id) != first; })) {
      unlike.insert(unlike.end(), runs.begin(), runs.end());
    }
  }
  return unlike;
}

}  // namespace

Measurements::Measurements(const std::filesystem::path& folder, const Results& results) {
  read_curves(folder / "curves.csv", results);
  read_metrics(folder / "metrics.csv");
  for (RowStream rows(folder / "samples.csv", {"run_id", "text"}); rows.next();) {
    runs_[std::string(rows.text(0))].sample = rows.text(1);
  }
  for (RowStream rows(folder / "distances.csv", {"run_id", "metric", "subset", "value"});
       rows.next();) {
    runs_[std::string(rows.text(0))].by_distance[std::string(rows.text(1))][rows.number(2)] =
        rows.number(3);
  }
  for (RowStream rows(folder / "settings.csv", {"cell_id", "key", "value"}); rows.next();) {
    settings_[std::string(rows.text(0))][std::string(rows.text(1))] = rows.text(2);
  }
}

void Measurements::read_curves(const std::filesystem::path& file, const Results& results) {
  std::unordered_map<std::string_view, TrainMeans> train;
  for (const Run& run : results.runs()) {
    train.try_emplace(run.id, run.tokens);
  }
  std::unordered_map<std::string_view, std::string> scored_on;
  for (RowStream rows(file, {"run_id", "tokens", "split", "loss", "scored_on"}, "scored_on");
       rows.next();) {
    const auto run = train.find(rows.text(0));
    const double tokens = rows.number(1);
    if (run == train.end() || std::isnan(tokens)) {
      continue;
    }
    if (rows.text(2) == "train") {
      run->second.add(tokens, rows.number(3));
    } else if (rows.text(2) == "valid") {
      runs_[std::string(run->first)].valid[tokens] = rows.number(3);
      scored_on.try_emplace(run->first, rows.text(4));
    }
  }
  for (const auto& [id, key] : scored_on) {  // "FINGERPRINT LIMIT"
    runs_[std::string(id)].valid_limit = parse_integer(split(key, ' ').back()).value_or(0);
  }
  const std::vector<const Run*> unlike = with_unlike_curves(results, scored_on);
  for (const Run* run : unlike) {
    runs_[run->id].valid.clear();
  }
  if (!unlike.empty()) {
    warnings_.push_back(
        fmt::format("The validation curves of {} runs were not all scored on the same tokens (see "
                    "scored_on in curves.csv), so figures show their training loss instead.",
                    unlike.size()));
  }
  for (const auto& [id, means] : train) {
    runs_[std::string(id)].train = means.curve();
  }
}

void Measurements::read_metrics(const std::filesystem::path& file) {
  for (RowStream rows(file,
                      {"run_id", "step", "split", "protocol", "metric", "eval_len", "subset",
                       "value", "higher_is_better"},
                      "higher_is_better");
       rows.next();) {
    if (!rows.text(8).empty()) {
      directions_[std::string(rows.text(4))].emplace(rows.text(8));
    }
    runs_[std::string(rows.text(0))].metrics.push_back(
        {rows.integer(1), std::string(rows.text(2)), std::string(rows.text(3)),
         std::string(rows.text(4)), rows.integer(5), std::string(rows.text(6)), rows.number(7)});
  }
  for (auto& [id, run] : runs_) {
    std::map<std::string, std::int64_t> last;
    for (const Metric& row : run.metrics) {
      last[row.metric] = std::max(last[row.metric], row.step);
    }
    std::erase_if(run.metrics, [&](const Metric& row) { return row.step < last[row.metric]; });
  }
}

std::optional<bool> Measurements::stored_direction(const std::string& metric) const {
  const auto found = directions_.find(metric);
  return found == directions_.end() ? std::nullopt : shared_flag(found->second);
}

const RunMeasurements& Measurements::of(const Run& run) const {
  static const RunMeasurements kNone;
  const auto found = runs_.find(run.id);
  return found == runs_.end() ? kNone : found->second;
}

const Settings& Measurements::settings_of(const Run& run) const {
  static const Settings kNone;
  const auto found = settings_.find(run.cell_id);
  return found == settings_.end() ? kNone : found->second;
}

Results Measurements::rescore(const Results& results, const Measure& measure) const {
  return results.rescored(measure, [&](const Run& run) {
    const auto length = parse_integer(results.level(run.grid_point, Axis::seq_len)).value_or(0);
    auto found = measure.find_in(of(run).metrics, length, run.protocol);
    if (measure.is_loss() && measure.subset.empty() && measure.eval_len == length &&
        (!found || longest_context_in(found->protocol) == 0)) {
      found = Metric{.protocol = run.protocol, .value = run.validation_loss};
    }
    return found;
  });
}

std::vector<std::string> Measurements::names() const {
  std::set<std::string> metrics;
  std::set<std::string> scopes;
  for (const auto& [id, run] : runs_) {
    for (const Metric& row : run.metrics) {
      metrics.insert("metric " + row.metric);
      scopes.insert(fmt::format("eval_len {}", row.eval_len));
      if (!row.subset.empty()) {
        scopes.insert("subset " + row.subset);
      }
    }
  }
  std::vector all(metrics.begin(), metrics.end());
  all.insert(all.end(), scopes.begin(), scopes.end());
  return all;
}

double Measurements::train_validation_gap(const Cell& cell) const {
  std::vector<double> gaps;
  for (const Run* run : cell) {
    if (const Curve& train = of(*run).train; run->outcome == Outcome::done && !train.empty()) {
      gaps.push_back(run->validation_loss - train.rbegin()->second);
    }
  }
  return mean(gaps);
}

}  // namespace posweep::analysis
