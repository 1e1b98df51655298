#include <algorithm>

#include "analysis/output/answer.h"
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

std::string answer_to(const std::string& csv, const TableSelection& selection = {}) {
  const Findings findings = findings_of(csv, "{}", Origin::table, selection);
  return all_text(findings);
}

TEST(Tables, TakeTheValidationResultBesideATrainingLoss) {
  const auto loss = [](const std::string& columns, const char* cells,
                       const TableSelection& selection = {}) {
    return results_of("encoding,size," + columns + "\na,1M," + cells, Origin::table, selection)
        .runs()[0]
        .loss;
  };
  for (const std::string name :
       {"eval_loss", "val/loss", "Validation Loss", "valLoss", "Loss/valid", "metrics.val_loss",
        "final_val_loss", "VALLOSS", "dev_nll"}) {
    EXPECT_EQ(loss("loss," + name, "2,3"), 3) << name;
    EXPECT_EQ(loss(name, "3"), 3) << name;
    EXPECT_EQ(loss("loss," + name, "2,3", {{"loss=loss"}}), 2) << name;
    EXPECT_TRUE(contains(answer_to("encoding,size,loss," + name + "\na,1M,2,3"),
                         "Columns read: size, encoding, " + name + " as loss."));
  }
  EXPECT_DOUBLE_EQ(loss("loss,perplexity,val_ppl", "2,7.39,20"), std::log(20));
  EXPECT_TRUE(
      refuses(reading("encoding,size,val_loss,eval_loss\na,1,2,3"), {"--column loss=val_loss"}));
  for (const std::string name : {"best_val_loss", "test_loss", "eval/c4/loss", "val_bpb"}) {
    EXPECT_TRUE(refuses([&] { loss("loss," + name, "2,3"); }, {"--column loss=" + name}));
    EXPECT_EQ(loss("loss," + name, "2,3", {{"loss=" + name}}), 3);
    EXPECT_EQ(loss("train_loss," + name, "2,3"), 3);
  }
  EXPECT_TRUE(refuses([&] { loss("train_loss", "2.5"); }, {"no column loss"}));
  EXPECT_FALSE(
      contains(answer_to("encoding,size,loss,train_loss,eval_runtime\na,1M,2,3,4"), "Warning"));
}

TEST(Tables, FindTheStatusUnderAnyName) {
  const auto last = [](const std::string& name, const std::string& first,
                       const std::string& second) {
    return results_of(fmt::format("encoding,size,loss,{}\na,1,3,{}\nb,1,4,{}", name, first, second),
                      Origin::table)
        .runs()[1]
        .outcome;
  };
  EXPECT_EQ(last("State", "finished", "crashed"), Outcome::failed);
  EXPECT_EQ(last("job", "COMPLETED", "OUT_OF_MEMORY"), Outcome::failed);
  EXPECT_EQ(last("notes", "", "preempted"), Outcome::unfinished);
  EXPECT_EQ(last("state", "16", "64"), Outcome::done);
  EXPECT_TRUE(refuses([&] { last("run_state", "finished", "lost"); }, {"table.csv:3", "'lost'"}));
  EXPECT_EQ(last("diverged", "False", "True"), Outcome::diverged);
  EXPECT_EQ(last("sys/crashed", "0", "1"), Outcome::failed);
  EXPECT_EQ(last("crashed", "yes", "no"), Outcome::done);
  EXPECT_EQ(last("exit_code", "0", "137"), Outcome::failed);
  EXPECT_EQ(last("error", "", "CUDA out of memory"), Outcome::failed);
  EXPECT_EQ(last("error", "0.1", "0.2"), Outcome::done);
  EXPECT_EQ(last("is_finished", "true", "false"), Outcome::unfinished);
  EXPECT_EQ(last("finished", "yes", "crashed"), Outcome::unfinished);
  EXPECT_EQ(last("completed", "1.0", "0.05"), Outcome::unfinished);
  EXPECT_EQ(last("ExitCode", "1:0", "0:0"), Outcome::done);
  EXPECT_EQ(last("not_finished", "true", "false"), Outcome::done);
}

