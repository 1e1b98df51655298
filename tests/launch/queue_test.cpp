#include "launch/schedule/queue.h"

#include <fstream>

#include "launch/schedule/cpus.h"
#include "launch/schedule/folder_watch.h"
#include "launch/schedule/signals.h"
#include "support/files.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;

class QueueTest : public SweepTest {
 protected:
  QueueTest() { out.create(Config::map()); }

  /// Of this row of the plan's results.csv.
  RunFolder folder_of(const Plan& plan, std::size_t row) const {
    return RunFolder(out.path() / rows_of(plan).at(row).folder);
  }

  void finish(const Plan& plan, std::size_t row, RunStatus status, double loss = 0) const {
    const ListedRun run = rows_of(plan).at(row).run;
    const RunFolder own = folder_of(plan, row);
    fs::create_directories(own.path());
    const std::string hash = own.write_metrics({{.value = loss}, {.value = 7}});
    own.write_state({.status = status,
                     .step = status == RunStatus::done ? run.size.steps : 0,
                     .loss = status == RunStatus::done ? std::optional(loss) : std::nullopt,
                     .evaluation_key = run.cell->evaluation_key,
                     .loss_key = run.cell->loss_key,
                     .metrics_hash = hash});
  }

  static RunQueue queue_of(const Plan& plan, const std::string& job, int ranks = 1,
                           int others = 0) {
    return {plan,
            {plan.selected.begin(), plan.selected.end()},
            {this_process(job), ranks, others, 100}};
  }

  std::function<bool()> never = [] { return false; };
};

TEST_F(QueueTest, SeedsTrainOnlyAtTheRateThatWon) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1\ntrain: {lr: [0.3, 0.2, 0.1]}");
  finish(plan, 0, RunStatus::diverged);
  finish(plan, 2, RunStatus::done, 2.5);
  ASSERT_EQ(rows_of(plan).size(), 4);
  EXPECT_FALSE(rows_of(plan)[3].run.lr());
  finish(plan, 1, RunStatus::done, 2.4);
  RunQueue queue = queue_of(plan, "job");
  const auto claim = queue.next(never);
  EXPECT_EQ(claim->run.lr(), 0.2);
  EXPECT_EQ(claim->run.seed, 1);
  EXPECT_FALSE(queue.next(never));
}

TEST_F(QueueTest, ATieGoesToTheLowerRate) {
  const Plan plan = plan_of("encodings: [t5, rope]\nseeds: 1\ntrain: {lr: [0.3, 0.2]}");
  const Task seed{1, Task::Kind::seed, 1};
  finish(plan, 3, RunStatus::diverged);
  RunTracker tracker = plan.tracker();
  EXPECT_TRUE(std::ranges::equal(tracker.decisions().readiness(seed).waits_for,
                                 std::vector{Task{1, Task::Kind::trial, 1}}));
  finish(plan, 4, RunStatus::diverged);
  tracker.decisions().refresh();
  EXPECT_EQ(tracker.decisions().run(seed).id,
            rows_of(plan_of("encodings: rope\nseeds: 1\ntrain: {lr: 0.2}"))[0].run.id);
  EXPECT_TRUE(rows_of(plan)[2].waits);
}

TEST_F(QueueTest, ALongerBudgetWaitsForTheShorterOnItsTrunk) {
  const Plan plan =
      plan_of("encodings: rope\nseeds: 1\ntrain: {decay: wsd, warmup: 2, steps: [20, 10]}");
  RunQueue queue = queue_of(plan, "job");
  const auto first = queue.next(never);
  EXPECT_EQ(first->run.size.steps, 10);
  EXPECT_FALSE(queue.next([asked = 0]() mutable { return ++asked > 2; }));
  finish(plan, 1, RunStatus::failed);
  first->lease->release();
  EXPECT_EQ(queue.next(never)->run.size.steps, 20);
}

TEST_F(QueueTest, AJobTriesAFailedRunOnceAndDoesNotWaitOnIt) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1\ntrain: {lr: [0.1, 0.2]}");
  finish(plan, 1, RunStatus::done, 1);
  RunQueue queue = queue_of(plan, "first");
  const auto claim = queue.next(never);
  finish(plan, 0, RunStatus::failed);
  claim->lease->release();
  EXPECT_FALSE(queue.next(never));
  EXPECT_EQ(queue_of(plan, "second").next(never)->run.task.number, 0);
}

TEST_F(QueueTest, ARunResumesOnAGroupOfItsSize) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1");
  queue_of(plan, "first", 2, 1).next(never)->lease->release();
  folder_of(plan, 0).write_state({.status = RunStatus::stopped, .step = 5, .steps = 9});
  EXPECT_FALSE(queue_of(plan, "second", 1, 2).next(never));
  EXPECT_TRUE(queue_of(plan, "second", 2, 1).next(never));
}

TEST_F(QueueTest, StatesAreThoseOfNowNotOfTheFile) {
  const Plan plan = plan_of("encodings: rope");
  finish(plan, 0, RunStatus::running);
  finish(plan_of("encodings: rope", {"eval.max_tokens=9"}), 1, RunStatus::done, 1);
  finish(plan, 2, RunStatus::done, 1);
  write_file(folder_of(plan, 2).path() / "state.json", "{format: 2}");
  const auto rows = rows_of(plan);
  EXPECT_EQ(rows[0].view.state.status, RunStatus::stopped);
  EXPECT_EQ(rows[1].view.state.status, RunStatus::pending);
  EXPECT_FALSE(rows[1].view.state.loss);
  EXPECT_TRUE(rows[2].view.blocked);
  EXPECT_NE(rows[2].view.state.cause.find("format version 2"), std::string::npos);
}

