#include "trainer/step/objective.h"

#include "support/numbers.h"
#include "support/random.h"
#include "trainer/model/device_batch.h"

namespace posweep {
namespace {

constexpr RandomKey kEvaluationMask = RandomKey().with("evaluation mask");

bool is_chosen(RandomKey token, double rate) { return token.uniform(0) < rate; }

/// BERT's rule: of the chosen tokens, 80% are masked, 10% replaced at random and 10% kept. The text
/// is taken from the row's targets, so that it stays aligned with Batch::subsets.
void mask_token(Batch& batch, std::int64_t offset, RandomKey token, double rate,
                std::int64_t vocabulary_size) {
  batch.inputs[offset] = batch.targets[offset];
  if (!is_chosen(token, rate)) {
    batch.targets[offset] = kIgnoredTarget;
  } else if (token.uniform(1) < 0.8) {
    batch.inputs[offset] = kMaskedInput;
  } else if (token.uniform(1) < 0.9) {
    batch.inputs[offset] = token.below(vocabulary_size, 2);
  }
}

}  // namespace

Batch objective_batch(const StepSpec& spec, const Dataset& dataset, std::int64_t first,
                      std::int64_t count) {
  const std::int64_t seen = divide_up(spec.inherited_tokens, spec.seq_len);
  Batch batch = dataset.training_batch(spec.seed, spec.seq_len, seen + first, count);
  if (spec.train.objective == Objective::masked) {
    const RandomKey key = RandomKey(spec.seed).with("mask");
    for (std::int64_t offset = 0; offset < batch.rows * batch.length; ++offset) {
      mask_token(batch, offset,
                 key.with(batch.sample_ids[offset / batch.length]).with(offset % batch.length),
                 spec.train.mask_rate, dataset.vocabulary_size());
    }
  }
  return batch;
}

void mask_windows(Batch& batch, std::int64_t window_length, double rate,
                  std::int64_t vocabulary_size) {
  for (std::int64_t offset = 0; offset < batch.rows * batch.length; ++offset) {
    const std::int64_t in_split =
        (batch.sample_ids[offset / batch.length] * window_length) + (offset % batch.length);
    mask_token(batch, offset, kEvaluationMask.with(in_split), rate, vocabulary_size);
  }
}

bool masks_any(std::int64_t tokens, double rate) {
  for (std::int64_t offset = 0; offset < tokens; ++offset) {
    if (is_chosen(kEvaluationMask.with(offset), rate)) {
      return true;
    }
  }
  return false;
}

}  // namespace posweep
