#include "analysis/forecast/random_walk.h"
#include "analysis/output/summary.h"
#include "support/random.h"
#include "support/text.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

/// One run a cell. Each rival has a loss for each of the sizes 1M, 4M, 16M and so on.
std::string ladder(const std::map<std::string, std::vector<double>>& losses) {
  std::string csv = kHeader;
  for (const auto& [name, by_size] : losses) {
    for (std::size_t i = 0; i < by_size.size(); ++i) {
      csv += runs(name, fmt::format("{}M", 1U << (2 * i)), {by_size[i]});
    }
  }
  return csv;
}

std::string three_rivals() {
  return ladder({{"a", {3.0, 2.7, 2.5}}, {"b", {3.02, 2.69, 2.51}}, {"c", {3.5, 3.21, 2.99}}});
}

std::vector<std::string> lines_of(const Findings& findings) {
  return summary_lines(findings, answer_of(findings));
}

TEST(Forecast, KeepsTheCloseRivalsAndDropsTheFarOne) {
  const Findings findings = findings_of(three_rivals());
  const auto shortlist = records(shortlist_csv(findings));
  ASSERT_EQ(shortlist.size(), 3);
  for (const Record& row : shortlist) {
    EXPECT_EQ(row.at("target"), "160000000");
    EXPECT_EQ(row.at("keep"), row.at("variant") == "c" ? "false" : "true");
  }
  const Forecast& forecast = *findings.forecast();
  EXPECT_GT(forecast.pair(0, 2).chance, 0.99);
  EXPECT_NEAR(forecast.pair(0, 1).chance, 0.6, 0.1);
  EXPECT_NEAR(forecast.pair(1, 0).gap, 0.01, 1e-12);
  EXPECT_EQ(lines_of(findings).at(4),
            "The ranking is not informative below size 16M. Tried on 16M, the forecast was sure of "
            "2 pairs and right about 2.");
}

TEST(Forecast, LevelRivalsShareTheChanceAndAreAllKept) {
  const Findings findings = findings_of(ladder({{"a", {3, 2}}, {"b", {3, 2}}, {"c", {3, 2}}}));
  for (const RivalForecast& rival : findings.forecast()->rivals) {
    EXPECT_NEAR(rival.chance_best, 1 / 3.0, 1e-12);
    EXPECT_TRUE(rival.keep);
  }
  EXPECT_EQ(findings.forecast()->pair(0, 1).chance, 0.5);
}

TEST(Forecast, WarnsOfARivalThatIsCatchingUp) {
  const Findings findings =
      findings_of(ladder({{"a", {3, 2.8, 2.6}}, {"b", {3.3, 2.97, 2.65}}, {"c", {4, 3.8, 3.6}}}));
  EXPECT_LT(findings.forecast()->pair(0, 1).chance, 0.7);
  EXPECT_TRUE(contains(join(lines_of(findings), "\n"), "b will pass a before the target"));
}

TEST(Forecast, SaysWhyItGivesNoChance) {
  const auto reason = [](const std::string& csv, const std::string& options) {
    const Findings findings = findings_of(csv, options);
    const Record pair = records(forecast_csv(findings)).at(0);
    EXPECT_EQ(pair.at("chance").empty(), !pair.at("reason").empty());
    EXPECT_EQ(records(shortlist_csv(findings)).back().at("keep").empty(),
              pair.at("chance").empty());
    return pair.at("reason");
  };
  EXPECT_EQ(reason(three_rivals(), "forecast: 480m"), "");
  EXPECT_TRUE(contains(reason(three_rivals(), "forecast: 481m"), "over 30 times the largest size"));
  EXPECT_TRUE(contains(reason(three_rivals(), "forecast: 4M"), "not beyond the largest size"));
  EXPECT_EQ(reason(three_rivals() + "\na,16M,2,nan", "{}"), "a diverged at size 16M");
  EXPECT_TRUE(contains(reason(kHeader + pair_at("small", 1, 0.1) + pair_at("big", 1, 0.1), "{}"),
                       "the sizes have no numbers"));
  EXPECT_TRUE(
      contains(reason("encoding,size,tokens,loss\na,1,5,3\nb,1,9,2\na,2,5,3\nb,2,9,1", "{}"),
               "unequal numbers of tokens"));
  for (const char* target : {"huge", "0", "-7b", "inf", "nan"}) {
    EXPECT_TRUE(refuses([&] { reason(three_rivals(), fmt::format("forecast: {}", target)); },
                        {"report.forecast", "such as 7b"}));
  }
}

TEST(Forecast, ARivalThatStoppedEarlyHasFurtherToGo) {
  const auto half_width = [](const std::vector<double>& losses) {
    const std::string csv = ladder({{"a", {3, 2.8, 2.6}}, {"b", {3.1, 2.92, 2.69}}, {"c", losses}});
    return findings_of(csv, "forecast: 64M").forecast()->pair(2, 0).half_width;
  };
  EXPECT_GT(half_width({3.2, 3.01}), half_width({3.2, 3.01, 2.795}));
}

