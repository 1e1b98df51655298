#include "analysis/output/format.h"

#include <fmt/format.h>

#include <array>

#include "support/text.h"

namespace posweep::analysis {

std::string counted(std::size_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listed(std::vector<std::string> items, const std::string& conjunction) {
  if (items.size() < 2) {
    return join(items, "");
  }
  const std::string last = items.back();
  items.pop_back();
  return join(items, ", ") + " " + conjunction + " " + last;
}

std::string fixed(double value, int decimals) {
  // Adding zero takes the sign off the -0 that a negated tie is.
  return std::isnan(value) ? kNoValue : fmt::format("{:.{}f}", value + 0.0, decimals);
}

std::string nats(double value) { return fixed(value, std::abs(value) < 1 ? 4 : 2); }

std::string gap_text(const Results& results, double gap) {
  return (gap < 1e-4 ? "under 0.0001" : nats(gap)) + results.measure().unit();
}

std::string percent(double chance) {
  if (chance > 0.99 || chance < 0.01) {
    return chance > 0.5 ? "over 99%" : "under 1%";
  }
  return std::isnan(chance) ? kNoValue : fmt::format("{:.0f}%", 100 * chance);
}

std::string names_text(const Findings& findings, const std::vector<std::size_t>& encodings,
                       const std::string& conjunction) {
  constexpr std::size_t kMaxNamed = 3;
  std::vector<std::string> names;
  names.reserve(encodings.size());
  for (const std::size_t encoding : encodings) {
    names.push_back(findings.name(encoding));
  }
  if (names.size() > kMaxNamed + 1) {
    names[kMaxNamed] = fmt::format("{} more", names.size() - kMaxNamed);
    names.resize(kMaxNamed + 1);
  }
  return listed(names, conjunction);
}

std::string by_measure(const Measure& measure, const std::string& preposition) {
  const char* direction = measure.sign() < 0 ? " (higher is better)" : " (lower is better)";
  return measure.is_default()
             ? ""
             : preposition + measure.name() + (measure.higher_is_better ? direction : "");
}

std::string with_interval(const Estimate& estimate) {
  const auto [low, high] = estimate.interval();
  return nats(estimate.value) +
         (std::isnan(low) ? "" : fmt::format(" [{}, {}]", nats(low), nats(high)));
}

std::string seeds_text(const SeedRange& range) {
  if (range.low == 0) {
    return {};
  }
  if (range.high == 0 || range.high == kMaxSeeds) {
    return fmt::format("{} or more", range.low);
  }
  return range.low == range.high ? fmt::format("about {}", range.low)
                                 : fmt::format("{} to {}", range.low, range.high);
}

std::string context_of(const Results& results, const GridPoint& grid_point, Axis axis) {
  const std::string others = results.describe_others(grid_point, axis);
  return others.empty() ? "" : " (" + others + ")";
}

std::string level_pair_text(const Results& results, const LevelPair& level_pair) {
  return fmt::format("{} to {}{}", results.describe(level_pair.from, level_pair.axis),
                     results.level(level_pair.to, level_pair.axis),
                     context_of(results, level_pair.to, level_pair.axis));
}

std::string tally(const std::vector<PairVerdict>& pairs) {
  static constexpr std::array<std::array<const char*, 2>, kVerdicts.size()> kVerbs = {
      {{"holds", "hold"},
       {"reverses", "reverse"},
       {"fades", "fade"},
       {"emerges", "emerge"},
       {"is a tie", "are ties"},
       {"is undecided", "are undecided"}}};
  std::vector<std::string> parts;
  for (const Verdict verdict : kVerdicts) {
    if (const int count = count_of(pairs, verdict); count > 0) {
      parts.push_back(fmt::format("{} {}", count,
                                  kVerbs.at(static_cast<std::size_t>(verdict))[count > 1 ? 1 : 0]));
    }
  }
  return parts.empty() ? "none is decided" : listed(parts);
}

std::string in_unit(const Results& results) {
  return results.measure().is_loss() ? " in nats per token" : "";
}

std::string caveat_names(const Caveats& caveats) {
  std::vector<std::string> names;
  for (const auto& [caveat, cases] : caveats) {
    names.emplace_back(caveat_name(caveat));
  }
  return join(names, " ");
}

}  // namespace posweep::analysis
