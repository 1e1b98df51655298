#include "trainer/run/run.h"

#include <sys/resource.h>

#include <csignal>

#include "support/files.h"
#include "tests/testing.h"
#include "tests/trainer/rig.h"
#include "trainer/checkpoint/hdf5_file.h"

namespace posweep::testing {
namespace {
namespace fs = std::filesystem;

constexpr const char* kSettings =
    "{model: {dropout: 0.1}, train: {steps: 20, micro_batch: 2}, eval: {every: 4}, checkpoint: "
    "{every: 3}}";

/// A run in a folder of its own.
class Attempt {
 public:
  explicit Attempt(const std::string& settings = kSettings) : spec(small_spec(settings)) {}

  /// Goes on from where the folder is. With `stop_at`, asks for a stop after that step.
  RunState train(std::int64_t stop_at = -1, int threads = 2) {
    steps_taken = 0;
    std::int64_t step = 0;
    const RunHooks hooks{.stop_requested = [&] { return step == stop_at; },
                         .still_owned = [&] { return owned; },
                         .on_step =
                             [&](const RunProgress& progress) {
                               step = progress.step;
                               ++steps_taken;
                               after_step(step);
                             }};
    return train_run({spec, *dataset, {}, folder, {.threads = threads}, hooks}, *single_process());
  }

  std::string text_of(const std::string& name) const { return read_file(folder.path() / name); }

  /// Names and contents.
  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> found;
    for (const auto& entry : fs::directory_iterator(folder.path())) {
      found[entry.path().filename()] = read_file(entry.path());
    }
    return found;
  }

