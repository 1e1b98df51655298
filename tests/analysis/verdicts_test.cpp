#include "analysis/output/answer.h"
#include "analysis/report.h"
#include "support/text.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

Record headline_row(const std::string& csv, const std::string& options = "{}") {
  return records(verdicts_csv(findings_of(csv, options))).at(0);
}

std::string text_of(const std::string& csv, const std::string& options = "{}") {
  const Findings findings = findings_of(csv, options);
  return all_text(findings);
}

std::string verdict_for(double from, double to, const std::string& options = "{}") {
  return headline_row(kHeader + pair_at("1m", from, 2e-4) + pair_at("9m", to, 2e-4), options)
      .at("verdict");
}

TEST(Verdicts, FollowTheGapsAtBothEnds) {
  EXPECT_EQ(verdict_for(0.05, 0.03), "holds");
  EXPECT_EQ(verdict_for(-0.05, -0.03), "holds");
  EXPECT_EQ(verdict_for(0.05, -0.03), "reverses");
  EXPECT_EQ(verdict_for(0.05, 0), "fades");
  EXPECT_EQ(verdict_for(0, -0.03), "emerges");
  EXPECT_EQ(verdict_for(0, 0), "tie");
}

TEST(Verdicts, WithinTheMarginOutranksClear) {
  EXPECT_EQ(verdict_for(0.005, -0.005), "tie");
  EXPECT_EQ(verdict_for(0.005, -0.005, "{margin: 0.001}"), "reverses");
}

TEST(Verdicts, AGapThatStaysJustInsideTheMarginDoesNotFade) {
  const Record row =
      headline_row(kHeader + pair_at("1m", 0.009, 1e-3) + pair_at("9m", 0.009, 1e-4));
  EXPECT_LT(std::stod(row.at("p_clear_from")), kAlpha);
  EXPECT_LT(std::stod(row.at("p_within_to")), kAlpha);
  EXPECT_EQ(row.at("verdict"), "undecided");
  EXPECT_EQ(row.at("reason"), "the gaps suggest that it fades, but noise could explain that");
  EXPECT_EQ(row.at("seeds_needed_low"), "4");
}

TEST(Verdicts, OnlyAConfirmedReversalMakesTheAnswerNo) {
  const auto table = [](double noise, const std::string& more) {
    return "encoding,size,seed,loss,search_space,challenged" + pair_at("1m", 0.05, noise, more) +
           pair_at("9m", -0.05, noise, more);
  };
  for (const std::string& csv : {table(1e-3, ",,"), table(1e-3, ",lr: auto,true")}) {
    EXPECT_EQ(headline_row(csv).at("confirmed"), "true");
    EXPECT_TRUE(contains(text_of(csv), "? No: of 1 pair"));
  }
  for (const auto& [csv, remedy] : {std::pair(table(0.01, ",,"), "8 or more seeds at both ends"),
                                    {table(1e-3, ",lr: auto,false"), "tuning both again"}}) {
    EXPECT_EQ(headline_row(csv).at("verdict"), "reverses");
    EXPECT_EQ(headline_row(csv).at("confirmed"), "false");
    EXPECT_TRUE(contains(text_of(csv), "? Perhaps not, but that is unconfirmed"));
    EXPECT_TRUE(contains(text_of(csv), std::string("to confirm it takes ") + remedy));
  }
  EXPECT_EQ(
      headline_row(kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.05, 1e-3)).at("confirmed"),
      "");
}

TEST(Verdicts, VariantsAreTheRivalsWhereEncodingsDoNotTellThemApart) {
  const auto first_rival = [](const std::string& csv) {
    return records(verdicts_csv(findings_of(csv, "{}", Origin::paired_table))).at(0).at("a");
  };
  const auto rows = [](const char* more) {
    return pair_at("1m", 0.05, 1e-3, more) + pair_at("9m", 0.05, 1e-3, more);
  };
  EXPECT_EQ(first_rival("variant,size,seed,loss" + rows("")), "a");
  EXPECT_EQ(first_rival("variant,size,seed,loss,encoding" + rows(",rope")), "a");
  EXPECT_EQ(first_rival("encoding,size,seed,loss,variant" + rows(",v2")), "a");
}

