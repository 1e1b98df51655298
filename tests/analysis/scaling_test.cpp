#include "support/files.h"
#include "support/random.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

const ScalingLaw kFirst{.e = 2, .a = 100, .alpha = 0.3};

/// Three seeds at sizes of 1M, 4M, 16M and so on.
std::string ladder(const std::string& encoding, const ScalingLaw& law, int sizes, double noise,
                   RandomKey key = RandomKey()) {
  std::string csv;
  for (int size = 0; size < sizes; ++size) {
    const double params = 1e6 * std::pow(4, size);
    const auto loss = [&](int seed) {
      return law.loss(params) + (noise * key.with(encoding).with(size).normal(seed));
    };
    csv += runs(encoding, fmt::format("{}", params), {loss(1), loss(2), loss(3)});
  }
  return csv;
}

TEST(Scaling, RecoversALawAndPredictsTheHeldOutSize) {
  const ScalingFit fit =
      fit_scaling(results_of(kHeader + ladder("a", kFirst, 4, 0))).groups[0].fits[0];
  EXPECT_NEAR(fit.law.e, 2, 1e-4);
  EXPECT_NEAR(fit.law.alpha, 0.3, 1e-4);
  EXPECT_NEAR(fit.held_out_prediction, kFirst.loss(64e6), 1e-4);
}

TEST(Scaling, TheBackTestDoesNotSeeTheLargestSize) {
  const std::string csv = kHeader + ladder("a", kFirst, 6, 0) + runs("a", "4096M", {2.13});
  const ScalingFit fit = fit_scaling(results_of(csv)).groups[0].fits[0];
  EXPECT_NEAR(fit.held_out_prediction, kFirst.loss(4096e6), 1e-4);
  EXPECT_EQ(fit.held_out_loss, 2.13);
}

TEST(Scaling, TheBackTestSaysHowManyRivalsItCovers) {
  const std::string rows =
      ladder("a", kFirst, 6, 0) + ladder("b", {.e = 5, .a = -100, .alpha = 0.3}, 6, 0);
  EXPECT_TRUE(contains(all_text(findings_of(kHeader + rows)), "for the 1 of 2 rivals"));
}

TEST(Scaling, SaysWhyThereIsNoFit) {
  const auto reason = [](const std::string& rows) {
    return records(scaling_csv(findings_of(kHeader + rows)))[0].at("reason");
  };
  EXPECT_EQ(reason(ladder("a", kFirst, 3, 0)), "it takes at least 4 sizes with results, not 3");
  EXPECT_EQ(reason(ladder("a", {.e = 5, .a = -100, .alpha = 0.3}, 4, 0)),
            "the loss does not fall with size");
  EXPECT_EQ(reason(ladder("a", kFirst, 4, 0.1)), "the results do not determine its exponents");
  EXPECT_EQ(reason("\na,small,1,3\na,large,1,2"), "the sizes have no parameter counts");
}

TEST(Scaling, IntervalsCoverTheTruth) {
  constexpr int kSweeps = 200;
  double exponents = 0;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    const ScalingFits group =
        fit_scaling(results_of(kHeader + ladder("a", kFirst, 5, 0.002, RandomKey(sweep))))
            .groups[0];
    exponents += group.fits[0].low.alpha < 0.3 && 0.3 < group.fits[0].high.alpha ? 1 : 0;
    EXPECT_LT(group.fits[0].high.alpha - group.fits[0].low.alpha, 0.1);
  }
  EXPECT_GE(exponents / kSweeps, 0.92);
}

TEST(Scaling, FitsSizeAndTokensWhereBudgetsVary) {
  const ScalingLaw law{1.8, 480, 0.35, 2100, 0.37};
  std::string csv = "encoding,size,budget,tokens,loss";
  for (const double params : {1e7, 4e7, 2e8, 1e9}) {
    for (const double ratio : {5, 20, 80}) {
      csv += fmt::format("\na,{},{},{},{}", params, ratio, params * ratio,
                         law.loss(params, params * ratio));
    }
  }
  const ScalingFits group = fit_scaling(results_of(csv)).groups.back();
  ASSERT_TRUE(group.joint);
  EXPECT_NEAR(group.fits[0].law.alpha, 0.35, 1e-4);
  EXPECT_NEAR(group.fits[0].law.beta, 0.37, 1e-4);
  EXPECT_NEAR(group.fits[0].held_out_prediction, group.fits[0].held_out_loss, 1e-4);
}