  RunSpec spec;
  std::shared_ptr<const Dataset> dataset = patterned_tokens();
  TemporaryFolder temporary;
  RunFolder folder{temporary.path()};
  bool owned = true;
  std::function<void(std::int64_t)> after_step = [](std::int64_t /*step*/) {};
  std::int64_t steps_taken = 0;
};

void expect_as_if_unbroken(const Attempt& attempt) {
  Attempt unbroken;
  ASSERT_EQ(unbroken.train().status, RunStatus::done);
  EXPECT_EQ(attempt.folder.state().loss, unbroken.folder.state().loss);
  EXPECT_EQ(attempt.text_of("curve.csv"), unbroken.text_of("curve.csv"));
}

TEST(Training, StopsAndResumesBitForBit) {
  Attempt attempt;
  for (const std::int64_t step : {1, 7, 8, 19, 20}) {
    EXPECT_EQ(attempt.train(step).status, RunStatus::stopped);
    EXPECT_EQ(attempt.folder.state().step, step);
    EXPECT_EQ(attempt.folder.checkpoints().size(), step == 1 ? 1 : step == 20 ? 0 : 2);
  }
  EXPECT_EQ(attempt.train().status, RunStatus::done);
  EXPECT_EQ(attempt.steps_taken, 0);  // the stops at 8 and 20 came during evaluations
  expect_as_if_unbroken(attempt);

  const auto before = attempt.files();
  EXPECT_EQ(attempt.train().status, RunStatus::done);
  EXPECT_EQ(attempt.files(), before);
}

TEST(Training, ResumesInALaterEpochOfAVeryLongRun) {
  const std::string settings = "{train: {steps: 100M, batch_tokens: 6000}}";  // 0.3 epochs a step
  Attempt unbroken(settings);
  unbroken.train(9);
  Attempt resumed(settings);
  resumed.train(5);
  resumed.train(9);
  EXPECT_EQ(resumed.steps_taken, 4);
  EXPECT_EQ(resumed.text_of("curve.csv"), unbroken.text_of("curve.csv"));
}

TEST(Training, LogsItsSpeedAlsoWithoutACurve) {
  Attempt attempt("{eval: {every: 100}}");
  attempt.train();
  EXPECT_NE(attempt.text_of("log.txt").find("tokens/s"), std::string::npos);
}

TEST(Training, SaysWhatChangedSinceTheCheckpoint) {
  Attempt attempt;
  attempt.train(5, 2);
  const RunState state = attempt.train(-1, 1);
  EXPECT_NE(attempt.text_of("log.txt").find("threads 2 -> 1"), std::string::npos);
  EXPECT_NEAR(*state.loss, *Attempt().train().loss, 1e-5);
}

TEST(Training, DoesNotDependOnEvaluationOrCheckpoints) {
  Attempt quiet("{model: {dropout: 0.1}, train: {steps: 20, micro_batch: 2}, eval: {every: 100}}");
  EXPECT_EQ(quiet.train().loss, Attempt().train().loss);
}

TEST(Training, EvaluatesAgainWithoutTraining) {
  Attempt attempt("{checkpoint: {every: 2, keep: all}}");
  const RunState first = attempt.train();
  const std::string curve = attempt.text_of("curve.csv");
  attempt.spec = small_spec("{eval: {stride: 3, max_tokens: 50}, checkpoint: {keep: none}}");
  const RunState second = attempt.train();
  EXPECT_EQ(attempt.steps_taken, 0);
  EXPECT_EQ(second.protocol, "windows=sliding stride=3 tokens=50");
  EXPECT_NE(second.loss, first.loss);
  EXPECT_EQ(attempt.text_of("curve.csv"), curve);
  EXPECT_EQ(attempt.folder.checkpoints().size(), 3);
  EXPECT_TRUE(fs::exists(attempt.folder.final_weights_path()));
}

TEST(Training, KeepsAResultThatItHasNoWeightsToEvaluateAgain) {
  Attempt attempt("{checkpoint: {keep: none}}");
  attempt.train();
  const auto before = attempt.files();
  attempt.spec = small_spec("{eval: {stride: 3}}");
  EXPECT_NE(attempt.train().cause.find("kept no weights"), std::string::npos);
  EXPECT_EQ(attempt.files(), before);
}

TEST(Training, NeverMixesTwoEvaluationsInOneCurve) {
  Attempt attempt("{eval: {every: 1}}");
  attempt.train(3);
  attempt.spec = small_spec("{eval: {every: 1, curve_tokens: 20}}");
  attempt.train();
  std::vector<std::int64_t> validated;
  for (const CurvePoint& point : attempt.folder.curve()) {
    if (point.split == "valid") {
      validated.push_back(point.step);
    }
  }
  EXPECT_EQ(validated, (std::vector<std::int64_t>{3, 4, 5, 6}));
}

TEST(Training, KeepsWhatItIsAskedTo) {
  for (const auto& [keep, checkpoints] :
       {std::pair{"weights", 0}, {"last", 1}, {"all", 3}, {"none", 0}}) {
    Attempt attempt(std::string("{checkpoint: {every: 2, keep: ") + keep + "}}");
    attempt.train();
    EXPECT_EQ(attempt.folder.checkpoints().size(), checkpoints) << keep;
    EXPECT_EQ(fs::exists(attempt.folder.final_weights_path()), std::string(keep) != "none") << keep;
  }
}

TEST(Training, MarksDivergence) {
  for (const char* train : {"{lr: 1e30, clip: 0}", "{lr: 30, decay: constant, steps: 10}"}) {
    Attempt attempt(std::string("{train: ") + train + "}");
    const RunState state = attempt.train();
    EXPECT_EQ(state.status, RunStatus::diverged) << train;
    EXPECT_FALSE(state.loss || state.cause.empty()) << train;
  }
}

TEST(Checkpoints, ThatAreDamagedGiveWayToTheOneBefore) {
  const std::vector<std::function<void(std::string&)>> damages = {
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string& bytes) { bytes.clear(); },
      [](std::string& bytes) { bytes[bytes.size() - 40] ^= 1; }};
  for (const auto& damage : damages) {
    Attempt attempt;
    attempt.train(8);
    std::string bytes = read_file(attempt.folder.checkpoint_path(8));
    damage(bytes);
    write_file(attempt.folder.checkpoint_path(8), bytes);
    attempt.temporary.write("step-000000009.h5.host-1-0.pending", "left by a kill in mid-save");
    append_to_file(attempt.folder.path() / "curve.csv", "9,540,tra");

    EXPECT_EQ(attempt.train().status, RunStatus::done);
    EXPECT_EQ(attempt.steps_taken, 20 - 6);
    EXPECT_NE(attempt.text_of("log.txt").find("is damaged"), std::string::npos);
    EXPECT_FALSE(attempt.files().contains("step-000000009.h5.host-1-0.pending"));
    expect_as_if_unbroken(attempt);
  }
}