TEST(Verdicts, NoiseIsUndecidedNotATie) {
  const std::string csv = kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.02, 0.02);
  const Record row = headline_row(csv);
  EXPECT_EQ(row.at("verdict"), "undecided");
  EXPECT_EQ(row.at("reason"), "the gap is neither clear nor within the margin at size 9m");
  // A paired t-test finds a gap of one standard deviation with a power of 80% at 10 seeds.
  EXPECT_LE(std::stoi(row.at("seeds_needed_low")), 10);
  EXPECT_GT(std::stoi(row.at("seeds_needed_low")), 3);
  EXPECT_GT(std::stoi(row.at("seeds_needed_high")), 10);
  EXPECT_TRUE(contains(text_of(csv), "These runs cannot tell"));
}

TEST(Verdicts, GapsAndTheirChangeArePairedBySeed) {
  const Record row =
      headline_row(kHeader + pair_at("1m", 0.05, 0.003) + pair_at("9m", 0.02, 0.001));
  const double t = 4.302652729749462;  // 97.5%, 2 degrees of freedom
  EXPECT_NEAR(std::stod(row.at("gap_from")), 0.05, 1e-12);
  EXPECT_NEAR(std::stod(row.at("gap_from_high")), 0.05 + (t * 0.003 / std::sqrt(3)), 1e-9);
  EXPECT_NEAR(std::stod(row.at("change_low")), -0.03 - (t * 0.002 / std::sqrt(3)), 1e-9);
}

TEST(Verdicts, UseOnlyFinishedRunsOnSharedSeeds) {
  const std::string csv = "encoding,size,seed,loss,status" + pair_at("1m", 0.05, 1e-3, ",done") +
                          pair_at("9m", 0.05, 1e-3, ",done") +
                          "\na,9m,4,9.0,done\nb,9m,4,1.0,running\nb,9m,5,,failed";
  const Record row = headline_row(csv);
  EXPECT_NEAR(std::stod(row.at("gap_to")), 0.05, 1e-12);
  EXPECT_EQ(row.at("seeds_to"), "3");
  EXPECT_EQ(row.at("provisional"), "true");
  EXPECT_TRUE(text_of(csv).starts_with("Provisional, with 13 of 15 runs finished."));
  EXPECT_TRUE(contains(text_of(csv), "(1 failed, 1 unfinished)"));
}

TEST(Verdicts, PromiseNoSeedsForAnEncodingThatHasNoRun) {
  const std::string csv = kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.05, 1e-3) +
                          "\nc,1m,1,0.1\nc,1m,2,0.301\nc,1m,3,0.202";
  const std::string text = text_of(csv);
  EXPECT_TRUE(contains(text, "an encoding has no finished run at size 9m.\n"));
  EXPECT_TRUE(contains(text, ". c, the winner at 1m, has no result to compare at 9m."));
}

TEST(Verdicts, ADivergedRunLeavesItsPairsUndecided) {
  const std::string csv =
      kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.05, 1e-3) + "\nb,9m,4,nan";
  EXPECT_EQ(headline_row(csv).at("verdict"), "undecided");
  EXPECT_EQ(headline_row(csv).at("reason"), "a run diverged at size 9m");
  EXPECT_TRUE(contains(text_of(csv), "(1 diverged)"));
  EXPECT_FALSE(contains(text_of(csv), "Provisional"));
}

