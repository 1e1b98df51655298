#include "analysis/report.h"

#include "analysis/figures/figures.h"
#include "analysis/output/tables.h"
#include "analysis/report_files.h"
#include "support/files.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

std::string two_sizes() { return kHeader + pair_at("1m", 0.05, 1e-3) + pair_at("9m", 0.05, 1e-3); }

TEST(Report, CopesWithAnyStateOfASweep) {
  const std::map<std::string, std::string> expected = {
      {"\na,1m,1,3,done", "There is one encoding"},
      {"\na,1m,1,3,done\nb,1m,1,3.5,done", "a is first, 0.5000 nats ahead of b"},
      {"\na,1m,1,,pending\nb,1m,1,,running\na,2m,1,,stopped\nb,2m,1,,failed", "0 of 4 runs"},
      {"\na,1m,1,,diverged\nb,1m,1,3,done\na,2m,1,,diverged\nb,2m,1,3,done", "Runs diverged"},
      {"\na,1m,1,3,done\nb,1m,1,3,done\na,2m,1,3,done\nb,2m,1,3,done", "only one seed"},
      {"\na,1m,1,3,done\nb,1m,1,4,done\na,2m,1,900,done", "The winner is not known"}};
  for (const auto& [rows, words] : expected) {
    const TemporaryFolder folder;
    folder.write("results.csv", "encoding,size,seed,loss,status" + rows);
    const std::string text = report_sweep(folder.path());
    EXPECT_TRUE(contains(text, words)) << text;
    const std::string page = read_file(folder.path() / "report.html");
    EXPECT_TRUE(contains(page, words));
    EXPECT_FALSE(contains(text, "nan")) << text;
  }
}

TEST(Report, CaptionsCountOnlyTheSeedsBehindTheMeans) {
  const std::map<std::string, std::string> expected = {
      {"\na,1m,1,,pending\na,1m,2,,running", "with no finished run"},
      {"\na,1m,1,3,done\na,1m,2,,running\nb,1m,1,,failed", "from one seed"},
      {"\na,1m,1,3,done\na,1m,2,4,done\na,1m,3,,diverged", "over 2 seeds"},
      {"\na,1m,1,3,done\na,1m,2,4,done\nb,1m,1,3,done\nb,1m,2,,stopped", "over 1-2 seeds"},
      {"\na,1m,1,3,done\na,1m,2,4,done\na,2m,1,,running\na,2m,2,,pending", "over 2 and 0 seeds"},
      {"\na,1m,1,3,done\na,1m,2,4,done\nb,2m,1,3,done\nb,2m,2,4,done", "over 2 seeds"}};
  for (const auto& [rows, words] : expected) {
    const TemporaryFolder folder;
    folder.write("results.csv", "encoding,size,seed,loss,status" + rows);
    const std::string text = report_sweep(folder.path());
    EXPECT_TRUE(contains(text, words + "\n")) << text;
    EXPECT_TRUE(contains(read_file(folder.path() / "figures/perplexity.tex"), words)) << rows;
  }
}

TEST(Report, KeepsTheSweepsOptionsUnlessOverridden) {
  const TemporaryFolder folder;
  folder.write("results.csv", two_sizes());
  store_report_options(folder.path(), "ladder",
                       read_report_options(parse_yaml("{margin: 0.1, baseline: b}", "sweep.yaml"),
                                           results_of(two_sizes()).names()));
  EXPECT_TRUE(contains(report_sweep(folder.path()), "1 is a tie"));
  EXPECT_TRUE(contains(read_file(folder.path() / "report.html"), "<h1>ladder</h1>"));
  EXPECT_TRUE(contains(report_sweep(folder.path(), {.overrides = parse_yaml("margin: 0.01", "")}),
                       "Yes: of 1 pair, 1 holds."));
}

