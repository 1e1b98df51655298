#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "datasets/task.h"
#include "datasets/tasks/problems.h"
#include "support/text.h"
#include "tests/datasets/fixture.h"

namespace posweep::testing {
namespace {

using Ids = std::vector<std::int64_t>;

TEST(Problems, AreThePapersExamples) {
  const Problem sum = addition_problem("653", "49", 5, false);
  EXPECT_EQ(sum.text, "$653+049=2070$");
  EXPECT_EQ(sum.positions.at(0), (Ids{0, 6, 7, 8, 9, 6, 7, 8, 9, 8, 7, 6, 5, 0}));
  EXPECT_EQ(addition_problem("653", "49", 1, true).positions.at(0),
            (Ids{0, 4, 3, 2, 1, 4, 3, 2, 1, 2, 3, 4, 5, 0}));

  const Problem product = multiplication_problem("7595", 79, 1);
  EXPECT_EQ(product.text, "$7595*79=500006$");
  EXPECT_EQ(product.positions.at(0), (Ids{0, 3, 4, 5, 6, 7, 5, 6, 7, 6, 5, 4, 3, 2, 1, 0}));

  const Problem board = minesweeper_problem({"MEE", "EEM"}, 1, 1);
  EXPECT_EQ(board.text, "^MEEEEM=M2112M$");
  EXPECT_EQ(board.positions.at(0), (Ids{0, 2, 3, 4, 2, 3, 4, 1, 2, 3, 4, 2, 3, 4, 0}));
  EXPECT_EQ(board.positions.at(1), (Ids{0, 2, 2, 2, 3, 3, 3, 1, 2, 2, 2, 3, 3, 3, 0}));
}

class Tasks : public DataTest {
 protected:
  std::shared_ptr<const TaskDataset> task(const std::string& entry) const {
    return std::dynamic_pointer_cast<const TaskDataset>(source(entry)->prepare(200, 1));
  }