TEST(Verdicts, OneSeedGivesOnlyTheObservedGap) {
  const std::string last = runs("a", "99m", {1.5}) + runs("b", "99m", {2});
  const std::string csv = kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.05, 0.002) + last;
  const auto rows = records(verdicts_csv(findings_of(csv)));
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[0].at("verdict"), "undecided");
  EXPECT_EQ(rows[0].at("reason"), "there is only one seed at size 99m");
  EXPECT_EQ(rows[0].at("indicative"), "");
  EXPECT_EQ(rows[1].at("to"), "9m");
  EXPECT_EQ(rows[1].at("verdict"), "holds");
  EXPECT_TRUE(contains(text_of(csv),
                       "0.5000 nats ahead of b, but that is untested, as there is only one seed"));
  EXPECT_FALSE(contains(text_of(csv), "reverses"));
  const std::string single = text_of(kHeader + last + runs("a", "1m", {3}) + runs("b", "1m", {3}));
  EXPECT_FALSE(contains(single, "would settle")) << single;
  EXPECT_TRUE(contains(single, "At size 1m, a and b share the first place."));
}

/// The pair is undecided for this reason, nobody is called best at 9m, and no seeds are asked for.
void expect_blocked(const std::string& csv, const std::string& reason) {
  const Record row = headline_row(csv);
  EXPECT_EQ(row.at("verdict"), "undecided") << csv;
  EXPECT_EQ(row.at("reason"), reason + " at size 9m");
  EXPECT_EQ(row.at("seeds_needed_low"), "");
  const std::string text = text_of(csv);
  EXPECT_TRUE(contains(text, "? These runs cannot tell")) << text;
  EXPECT_TRUE(contains(text, "untested, as " + reason)) << text;
}

TEST(Verdicts, CopiesOfOneRunAreNoSeeds) {
  const std::string rest = kHeader + pair_at("1m", 0.05, 1e-3) + runs("b", "9m", {2, 2.002, 2.001});
  for (const std::vector<double>& losses :
       {std::vector{2.5, 2.5, 2.5}, {2.501234, 2.503456, 2.501234}}) {
    expect_blocked(rest + runs("a", "9m", losses), "the seeds look like copies of one run");
    EXPECT_EQ(headline_row(rest + runs("a", "9m", losses)).at("gap_to_low"), "");
  }
  EXPECT_EQ(headline_row(rest + runs("a", "9m", {2.501, 2.503, 2.501})).at("verdict"), "holds");
}

TEST(Verdicts, UnequalTokensNeedEqualCompute) {
  const std::string rest = "encoding,size,seed,loss,tokens" + pair_at("1m", 0.05, 1e-3, ",1e8") +
                           runs("b", "9m", {2, 2.002, 2.001}, ",2e9");
  const auto a_at = [](const char* tokens) { return runs("a", "9m", {2.5, 2.503, 2.501}, tokens); };
  const std::string reason = "the runs trained on unequal numbers of tokens";
  expect_blocked(rest + a_at(",1e8"), reason);
  expect_blocked(rest + a_at(",2e9") + "\na,9m,4,2.6,1.9e9", reason);
  EXPECT_TRUE(contains(text_of(rest + a_at(",2.01e9")), "9m (100M to 2.01B tokens)? Yes"));
  EXPECT_TRUE(contains(text_of(rest + a_at(",1e8"), "{equal_compute: true}"), "compute)? Yes"));
  EXPECT_EQ(headline_row(rest + a_at(",1e8"), "{equal_compute: true}").at("caveats"), "");
}

TEST(Verdicts, OneOfThePairMustBeatABigramModel) {
  const auto with_bigram = [](const char* loss) {
    return "encoding,size,seed,loss,bigram_loss" + pair_at("1m", 0.05, 1e-3, ",9") +
           pair_at("9m", 0.05, 1e-3, loss);
  };
  expect_blocked(with_bigram(",3.09"), "both are worse than a bigram model");
  EXPECT_EQ(headline_row(with_bigram(",3.11")).at("verdict"), "holds");
}

