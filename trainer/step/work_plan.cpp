#include "trainer/step/work_plan.h"

#include <algorithm>

#include "support/numbers.h"
#include "trainer/device/choice.h"
#include "trainer/device/device.h"
#include "trainer/kernels/limits.h"
#include "trainer/optim/update_rule.h"

namespace posweep {
namespace {

constexpr double kFloatBytes = 4;
constexpr double kCudaContextBytes = 1 << 30;
/// cuBLAS has 32 MiB for each of two threads on two streams, and cuBLASLt some more.
constexpr double kCublasBytes = 160 << 20;
/// Tensors of a block's size in its backward pass: scores, masks, probabilities, their gradients.
constexpr double kScoreCopies = 10;
constexpr double kHookFeatures = 64;  // per score, as in the hidden layer of `dape` or `fire`
constexpr double kProgramBytes = 190 << 20;  // LibTorch and the BLAS, loaded
/// A LibTorch with CUDA loads its libraries even to train on a CPU.
constexpr double kCudaLibraryBytes = 250 << 20;

/// Above this size, summing per-worker gradients costs more than threading each operation does.
constexpr std::int64_t kMaxParamsForWorkers = 50'000'000;

/// Enough rows for matrix products to run at full speed, and few enough to stay near the cache.
constexpr std::int64_t kTokensPerThread = 1024;

}  // namespace

MemoryModel::MemoryModel(const StepSpec& spec, std::int64_t params, std::int64_t vocabulary_size,
                         std::int64_t ranks, bool gpu)
    : params_(params) {
  const ModelOptions& model = spec.model;
  const double weights = kFloatBytes * static_cast<double>(params);
  const auto moments = static_cast<double>(spec.train.rule->state_names().size());
  const double sharers = spec.parallel.shard_optimizer ? static_cast<double>(ranks) : 1;
  const double program = kProgramBytes + (built_with_cuda() ? kCudaLibraryBytes : 0);
  shared_bytes_ = (gpu ? kCublasBytes : program) + (weights * (1 + (moments / sharers)));
  if (gpu && spec.train.rule->wants_matrices()) {  // a stack, and the copies that Muon makes of it
    shared_bytes_ += 4 * kFloatBytes * static_cast<double>(std::min(params, kValuesPerMuonStack));
  }
  const bool bf16 = spec.train.precision == Precision::bf16;
  const bool plain = gpu || spec.train.kernels != KernelChoice::fused;
  worker_bytes_ = weights * (bf16 && plain ? 1.5 : 1);  // gradients, and the rounded weights
  if (!gpu && plain && model.attention_dropout > 0) {
    worker_bytes_ += kFloatBytes * kScoreCopies * static_cast<double>(kScoresPerCpuBlock);
  }

  // Activations saved per token and block: the input, two norm outputs, the residual after
  // attention, q, k, v and the attention output (`narrow`); and the feed-forward activations with
  // their derivatives, or with both halves of a gate (`wide`).
  const bool gated =
      model.activation == Activation::geglu || model.activation == Activation::swiglu;
  const std::int64_t inner = model.attention_width();
  const std::int64_t narrow =
      ((model.norm_position == NormPosition::both ? 6 : 4) * model.width) + (4 * inner);
  const std::int64_t wide =
      ((gated ? 4 : 2) + (plain && model.activation_dropout > 0 ? 1 : 0)) * model.ffn_width;
  const std::int64_t more = (model.qk_norm ? 5 * inner : 0) +
                            (spec.encoding_transforms ? 10 * inner : 0) +  // pope doubles heads
                            (model.canon ? (5 * model.width) + (2 * model.ffn_width) : 0);
  double block = kFloatBytes * static_cast<double>(narrow + wide + more);
  double in_flight = kFloatBytes * static_cast<double>((4 * model.width) + model.ffn_width);
  const auto width = static_cast<double>(model.width);
  const auto length = static_cast<double>(spec.seq_len);
  if (gpu) {
    // A GPU also saves rotated q and k, and a second copy of the attention output. In bf16, all but
    // the inputs of norms take 2 bytes.
    block += kFloatBytes * 3 * static_cast<double>(inner);
    block =
        bf16 ? (block / 2) + ((model.norm_position == NormPosition::both ? 8 : 4) * width) : block;
    // One block of scores. Where a fused kernel takes a bias, only that bias's gradient exists.
    const auto heads = static_cast<double>(model.heads);
    const bool local = model.document_mask || model.sinks || std::ranges::max(spec.windows) > 0;
    const bool blocks = spec.encoding_works_on_blocks || local ||
                        spec.train.kernels == KernelChoice::plain || model.attention_dropout > 0 ||
                        model.head_width % 8 != 0;
    in_flight += kFloatBytes * (blocks ? ((kScoreCopies + 2) * heads + kHookFeatures) *
                                             std::min<double>(length, kQueriesPerGpuBlock)
                                       : heads * std::min<double>(length, kQueriesPerFusedBlock));
    worker_bytes_ += kFloatBytes * width * static_cast<double>(vocabulary_size);  // embedding grad
  }
  const auto layers = static_cast<double>(model.layers);
  const double kept =
      spec.train.recompute ? block + (kFloatBytes * layers * width) : layers * block;
  sequence_bytes_ = length * (kept + in_flight);

  const auto columns = static_cast<double>(logit_columns(vocabulary_size, gpu));
  const double logit_row_bytes = kFloatBytes * columns * (plain ? 3 : 1);
  logit_bytes_per_sequence_ = length * logit_row_bytes;
  max_logit_bytes_ =
      static_cast<double>(logit_rows_per_chunk(vocabulary_size, gpu)) * logit_row_bytes;
}

double MemoryModel::peak_bytes(const WorkPlan& plan) const {
  const auto sequences = static_cast<double>(plan.micro_batch);
  const double logits = std::min(sequences * logit_bytes_per_sequence_, max_logit_bytes_);
  return shared_bytes_ + (static_cast<double>(plan.workers) *
                          (worker_bytes_ + (sequences * sequence_bytes_) + logits));
}

WorkPlan plan_work(const StepSpec& spec, const MemoryModel& memory, const Capacity& capacity) {
  const double room = (0.7 * capacity.memory_bytes) - (capacity.gpu ? kCudaContextBytes : 0);
  const std::int64_t rows = divide_up(spec.train.batch_tokens / spec.seq_len, capacity.ranks);
  const std::int64_t threads = capacity.gpu ? 1 : capacity.threads;

  WorkPlan plan{.workers = std::min(threads, rows), .kernels = capacity.kernels};
  const bool busy = 10 * rows >= 6 * threads * divide_up(rows, threads);
  if (!busy || memory.params() > kMaxParamsForWorkers || memory.peak_bytes(plan) > room) {
    plan.workers = 1;
  }
  const std::int64_t worker_rows = divide_up(rows, plan.workers);
  if (spec.train.micro_batch > 0) {
    plan.micro_batch = std::min(spec.train.micro_batch, worker_rows);
    return plan;
  }
  const std::int64_t tokens = kTokensPerThread * (plan.workers == 1 ? threads : 1);
  plan.micro_batch =
      capacity.gpu ? worker_rows : std::clamp<std::int64_t>(tokens / spec.seq_len, 1, worker_rows);
  while (plan.micro_batch > 1 && memory.peak_bytes(plan) > room) {
    plan.micro_batch = plan.micro_batch * 3 / 4;
  }
  return plan;
}

WorkPlan plan_work(const StepSpec& spec, std::int64_t params, std::int64_t vocabulary_size,
                   const Device& device, std::int64_t ranks, std::int64_t threads) {
  const bool gpu = !device.aten().is_cpu();
  DeviceKernels kernels = device.tried_kernels();
  if (spec.train.kernels != KernelChoice::fused || spec.train.precision != Precision::bf16) {
    kernels.triton = nullptr;
  }
  return plan_work(spec, {spec, params, vocabulary_size, ranks, gpu},
                   {ranks, threads, gpu, device.memory_bytes(), kernels});
}

}  // namespace posweep
