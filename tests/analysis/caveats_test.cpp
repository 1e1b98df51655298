#include <ranges>

#include "analysis/output/answer.h"
#include "analysis/output/format.h"
#include "analysis/output/standings.h"
#include "analysis/report.h"
#include "support/files.h"
#include "support/process.h"
#include "support/random.h"
#include "support/text.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

using Edit = std::function<void(Record&)>;

bool is(const Record& row, const std::string& encoding, const std::string& size) {
  return row.at("encoding") == encoding && row.at("size") == size;
}

void add_to(Record& row, double more) {
  row["loss"] = std::to_string(std::stod(row["loss"]) + more);
}

/// A sound sweep, in which a leads b by 0.1 and both are best at the rate 0.002, after `edit`.
std::string sweep(const Edit& edit, RandomKey key = RandomKey()) {
  std::string text;
  int count = 0;
  for (const char* size : {"1m", "9m"}) {
    for (const char* encoding : {"a", "b"}) {
      for (const auto& [seed, rate] :
           {std::pair(0, 0.001), {0, 0.002}, {0, 0.004}, {1, 0.002}, {2, 0.002}, {3, 0.002}}) {
        const double loss = (*encoding == 'a' ? 3 : 3.1) + (rate == 0.002 ? 0 : 0.05) +
                            (0.05 * key.with("seed").normal(seed)) + (0.01 * key.normal(count++));
        Record row = {{"encoding", encoding},
                      {"size", size},
                      {"seed", std::to_string(seed)},
                      {"lr", fmt::to_string(rate)},
                      {"loss", std::to_string(loss)},
                      {"tuning", fmt::to_string(seed == 0)},
                      {"selected", fmt::to_string(rate == 0.002)},
                      {"tokens", "1000"},
                      {"params", size},
                      {"epochs", "1"},
                      {"bigram_loss", "5"}};
        edit(row);
        const auto line = [](auto cells) { return csv_line({cells.begin(), cells.end()}); };
        text += text.empty() ? line(std::views::keys(row)) : "";
        text += row["size"].empty() ? "" : line(std::views::values(row));
      }
    }
  }
  return text;
}

std::string caveats_of(const std::string& table) {
  return records(verdicts_csv(findings_of(table))).at(0).at("caveats");
}

TEST(Caveats, SoundSweepsGetNone) {
  int flagged = 0;
  for (int draw = 0; draw < 200; ++draw) {
    flagged += caveats_of(sweep([](Record&) {}, RandomKey(draw))).empty() ? 0 : 1;
  }
  EXPECT_LE(flagged, 10);
}

TEST(Caveats, ManyPairsDoNotMakeStrayRuns) {
  const auto strays = [](int draw, double fault) {
    const RandomKey key(draw);
    std::string table = "encoding,size,seed,loss";
    for (int run = 0; run < 7 * 2 * 3; ++run) {
      const int seed = run % 3;
      const double loss = 3 + (0.1 * key.with("seed").normal(seed)) + (0.01 * key.normal(run));
      table += fmt::format("\ne{},{}m,{},{}", run / 6, 1 + (run / 3 % 2), seed,
                           loss + (run == 0 ? fault : 0));
    }
    return contains(verdicts_csv(findings_of(table)), "stray_run") ? 1 : 0;
  };
  int false_alarms = 0;
  int found = 0;
  for (int draw = 0; draw < 100; ++draw) {
    false_alarms += strays(draw, 0);
    found += strays(draw, 0.3);
  }
  EXPECT_LE(false_alarms, 5);
  EXPECT_GE(found, 95);
}

TEST(Caveats, EachFaultGetsItsOwn) {
  const auto set = [](const char* column, const char* value) {
    return [=](Record& row) { row[column] = is(row, "b", "9m") ? value : row[column]; };
  };
  const auto drop = [](const std::function<bool(const Record&)>& unwanted) {
    return [=](Record& row) { row["size"] = unwanted(row) ? "" : row["size"]; };
  };
  const auto raise = [](const char* column, const char* value, double by) {
    return [=](Record& row) { add_to(row, is(row, "a", "9m") && row[column] == value ? by : 0); };
  };
  for (const auto& [names, edit] : std::vector<std::pair<std::string, Edit>>{
           {"unequal_tokens", set("tokens", "1100")},
           {"unequal_params", set("params", "27m")},
           {"repeated_data", set("epochs", "12")},
           {"untuned", drop([](const Record& row) { return row.at("seed") == "0"; })},
           {"unequal_tuning untuned", drop([](const Record& row) {
              return row.at("seed") == "0" && row.at("encoding") == "b";
            })},
           {"rate_at_edge", drop([](const Record& row) { return row.at("lr") == "0.004"; })},
           {"rate_sensitive", raise("lr", "0.004", 0.3)},
           {"stray_run", raise("seed", "2", 0.6)},
           {"undertrained", [](Record& row) { row["bigram_loss"] = "3.2"; }}}) {
    EXPECT_EQ(caveats_of(sweep(edit)), names);
    const Findings findings = findings_of(sweep(edit));
    EXPECT_TRUE(contains(all_text(findings), "Caveat for 1 pair (" + split(names, ' ')[0] + "): "));
  }
}

