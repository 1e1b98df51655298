#include "trainer/model/parts.h"
#include "trainer/model/vocabulary.h"

namespace posweep {
namespace {

class FullVocabulary final : public Vocabulary {
 public:
  FullVocabulary(const ParameterScope& scope, const ModelOptions& model, std::int64_t size)
      : table_(scope.declare("embedding.weight", {size, model.width}, token_table_init(model),
                             Role::token_table)),
        head_(model.tie_embeddings ? table_
                                   : scope.declare("head.weight", {size, model.width},
                                                   untied_head_init(model), Role::token_table)) {}

  at::Tensor embed(const Kernels& kernels, const DeviceBatch& batch) const override {
    return kernels.look_up(*table_, batch.inputs);
  }

  TokenScores score(const Kernels& kernels, const at::Tensor& hidden, const DeviceBatch& batch,
                    HeadOutput wanted) const override {
    return kernels.cross_entropy(hidden.detach().flatten(0, 1), *head_, batch.targets.flatten(),
                                 wanted);
  }

  at::Tensor logits(const at::Tensor& hidden) const override { return hidden.matmul((*head_).t()); }

 private:
  Parameter table_;
  Parameter head_;
};

}  // namespace

std::unique_ptr<Vocabulary> full_vocabulary(const ParameterScope& scope, const ModelOptions& model,
                                            std::int64_t size) {
  return std::make_unique<FullVocabulary>(scope, model, size);
}

}  // namespace posweep
