#include <fmt/format.h>

#include <algorithm>

#include "analysis/output/forecast_text.h"
#include "analysis/output/format.h"
#include "analysis/output/methods.h"
#include "analysis/tables/cells.h"
#include "analysis/verdicts/warnings.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// A size that `widens` another has twice its width, and so four times its matrices.
constexpr double kGrowth = 4;

/// A name as it stands in the YAML of --set.
std::string yaml_word(const std::string& name) {
  const bool plain = lowercase(name) != "null" && std::ranges::all_of(name, [](unsigned char c) {
                       return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
                     });
  return plain ? name : Config::text(name).canonical();
}

std::string command(const Findings& findings, const std::string& options) {
  const std::filesystem::path folder = (findings.sweep_folder / "").parent_path();
  const bool usual = folder == "results/" + path_component(findings.sweep_name);
  return fmt::format("posweep run {}{}{}", shell_word(folder / "sweep.yaml"),
                     usual ? "" : " --out " + shell_word(folder), options);
}

/// The FLOPs of a planned run, from those of a finished one with the same kind of budget. Attention
/// and the token tables grow only with the width, which is the root of the body's growth.
double scaled_flops(const Run& done, const Run& planned) {
  const auto unit = [](const Run& run) { return run.budget.substr(run.budget.find(' ') + 1); };
  double factor =
      label_value(planned.budget).value_or(kUnknown) / label_value(done.budget).value_or(kUnknown);
  if (unit(done) != unit(planned) || unit(done) == "FLOPs" || unit(done) == "minutes") {
    return unit(done) == unit(planned) ? factor * done.flops : kUnknown;
  }
  factor *= unit(done) == "tokens/param" ? planned.params / done.params : 1;
  const double growth = planned.non_embedding_params / done.non_embedding_params;
  const double of_body =
      std::min(done.flops, 6 * done.non_embedding_params * (done.tokens - done.inherited_tokens));
  return factor * ((growth * of_body) + (std::sqrt(growth) * (done.flops - of_body)));
}

/// The shortlist's runs at one size, on every dataset, length, budget and recipe.
Cell runs_of(const Results& results, const std::vector<std::size_t>& kept, std::size_t size) {
  Cell runs;
  for (const Run& run : results.runs()) {
    if (run.counts() && run.grid_point[Axis::size] == size &&
        std::ranges::count(kept, run.encoding) > 0) {
      runs.push_back(&run);
    }
  }
  return runs;
}

/// The time is that of one run after another, at the speed of the runs at `last`.
std::string cost_text(double flops, const Results& results, const GridPoint& last) {
  const Cell runs = results.runs_at(last);
  const double seconds =
      flops * finished_mean(runs, &Run::seconds) / finished_mean(runs, &Run::flops);
  if (std::isnan(flops) || flops <= 0) {
    return {};
  }
  return fmt::format(" (about {:.1e} FLOPs{})", flops,
                     std::isfinite(seconds) ? ", " + human_duration(seconds) : "");
}

std::string train_listed_size(const Findings& findings, const std::vector<std::size_t>& kept,
                              const GridPoint& last, const GridPoint& next) {
  const std::string& size = findings.results.level(next, Axis::size);
  std::string pattern = "size=" + size;
  for (const std::size_t encoding : kept) {
    pattern += ",encoding=" + findings.name(encoding);
  }
  double flops = 0;
  for (const Run* run : runs_of(findings.results, kept, next[Axis::size])) {
    GridPoint smaller = run->grid_point;
    smaller[Axis::size] = last[Axis::size];
    const Cell& known =
        findings.results.cell(findings.results.has(smaller) ? smaller : last, run->encoding);
    if (run->outcome != Outcome::done) {
      flops += known.empty() ? kUnknown : scaled_flops(*known[0], *run);
    }
  }
  return fmt::format("Next, at size {}{}: {}", size, cost_text(flops, findings.results, last),
                     command(findings, " --only " + shell_word(pattern)));
}