TEST_F(QueueTest, AFurtherMeasurementLeavesTheLossAndTheChosenRate) {
  const std::string text = "encodings: rope\nseeds: 1\ntrain: {lr: [0.1, 0.2]}";
  const Plan before = plan_of(text);
  finish(before, 0, RunStatus::done, 2);
  finish(before, 1, RunStatus::done, 1);
  write_file(folder_of(before, 1).final_weights_path(), "");

  const Plan more = plan_of(text, {"eval.shuffle_draws=5"});
  RunTracker tracker = more.preview();
  const auto rows = tracker.current();
  EXPECT_EQ(rows[1].view.state.loss, 1);
  EXPECT_EQ(rows[2].run.lr(), 0.2);
  EXPECT_EQ(count_statuses(rows), "2 done, 1 pending; 1 to evaluate again");
  EXPECT_TRUE(reuse_warnings(rows, tracker.decisions())
                  .at(0)
                  .ends_with("1 kept no weights to evaluate again"));
  EXPECT_EQ(queue_of(more, "job").next(never)->run.task.number, 1);

  for (const char* change : {"eval.max_tokens=9", "eval.stride=4", "datasets.valid_tokens=99"}) {
    const Plan other = plan_of(text, {change});
    EXPECT_FALSE(rows_of(other)[0].view.state.loss) << change;
  }
}

TEST_F(QueueTest, NoDamageToASmallFileGivesAnotherLoss) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1");
  finish(plan, 0, RunStatus::done, 2.25);
  for (const char* name : {"state.json", "metrics.csv"}) {
    const fs::path file = folder_of(plan, 0).path() / name;
    const std::string whole = read_file(file);
    std::vector damaged = {std::string(whole).replace(whole.find("2.25"), 4, "2.35"),
                           std::string(whole.size(), '\0')};
    for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
      damaged.push_back(whole.substr(0, size));
    }
    for (const std::string& text : damaged) {
      std::ofstream(file) << text;
      const RunView view = rows_of(plan)[0].view;
      EXPECT_FALSE(view.state.loss || view.blocked || view.state.damage.empty()) << text;
    }
    write_file(file, whole);
    EXPECT_EQ(rows_of(plan)[0].view.state.loss, 2.25);
  }
}

TEST_F(QueueTest, ADamagedCurveKeepsItsOtherRows) {
  const RunFolder run(folder.path());
  folder.write("curve.csv",
               "step,tokens,split,loss\n1,8,train,3\n2,16,tr\"in,2\n3,24,train,1\n4,3");
  EXPECT_EQ(run.read_curve(1, false).damage, "");
  EXPECT_NE(run.read_curve(1, true).damage, "");
  EXPECT_NE(run.read_curve(3, false).damage, "");
  EXPECT_EQ(run.curve().at(1).step, 3);
}

TEST_F(QueueTest, AJobGivesWayToALaterEvaluationAndLeavesAMovedFolder) {
  const Plan plan = plan_of("encodings: rope");
  const auto after = [&](const std::string& change) {
    write_file(out.plan_path(), plan_text(plan_of("encodings: rope", {change}).stored));
    return std::pair(has_tables(plan), !FolderWatch(plan).reason_to_leave().empty());
  };
  EXPECT_EQ(after("checkpoint.every=5"), std::pair(true, false));
  EXPECT_EQ(after("train.lr=0.5"), std::pair(false, false));
  EXPECT_EQ(after("seeds=[1, 2]"), std::pair(false, false));
  EXPECT_EQ(after("eval.max_tokens=9"), std::pair(false, true));
  fs::rename(out.path(), folder.path() / "moved");
  EXPECT_NE(FolderWatch(plan).reason_to_leave().find("was moved"), std::string::npos);
}

TEST(Cpus, RanksDivideWhatTheyMayUse) {
  const std::vector<int> six = {0, 1, 2, 3, 4, 5};
  const std::vector<Placement> ranks = {{"a", six}, {"b", {0, 1}}, {"a", six},
                                        {"a", six}, {"b", {2}},    {"b", {2}}};
  const auto threads = [&](std::size_t rank, double quota) {
    return share_of_host(ranks, rank, quota).threads;
  };
  EXPECT_EQ(threads(0, 99), 2);
  EXPECT_EQ(threads(1, 99), 2);
  EXPECT_EQ(threads(4, 99), 1);
  EXPECT_EQ(threads(0, 3), 1);
  EXPECT_EQ(share_of_host(ranks, 3, 99).local_rank, 2);
  EXPECT_EQ(share_of_host(ranks, 3, 99).local_ranks, 3);
}

TEST(StopRequests, AreSeenOnARefreshWhateverThePollInterval) {
  const TemporaryFolder folder;
  StopRequests stop(folder.path() / "stop", 1e9);
  write_file(folder.path() / "stop", "");
  EXPECT_FALSE(stop.requested());
  stop.refresh();
  EXPECT_TRUE(stop.requested());
}

}  // namespace
}  // namespace posweep::testing
