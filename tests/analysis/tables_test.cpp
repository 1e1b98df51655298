#include <algorithm>

#include "support/random.h"
#include "support/text.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

using Names = std::vector<std::string>;

std::string clean() {
  return "encoding,size,seed,loss,seq_len" + pair_at("1.3B", 0.5, 1e-3, ",1024") +
         pair_at("125M", -0.5, 1e-3, ",1024");
}

std::string verdicts_of(const std::string& csv, const TableSelection& selection = {}) {
  return verdicts_csv(findings_of(csv, "{}", Origin::table, selection));
}

std::string replaced(const std::string& text, char from, const char* to) {
  return join(split(text, from), to);
}

auto reading(const std::string& csv, const TableSelection& selection = {}) {
  return [=] { results_of(csv, Origin::table, selection); };
}

TEST(Tables, GiveOneResultHoweverTheyWereSaved) {
  const std::string expected = verdicts_of(clean());
  const std::string body = clean().substr(clean().find('\n'));
  for (const std::string& csv :
       {replaced(clean(), ',', "\t"), replaced(clean(), ',', " , "),
        replaced(clean(), '\n', "\r\n"), replaced(clean(), '\n', "\n,,,,\n\n"),
        "\xEF\xBB\xBF" + clean(), "Loss, by size; 2024\n\n" + clean(),
        "Encoding,SIZE, Seed ,Loss,Seq Len" + body, replaced(clean(), '\n', ",\n"),
        "sep=;\n" + replaced(clean(), ',', ";")}) {
    EXPECT_EQ(verdicts_of(csv), expected) << csv;
  }
}

TEST(Tables, WithRoundedLossesGiveNoMoreFalseVerdicts) {
  constexpr int kTables = 60;
  int fooled = 0;
  for (int table = 0; table < kTables; ++table) {
    std::string csv = kHeader;
    for (int run = 0; run < 20 * 3; ++run) {
      const int encoding = run / 3;
      const auto loss = [&](int size) {
        return 3 + (0.01 * RandomKey(table).with(size).normal(run));
      };
      csv += fmt::format("\ne{0},1M,{1},{2:.2f}\ne{0},9M,{1},{3:.2f}", encoding, run % 3,
                         loss(1) + encoding, loss(9));
    }
    const std::string verdicts = verdicts_csv(findings_of(csv, "{}", Origin::paired_table));
    fooled += contains(verdicts, ",holds,") || contains(verdicts, ",reverses,") ? 1 : 0;
  }
  EXPECT_LE(fooled, kTables / 20);
}

TEST(Tables, RefuseWhatWouldTurnTheOrderAround) {
  EXPECT_TRUE(refuses(
      reading(kHeader + pair_at("125 million", 0.5, 1e-3) + pair_at("1.3 billion", 0.5, 1e-3)),
      {"which of the sizes"}));
  EXPECT_EQ(results_of(kHeader + pair_at("12 layers", 0.5, 1e-3) + pair_at("6 layers", 0.5, 1e-3),
                       Origin::table)
                .levels(Axis::size),
            (Names{"6 layers", "12 layers"}));
  EXPECT_TRUE(refuses(reading("encoding,size,loss\na,1M,-3.1"), {"negative"}));
  EXPECT_TRUE(
      refuses(reading("encoding,size,loss,perplexity\na,1M,2.01,30.5"), {"not the exponential"}));
}

TEST(Tables, ReadDecimalCommas) {
  auto rows = records(verdicts_of(replaced(replaced(clean(), ',', ";"), '.', ",")));
  EXPECT_EQ(rows, records(verdicts_of(clean())));
}

TEST(Tables, GiveOneResultInAnyOrderOfRows) {
  Names rows = split(clean(), '\n');
  for (int trial = 0; trial < 20; ++trial) {
    std::ranges::sort(rows.begin() + 1, rows.end(), {},
                      [&](const std::string& row) { return RandomKey(trial).with(row).bits(); });
    EXPECT_EQ(verdicts_of(join(rows, "\n")), verdicts_of(clean()));
  }
}

TEST(Tables, AreReadOrRefusedAfterAnyDamage) {
  constexpr std::string_view kBytes = ",;\t\n\r\" .-e09aN\xFF";
  int read = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const RandomKey key(trial);
    std::string csv = clean();
    for (int edit = 0; edit <= trial % 3; ++edit) {
      csv[static_cast<std::size_t>(key.below(std::ssize(csv), edit))] =
          kBytes[static_cast<std::size_t>(key.with("byte").below(std::ssize(kBytes), edit))];
    }
    try {
      read += verdicts_of(csv).starts_with("axis,") ? 1 : 0;
    } catch (const InputError& error) {
      EXPECT_TRUE(contains(error.what(), "table.csv")) << error.what();
    }
  }
  EXPECT_GT(read, 30);
}