TEST(Forecast, RunsAlongFlopsTokensOrBudgets) {
  const std::string rows = "\na,1e9,3\nb,1e9,3.5\na,4e9,2\nb,4e9,2.6";
  const double along_sizes = findings_of("encoding,size,loss" + rows).forecast()->pairs[0].chance;
  for (const auto& [column, unit] :
       {std::pair("flops", "FLOPs"), {"tokens", "tokens"}, {"budget", "units of budget"}}) {
    const Findings findings =
        findings_of(fmt::format("encoding,{},loss{}", column, rows), "{}", Origin::table);
    EXPECT_DOUBLE_EQ(findings.forecast()->pairs[0].chance, along_sizes);
    EXPECT_TRUE(
        contains(join(lines_of(findings), "\n"), fmt::format("Forecast for 40B {}:", unit)));
  }
}

/// The share of pairs that get 90% at ten times the size, although all rivals are equal.
double share_of_false_claims(int rivals, int sizes, double step, int seeds) {
  constexpr int kLadders = 4000;
  int claims = 0;
  for (int ladder = 0; ladder < kLadders; ++ladder) {
    std::vector<Rung> rungs;
    for (int size = 0; size < sizes; ++size) {
      Rung& rung = rungs.emplace_back(size * std::log(step));
      double variance = 0;
      for (int rival = 0; rival < rivals; ++rival) {
        std::vector<double> losses(seeds);
        const RandomKey key = RandomKey(ladder).with(size).with(rival);
        std::ranges::generate(losses, [&, seed = 0]() mutable { return key.normal(seed++); });
        variance += std::pow(rung.scores.emplace_back(estimate_mean(losses)).std_error, 2) / rivals;
      }
      for (Estimate& score : rung.scores) {
        score = {score.value, std::sqrt(variance), score.dof * (rivals - 1)};
      }
    }
    const RandomWalk walk(rungs, rungs.back().log_size + std::numbers::ln10);
    claims += std::abs(chance_below_zero(walk.gap(0, 1)) - 0.5) >= 0.4 ? 1 : 0;
  }
  return 1.0 * claims / kLadders;
}

TEST(Forecast, IsRarelySureOfEqualRivalsOnAnyLadder) {
  double worst = 0;
  for (const int rivals : {2, 3, 6, 12}) {
    for (const int sizes : {2, 3, 6}) {
      for (const double step : {2, 10}) {
        for (const int seeds : {1, 3}) {
          worst = std::max(worst, share_of_false_claims(rivals, sizes, step, seeds));
        }
      }
    }
  }
  fmt::print("at worst {}% of pairs\n", 100 * worst);
  EXPECT_LE(worst, 0.03);
}

/// Eight seeds, in which each rival has these means at the sizes 1m and 9m.
Findings replicated(const std::map<std::string, std::pair<double, double>>& means) {
  std::string csv = kHeader;
  for (const auto& [name, both] : means) {
    for (const auto& [size, loss] : {std::pair("1m", both.first), {"9m", both.second}}) {
      std::vector<double> losses(8);
      const RandomKey key = RandomKey().with(name).with(size);
      std::ranges::generate(losses,
                            [&, seed = 0]() mutable { return loss + (0.03 * key.normal(seed++)); });
      csv += runs(name, size, losses);
    }
  }
  return findings_of(csv);
}

TEST(Summary, SaysFirstWhetherTheWinnerHolds) {
  const auto low_swap = lines_of(replicated({{"a", {2, 1}}, {"b", {3, 3}}, {"c", {4, 2}}}));
  EXPECT_EQ(low_swap[0], "The winner holds: a is clearly best at both size 1m and 9m.");
  EXPECT_TRUE(low_swap[1].starts_with("Does the whole ranking hold? Not below the first place:"));
  EXPECT_EQ(low_swap[2], "c overtakes b, which is confirmed.");

  const auto top_swap = lines_of(replicated({{"a", {2, 2}}, {"b", {3, 1}}, {"c", {4, 3}}}));
  EXPECT_EQ(top_swap[0], "The winner does not hold: a comes first at size 1m, and b at 9m.");
  EXPECT_TRUE(top_swap[1].starts_with("Does the whole ranking hold? No:"));
}

TEST(Summary, NeverReadsAsYesWhenMostPairsAreUndecided) {
  const auto lines = lines_of(
      replicated({{"a", {2, 1}}, {"b", {2, 1}}, {"c", {2, 1}}, {"d", {2, 1}}, {"last", {3, 2}}}));
  EXPECT_TRUE(lines[0].starts_with("The winner is not certain") ||
              lines[0].starts_with("The winner may not hold"));
  EXPECT_EQ(lines[1],
            "Does the whole ranking hold? These runs mostly cannot tell: of 10 pairs, 4 hold and 6 "
            "are undecided.");
  EXPECT_LE(lines.size(), 8);
}

}  // namespace
}  // namespace posweep::analysis