TEST(Caveats, AGapThatChangesWithTheBudgetIsMoving) {
  const auto with_earlier_gap = [](double gap) {
    return caveats_of("encoding,size,seed,loss,budget" + pair_at("1m", 0.1, 0.002, ",100") +
                      pair_at("9m", gap, 0.002, ",100") + pair_at("1m", 0.1, 0.001, ",200") +
                      pair_at("9m", 0.1, 0.001, ",200"));
  };
  EXPECT_EQ(with_earlier_gap(0.11), "");
  EXPECT_EQ(with_earlier_gap(0.2), "gap_moving");
}

Findings by_accuracy(const std::string& rows) {
  return findings_of("encoding,size,seed,test_acc" + rows, "{metric: test_acc}", Origin::table,
                     {.measure = {.metric = "test_acc", .higher_is_better = true}});
}

TEST(Measures, HigherIsBetterInEveryWord) {
  const Findings findings =
      by_accuracy(runs("a", "1m", {90, 91, 92}) + runs("b", "1m", {50, 51, 52}) +
                  runs("a", "9m", {60, 61, 62}) + runs("b", "9m", {80, 81, 82}));
  EXPECT_EQ(findings.options.margin, 1);
  const std::string text = all_text(findings);
  for (const char* part :
       {"by test_acc (higher is better)", "At size 1m, a is clearly best, 40.00 ahead",
        "Reverses (unconfirmed): a beats b by 40.00 at 1m, but b beats a", "gives up 20.00"}) {
    EXPECT_TRUE(contains(text, part)) << part << "\n" << text;
  }
  EXPECT_FALSE(contains(text, "nats") || contains(text, "erplexity")) << text;
}

TEST(Measures, AreNamedWithoutAHeadlineToo) {
  const Findings findings = by_accuracy(runs("a", "1m", {90, 92}) + runs("b", "1m", {92, 90}));
  const std::string text = all_text(findings);
  EXPECT_TRUE(contains(text, "Observed order by test_acc (higher is better)")) << text;
  EXPECT_TRUE(contains(text, "a leads b by 0.0000 [")) << text;
  const std::string brief = terminal_text(findings, answer_of(findings));
  EXPECT_TRUE(contains(brief, "by test_acc (higher is better), a and b share the first")) << brief;
}

TEST(Measures, AFloorIsNoMeasurementWithoutNoise) {
  const auto pair = [](const std::vector<double>& a, const std::vector<double>& b) {
    const std::string rival =
        runs("c", "1m", {0.3001, 0.5, 0.4}) + runs("c", "9m", {0.3, 0.5, 0.4});
    return records(verdicts_csv(by_accuracy(runs("a", "1m", a) + runs("b", "1m", b) +
                                            runs("a", "9m", a) + runs("b", "9m", b) + rival)))[0];
  };
  for (const Record& both : {pair({0, 0, 0}, {0, 0, 0}), pair({1, 1, 1}, {0.999, 1, 0.998})}) {
    EXPECT_EQ(both.at("verdict"), "undecided");
    EXPECT_TRUE(contains(both.at("reason"), "floor or ceiling"));
  }
  EXPECT_EQ(pair({0, 0, 0}, {0.03, 0.03, 0.03}).at("verdict"), "undecided");
  const Record apart = pair({0, 0, 0}, {1, 1, 1});
  EXPECT_EQ(apart.at("verdict"), "holds");
  EXPECT_LT(std::stod(apart.at("gap_to_low")), -1.05);
}

TEST(Measures, KazemnejadsOrderDependsOnTheTask) {
  const std::string data = variable("POSWEEP_TEST_DATA");
  if (data.empty()) {
    GTEST_SKIP() << "POSWEEP_TEST_DATA is not set";
  }
  const Findings findings = findings_of(
      read_file(data + "/results/kazemnejad_runs.csv"),
      "{metric: test_accuracy, headline: {axis: dataset, from: s2s_copy/rsc_tr20_ts40, to: "
      "s2s_copy/cmc_tr20_ts40}}",
      Origin::table, {.measure = {"test_accuracy", 0, "", true}});
  const Comparison& headline = *findings.headline();
  EXPECT_EQ(findings.name(headline.ranking_from.best_first[0]), "none");
  EXPECT_TRUE(contains(findings.name(headline.ranking_to.best_first[0]), "t5"));
  int floored = 0;
  for (const Record& row : records(verdicts_csv(findings))) {
    if (row.at("from") == "pcfg/productivity") {
      EXPECT_EQ(row.at("verdict"), "undecided");
      floored += contains(row.at("reason"), "floor") ? 1 : 0;
    }
  }
  EXPECT_GT(floored, 0);
}

TEST(Standings, AGapBecomesComputeByTheBaselinesLaw) {
  std::string table = "encoding,size,seed,loss";
  const auto law = [](double params) { return 2 + (50 * std::pow(params, -0.3)); };
  for (const double params : {1e5, 1e6, 1e7, 1e8}) {
    for (const auto& [name, worth] : {std::pair("base", 1), {"twice", 2}}) {
      const double loss = law(worth * params);
      table += runs(name, fmt::to_string(params), {loss - 1e-4, loss, loss + 1e-4});
    }
  }
  const Grid grid = compute_table(findings_of(table)).grid;
  EXPECT_EQ(grid.at(1).at(2), "2.00x");
  EXPECT_EQ(grid.at(1).at(4), "50%");
}

}  // namespace
}  // namespace posweep::analysis