std::string train_wider_size(const Findings& findings, const std::vector<std::size_t>& kept,
                             const GridPoint& last) {
  const Results& results = findings.results;
  double first_seeds = HUGE_VAL;
  for (const Run& run : results.runs()) {
    if (run.counts()) {
      first_seeds = std::min(
          first_seeds, static_cast<double>(results.cell(run.grid_point, run.encoding).size()));
    }
  }
  double flops = 0;
  for (const Run* run : runs_of(results, kept, last[Axis::size])) {
    Run wider = *run;
    wider.non_embedding_params *= kGrowth;
    wider.params = wider.non_embedding_params + (2 * (run->params - run->non_embedding_params));
    // Seeds that were added as needed are not certain at the new size.
    const auto seeds = static_cast<double>(results.cell(run->grid_point, run->encoding).size());
    flops += scaled_flops(*run, wider) * (run->interims.empty() ? 1 : first_seeds / seeds);
  }
  std::string name = lowercase(human_count(kGrowth * findings.forecasts.amount(last)));
  while (!spelling_among(name, results.levels(Axis::size)).empty()) {
    name += "-wide";
  }
  std::vector<std::string> rivals;
  rivals.reserve(kept.size());
  for (const std::size_t encoding : kept) {
    rivals.push_back(yaml_word(findings.name(encoding)));
  }
  const std::string size =
      fmt::format("sizes+={{name: {}, widens: {}, only: [{}]}}", name,
                  yaml_word(results.level(last, Axis::size)), join(rivals, ", "));
  return fmt::format("Next{}: {}", cost_text(flops, results, last),
                     command(findings, " --set " + shell_word(size)));
}

/// For runs that this program cannot train, it can only name the size and the share of the cost.
std::string train_elsewhere(const Findings& findings, const Forecast& forecast) {
  const std::vector<std::size_t> kept = forecast.shortlist();
  const double next =
      std::min(forecast.target, kGrowth * findings.forecasts.amount(forecast.trained.back()));
  const std::string where = target_text(findings, {.target = next});
  if (kept.size() == forecast.rivals.size()) {
    return fmt::format("Next: train them all at about {}, since none can be dropped yet.", where);
  }
  return fmt::format(
      "Next: train only {} at about {}, for {} of the cost of all {}.",
      kept.size() == 1 ? findings.name(kept[0]) : fmt::format("the {} that are kept", kept.size()),
      where,
      percent(static_cast<double>(kept.size()) / static_cast<double>(forecast.rivals.size())),
      forecast.rivals.size());
}

}  // namespace

std::string next_step(const Findings& findings) {
  const Forecast* forecast = findings.forecast();
  const Results& results = findings.results;
  const bool can_train = !findings.sweep_folder.empty();
  const bool has_shortlist = forecast != nullptr && forecast->reason.empty();
  const std::vector<std::size_t> kept =
      has_shortlist ? forecast->shortlist() : std::vector<std::size_t>();
  const auto is_open = [](const Run* run) {
    return run->outcome == Outcome::unfinished || run->outcome == Outcome::failed;
  };
  if (has_shortlist && can_train && findings.forecasts.axis == Axis::size) {
    const GridPoint& last = forecast->trained.back();
    const auto open = std::ranges::find_if(forecast->line, [&](const GridPoint& grid_point) {
      return std::ranges::any_of(runs_of(results, kept, grid_point[Axis::size]), is_open);
    });
    if (open == forecast->line.end()) {
      return pretrained_models(findings).empty() ? train_wider_size(findings, kept, last)
                                                 : train_elsewhere(findings, *forecast);
    }
    if (last < *open) {
      return train_listed_size(findings, kept, last, *open);
    }
  }
  if (is_provisional(results) && can_train) {
    return "Next, to finish the sweep: " + command(findings, "");
  }
  if (has_shortlist) {
    return train_elsewhere(findings, *forecast);
  }
  return findings.headline() == nullptr && results.encodings().size() > 1
             ? "Next: add a larger size, which gives a forecast for sizes that you do not train."
             : "";
}

}  // namespace posweep::analysis
