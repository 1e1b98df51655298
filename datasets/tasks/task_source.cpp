#include "datasets/tasks/task_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "datasets/blank_batch.h"
#include "datasets/catalog.h"
#include "datasets/shuffle.h"
#include "datasets/task.h"
#include "datasets/tasks/problems.h"
#include "datasets/tokenizers/simple.h"
#include "support/hash.h"
#include "support/options.h"
#include "support/text.h"

namespace posweep {
namespace {

struct TaskSettings {
  std::string name;
  Location where;
  std::string type;
  std::int64_t min_size = 0;
  std::int64_t max_size = 0;
  std::int64_t max_position = 0;
  bool mirrored = false;
  std::int64_t train_problems = 0;
  std::int64_t valid_problems = 0;
  std::int64_t data_seed = 0;

  bool is_addition() const { return type == "addition"; }
  bool is_minesweeper() const { return type == "minesweeper"; }

  /// A problem's largest id less its smallest.
  std::int64_t id_span(std::int64_t size) const {
    return is_minesweeper() ? size : size + (is_addition() ? 1 : 2);
  }

  /// Its tokens less one, since the last is only a target.
  std::int64_t row_length(std::int64_t size) const {
    if (is_minesweeper()) {
      return (2 * size * size) + 2;
    }
    return is_addition() ? (3 * size) + 4 : (2 * size) + 7;
  }

  /// In the order of the paper's ids, which start with a filler and an unknown token.
  std::string symbols() const {
    if (is_minesweeper()) {
      return "_?^$012345678ME=";
    }
    return is_addition() ? "_?$0123456789+=" : "_?$0123456789*=";
  }

  void check_size(std::int64_t size) const {
    if (size < 1 || id_span(size) >= max_position) {
      throw InputError(where, fmt::format("dataset {} cannot number a problem of size {} with "
                                          "max_position {}; sizes go from 1 to {}",
                                          quote(name), size, max_position, largest_size()));
    }
  }

  void check_length(std::int64_t length) const {
    if (length < row_length(max_size)) {
      throw InputError(where, fmt::format("dataset {} has problems of {} tokens, more than the "
                                          "length {}; raise seq_lens or lower max_size",
                                          quote(name), row_length(max_size), length));
    }
  }

  std::int64_t largest_size() const { return max_position - 1 - id_span(0); }
};

std::string random_number(RandomKey key, std::int64_t digits) {
  std::string number;
  for (std::int64_t place = 0; place < digits; ++place) {
    const int lowest = place == 0 && digits > 1 ? 1 : 0;
    number += static_cast<char>('0' + lowest + key.below(10 - lowest, place));
  }
  return number;
}

std::vector<std::string> random_board(RandomKey key, std::int64_t width, std::int64_t height) {
  const double density = 0.1 + (0.15 * key.with("density").uniform());
  std::vector<std::string> board(height);
  for (std::int64_t cell = 0; cell < width * height; ++cell) {
    board[cell / width] += key.uniform(cell) < density ? 'M' : 'E';
  }
  return board;
}

class GeneratedTask final : public TaskDataset {
 public:
  explicit GeneratedTask(TaskSettings settings)
      : task_(std::move(settings)), tokenizer_(char_tokenizer(task_.symbols())) {}

  std::int64_t vocabulary_size() const override { return tokenizer_->vocabulary_size(); }
  std::shared_ptr<const Tokenizer> tokenizer() const override { return tokenizer_; }
  std::vector<std::string> subset_names() const override { return {}; }
  TextSize text_size(Split /*split*/, std::int64_t /*max_tokens*/, int /*subset*/) const override {
    return {};
  }
  std::int64_t position_streams() const override { return task_.is_minesweeper() ? 2 : 1; }
  std::int64_t max_position() const override { return task_.max_position; }
  std::int64_t largest_training_size() const override { return task_.max_size; }
  std::int64_t largest_size() const override { return task_.largest_size(); }

  std::string fingerprint() const override { return fingerprint(Split::train); }
  std::string fingerprint(Split split) const override {
    return sha256(fmt::format("{} {} {} {} {} {} {} {}", task_.type, task_.min_size, task_.max_size,
                              task_.max_position, task_.mirrored, task_.data_seed,
                              split_name(split), problem_count(split)));
  }

  /// Counts every problem as a longest row.
  std::int64_t token_count(Split split) const override {
    return problem_count(split) * task_.row_length(task_.max_size);
  }

  Batch training_batch(std::int64_t seed, std::int64_t length, std::int64_t first,
                       std::int64_t count) const override {
    task_.check_length(length);
    const RandomKey order = RandomKey(seed).with("data");
    return batch_of(length, first, count, [&](std::int64_t sample) {
      const std::int64_t number = shuffled(sample % task_.train_problems, task_.train_problems,
                                           order.with(sample / task_.train_problems));
      return draw(content("train").with(number), task_.min_size, task_.max_size,
                  order.with("start").with(sample));
    });
  }

  std::int64_t window_count(Split split, const WindowPlan& plan) const override {
    const std::int64_t within_limit =
        std::max<std::int64_t>(1, plan.max_tokens / task_.row_length(task_.max_size));
    return plan.max_tokens > 0 ? std::min(problem_count(split), within_limit)
                               : problem_count(split);
  }

  Batch evaluation_batch(Split split, const WindowPlan& plan, std::int64_t first,
                         std::int64_t count) const override {
    task_.check_length(plan.length);
    return batch_of(plan.length, first, count, [&](std::int64_t number) {
      return draw(content(split_name(split)).with(number), task_.min_size, task_.max_size, {});
    });
  }