TEST(Report, TheCommonWindowHasItsOwnProtocol) {
  const TemporaryFolder folder;
  std::string results = "run_id,encoding,size,seq_len,seed,protocol,loss";
  std::string metrics = "run_id,step,split,protocol,metric,eval_len,subset,value";
  for (int run = 0; run < 6; ++run) {
    const int encoding = run % 2;
    const double loss = 3 + encoding + (1e-3 * run * run);
    results += fmt::format("\ns{0},e{1},1m,64,{2},disjoint,{3}\nl{0},e{1},1m,256,{2},sliding,{3}",
                           run, encoding, run / 2, loss);
    metrics += fmt::format("\nl{},9,valid,disjoint,loss,64,,{}", run, 9 - loss);
  }
  folder.write("results.csv", results);
  folder.write("metrics.csv", metrics);
  report_sweep(folder.path());
  const Record row = records(read_file(folder.path() / "verdicts.csv")).at(0);
  EXPECT_EQ(row.at("verdict"), "undecided");
  EXPECT_EQ(row.at("common_verdict"), "reverses");
}

TEST(Report, TakesAStoredDirectionOrAsksForIt) {
  const TemporaryFolder folder;
  folder.write("results.csv", "run_id,encoding,size,loss\nr,a,1m,3\ns,b,1m,3");
  const auto answer = [&](const char* direction, const char* options) {
    folder.write("metrics.csv",
                 fmt::format("run_id,step,split,protocol,metric,eval_len,subset,value,"
                             "higher_is_better\nr,9,test,,niah/4096,0,,0.1,{0}\n"
                             "s,9,test,,niah/4096,0,,0.9,{0}",
                             direction));
    return report_sweep(folder.path(), {.overrides = parse_yaml(options, "")});
  };
  EXPECT_TRUE(refuses([&] { answer("", "metric: niah/4096"); }, {"report.higher_is_better"}));
  EXPECT_TRUE(contains(answer("true", "metric: niah/4096"), "b is first, 0.8000 ahead"));
  EXPECT_TRUE(contains(answer("", "{metric: niah/4096, higher_is_better: false}"), "a is first"));
}

TEST(Report, PairsASweepsOwnTableAndAssumesNothingOfItsSettings) {
  const TemporaryFolder folder;
  const std::string table =
      "encoding,size,seed,loss,run_id,core_seconds,tuning,lr,search_space,cell_id,tuning_cell_id" +
      pair_at("1m", 0.05, 1e-3, ",x,1,false,2,lr: auto,0,0") +
      pair_at("9m", 0.05, 1e-3, ",x,1,false,2,lr: auto,1,0") +
      "\na,1m,0,3,x,1,true,1,lr: auto,0,0\na,1m,0,2,x,1,true,2,lr: auto,0,0"
      "\na,1m,0,3,x,1,true,4,lr: auto,0,0";
  const std::string text = report_table(folder.write("results.csv", table));
  EXPECT_TRUE(contains(text, "Yes: of 1 pair, 1 holds.")) << text;
  EXPECT_FALSE(contains(text, "untuned")) << text;
}

TEST(Report, ReplacesAndRemovesOnlyItsOwnFiles) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const fs::path table = folder.write("scaling.csv", two_sizes());
  EXPECT_TRUE(refuses([&] { report_table(table, {.out = folder.path()}); }, {"its own table"}));

  const fs::path out = folder.path() / "out";
  report_table(table, {.out = out});
  reject_foreign_report_files(out);
  std::vector<fs::path> files;
  std::ranges::copy_if(fs::recursive_directory_iterator(out), std::back_inserter(files),
                       [](const auto& entry) { return entry.is_regular_file(); });
  remove_report(out);
  for (const Figure& figure : all_figures(findings_of(two_sizes()))) {
    files.push_back(out / "figures" / (figure.name + ".pdf"));
  }
  for (const fs::path& file : files) {
    ASSERT_FALSE(fs::exists(file)) << file;
    append_to_file(file, "mine");
    EXPECT_TRUE(refuses([&] { report_table(table, {.out = out}); },
                        {file.filename().string(), "not written by posweep"}));
    remove_report(out);
    EXPECT_EQ(read_file(file), "mine");
    fs::remove(file);
  }
}

