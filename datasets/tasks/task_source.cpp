#include "datasets/tasks/task_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "datasets/blank_batch.h"
#include "datasets/catalog.h"
#include "datasets/shuffle.h"
#include "datasets/task.h"
#include "datasets/tasks/generator.h"
#include "datasets/tokenizers/simple.h"
#include "support/hash.h"
#include "support/options.h"
#include "support/text.h"

namespace posweep {
namespace {

struct TaskType {
  const char* name;
  ReadGenerator* read;
  std::int64_t min_size;
  std::int64_t max_size;
  std::int64_t train_problems;
};

constexpr std::int64_t kEndless = 1'000'000'000;
// The defaults are those of each task's paper, where it has any.
constexpr std::array kTasks = {TaskType{"addition", read_addition, 1, 30, 1'000'000},
                               TaskType{"multiplication", read_multiplication, 1, 40, 50'000},
                               TaskType{"minesweeper", read_minesweeper, 5, 9, 100'000},
                               TaskType{"flip-flop", read_flip_flop, 256, 256, kEndless},
                               TaskType{"counting", read_counting, 3, 512, 10'000},
                               TaskType{"copy", read_copy, 1, 20, 100'000},
                               TaskType{"reverse", read_reverse, 1, 20, 100'000},
                               TaskType{"recall", read_recall, 63, 63, kEndless},
                               TaskType{"passkey", read_passkey, 1, 116, kEndless}};

struct TaskSettings {
  std::string name;
  Location where;
  std::string type;
  std::shared_ptr<const Generator> generator;
  std::int64_t min_size = 0;
  std::int64_t max_size = 0;
  std::int64_t train_problems = 0;
  std::int64_t valid_problems = 0;
  std::int64_t data_seed = 0;

  std::int64_t longest_row() const { return generator->row_length(max_size); }

  void check_size(std::int64_t size) const {
    if (const auto largest = generator->largest_size(); size < 1 || size > largest.value_or(size)) {
      throw InputError(
          where, fmt::format("dataset {} cannot number a problem of size {} with "
                             "max_position {}; sizes go from 1 to {}",
                             quote(name), size, generator->max_position(), largest.value_or(size)));
    }
  }

  void check_length(std::int64_t length) const {
    if (length < longest_row()) {
      throw InputError(where, fmt::format("dataset {} has problems of {} tokens, more than the "
                                          "length {}; raise seq_lens or lower max_size",
                                          quote(name), longest_row(), length));
    }
  }
};

class GeneratedTask final : public TaskDataset {
 public:
  explicit GeneratedTask(TaskSettings settings)
      : task_(std::move(settings)), tokenizer_(char_tokenizer(task_.generator->symbols())) {}

  std::int64_t vocabulary_size() const override { return tokenizer_->vocabulary_size(); }
  std::shared_ptr<const Tokenizer> tokenizer() const override { return tokenizer_; }
  std::vector<std::string> subset_names() const override { return {}; }
  TextSize text_size(Split /*split*/, std::int64_t /*max_tokens*/, int /*subset*/) const override {
    return {};
  }
  std::int64_t position_streams() const override { return task_.generator->position_streams(); }
  std::int64_t max_position() const override { return task_.generator->max_position(); }
  std::int64_t largest_training_size() const override { return task_.max_size; }
  std::optional<std::int64_t> largest_size() const override {
    return task_.generator->largest_size();
  }
  std::vector<std::string> conditions() const override { return task_.generator->conditions(); }

  std::string fingerprint() const override { return fingerprint(Split::train); }
  std::string fingerprint(Split split) const override {
    return sha256(fmt::format("{} {} {} {} {} {} {}", task_.type, task_.min_size, task_.max_size,
                              task_.generator->identity(), task_.data_seed, split_name(split),
                              problem_count(split)));
  }

  /// Counts every problem as if it had the greatest length.
  std::int64_t token_count(Split split) const override {
    return problem_count(split) * task_.longest_row();
  }

  Batch training_batch(std::int64_t seed, std::int64_t length, std::int64_t first,
                       std::int64_t count) const override {
    task_.check_length(length);
    const RandomKey order = RandomKey(seed).with("data");
    return batch_of(length, first, count, [&](std::int64_t sample) {
      const std::int64_t number = shuffled(sample % task_.train_problems, task_.train_problems,
                                           order.with(sample / task_.train_problems));
      return Draw{content("train").with(number), task_.min_size, task_.max_size, 0,
                  order.with("start").with(sample)};
    });
  }

  std::int64_t window_count(Split split, const WindowPlan& plan) const override {
    const std::int64_t within_limit =
        std::max<std::int64_t>(1, plan.max_tokens / task_.longest_row());
    return plan.max_tokens > 0 ? std::min(problem_count(split), within_limit)
                               : problem_count(split);
  }

  Batch evaluation_batch(Split split, const WindowPlan& plan, std::int64_t first,
                         std::int64_t count) const override {
    task_.check_length(plan.length);
    return batch_of(plan.length, first, count, [&](std::int64_t number) {
      return Draw{content(split_name(split)).with(number), task_.min_size, task_.max_size};
    });
  }

  Batch problems_of_size(std::int64_t size, std::int64_t first, std::int64_t count,
                         std::size_t condition) const override {
    task_.check_size(size);
    return batch_of(task_.generator->row_length(size), first, count, [&](std::int64_t number) {
      return Draw{content("size").with(size).with(number), size, size, condition};
    });
  }

 private:
  std::int64_t problem_count(Split split) const {
    return split == Split::train ? task_.train_problems : task_.valid_problems;
  }

  RandomKey content(std::string_view list) const { return RandomKey(task_.data_seed).with(list); }

  Batch batch_of(std::int64_t length, std::int64_t first, std::int64_t count,
                 const std::function<Draw(std::int64_t)>& draw_of) const {
    Batch batch = blank_batch(first, count, length);
    batch.positions.assign(position_streams() * count * length, 0);
    for (std::int64_t row = 0; row < count; ++row) {
      const Example example = task_.generator->make(draw_of(first + row));
      std::ranges::copy(example.inputs, &batch.inputs[row * length]);
      std::ranges::copy(example.targets, &batch.targets[row * length]);
      for (std::int64_t stream = 0; stream < position_streams(); ++stream) {
        std::copy_n(example.positions[stream].begin(), example.inputs.size(),
                    &batch.positions[((stream * count) + row) * length]);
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

std::string item_symbols(std::int64_t count) {
  std::string symbols;
  for (std::int64_t point = 0x4E00; point < 0x4E00 + count; ++point) {  // ideographs, in UTF-8
    symbols +=
        {static_cast<char>(0xE0 | (point >> 12)), static_cast<char>(0x80 | ((point >> 6) & 0x3F)),
         static_cast<char>(0x80 | (point & 0x3F))};
  }
  return symbols;
}

std::shared_ptr<const DatasetSource> read_task(const Config& map,
                                               const std::filesystem::path& /*base*/) {
  Options options(map, "datasets");
  TaskSettings task{.name = options.text("name", "", "what tables call the dataset"),
                    .where = map.where(),
                    .type = options.text("type", "", "the task")};
  const TaskType& type = *std::ranges::find(kTasks, task.type, &TaskType::name);
  const Range counts = Range::between(1, 1e10);
  task.max_size =
      options.integer("max_size", type.max_size, Range::between(1, 10'000), "of a problem");
  // Where all problems have one size by default, they follow max_size.
  task.min_size = options.integer(
      "min_size",
      type.min_size == type.max_size ? task.max_size : std::min(type.min_size, task.max_size),
      Range::between(1, static_cast<double>(task.max_size)), "of a problem");
  task.generator = type.read(options);
  task.train_problems =
      options.integer("train_problems", type.train_problems, counts, "in an epoch");
  task.valid_problems = options.integer("valid_problems", 1000, counts, "in valid and in test");
  task.data_seed = options.integer("data_seed", 0, Range::at_least(0), "selects the problems");
  options.finish();
  task.check_size(task.max_size);
  return std::make_shared<TaskSource>(std::move(task), options.resolved());
}

}  // namespace posweep