TEST(Verdicts, ATunedValueMustLieInsideItsList) {
  const auto tuned = [](const std::string& chosen, const std::vector<std::string>& others) {
    std::string csv = "encoding,size,seed,loss,tuning,lr,tuned_options" +
                      pair_at("1m", 0.05, 1e-3, ",false,1,") +
                      pair_at("9m", 0.05, 1e-3, ",false," + chosen) + "\na,9m,0,3,true," + chosen;
    for (const std::string& other : others) {
      csv += "\na,9m,0,4,true," + other;
    }
    return csv;
  };
  for (const std::string& csv :
       {tuned("2,", {"1,"}), tuned("1,", {"2,", "4,"}),
        tuned("1,base=100", {"1,base=1000", "1,base=1e4"}), tuned("1,gain=1", {"1,gain=0.1"})}) {
    expect_blocked(csv, "a tuned rate or option is at the edge of its list");
    EXPECT_TRUE(contains(headline_row(csv).at("caveats"), "rate_at_edge"));
    EXPECT_TRUE(contains(text_of(csv), "). List values on both sides of it.\n"));
  }
  for (const std::string& csv :
       {tuned("2,", {"1,", "4,"}), tuned("1,base=1000", {"1,base=100", "1,base=1e4"}),
        tuned("1,fraction=1", {"1,fraction=0.5"}), tuned("1,gain=0", {"1,gain=1"})}) {
    EXPECT_EQ(headline_row(csv).at("verdict"), "holds") << csv;
  }
}

TEST(Verdicts, AnAutomaticSearchMayEndAtAnEdgeWhereTheLossIsFlat) {
  const auto verdict = [](const char* at_lower_rates) {
    return headline_row("encoding,size,seed,loss,tuning,lr,search_space" +
                        pair_at("1m", 0.05, 1e-3, ",false,1,") +
                        pair_at("9m", 0.05, 1e-3, ",false,4,lr: auto") +
                        "\na,9m,0,3,true,4,lr: auto" + "\na,9m,0,3.1,true,2,lr: auto\na,9m,0," +
                        at_lower_rates + ",true,1,lr: auto")
        .at("verdict");
  };
  EXPECT_EQ(verdict("3.02"), "holds");
  EXPECT_EQ(verdict("3.2"), "undecided");
}

TEST(Verdicts, ARivalThatCrashedIsNotBeaten) {
  std::string csv = "encoding,size,seed,loss,status" + pair_at("1m", 0.05, 1e-3, ",done");
  for (const char* name : {"c", "d", "e", "f", "g"}) {
    csv += runs(name, "1m", {1}, ",failed");
  }
  EXPECT_TRUE(contains(text_of(csv), "but not clearly better than c, d, e or 2 more"));
}

TEST(Verdicts, EncodingsThatNeverMeetAreNoPair) {
  const std::string csv = "encoding,size,seed,loss,dataset" + pair_at("1m", 0.05, 1e-3, ",x") +
                          pair_at("9m", 0.05, 1e-3, ",x") + "\nc,1m,1,3,y\nc,9m,1,2,y";
  EXPECT_TRUE(contains(text_of(csv), "Yes: of 1 pair, 1 holds."));
}

TEST(Verdicts, DifferentProtocolsAreNotCompared) {
  const std::string first = "encoding,size,seed,loss,protocol" + pair_at("1m", 0.05, 1e-3, ",x");
  const std::string within =
      first + runs("a", "9m", {2, 2.001, 2.002}, ",x") + runs("b", "9m", {3, 3.002, 3.001}, ",y");
  for (const std::string& csv : {within, first + pair_at("9m", 0.05, 1e-3, ",y")}) {
    EXPECT_EQ(headline_row(csv).at("verdict"), "undecided");
    EXPECT_TRUE(contains(headline_row(csv).at("reason"), "protocols"));
    EXPECT_EQ(headline_row(csv).at("change"), "");
    EXPECT_EQ(records(agreement_csv(findings_of(csv)))[0].at("decision_accuracy"), "");
  }
  EXPECT_EQ(headline_row(within).at("gap_to"), "");
}

TEST(Verdicts, TheTuningSeedEntersNone) {
  const std::string counted = pair_at("1m", 0.05, 1e-3, ",0.003,true,false") +
                              pair_at("9m", 0.05, 1e-3, ",0.003,true,false");
  const std::string tuning =
      "\na,9m,0,nan,0.01,false,true\na,9m,0,1,0.003,true,true\na,9m,0,2,0.001,false,true"
      "\nb,9m,0,5,0.003,true,true\nb,9m,0,6,0.001,false,true\nb,9m,0,7,0.01,false,true";
  for (const std::string last : {"tuning", "unknown"}) {
    const std::string csv = fmt::format("{},lr,selected,{}{}{}", kHeader, last, counted, tuning);
    EXPECT_EQ(headline_row(csv).at("verdict"), "holds");
    EXPECT_EQ(headline_row(csv).at("seeds_to"), "3");
  }
}