  Batch problems_of_size(std::int64_t size, std::int64_t first, std::int64_t count) const override {
    task_.check_size(size);
    return batch_of(task_.row_length(size), first, count, [&](std::int64_t number) {
      return draw(content("size").with(size).with(number), size, size, {});
    });
  }

 private:
  std::int64_t problem_count(Split split) const {
    return split == Split::train ? task_.train_problems : task_.valid_problems;
  }

  RandomKey content(std::string_view list) const { return RandomKey(task_.data_seed).with(list); }

  /// Without a `starts` key, ids start at 1.
  Problem draw(RandomKey key, std::int64_t min_size, std::int64_t max_size,
               std::optional<RandomKey> starts) const {
    const std::int64_t first = min_size + key.with("size").below(max_size - min_size + 1, 0);
    const std::int64_t second = min_size + key.with("size").below(max_size - min_size + 1, 1);
    const auto start = [&](std::int64_t size, std::int64_t stream) {
      return 1 + (starts ? starts->below(task_.max_position - task_.id_span(size), stream) : 0);
    };
    if (task_.is_minesweeper()) {
      return minesweeper_problem(random_board(key.with("board"), first, second), start(first, 0),
                                 start(second, 1));
    }
    const std::string a = random_number(key.with("a"), first);
    if (task_.is_addition()) {
      return addition_problem(a, random_number(key.with("b"), second),
                              start(std::max(first, second), 0), task_.mirrored);
    }
    return multiplication_problem(a, static_cast<int>(key.with("b").below(100)), start(first, 0));
  }

  Batch batch_of(std::int64_t length, std::int64_t first, std::int64_t count,
                 const std::function<Problem(std::int64_t)>& problem_of) const {
    Batch batch = blank_batch(first, count, length);
    batch.positions.assign(position_streams() * count * length, 0);
    for (std::int64_t row = 0; row < count; ++row) {
      const Problem problem = problem_of(first + row);
      const std::vector<std::uint32_t> ids = tokenizer_->encode(problem.text);
      const auto equals_sign = static_cast<std::int64_t>(problem.text.find('='));
      for (std::int64_t place = 0; place + 1 < std::ssize(ids); ++place) {
        const std::int64_t cell = (row * length) + place;
        batch.inputs[cell] = ids[place];
        batch.targets[cell] = place < equals_sign ? kIgnoredTarget : ids[place + 1];
        for (std::int64_t stream = 0; stream < position_streams(); ++stream) {
          batch.positions[(stream * count * length) + cell] = problem.positions[stream][place];
        }
      }
    }
    return batch;
  }

  TaskSettings task_;
  std::shared_ptr<const Tokenizer> tokenizer_;
};

class TaskSource final : public DatasetSource {
 public:
  TaskSource(TaskSettings settings, Config resolved)
      : task_(std::move(settings)), resolved_(std::move(resolved)) {}

  std::string name() const override { return task_.name; }
  Config resolved() const override { return resolved_; }

  DatasetFacts inspect(std::int64_t length) const override {
    const std::shared_ptr<const Dataset> data = prepare(length, 1);
    return {.vocabulary_size = data->vocabulary_size(),
            .train_tokens = data->token_count(Split::train),
            .valid_tokens = data->token_count(Split::valid),
            .fingerprint = data->fingerprint()};
  }

  std::shared_ptr<const Dataset> prepare(std::int64_t length, int /*threads*/) const override {
    if (length != kAnyLength) {
      task_.check_length(length);
    }
    return std::make_shared<GeneratedTask>(task_);
  }

 private:
  TaskSettings task_;
  Config resolved_;
};

}  // namespace

std::shared_ptr<const DatasetSource> read_task(const Config& map,
                                               const std::filesystem::path& /*base*/) {
  Options options(map, "datasets");
  TaskSettings task{.name = options.text("name", "", "what tables call the dataset"),
                    .where = map.where(),
                    .type = options.text("type", "", "the task")};
  // The defaults are the paper's, for addition, multiplication and minesweeper.
  const auto by_task = [&](std::int64_t sums, std::int64_t products, std::int64_t boards) {
    if (task.is_minesweeper()) {
      return boards;
    }
    return task.is_addition() ? sums : products;
  };
  const Range sizes = Range::between(1, 10'000);
  const Range counts = Range::between(1, 1e10);
  task.max_size = options.integer("max_size", by_task(30, 40, 9), sizes, "digits, or board side");
  task.min_size = options.integer("min_size", std::min(by_task(1, 1, 5), task.max_size),
                                  Range::between(1, static_cast<double>(task.max_size)),
                                  "digits, or board side");
  task.max_position = options.integer("max_position", by_task(202, 203, 15), Range::between(2, 1e5),
                                      "the largest position id");
  if (task.is_addition()) {
    task.mirrored = options.flag("mirrored", false, "ids rise with a digit's weight");
  }
  task.train_problems =
      options.integer("train_problems", by_task(1'000'000, 50'000, 100'000), counts, "in an epoch");
  task.valid_problems = options.integer("valid_problems", 1000, counts, "in valid and in test");
  task.data_seed = options.integer("data_seed", 0, Range::at_least(0), "selects the problems");
  options.finish();
  task.check_size(task.max_size);
  return std::make_shared<TaskSource>(std::move(task), options.resolved());
}

}  // namespace posweep