  /// A row's inputs up to its first target, and its targets.
  static std::pair<std::string, std::string> parts(const Dataset& data, const Batch& batch,
                                                   std::int64_t row) {
    std::string question;
    std::string answer;
    for (std::int64_t cell = row * batch.length; cell < (row + 1) * batch.length; ++cell) {
      question += answer.empty() ? data.tokenizer()->token_text(batch.inputs[cell]) : "";
      if (batch.targets[cell] != kIgnoredTarget) {
        answer += data.tokenizer()->token_text(batch.targets[cell]);
      }
    }
    return {question, answer};
  }
};

TEST_F(Tasks, OnlyTheRightAnswerAndItsEndAreTargets) {
  for (const auto& [type, sign] : {std::pair("addition", '+'), std::pair("multiplication", '*')}) {
    const auto data = task("{max_size: 9, type: " + std::string(type) + "}");
    EXPECT_EQ(data->tokenizer()->encode(std::string("$09=") + sign),
              (std::vector<std::uint32_t>{2, 3, 12, 14, 13}));
    const Batch batch = data->training_batch(1, 40, 0, 300);
    for (std::int64_t row = 0; row < batch.rows; ++row) {
      const auto [question, answer] = parts(*data, batch, row);
      ASSERT_TRUE(question.ends_with('=') && answer.ends_with('$')) << question << answer;
      const std::int64_t a = std::stoll(question.substr(1));
      const std::int64_t b = std::stoll(split(question, sign).at(1));
      EXPECT_EQ(std::stoll(std::string(answer.rbegin() + 1, answer.rend())),
                sign == '+' ? a + b : a * b);
    }
  }
}

TEST_F(Tasks, TrainingUsesEveryPositionAndNoMore) {
  for (const std::string type : {"addition", "multiplication", "minesweeper"}) {
    const auto data = task("{max_size: 5, max_position: 12, type: " + type + "}");
    const Batch batch = data->training_batch(1, 60, 0, 100);
    ASSERT_EQ(std::ssize(batch.positions), data->position_streams() * 100 * 60);
    EXPECT_EQ(std::set(batch.positions.begin(), batch.positions.end()).size(), 13) << type;
    EXPECT_EQ(std::ranges::max(batch.positions), 12);

    const Batch largest = data->problems_of_size(data->largest_size().value(), 0, 3);
    EXPECT_EQ(std::ranges::max(largest.positions), 12);
    EXPECT_EQ(data->tokenizer()->token_text(largest.targets.back()), "$");
    EXPECT_TRUE(refuses([&] { data->problems_of_size(data->largest_size().value() + 1, 0, 1); },
                        {"max_position 12"}));
  }
}

TEST_F(Tasks, EpochsRepeatTheProblemsWithNewStarts) {
  const auto data = task("{type: addition, min_size: 8, train_problems: 20}");
  const auto questions = [&](std::int64_t first) {
    std::set<std::string> found;
    for (std::int64_t sample = first; sample < first + 20; ++sample) {
      found.insert(parts(*data, data->training_batch(7, 94, sample, 1), 0).first);
    }
    return found;
  };
  EXPECT_EQ(questions(0).size(), 20);
  EXPECT_EQ(questions(20), questions(0));
  const auto one = task("{type: addition, train_problems: 1}");
  EXPECT_NE(one->training_batch(7, 94, 0, 1).positions, one->training_batch(7, 94, 1, 1).positions);
}

using Solver = std::function<std::int64_t(const Ids&)>;  // the target at the last input

std::int64_t last(const Ids& seen, std::int64_t token, std::int64_t before) {
  return std::find(seen.rend() - before, seen.rend(), token).base() - seen.begin() - 1;
}

Solver copy(bool reversed) {
  return [=](const Ids& seen) {
    const std::int64_t sign = last(seen, 2, std::ssize(seen));
    const std::int64_t done = std::ssize(seen) - 1 - sign;
    return sign < 0           ? kIgnoredTarget
           : done == sign - 1 ? 1
                              : seen[reversed ? sign - 1 - done : 1 + done];
  };
}

/// Each task is solved here from its row's inputs alone.
std::map<std::string, Solver> solvers() {
  return {{"copy", copy(false)},
          {"reverse", copy(true)},
          {"flip-flop",
           [](const Ids& seen) {
             return seen.back() == 2 ? seen.at(last(seen, 1, std::ssize(seen)) + 1)
                                     : kIgnoredTarget;
           }},
          {"recall",
           [](const Ids& seen) {
             const std::int64_t earlier = last(seen, seen.back(), std::ssize(seen) - 1);
             return seen.size() % 2 == 1 && earlier >= 0 ? seen[earlier + 1] : kIgnoredTarget;
           }},
          {"passkey",
           [](const Ids& seen) {
             const std::int64_t question = last(seen, 2, std::ssize(seen));
             return question < 0 ? kIgnoredTarget
                                 : *(std::ranges::find(seen, 1) + std::ssize(seen) - question);
           }},
          {"counting", [](const Ids& seen) {
             std::int64_t value = 0;
             for (std::size_t i = 0; i + 2 < seen.size(); ++i) {
               value = seen[i] != seen.back() ? value : seen[i + 1] == 12 ? 0 : value + 1;
             }
             return seen.size() > 1 && seen.end()[-2] == 16 ? 1 + value : kIgnoredTarget;
           }}};
}

TEST_F(Tasks, EveryTargetFollowsFromTheInputs) {
  for (const auto& [type, solve] : solvers()) {
    const auto data = task("{max_size: 40, type: " + type + "}");
    for (const Batch& batch : {data->training_batch(1, 200, 0, 50), data->problems_of_size(1, 0, 5),
                               data->problems_of_size(300, 0, 3)}) {
      for (std::int64_t start = 0; start < std::ssize(batch.inputs); start += batch.length) {
        Ids seen;
        std::int64_t targets = 0;
        for (std::int64_t at = start; at < start + batch.length && batch.inputs[at] != 0; ++at) {
          seen.push_back(batch.inputs[at]);
          ASSERT_EQ(batch.targets[at], solve(seen)) << type << " " << seen.size();
          ASSERT_LT(std::max(seen.back(), batch.targets[at]), data->vocabulary_size());
          targets += batch.targets[at] == kIgnoredTarget ? 0 : 1;
        }
        EXPECT_GT(targets, 0) << type;
      }
    }
  }
}

TEST_F(Tasks, FlipFlopHasAsManyReadsAsThePublishedTestSets) {
  const auto data = task("{type: flip-flop, max_size: 10}");
  for (const auto& [condition, reads] : {std::pair(0, 26.4), {1, 3.54}, {2, 115.3}}) {
    const Batch batch = data->problems_of_size(256, 0, 2000, condition);
    EXPECT_EQ(batch.length, 511);
    EXPECT_NEAR(static_cast<double>(std::ranges::count(batch.inputs, 2)) / 2000, reads,
                0.03 * reads);
  }
}

TEST_F(Tasks, BadSettingsAreRefused) {
  EXPECT_TRUE(refuses([&] { source("addition")->inspect(93); }, {"94 tokens", "seq_lens"}));
  EXPECT_TRUE(refuses([&] { source("{type: addition, max_position: 31}"); }, {"from 1 to 29"}));
  EXPECT_TRUE(refuses([&] { source("{type: minesweeper, min_size: 10}"); }, {"at most 9"}));
  EXPECT_NE(task("addition")->fingerprint(),
            task("{name: addition, mirrored: yes}")->fingerprint());
}

}  // namespace
}  // namespace posweep::testing
