#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/output/forecast_text.h"
#include "analysis/output/format.h"
#include "analysis/output/methods.h"

namespace posweep::analysis {

namespace {

std::string forecast_paragraph(const Findings& findings) {
  return fmt::format(
      "To forecast the ranking at {}, we model each rival's result, relative to the others, as a "
      "random walk in the logarithm of the {}. Its spread follows from how far the rivals moved "
      "against each other in our runs, from each rival's drift, and from the noise. The results at "
      "the target jointly follow Student's t around the last measured ones, with three constants "
      "that were fitted to 13 other ladders. The shortlist is the smallest set of rivals that "
      "includes the best with a probability of 90%.",
      target_text(findings, *findings.forecast()), axis_word(findings.forecasts.axis));
}

}  // namespace

std::vector<std::string> methods_paragraphs(const Findings& findings) {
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
  std::string text = fmt::format(
      "The study has {}{} over {}. The outcome is the final {}{}{}. ",
      counted(results.runs().size(), "run"),
      std::ranges::any_of(results.runs(), &Run::tuning) ? ", including those for tuning," : "",
      listed(grid), results.measure().is_loss() ? "validation " : "", results.measure().name(),
      in_unit(results));
  if (const auto run =
          std::ranges::find_if_not(results.runs(), &std::vector<int>::empty, &Run::interims);
      run != results.runs().end()) {
    text += fmt::format(
        "In the main comparison, seeds could be added where a pair needed them, with interim "
        "analyses "
        "after {} seeds. The last analysis spent half of the significance level and the others "
        "shared the rest, which all p-values and intervals allow for. ",
        fmt::join(run->interims, ", "));
  }
  text += results.paired()
              ? "The gap between two encodings is their mean difference over the seeds "
                "that both finished, and is tested with a paired t-test. "
              : "The gap between two encodings is the difference of their means, and is "
                "tested with Welch's t-test, as the seeds are not known to be paired. ";
  text += fmt::format(
      "At a significance level of 5%, we call a gap clear if it differs from zero, and negligible "
      "if two one-sided tests place it within {:g}{}, which takes precedence. Each claim must also "
      "pass the same test under Holm's correction over {}, with a variance that is pooled over "
      "both compared conditions and is at least the median pair's. A pair's order holds or "
      "reverses if its gap is clear in both conditions. It fades or emerges if the gap is clear in "
      "one, negligible in the other, and differs between them. It is a tie if the gap is "
      "negligible in both. Otherwise it is undecided, as it always is with one seed or a diverged "
      "run. A reversal is confirmed if whatever was tuned automatically has been tuned again in "
      "both conditions, and both gaps exceed a wider bound that was set by simulating skewed and "
      "bimodal noise. ",
      options.margin, results.measure().unit(),
      options.baseline_only ? "the pairs with " + options.baseline : "all pairs");
  if (const Comparison* headline = findings.headline()) {
    text += fmt::format("The main comparison is from {}; any other is exploratory. ",
                        level_pair_text(results, headline->level_pair));
  }
  std::vector paragraphs = {
      text + "Intervals cover the variation between seeds, not the choice of validation text."};
  if (findings.forecast() != nullptr && findings.forecast()->reason.empty()) {
    paragraphs.push_back(forecast_paragraph(findings));
  }
  return paragraphs;
}

}  // namespace posweep::analysis
