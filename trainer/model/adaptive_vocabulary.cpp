#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <cmath>

#include "support/errors.h"
#include "trainer/kernels/autograd.h"
#include "trainer/model/parts.h"
#include "trainer/model/vocabulary.h"

namespace posweep {
namespace {

struct Band {
  std::int64_t first;
  std::int64_t end;
  Parameter table;       // [end - first, band width]
  Parameter projection;  // [W, band width]

  at::Tensor holds(const at::Tensor& ids) const { return ids.ge(first).logical_and_(ids.lt(end)); }
};

class AdaptiveVocabulary final : public Vocabulary {
 public:
  AdaptiveVocabulary(const ParameterScope& scope, const ModelOptions& model, std::int64_t size)
      : dropout_(model.adaptive_dropout) {
    std::vector<std::int64_t> ends = model.adaptive_cutoffs;
    if (ends.back() >= size) {
      throw InputError("model.adaptive_cutoffs reaches " + std::to_string(ends.back()) +
                       ", but the dataset's vocabulary has only " + std::to_string(size) +
                       " tokens; lower the cutoffs or use a word-level dataset");
    }
    ends.push_back(size);
    for (const std::int64_t end : ends) {
      const ParameterScope band = scope.nested("embedding.bands." + std::to_string(bands_.size()));
      const std::int64_t first = bands_.empty() ? 0 : bands_.back().end;
      const auto width = static_cast<std::int64_t>(static_cast<double>(model.width) /
                                                   std::pow(model.adaptive_factor, bands_.size()));
      const Init drawn = Init::normal(1 / std::sqrt(static_cast<double>(width)));
      bands_.push_back({first, end,
                        band.declare("table", {end - first, width}, drawn, Role::token_table),
                        band.declare("projection", {model.width, width},
                                     xavier_init(width, model.width), Role::token_table)});
    }
    const std::int64_t rare = std::ssize(bands_) - 1;
    clusters_ = scope.declare("head.clusters", {rare, model.width}, xavier_init(model.width, rare),
                              Role::token_table);
  }

  at::Tensor embed(const Kernels& kernels, const DeviceBatch& batch) const override {
    at::Tensor sum;
    for (const Band& band : bands_) {
      const at::Tensor rows = batch.inputs.sub(band.first).clamp_(0, band.end - band.first - 1);
      const at::Tensor narrow =
          kernels.look_up(*band.table, rows) * band.holds(batch.inputs).unsqueeze(2);
      const Weights projection{*band.projection, {}};
      sum = sum.defined() ? kernels.total(kernels.add_linear(sum, narrow, projection, {}))
                          : at_least_float32(kernels.linear(narrow, projection));
    }
    return sum;
  }

  /// -log p(token) = -log p(its band) - log p(token | band), each a cross-entropy of its own.
  TokenScores score(const Kernels& kernels, const at::Tensor& hidden, const DeviceBatch& batch,
                    HeadOutput wanted) const override {
    const bool training = wanted == HeadOutput::gradients;
    const HeadOutput of_parts = training ? wanted : HeadOutput::losses;
    const c10::AutoGradMode graph(training);
    const at::Tensor leaf = hidden.detach().requires_grad_(training);
    const at::Tensor input = kernels.drop(leaf, batch.dropout(dropout_, "head"));
    const at::Tensor targets = batch.targets.flatten();

    at::Tensor first_targets = targets;
    at::Tensor losses = leaf.new_zeros({targets.size(0)});
    Tensors outputs;
    Tensors gradients;
    const auto add_part = [&](const at::Tensor& states, const at::Tensor& weight,
                              const at::Tensor& ids) {
      const TokenScores part = kernels.cross_entropy(states.flatten(0, 1), weight, ids, of_parts);
      losses += part.losses;
      outputs.push_back(states);
      gradients.push_back(training ? part.gradient.view(states.sizes()) : at::Tensor());
    };
    for (std::int64_t index = 1; index < std::ssize(bands_); ++index) {
      const Band& band = bands_[index];
      const at::Tensor inside = band.holds(targets);
      first_targets = first_targets.masked_fill(inside, bands_[0].end + index - 1);
      add_part(kernels.drop(input.matmul(*band.projection), batch.dropout(dropout_, "band", index)),
               *band.table, at::where(inside, targets - band.first, kIgnoredTarget));
    }
    const at::Tensor first_weight = first_level();
    const at::Tensor first_leaf = first_weight.detach();
    add_part(input, first_leaf, first_targets);
    if (!training) {
      return {
          losses, wanted == HeadOutput::best ? logits(leaf).argmax(2).flatten() : at::Tensor(), {}};
    }
    // cross_entropy() has already computed the gradients of its inputs. Backpropagating sum(input *
    // gradient) passes them all on in one backward call.
    at::Tensor linearised = (first_weight * first_leaf.grad()).sum();
    for (std::size_t part = 0; part < outputs.size(); ++part) {
      linearised = linearised + (outputs[part] * gradients[part]).sum();
    }
    linearised.backward();
    return {losses, {}, leaf.grad().flatten(0, 1)};
  }

  at::Tensor logits(const at::Tensor& hidden) const override {
    const at::Tensor first = hidden.matmul(first_level().t()).log_softmax(-1);
    Tensors parts = {first.narrow(-1, 0, bands_[0].end)};
    for (std::int64_t index = 1; index < std::ssize(bands_); ++index) {
      const Band& band = bands_[index];
      const at::Tensor within = hidden.matmul(*band.projection).matmul((*band.table).t());
      parts.push_back(within.log_softmax(-1) + first.narrow(-1, bands_[0].end + index - 1, 1));
    }
    return at::cat(parts, -1);
  }

 private:
  at::Tensor first_level() const { return at::cat({*bands_[0].table, *clusters_}); }

  std::vector<Band> bands_;
  Parameter clusters_;
  double dropout_;
};

}  // namespace

std::unique_ptr<Vocabulary> adaptive_vocabulary(const ParameterScope& scope,
                                                const ModelOptions& model, std::int64_t size) {
  return std::make_unique<AdaptiveVocabulary>(scope, model, size);
}

}  // namespace posweep