TEST(Report, RecognisesThePageAndFiguresOfFormat1) {
  const TemporaryFolder folder;
  folder.write("results.csv", two_sizes());
  folder.write("report.html",
               "<!DOCTYPE html>\n<title>old</title>\n<style>\nbody { font: 16px/1.5 Arial, "
               "Helvetica, sans-serif; color: #1b1b1b; background: white;\n");
  folder.write("figures/ranks.csv", "x,y,low,high,panel,name\n");
  const auto script = folder.write("figures/ranks.gp", "reset");
  const auto drawing = folder.write("figures/ranks.svg", "old");
  report_sweep(folder.path());
  EXPECT_TRUE(contains(read_file(folder.path() / "report.html"), "1 holds"));
  EXPECT_TRUE(contains(read_file(drawing), "<svg"));
  EXPECT_FALSE(std::filesystem::exists(script));
}

TEST(Report, ClearsAwayOnlyWhatKilledJobsLeft) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const std::string dead = fmt::format(".{}-99999999-0.pending", path_component(host_name()));
  const PendingFile live(folder.path() / "verdicts.csv");
  const std::map<fs::path, bool> stays = {{"curves.csv" + dead, false},
                                          {"figures/ranks.svg" + dead, false},
                                          {"metrics.csv.other-host-1-0.pending", false},
                                          {"curves.csv.other-host-1-0.pending", true},
                                          {live.temporary_path(), true},
                                          {"my-to-do.pending", true}};
  for (const auto& [name, kept] : stays) {
    fs::create_directories((folder.path() / name).parent_path());
    append_to_file(folder.path() / name, "x");
  }
  fs::last_write_time(folder.path() / "metrics.csv.other-host-1-0.pending",
                      fs::file_time_type::clock::now() - std::chrono::days(2));
  folder.write("results.csv", "encoding,size,loss\na,1,3");
  report_sweep(folder.path());
  for (const auto& [name, kept] : stays) {
    EXPECT_EQ(fs::exists(folder.path() / name), kept) << name;
  }
}

TEST(Report, SaysWhatItsCurvesAndTimesRestOn) {
  const TemporaryFolder folder;
  folder.write(
      "results.csv",
      "run_id,encoding,size,seed,loss,seconds,core_seconds\nr,a,1,1,3,1,8\ns,a,1,2,3.1,1,12");
  folder.write("curves.csv",
               "run_id,tokens,split,loss,scored_on\nr,1,valid,5,f 4096\nr,2,valid,4,f "
               "4096\nr,3,valid,3,f 4096");
  Results results = read_results(TableFile(folder.path() / "results.csv", {}), Origin::sweep);
  Measurements measured(folder.path(), results);
  const Findings findings("test", std::move(results), std::move(measured), {});
  EXPECT_TRUE(contains(curve_figures(findings)[0].caption, "a sample of at most 4096 tokens"));
  EXPECT_EQ(encoding_cost_table(findings).grid.at(1).back(), "0.80 to 1.20");
}

TEST(Report, RefusesAFolderThatItCannotRead) {
  const TemporaryFolder folder;
  const auto report = [&] { report_sweep(folder.path()); };
  EXPECT_TRUE(refuses(report, {"no results.csv"}));
  folder.write("results.csv", two_sizes());
  folder.write("curves.csv", "run_id,tokens,split,loss\nx,1,train");
  EXPECT_TRUE(refuses(report, {"curves.csv:2", "3 cells"}));
  folder.write("report.json", R"({"version": 2})");
  EXPECT_TRUE(refuses(report, {"report.json", "version 2", "upgrade posweep"}));
}

}  // namespace
}  // namespace posweep::analysis