Measure measure_of(const std::string& columns, const std::string& cells,
                   const TableSelection& selection = {}) {
  return results_of("encoding,size," + columns + "\na,1M," + cells, Origin::table, selection)
      .measure();
}

TEST(Tables, NeverReadAnotherMeasureAsALoss) {
  for (const auto& [name, higher] :
       std::map<std::string, std::optional<bool>>{{"accuracy", true},
                                                  {"task/BLEU", true},
                                                  {"val_bpb", false},
                                                  {"top1_error", false},
                                                  {"core_score", {}},
                                                  {"Accuracy/test", {}}}) {
    for (const Names& columns : {Names{}, {"loss=" + name}, {"perplexity=" + name}}) {
      const Measure measure = measure_of(name, "0.5", {columns});
      EXPECT_EQ(measure.metric, name);
      EXPECT_EQ(measure.higher_is_better, higher) << name;
    }
  }
  EXPECT_EQ(measure_of("lossu", "-3.5").metric, "lossu");
  EXPECT_FALSE(measure_of("piqa,hellaswag", "0.7,0.4", {{"loss=hellaswag"}}).is_loss());
  EXPECT_TRUE(refuses([] { measure_of("loss,accuracy,val_accuracy", "2,0.5,0.4"); }, {"val_acc"}));
  EXPECT_EQ(measure_of("metric,value", "acc,0.5", {{"loss=value"}}).metric, "acc");
  EXPECT_EQ(measure_of("acc,acc_stderr,dropout", "0.5,0.01,0.1").metric, "acc");
  EXPECT_TRUE(refuses([] { measure_of("acc,f1", "0.5,0.6"); }, {"--metric"}));
  EXPECT_DOUBLE_EQ(
      results_of("encoding,size,ppl\na,1,20", Origin::table, {{"loss=ppl"}}).runs()[0].loss,
      std::log(20));
}

TEST(Tables, TakeADirectionOnlyFromWhatTellsIt) {
  for (const char* name : {"loss/acc", "exact_match,none", "rougeL", "pass@1", "f1_score"}) {
    EXPECT_EQ(direction_of(name), true) << name;
  }
  for (const char* name : {"recall/bits_per_byte", "word_perplexity", "cross_entropy", "WER"}) {
    EXPECT_EQ(direction_of(name), false) << name;
  }
  for (const char* name : {"recall/4096", "score", "acc_stderr", "loss_reduction", "mismatch",
                           "match_error", "neg_loss", "forward_pass"}) {
    EXPECT_EQ(direction_of(name), std::nullopt) << name;
  }
  EXPECT_EQ(measure_of("score,higher_is_better", "0.5,True").higher_is_better, true);
  EXPECT_EQ(measure_of("x,higher_is_better", "0.5,true", {{"loss=x"}}).metric, "x");
  EXPECT_TRUE(refuses([] { measure_of("score,higher_is_better", "0.5,true\nb,1M,0.6,false"); },
                      {"higher_is_better must be"}));
}

