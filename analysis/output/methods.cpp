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
  const bool holm = options.correction == Correction::holm;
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
        "At the ends of the headline comparison, an encoding got more seeds while one of its pairs "
        "was open, with looks after {} seeds. The last look had half of every error rate and the "
        "others shared the rest, which p-values and intervals include. ",
        fmt::join(run->interims, ", "));
  }
  text += results.paired()
              ? "The gap between two encodings is their mean difference over the seeds "
                "that both finished, and is tested with a paired t-test. "
              : "The gap between two encodings is the difference of their means, and is "
                "tested with Welch's t-test, as the seeds are not known to be paired. ";
  text += fmt::format(
      "Noise is estimated for each pair and level alone. A gap is clear where it differs from zero "
      "with {} held at 5% over {} at that level. It lies within the margin of {:g}{} where two "
      "one-sided tests show so, with Holm's correction over the pairs at both levels; this "
      "outranks being clear. {}A pair fades or emerges where its gap is clear at one level, within "
      "the margin at the other, and changes between them (Holm). It is a tie where it is within "
      "the "
      "margin at both, and is otherwise undecided, as it always is with one seed or a diverged "
      "run. ",
      holm ? "the family-wise error rate (Holm)"
           : "the false discovery rate (Benjamini and Hochberg)",
      options.baseline_only ? "the pairs with " + options.baseline : "all pairs", options.margin,
      results.measure().unit(),
      holm ? "A pair holds or reverses where its gap is clear at both levels. "
           : "A pair holds where its gap is clear with one sign at both levels, with the false "
             "discovery rate of such verdicts held at 5%. It reverses where its gap differs from "
             "zero with opposite signs, with the family-wise error rate held at 5% by a weighted "
             "Bonferroni correction for the changes of sign that look like noise. ");
  if (const Comparison* headline = findings.headline()) {
    text += fmt::format("The headline comparison is from {}; any other is exploratory. ",
                        level_pair_text(results, headline->level_pair));
  }
  return text +
         "Decision accuracy is the share of pairs whose observed gap has the same sign at both "
         "levels. Intervals cover the variation between seeds, not the choice of validation text.";
}

}  // namespace posweep::analysis
