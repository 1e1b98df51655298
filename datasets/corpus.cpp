#include "datasets/corpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

#include "datasets/tokenizers/simple.h"
#include "support/hash.h"
#include "support/progress.h"

namespace posweep {
namespace {

static_assert(std::endian::native == std::endian::little, "stored tokens are little-endian");

template <typename Stored>
std::string pack_as(std::span<const std::uint32_t> ids) {
  std::string bytes(ids.size() * sizeof(Stored), '\0');
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const auto id = static_cast<Stored>(ids[i]);
    std::memcpy(&bytes[i * sizeof(Stored)], &id, sizeof(Stored));
  }
  return bytes;
}

template <typename Stored>
Stored element(const SharedBytes& bytes, std::int64_t index) {
  Stored value = 0;
  std::memcpy(&value, bytes.view().data() + (index * sizeof(Stored)), sizeof(Stored));
  return value;
}

template <typename Stored>
void unpack(const SharedBytes& tokens, std::int64_t place, std::span<std::int64_t> ids) {
  for (std::int64_t& id : ids) {
    id = element<Stored>(tokens, place++);
  }
}

std::string vocabulary_hash(const Corpus& corpus) {
  Sha256 hash;
  hash.update(fmt::format("{} ids\n", corpus.vocabulary_size));
  const std::int64_t known = corpus.tokenizer ? corpus.tokenizer->vocabulary_size() : 0;
  for (std::uint32_t id = 0; id < known; ++id) {
    const std::string_view text = corpus.tokenizer->token_text(id);
    hash.update(fmt::format("{}:{}", text.size(), text));
  }
  // Ready-made tokens are the same whichever id ends a document, but a document mask is not.
  if (corpus.named_end_of_text) {
    hash.update(fmt::format("\nends at {}", *corpus.named_end_of_text));
  }
  return hash.finish();
}

}  // namespace

const char* split_name(Split split) {
  static constexpr PerSplit<const char*> kNames{{"train", "valid", "test"}};
  return kNames[split];
}

int token_width(std::int64_t vocabulary_size) {
  if (vocabulary_size <= 256) {
    return 1;
  }
  return vocabulary_size <= 65536 ? 2 : 4;
}

std::string pack_tokens(std::span<const std::uint32_t> ids, int width) {
  if (width == 1) {
    return pack_as<std::uint8_t>(ids);
  }
  return width == 2 ? pack_as<std::uint16_t>(ids) : pack_as<std::uint32_t>(ids);
}

std::string subset_mark(std::int64_t place, int subset) {
  const std::uint64_t mark = (static_cast<std::uint64_t>(place) << kSubsetBits) + subset;
  return {reinterpret_cast<const char*>(&mark), sizeof(mark)};
}

void Corpus::name_end_of_text(std::uint32_t id) {
  if (id != end_of_text()) {
    named_end_of_text = id;
    tokenizer = tokenizer ? with_end_of_text(tokenizer, id) : nullptr;
  }
}

std::optional<std::uint32_t> Corpus::end_of_text() const {
  return tokenizer ? tokenizer->end_of_text() : named_end_of_text;
}

void Corpus::read(Split split, std::int64_t place, std::span<std::int64_t> ids) const {
  const CorpusSplit& part = splits[split];
  const int width = token_width(vocabulary_size);
  const auto start = static_cast<std::size_t>((part.first + place) * width);
  part.checksums.check(part.tokens.view(), start, start + (ids.size() * width));
  if (width == 1) {
    unpack<std::uint8_t>(part.tokens, part.first + place, ids);
  } else if (width == 2) {
    unpack<std::uint16_t>(part.tokens, part.first + place, ids);
  } else {
    unpack<std::uint32_t>(part.tokens, part.first + place, ids);
  }
}

void Corpus::for_each_stretch(
    Split split, std::int64_t begin, std::int64_t end,
    const std::function<void(std::int64_t, std::int64_t, int)>& visit) const {
  const CorpusSplit& part = splits[split];
  const auto marks = static_cast<std::int64_t>(part.subset_marks.view().size() / 8);
  const auto mark = [&](std::int64_t i) { return element<std::uint64_t>(part.subset_marks, i); };
  const auto start = [&](std::int64_t i) {
    return i == marks ? end : static_cast<std::int64_t>(mark(i) >> kSubsetBits) - part.first;
  };
  const auto indices = std::views::iota(std::int64_t{0}, marks);
  const auto after = std::ranges::upper_bound(indices, begin, {}, start);
  std::int64_t next = after == indices.end() ? marks : *after;
  for (; begin < end; ++next) {
    const std::int64_t stop = std::min(end, start(next));
    visit(begin, stop, next == 0 ? 0 : static_cast<std::uint16_t>(mark(next - 1)));
    begin = stop;
  }
}

std::string Corpus::fingerprint_of(Split split) const {
  constexpr std::int64_t kBlock = std::int64_t{1} << 22U;
  const int width = token_width(vocabulary_size);
  const CorpusSplit& part = splits[split];
  Progress progress(fmt::format("hashing the {} split", split_name(split)));
  Sha256 hash;
  hash.update(vocabulary_hash(*this));
  for (std::int64_t done = 0; done < part.count; done += kBlock) {
    hash.update(part.tokens.view().substr((part.first + done) * width,
                                          std::min(kBlock, part.count - done) * width));
    part.tokens.release_pages();
    progress.update(static_cast<double>(done), static_cast<double>(part.count));
  }
  // Subsets change what an evaluation reports, but no weights.
  if (split != Split::train && !subset_names.empty()) {
    for_each_stretch(split, 0, part.count, [&](std::int64_t, std::int64_t end, int subset) {
      // A subset's number is out of range only if the file of marks is damaged.
      hash.update(fmt::format("\n{} {}", end,
                              subset < std::ssize(subset_names) ? subset_names[subset] : ""));
    });
  }
  return hash.finish();
}

void Corpus::compute_fingerprints() {
  for (const Split split : kSplits) {
    splits[split].fingerprint = fingerprint_of(split);
  }
}

}  // namespace posweep