TEST(Tables, OrderLevelsOnlyByWhatTellsThemApart) {
  const auto levels = [](const std::string& header, const std::string& rows, Axis axis) {
    return results_of(header + ",encoding,loss\n" + replaced(rows + "|", '|', ",a,3\n"),
                      Origin::table)
        .levels(axis);
  };
  for (const char* name : {"parameters", "n_params", "Total Params"}) {
    EXPECT_EQ(levels(std::string("size,") + name, "ViT-L-14,3e8|ViT-B-32,9e7", Axis::size),
              (Names{"ViT-B-32", "ViT-L-14"}));
  }
  EXPECT_EQ(levels("size,params", "1600,5|400,5", Axis::size), (Names{"400", "1600"}));
  EXPECT_EQ(levels("flops", "1e20|2e19", Axis::size), (Names{"2e19", "1e20"}));
  EXPECT_EQ(levels("size,budget,tokens", "1,long,9|1,short,5", Axis::budget),
            (Names{"short", "long"}));
  EXPECT_TRUE(refuses([&] { levels("size,params", "big,5|wee,5", Axis::size); }, {"differs"}));
  EXPECT_TRUE(refuses([&] { levels("size,params", "125M,125|1.3B,1.3", Axis::size); },
                      {"by their names the sizes go 125M, 1.3B"}));
  EXPECT_TRUE(refuses([&] { levels("size,budget", "1,2000 steps|1,1e6 tokens", Axis::budget); },
                      {"which of the budgets"}));
}

TEST(Tables, RefuseSummariesAmongSeeds) {
  for (const std::string seed : {"mean", "Std. Dev.", "Mittelwert", "25%", "1-3", ""}) {
    EXPECT_TRUE(refuses(reading(kHeader + runs("a", "1M", {3, 3.2}) + "\na,1M," + seed + ",3.1"),
                        {"table.csv:4", "summary"}))
        << seed;
  }
  EXPECT_TRUE(refuses(reading("encoding,size,seed,loss\na,1,x,3\na,1,AVG,3"), {"'AVG'"}));
  EXPECT_NO_THROW(reading("encoding,size,seed,loss\na,1,calm-sea-1,3\na,1,mean-sky-2,3\na,2,,3")());
}

TEST(Tables, NeverTakeASizesDecimalsForTheSize) {
  const auto sizes = [](const Names& names) {
    std::string csv = "encoding,size,loss";
    for (const std::string& name : names) {
      csv += "\na," + name + ",3";
    }
    return results_of(csv, Origin::table).levels(Axis::size);
  };
  for (const Names& names : {Names{"0_6b", "1_7b", "4b"},
                             {"1-3B", "2-7B", "20B"},
                             {"1 7B", "4B"},
                             {"qwen-0_6b", "qwen-4b"},
                             {"150m-30b", "1b-20b"},
                             {"small-300b", "large-100b"},
                             {"ViT-B-32", "ViT-L-14"},
                             {"ViT-B/32", "ViT-B/16"},
                             {"125M", "1.3"},
                             {"d=96_h=8", "d=512_h=4"}}) {
    EXPECT_TRUE(refuses([&] { sizes(names); }, {"params"})) << names[0];
  }
  for (const Names& names : {Names{"llama-2-7b", "llama-2-13b"},
                             {"900_000", "1_200_000"},
                             {"opt-350m", "pythia-1b"},
                             {"width-64", "width-128"}}) {
    EXPECT_EQ(sizes(names), names);
  }
  EXPECT_EQ(results_of("encoding;size;params;loss\na;6b;6,1;2\na;0_6b;0,6;3\na;1_3b;1,315;3",
                       Origin::table)
                .levels(Axis::size),
            (Names{"0_6b", "1_3b", "6b"}));
}

TEST(Tables, RefuseAMarkThatMaySeparateThousands) {
  const auto table = [](const std::string& first, const std::string& second) {
    return fmt::format("encoding;size;perplexity\na;1;{}\nb;1;{}", first, second);
  };
  EXPECT_TRUE(refuses(reading(table("60", "1,240")), {"table.csv:3", "'1,240'", "ambiguous"}));
  EXPECT_TRUE(refuses(reading(table("850", "1.240")), {"'1.240'", "ambiguous"}));
  for (const std::string& csv :
       {table("20", "19.875"), table("20,125", "19,875"), table("850,5", "19,875")}) {
    EXPECT_DOUBLE_EQ(results_of(csv, Origin::table).runs()[1].loss, std::log(19.875));
  }
}