TEST(Tables, AreUnpairedUnlessToldOtherwise) {
  const std::string csv = kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.05, 1e-3);
  EXPECT_EQ(findings_of(csv, "{}", Origin::table).headline()->pairs[0].verdict, Verdict::undecided);
  EXPECT_EQ(findings_of(csv, "{}", Origin::paired_table).headline()->pairs[0].verdict,
            Verdict::holds);
  EXPECT_TRUE(refuses([] { results_of("encoding,size,loss\na,1,3", Origin::paired_table); },
                      {"--paired needs a column seed"}));
}

TEST(Tables, OrderSizesByParametersOrValueAndLengthsByValue) {
  const auto levels = [](const char* csv, Axis axis) {
    return results_of(csv, Origin::table).levels(axis);
  };
  EXPECT_EQ(levels("encoding,size,loss\na,1.3B,2\na,125M,3\na,70 m,4", Axis::size),
            (Names{"70 m", "125M", "1.3B"}));
  EXPECT_EQ(levels("encoding,size,loss\na,pythia-1b,2\na,pythia-160m,3", Axis::size),
            (Names{"pythia-160m", "pythia-1b"}));
  EXPECT_EQ(levels("encoding,size,params,loss\na,big,\"1,200,000\",2\na,wee,900k,3", Axis::size),
            (Names{"wee", "big"}));
  EXPECT_EQ(levels("encoding,size,seq_len,loss\na,1,\"1,024\",2\na,1,256.0,3", Axis::seq_len),
            (Names{"256", "1024"}));
  EXPECT_TRUE(refuses(reading("encoding,size,loss\na,big,2\na,wee,3"), {"big, wee", "params"}));
}

TEST(Tables, RenameAndSelect) {
  const std::string csv = "PE,size,seed,loss,val,seq_len,split" +
                          pair_at("1m", 0.5, 1e-3, ",4,64,dev") + pair_at("1m", 0, 0, ",5,64,test");
  const Results results =
      results_of(csv, Origin::table, {{"encoding=pe", "loss=val"}, {"split=dev", "seq_len=64.0"}});
  EXPECT_EQ(losses(results.cell({}, 0)), (std::vector<double>{4, 4, 4}));
  EXPECT_TRUE(refuses(reading(csv), {"no column encoding", "--column encoding=THEIRS", "PE"}));
  EXPECT_TRUE(refuses(reading(csv, {{"encoding=PF"}}), {"did you mean 'PE'"}));
  EXPECT_TRUE(refuses(reading(csv, {{"encodng=PE"}}), {"did you mean 'encoding'"}));
  EXPECT_TRUE(refuses(reading(csv, {{"encoding=PE"}, {"split=tset"}}), {"leaves no row", "test"}));
  EXPECT_TRUE(refuses(reading(csv, {{"encoding=PE"}}), {"lines 2 and 8", "split", "--where"}));
}

TEST(Tables, ARenamedPerplexityWinsOverAColumnCalledLoss) {
  const Results results =
      results_of("encoding,size,loss,ppl\na,1,9,20", Origin::table, {{"perplexity=ppl"}});
  EXPECT_DOUBLE_EQ(results.runs()[0].loss, std::log(20));
}

TEST(Tables, NameWhatIsAmbiguousOrWrong) {
  const auto refused = [](const std::string& rows, std::initializer_list<std::string_view> parts) {
    return refuses(reading("encoding,size,perplexity\n" + rows), parts);
  };
  EXPECT_TRUE(refused("a,1m,3\nb,1m,3\na,1m,4", {"lines 2 and 4", "column seed"}));
  EXPECT_TRUE(refused("RoPE,1m,3\nrope,2m,3", {"table.csv:3", "'RoPE' on line 2"}));
  EXPECT_TRUE(refused("caf\u00E9,1m,3\ncafe\u0301.,2m,3", {"table.csv:3", "spell them alike"}));
  EXPECT_TRUE(refused("a,1B,3\nb,1000M,3", {"table.csv:3", "'1B' on line 2"}));
  EXPECT_TRUE(refused("a,1m,3,5", {"table.csv:2", "4 cells"}));
  EXPECT_TRUE(refused("a,1m,3.5x", {"table.csv:2", "'3.5x' is not a number"}));
  EXPECT_TRUE(refused("a,1m,0.5", {"below 1"}));
  EXPECT_TRUE(refused(",1m,3", {"table.csv:2", "no encoding"}));
  EXPECT_TRUE(refused("a,1m,3.5\nb,1m,\"1,234\"", {"table.csv:3", "decimal", "line 2"}));
  EXPECT_TRUE(refused("\"a,1m,3", {"never closed"}));
  EXPECT_TRUE(refused("caf\xE9,1m,3", {"UTF-8"}));
  EXPECT_TRUE(refused("", {"no runs"}));
  EXPECT_TRUE(refuses(reading(""), {"empty"}));
  EXPECT_TRUE(refuses(reading("encoding,size,loss,Loss\na,1,2,3"), {"two columns"}));
}

}  // namespace
}  // namespace posweep::analysis
