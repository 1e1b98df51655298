#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analysis/output/format.h"
#include "analysis/output/methods.h"

namespace posweep::analysis {

std::string methods_paragraph(const Findings& findings) {
  const Results& results = findings.results;
  const ReportOptions& options = findings.options;
  std::vector<std::string> grid = {counted(results.encodings().size(), "encoding")};
  for (const Axis axis : kAxes) {
    if (results.levels(axis).size() > 1) {
      grid.push_back(counted(results.levels(axis).size(), axis_word(axis)));
    } else if (!results.levels(axis)[0].empty()) {
      grid.push_back(fmt::format("one {} ({})", axis_word(axis), results.levels(axis)[0]));
    }
  }
  std::set<std::string> protocols;
  for (const Run& run : results.runs()) {
    if (run.outcome == Outcome::done && !run.protocol.empty()) {
      protocols.insert(run.protocol);
    }
  }
  std::string text = fmt::format(
      "The study has {} over {}. The outcome is the final {}{}{}. ",
      counted(results.runs().size(), "run"), listed(grid),
      (results.measure().is_loss() ? "validation " : "") + results.measure().name(),
      in_unit(results),
      protocols.empty() ? "" : " (" + listed({protocols.begin(), protocols.end()}) + ")");
  if (const auto run =
          std::ranges::find_if_not(results.runs(), &std::vector<int>::empty, &Run::interims);
      run != results.runs().end()) {
    text += fmt::format(
        "At the ends of the headline comparison, encodings could get more seeds where a pair "
        "needed them, with looks after {} seeds. The last look had half of every error rate and "
        "the "
        "others shared the rest, which p-values and intervals include. ",
        fmt::join(run->interims, ", "));
  }
  text += results.paired()
              ? "The gap between two encodings is their mean difference over the seeds "
                "that both finished, and is tested with a paired t-test. "
              : "The gap between two encodings is the difference of their means, and is "
                "tested with Welch's t-test, as the seeds are not known to be paired. ";
  text += fmt::format(
      "A gap is clear where it differs from zero, and lies within the margin of {:g}{} where two "
      "one-sided tests show so, which outranks being clear. Each such claim must also pass the "
      "same "
      "test with noise that is pooled over both levels and is at least the median pair's, under "
      "Holm's correction over {}. A pair holds or reverses where its gap is clear at both levels. "
      "It "
      "fades or emerges where its gap is clear at one level, within the margin at the other, and "
      "changes between them. It is a tie where it is within the margin at both, and is otherwise "
      "undecided, as it always is with one seed or a diverged run. A reversal is confirmed where "
      "what "
      "was tuned automatically has been tuned again at both levels, and both gaps exceed a wider "
      "bound, set by simulation for skewed and two-state noise. ",
      options.margin, results.measure().unit(),
      options.baseline_only ? "the pairs with " + options.baseline : "all pairs");
  if (const Comparison* headline = findings.headline()) {
    text += fmt::format("The headline comparison is from {}; any other is exploratory. ",
                        level_pair_text(results, headline->level_pair));
  }
  return text +
         "Decision accuracy is the share of pairs whose observed gap has the same sign at both "
         "levels. Intervals cover the variation between seeds, not the choice of validation text.";
}

}  // namespace posweep::analysis