TEST(Tables, TakeTwoSpellingsOfANumeralForOneLevel) {
  const std::string csv = "encoding,size,budget,loss\na,1,80.0,3\nb,1.0,80,4\na,1,5.0,5\nb,1,5.0,6";
  EXPECT_EQ(results_of(csv, Origin::table).levels(Axis::budget), (Names{"5.0", "80"}));
  EXPECT_FALSE(contains(answer_to(csv), "Warning"));
}

TEST(Tables, NeedNoSizeBesideAnotherAxis) {
  const std::string rows = pair_at("32", 0.5, 1e-3) + pair_at("128", 0.5, 1e-3);
  const std::string text = answer_to("encoding,seq_len,seed,loss" + rows + "\na,32,4,nan");
  EXPECT_TRUE(text.starts_with("Does the ranking at length 32 hold at length 128?"));
  EXPECT_FALSE(contains(text, "size")) << text;
  EXPECT_TRUE(refuses(reading("encoding,width,seed,loss" + rows), {"--column size=THEIRS"}));
  EXPECT_TRUE(refuses(reading("encoding,1M,9M\na,4,3"), {"one row per run", "reshaped"}));
}

TEST(Tables, ShowWhereRivalsTrainedUnequally) {
  const auto with = [](const std::string& column, const std::string& last) {
    return answer_to("encoding,size,loss," + column +
                     "\na,1M,4,500\nb,1M,4,500\na,9M,3,9000\nb,9M,3," + last);
  };
  EXPECT_TRUE(contains(with("tokens", "900"), "a and b at size 9M (900 to 9k tokens)"));
  EXPECT_TRUE(contains(with("trainer/global_step", "900"), "9M (900 to 9k trainer/global_step)"));
  EXPECT_TRUE(contains(with("budget", "900"), "unequal"));
  EXPECT_TRUE(contains(with("max_steps", "900"), "unequal"));
  EXPECT_FALSE(contains(with("tokens", "9010"), "unequal"));
  EXPECT_FALSE(contains(with("tokens_per_second", "900"), "unequal"));
}

TEST(Tables, OfOneSeedPromiseNothingOfOtherComparisons) {
  EXPECT_TRUE(contains(answer_to("encoding,size,loss\na,1,5\nb,1,6\na,2,4\nb,2,3\na,3,1\nb,3,2"),
                       "Exploratory: in 1 other comparison, every pair is undecided. The observed "
                       "order differs in 1: size 2 to 3."));
}

TEST(Tables, TakeAHugeLossForADivergedRun) {
  for (const std::string loss : {"1e308", "1.7976931348623157e308", "3.4e38"}) {
    EXPECT_TRUE(contains(answer_to(clean() + "\na,125M,4," + loss + ",1024"), "a run diverged"));
  }
}

TEST(Tables, PassNoControlCharacterOn) {
  const std::string text = answer_to("encoding,size,loss\n\x1B[2Ja,1,3\nb\xC2\x9B\a,1,4");
  EXPECT_TRUE(contains(text, "\uFFFD[2Ja leads b\uFFFD\uFFFD by")) << text;
}

TEST(Tables, HaveALimitOnColumnsAndCells) {
  const auto table = [](int more_columns, int rows) {
    std::string csv = "encoding,size,seed,loss";
    for (int column = 0; column < more_columns; ++column) {
      csv += fmt::format(",c{}", column);
    }
    for (int row = 0; row < rows; ++row) {
      csv += fmt::format("\n{},1m,{},{}", row % 2 == 0 ? "a" : "b", row / 2, 3 + row);
    }
    return csv;
  };
  EXPECT_EQ(verdicts_of(table(16'380, 6)), verdicts_of(table(0, 6)));
  EXPECT_TRUE(refuses(reading(table(16'381, 6)), {"16385 columns"}));
  EXPECT_TRUE(refuses(reading(table(10'000, 5'000)), {"50000000 cells"}));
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