std::string grid() {
  std::string csv = "encoding,size,seed,loss,dataset,seq_len,budget";
  for (const char* size : {"9m", "1m", "3m"}) {
    for (const char* rest : {",web,128,200 steps", ",web,64,200 steps", ",web,128,1e+03 steps",
                             ",web,64,1e+03 steps", ",code,128,1e+03 steps"}) {
      csv += pair_at(size, 0.05, 1e-3, rest) + runs("c", size, {4, 4.2, 4.101}, rest);
    }
  }
  return csv;
}

std::string level_pair_of(const Record& row) {
  return join({row.at("axis"), row.at("from"), row.at("to"), row.at("dataset"), row.at("seq_len"),
               row.at("size"), row.at("budget"), row.at("role")},
              "|");
}

TEST(Comparisons, RunAlongEveryAxisToItsLastLevel) {
  const auto rows = records(agreement_csv(findings_of(grid())));
  std::map<std::string, int> by_axis;
  for (const Record& row : rows) {
    ++by_axis[row.at("axis")];
    EXPECT_EQ(row.at(row.at("axis")), "");
  }
  EXPECT_EQ(by_axis, (std::map<std::string, int>{
                         {"size", 10}, {"seq_len", 6}, {"dataset", 3}, {"budget", 6}}));
  EXPECT_EQ(level_pair_of(rows[0]), "size|1m|9m|web|128||1e+03 steps|headline");
  EXPECT_EQ(rows[1].at("role"), "exploratory");
}

TEST(Comparisons, TheHeadlineCanBeChosen) {
  EXPECT_EQ(level_pair_of(headline_row(grid(), "{headline: {to: 3M, seq_len: 64, budget: 200}}")),
            "size|1m|3m|web|64||200 steps|headline");
  EXPECT_EQ(level_pair_of(headline_row(grid(), "{headline: {axis: seq_len}}")),
            "seq_len|64|128|web||9m|1e+03 steps|headline");
  EXPECT_TRUE(text_of(grid(), "{headline: {dataset: code, seq_len: 64}}").starts_with("No two"));
}

TEST(Comparisons, ABudgetThatFollowsTheSizeIsNoAxis) {
  const auto rows = records(verdicts_csv(findings_of("encoding,size,seed,loss,budget" +
                                                     pair_at("1m", 0.05, 1e-3, ",10 steps") +
                                                     pair_at("9m", 0.05, 1e-3, ",90 steps"))));
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(level_pair_of(rows[0]), "size|1m|9m|||||headline");
}

TEST(Comparisons, TheHeadlineNamesItsBudget) {
  const auto lead = [](const char* first, const char* last) {
    return text_of("encoding,size,seed,loss,budget" + pair_at("1m", 0.05, 1e-3, first) +
                   pair_at("9m", 0.05, 1e-3, last));
  };
  EXPECT_TRUE(contains(lead(",10 steps", ",10 steps"), "size 9m (budget 10 steps)? Yes"));
  EXPECT_TRUE(contains(lead(",10 steps", ",90 steps"), "(budget 10 steps and 90 steps)? Yes"));
}

TEST(Comparisons, CanTestOnlyAgainstTheBaseline) {
  const Findings findings = findings_of(grid(), "{baseline: A, pairs: baseline}");
  ASSERT_EQ(findings.headline()->pairs.size(), 2);
  for (const PairVerdict& pair : findings.headline()->pairs) {
    EXPECT_EQ(findings.name(pair.b), "a");
  }
  EXPECT_EQ(findings.headline()->agreement.pairs, 3);
}