TEST(Checkpoints, NeverLoadAFlippedBitSilently) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "a.h5";
  const std::vector values = {1.5F, -2.0F, 0.0F, 4.0F, 5.0F, 6.0F};
  Hdf5File written(path, Hdf5File::Mode::create);
  written.write_text("config", "text");
  written.write_integer("step", 7);
  written.write("weights/a", {2, 3}, values.data());
  written.close();
  const std::string bytes = read_file(path);
  int noticed = 0;
  for (std::size_t place = 0; place < bytes.size(); place += 3) {
    std::string flipped = bytes;
    flipped[place] = static_cast<char>(flipped[place] ^ (1U << (place % 8)));
    try {
      const Hdf5File file(folder.write("flipped.h5", flipped), Hdf5File::Mode::read);
      std::vector<float> found(6);
      file.read("weights/a", {2, 3}, found.data());
      EXPECT_TRUE(found == values && file.read_text("config") == "text" &&
                  file.read_integer("step") == 7)
          << place;
    } catch (const DamagedFile&) {
      ++noticed;
    }
  }
  EXPECT_GT(noticed, 100);
}

TEST(Checkpoints, OfANewerFormatAreRefusedAndLeftAlone) {
  Attempt attempt;
  Hdf5File file(attempt.folder.checkpoint_path(3), Hdf5File::Mode::create);
  file.write_text("format", "posweep checkpoint");
  file.write_integer("format_version", 99);
  file.close();
  const RunState state = attempt.train();
  EXPECT_EQ(state.status, RunStatus::failed);
  EXPECT_NE(state.cause.find("format version 99"), std::string::npos) << state.cause;
  EXPECT_EQ(attempt.folder.checkpoints().size(), 1);
}

TEST(Checkpoints, ThatCannotBeWrittenLeaveTheLastOneIntact) {
  Attempt attempt;
  attempt.train(3);
  const std::string kept = read_file(attempt.folder.checkpoint_path(3));
  // A limit on file size fails writes as a full disk or a quota does, and needs no privileges.
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const std::size_t room : {kept.size() / 8, kept.size() / 2, kept.size() - 1}) {
    const rlimit tight{room, usual.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &tight);
    const RunState state = attempt.train();
    ::setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_EQ(state.status, RunStatus::failed);
    EXPECT_NE(state.cause.find("File too large"), std::string::npos) << state.cause;
    EXPECT_EQ(attempt.files().size(), 4);  // with the state, the curve and the log
    EXPECT_EQ(read_file(attempt.folder.checkpoint_path(3)), kept);
  }
  static_cast<void>(std::signal(SIGXFSZ, handler));
  attempt.train();
  expect_as_if_unbroken(attempt);
}

TEST(Training, WritesNothingOnceTheRunIsAnotherJobs) {
  for (const std::int64_t lost_at : {5, 20}) {
    Attempt attempt;
    std::map<std::string, std::string> before;
    attempt.after_step = [&](std::int64_t step) {
      if (step == lost_at) {
        attempt.owned = false;
        before = attempt.files();
      }
    };
    EXPECT_THROW(attempt.train(), OwnershipLost);
    EXPECT_EQ(attempt.files(), before);
  }
}

TEST(Training, FailsCleanlyWhereMemoryIsRefused) {
  Attempt attempt("{model: {layers: 1024, width: 65536}}");
  const RunState state = attempt.train();
  EXPECT_EQ(state.status, RunStatus::failed);
  EXPECT_NE(attempt.folder.state().cause.find("memory"), std::string::npos) << state.cause;
}

}  // namespace
}  // namespace posweep::testing
