#include "launch/sweep/cost.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

/// From docs/encodings.md; the others are within 5% of `none`.
const Speeds& cpu_speeds() {
  static const Speeds speeds = {{"fire", 0.68},    {"scalable-softmax", 0.9},
                                {"fox", 0.9},      {"stick-breaking", 0.93},
                                {"shaw", 0.84},    {"transformer-xl", 0.72},
                                {"cope", 0.84},    {"pope", 0.68},
                                {"deberta", 0.65}, {"dape", 0.59},
                                {"path", 0.52},    {"carope", 0.8}};
  return speeds;
}

/// Attention's share of the FLOPs in the shape that those were measured on.
constexpr double kMeasuredShare = 0.24;

/// The time that an encoding adds. On another shape it grows with attention's share of the work.
double extra_time(const Config& encoding, double attention_share, const Speeds& measured) {
  const Config* parts = encoding.find("parts");
  if (parts != nullptr) {
    double sum = 0;
    for (const Config& part : parts->items()) {
      sum += extra_time(part, attention_share, measured);
    }
    return sum;
  }
  const std::string& type = (encoding.is_map() ? encoding.at("type") : encoding).scalar();
  if (measured.contains(type)) {
    return (1 / measured.at(type)) - 1;
  }
  return cpu_speeds().contains(type)
             ? ((1 / cpu_speeds().at(type)) - 1) * attention_share / kMeasuredShare
             : 0;
}

/// The steps that it takes from a shorter budget's run, if that is trained whenever this one is.
std::int64_t shared_steps(const Plan& plan, RunTracker& tracker, const CurrentRun& row) {
  if (!row.run.cell->copy.empty()) {
    return row.run.size.steps;
  }
  if (row.view.state.step > 0 || row.run.task.is_trial()) {
    return row.view.state.trunk_steps;
  }
  const std::vector<CellPlan>& cells = plan.stored.cells;
  for (auto shorter = find_seed(plan.stored, row.run.cell->shorter, row.run.seed); shorter;
       shorter = find_seed(plan.stored, cells[shorter->cell].shorter, row.run.seed)) {
    const CellPlan& cell = cells[shorter->cell];
    if (tracker.decisions().readiness(*shorter).kind != Readiness::Kind::never &&
        (plan.selected.contains(*shorter) || tracker.view(*shorter).finished()) &&
        cell.decay_start < cell.runs.size.steps) {
      return cell.decay_start;
    }
  }
  return 0;
}

}  // namespace

Speeds read_speeds(const std::filesystem::path& file) {
  Speeds speeds;
  if (!std::filesystem::exists(file)) {
    throw InputError({file.string()}, "there is no such file");
  }
  for (const std::string& line : split(read_file(file), '\n')) {
    if (!trim(line).empty()) {
      const Config row = parse_yaml(line, file.string());
      speeds[row.at("encoding").as_text("encoding")] =
          Options(Config::map({{"relative_speed", row.at("relative_speed")}}), "")
              .number("relative_speed", 1, Range::above(0), "");
    }
  }
  return speeds;
}

std::vector<CostedRun> cost_runs(const Plan& plan, RunTracker& tracker, const Speeds& measured) {
  std::vector<CostedRun> costed;
  std::set<std::string> counted;
  for (const Task& task : plan.selected) {
    const Readiness readiness = tracker.decisions().readiness(task);
    if (readiness.kind == Readiness::Kind::never) {
      continue;
    }
    const ListedRun run = tracker.decisions().run(task);
    CostedRun& made = costed.emplace_back(tracker.row_of(run), readiness.certain);
    if (!run.id.empty() && !counted.insert(run.id).second) {
      continue;
    }
    const RunView& view = made.row.view;
    const std::int64_t shared = shared_steps(plan, tracker, made.row);
    const std::int64_t done = view.finished() ? run.size.steps : std::max(shared, view.state.step);
    made.flops = run.size.flops_per_step() * static_cast<double>(run.size.steps - shared);
    made.flops_left = run.size.flops_per_step() * static_cast<double>(run.size.steps - done);
    const RunSpec& spec = plan.sweep.cells[task.cell].spec;
    const auto attention =
        static_cast<double>(6 * spec.model.layers * spec.seq_len * spec.model.width);
    made.slowdown = 1 + extra_time(spec.encoding,
                                   std::min(1.0, attention / run.size.flops_per_token), measured);
  }
  return costed;
}

CostRange hours_left(const std::vector<CostedRun>& runs, double rate) {
  CostRange hours;
  for (const CostedRun& run : runs) {
    hours.add(run.flops_left * run.slowdown / (rate * 3600), run.certain);
  }
  return hours;
}

CostRange gpu_hours_left(const std::vector<CostedRun>& runs) {
  CostRange hours;
  for (const CostedRun& run : runs) {
    hours.add(run.flops_left * run.slowdown / (run.gpu_rate * 3600), run.certain);
  }
  return hours;
}

std::vector<CostedRun> of_size(const std::vector<CostedRun>& runs, const std::string& size) {
  std::vector<CostedRun> own;
  std::ranges::copy_if(runs, std::back_inserter(own), [&](const CostedRun& run) {
    return run.row.run.name().levels[Axis::size] == size;
  });
  return own;
}

std::string range_text(CostRange range, const std::function<std::string(double)>& text) {
  return range.least == range.most ? text(range.least)
                                   : fmt::format("{} to {}", text(range.least), text(range.most));
}

}  // namespace posweep
