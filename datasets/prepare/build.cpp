#include "datasets/prepare/build.h"

#include "datasets/formats/text.h"
#include "datasets/prepare/prepared.h"
#include "datasets/prepare/token_writer.h"
#include "datasets/tokenizers/simple.h"

namespace posweep {
namespace {

class VocabularySink final : public DocumentSink {
 public:
  explicit VocabularySink(VocabularyBuilder& builder) : builder_(builder) {}

  void add_text(std::string_view text, std::string_view /*subset*/) override { builder_.add(text); }
  void end_document() override { builder_.add("\n"); }
  void add_ids(std::span<const std::uint32_t> /*ids*/) override {}
  void count_replaced(std::int64_t /*count*/) override {}
  bool full() const override { return false; }

 private:
  VocabularyBuilder& builder_;
};

void read_split(const Recipe& recipe, Split split, DocumentSink& sink) {
  for (const SourceFile& file : recipe.files[split]) {
    Stream stream = Stream::open(file.path);
    expect_utf8(stream);
    read_plain_text(stream, sink);
  }
}

}  // namespace

Corpus build_corpus(const Recipe& recipe, const std::filesystem::path& work, int threads) {
  Corpus corpus{.tokenizer = byte_tokenizer()};
  if (recipe.tokenizer.kind == "char") {
    const auto builder = char_vocabulary_builder();
    VocabularySink sink(*builder);
    for (const Split split : kSplits) {
      read_split(recipe, split, sink);
    }
    corpus.tokenizer = builder->finish();
  }
  corpus.vocabulary_size = corpus.tokenizer->vocabulary_size();
  for (const Split split : kSplits) {
    TokenWriter writer(corpus, {work, split, recipe.token_limit(split), threads}, {});
    read_split(recipe, split, writer);
    corpus.splits[split] = writer.finish();
  }
  corpus.subset_names.clear();
  CorpusSplit& train = corpus.splits[Split::train];
  if (const std::int64_t held = recipe.held_out(train.count); held > 0) {
    train.count -= held;
    corpus.splits[Split::valid] = {train.tokens, train.subset_marks, train.count, held};
  }
  corpus.compute_fingerprints();
  if (!work.empty()) {
    write_manifest(work, corpus, Config::map({{"name", Config::text(recipe.name)}}));
  }
  return corpus;
}

}  // namespace posweep