Record agreement_between(const std::vector<double>& first, const std::vector<double>& last) {
  std::string csv = "encoding,size,perplexity";
  for (std::size_t i = 0; i < first.size(); ++i) {
    csv += fmt::format("\ne{0},1,{1}\ne{0},2,{2}", i, first[i], last[i]);
  }
  return records(agreement_csv(findings_of(csv, "{}", Origin::table))).at(0);
}

TEST(Agreement, ReproducesPublishedTables) {
  // Haviv et al. 2022: 125M, 1.3B and the masked model. Press et al. 2022: lengths 512 and 3072.
  const std::vector<double> large = {13.10, 13.05, 12.93, 12.51};
  EXPECT_EQ(agreement_between({22.15, 22.04, 21.49, 19.94}, large).at("decision_accuracy"), "1");
  EXPECT_DOUBLE_EQ(
      std::stod(agreement_between(large, {147.18, 4.06, 4.07, 4.00}).at("decision_accuracy")),
      5.0 / 6);
  const Record alibi =
      agreement_between({20.05, 20.07, 19.65, 19.73}, {18.67, 18.57, 18.01, 17.60});
  EXPECT_DOUBLE_EQ(std::stod(alibi.at("decision_accuracy")), 4.0 / 6);
  EXPECT_DOUBLE_EQ(std::stod(alibi.at("kendall_tau")), 1.0 / 3);
  EXPECT_NEAR(std::stod(alibi.at("loss_given_up")), std::log(18.01 / 17.60), 1e-12);
}

TEST(Agreement, CountsALevelPairAsHalfInAnyOrder) {
  EXPECT_EQ(agreement_between({5, 5}, {4, 3}).at("decision_accuracy"), "0.5");
  EXPECT_EQ(agreement_between({5, 5}, {3, 4}).at("decision_accuracy"), "0.5");
}

TEST(Agreement, SaysWhetherEverySeedGivesOneOrder) {
  EXPECT_TRUE(contains(text_of(kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.01, 0.02)),
                       "The seeds agree on the order at 1m, but not at 9m."));
  const std::string further = runs("a", "1m", {1, 1.1, 2.5}) + runs("b", "1m", {2, 2.1, 2.2}) +
                              runs("c", "1m", {3, 3.1}) + pair_at("9m", 0.05, 1e-3);
  EXPECT_TRUE(contains(text_of(kHeader + further), "on the order at 9m, but not at 1m."));
}

TEST(Agreement, ALuckySeedDoesNotLiftAnUnfinishedEncoding) {
  const std::string csv =
      kHeader + runs("a", "1m", {3.05}) + runs("b", "1m", {3.0, 3.2, 3.1}) + pair_at("9m", 0.05, 0);
  EXPECT_EQ(records(agreement_csv(findings_of(csv)))[0].at("ranking_from"), "b < a");
}

TEST(ReportOptions, RefuseWhatCannotBeMeant) {
  const auto with = [](const char* options) { return [=] { findings_of(grid(), options); }; };
  EXPECT_TRUE(refuses(with("{margn: 1}"), {"sweep.yaml:1", "did you mean 'margin'"}));
  EXPECT_TRUE(refuses(with("{margin: 0}"), {"report.margin", "above 0"}));
  EXPECT_TRUE(refuses(with("{baseline: rope}"), {"report.baseline", "'rope'"}));
  EXPECT_TRUE(refuses(with("{pairs: baseline}"), {"report.baseline must name"}));
  EXPECT_TRUE(refuses(with("{headline: {size: 1m}}"), {"report.headline.size", "runs along"}));
  EXPECT_TRUE(refuses(with("{headline: {from: 1m, to: 1m}}"), {"must differ"}));
}

TEST(Plan, WarnsOfTooFewSeeds) {
  EXPECT_TRUE(few_seeds_warning(1, 4));
  EXPECT_TRUE(few_seeds_warning(2, 4));
  EXPECT_FALSE(few_seeds_warning(3, 20));
  EXPECT_FALSE(few_seeds_warning(1, 1));
}

}  // namespace
}  // namespace posweep::analysis