class PublishedScaling : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!testing::real_data_folder()) {
      GTEST_SKIP() << "POSWEEP_TEST_DATA is not set";
    }
  }

  static std::string table(const char* name) {
    return read_file(*testing::real_data_folder() / "scaling" / name);
  }
};

TEST_F(PublishedScaling, ReproducesEpochsFitOfTheChinchillaPoints) {
  std::multimap<double, Record> by_loss;
  for (const Record& row : records(table("chinchilla_points.csv"))) {
    by_loss.emplace(std::stod(row.at("loss")), row);
  }
  by_loss.erase(std::next(by_loss.begin(), 240), by_loss.end());
  std::string csv = "encoding,size,budget,flops,loss";
  for (const auto& [loss, row] : by_loss) {
    csv += fmt::format("\nchinchilla,{0},{1},{1},{2}", row.at("Model Size"),
                       row.at("Training FLOP"), loss);
  }
  const ScalingFit fit = fit_scaling(results_of(csv, Origin::table)).groups.back().fits[0];
  ASSERT_EQ(fit.points.size(), 240);
  fmt::print("E {:.5f} A {:.1f} B {:.1f} alpha {:.5f} beta {:.5f} objective {:.7e}\n", fit.law.e,
             fit.law.a, fit.law.b, fit.law.alpha, fit.law.beta, huber_sum(fit.law, fit.points));
  EXPECT_NEAR(huber_sum(fit.law, fit.points), 1.0182740e-3, 1e-9);
  EXPECT_NEAR(fit.law.e, 1.81724, 5e-4);
  EXPECT_NEAR(fit.law.alpha, 0.34731, 5e-4);
  EXPECT_NEAR(fit.law.beta, 0.36718, 5e-4);
  // Epoch's bootstrap gives standard errors of 0.026 and 0.015.
  EXPECT_NEAR((fit.high.e - fit.low.e) / 3.92, 0.026, 0.007);
  EXPECT_NEAR((fit.high.alpha - fit.low.alpha) / 3.92, 0.015, 0.004);
}

TEST_F(PublishedScaling, ShowsTheRankingFlipsOfGadresModels) {
  const auto orders = [](const std::string& validation) {
    const Findings findings = findings_of(
        table("overtraining_losses.csv"), "{}", Origin::table,
        {{"encoding=train_set", "size=model"}, {"val_set=" + validation, "tokens_per_param=20"}});
    EXPECT_EQ(count_of(findings.headline()->pairs, Verdict::undecided), 3);
    std::string text;
    for (const GridPoint& grid_point : findings.headline_slice.line) {
      for (const std::size_t set : rank_encodings(findings.results, grid_point).best_first) {
        text += findings.name(set).substr(0, 2);
      }
      text += ' ';
    }
    return text;
  };
  EXPECT_EQ(orders("openlm"), "rprwc4 rprwc4 rprwc4 rprwc4 rprwc4 rprwc4 ");
  EXPECT_EQ(orders("c4_val"), "c4rwrp c4rwrp c4rwrp c4rwrp c4rwrp c4rprw ");
  EXPECT_EQ(orders("paloma_c4_en"), "c4rwrp c4rprw c4rprw c4rprw c4rprw c4rprw ");
  EXPECT_EQ(orders("paloma_ptb"), "rwrpc4 rprwc4 rprwc4 rprwc4 rprwc4 rprwc4 ");
  EXPECT_EQ(orders("paloma_falcon-refinedweb"), "rwrpc4 rprwc4 rwrpc4 rwrpc4 rwrpc4 rwrpc4 ");
  EXPECT_EQ(orders("val_de-en_100"), "c4rprw rpc4rw rpc4rw rpc4rw rpc4rw rprwc4 ");
}

}  // namespace
}  // namespace posweep::analysis
