#include "datasets/tokenizers/bpe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstring>
#include <limits>
#include <mutex>
#include <utility>

#include "datasets/tokenizers/unicode.h"
#include "datasets/utf8.h"
#include "support/errors.h"

namespace posweep {
namespace {

using Ids = std::vector<std::uint32_t>;

constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();
constexpr std::uint64_t kHashFactor = 0x9E3779B97F4A7C15;

constexpr std::uint64_t pair_of(std::uint32_t high, std::uint32_t low) {
  return (std::uint64_t{high} << 32U) | low;
}

/// From two neighbouring ids to their merge, by open addressing.
class MergeTable {
 public:
  struct Slot {
    std::uint64_t pair = 0;
    std::uint32_t rank = kNone;  // kNone where the ids do not merge
    std::uint32_t merged = kNone;
  };

  explicit MergeTable(const std::vector<BpeModel::Merge>& merges)
      : slots_(std::bit_ceil((2 * merges.size()) + 1)) {
    std::uint32_t rank = 0;
    for (const BpeModel::Merge& merge : merges) {
      const std::uint64_t pair = pair_of(merge.left, merge.right);
      slots_[place_of(pair)] = {pair, rank++, merge.merged};
    }
  }

  const Slot& find(std::uint32_t left, std::uint32_t right) const {
    return slots_[place_of(pair_of(left, right))];
  }

 private:
  std::size_t place_of(std::uint64_t pair) const {
    std::size_t place = ((pair * kHashFactor) >> 36U) & (slots_.size() - 1);
    while (slots_[place].rank != kNone && slots_[place].pair != pair) {
      place = (place + 1) & (slots_.size() - 1);
    }
    return place;
  }

  std::vector<Slot> slots_;
};

/// Turns pieces into ids, on one thread. Most pieces recur, so it remembers recent ones.
class PieceEncoder {
 public:
  PieceEncoder(const BpeModel& model, const MergeTable& merges) : model_(model), merges_(merges) {}

  void encode(std::string_view piece, Ids& ids) {
    Key key{};
    if (piece.size() >= sizeof(key)) {
      merge(piece, ids);
      return;
    }
    std::memcpy(key.data(), piece.data(), piece.size());
    key[2] |= std::uint64_t{piece.size()} << 56U;
    const std::uint64_t hash =
        (key[0] ^ std::rotl(key[1] * kHashFactor, 23) ^ std::rotl(key[2], 9)) * kHashFactor;
    Entry& entry = cache_[hash >> (64U - kCacheBits)];
    if (entry.key == key) {
      for (std::uint32_t i = 0; i < entry.count; ++i) {
        ids.push_back(entry.ids[i]);
      }
      return;
    }
    const std::size_t before = ids.size();
    merge(piece, ids);
    if (const std::size_t count = ids.size() - before; count <= entry.ids.size()) {
      entry.key = key;
      entry.count = static_cast<std::uint32_t>(count);
      std::copy_n(&ids[before], count, entry.ids.begin());
    }
  }

 private:
  static constexpr unsigned kCacheBits = 16;
  using Key = std::array<std::uint64_t, 3>;  // the piece, with its size in the last byte
  struct alignas(64) Entry {
    Key key;
    std::uint32_t count;
    std::array<std::uint32_t, 9> ids;
  };
  struct Symbol {
    std::uint32_t id;
    std::uint32_t previous;
    std::uint32_t next;
  };

  /// Applies merges, the lowest rank first and then the leftmost, in O(n log n).
  void merge(std::string_view piece, Ids& ids) {
    if (!model_.whole_pieces.empty()) {
      if (const auto whole = model_.whole_pieces.find(std::string(piece));
          whole != model_.whole_pieces.end()) {
        ids.push_back(whole->second);
        return;
      }
    }
    const auto size = static_cast<std::uint32_t>(piece.size());
    symbols_.clear();
    for (std::uint32_t place = 0; place < size; ++place) {
      symbols_.push_back({byte_id(piece[place]), place - 1, place + 1 < size ? place + 1 : kNone});
    }
    for (std::uint32_t place = 0; place < size; ++place) {
      offer(place);
    }
    while (!queue_.empty()) {
      std::ranges::pop_heap(queue_, std::greater());
      const auto place = static_cast<std::uint32_t>(queue_.back());
      const std::uint64_t rank = queue_.back() >> 32U;
      queue_.pop_back();
      Symbol& left = symbols_[place];
      if (left.next == kNone) {
        continue;
      }
      Symbol& right = symbols_[left.next];
      if (const MergeTable::Slot& found = merges_.find(left.id, right.id); found.rank == rank) {
        left.id = found.merged;
        left.next = std::exchange(right.next, kNone);
        if (left.next != kNone) {
          symbols_[left.next].previous = place;
        }
        offer(left.previous);
        offer(place);
      }
    }
    for (std::uint32_t place = 0; place != kNone; place = symbols_[place].next) {
      ids.push_back(symbols_[place].id);
    }
  }

  void offer(std::uint32_t place) {
    if (place == kNone || symbols_[place].next == kNone) {
      return;
    }
    const auto rank = merges_.find(symbols_[place].id, symbols_[symbols_[place].next].id).rank;
    if (rank != kNone) {
      queue_.push_back(pair_of(rank, place));
      std::ranges::push_heap(queue_, std::greater());
    }
  }

  std::uint32_t byte_id(char c) const {
    const auto byte = static_cast<unsigned char>(c);
    if (!model_.byte_ids[byte]) {
      throw InputError(
          fmt::format("the tokenizer has no token for the byte 0x{:02X}, so text "
                      "would be lost; use one that was trained with all 256 bytes",
                      byte));
    }
    return *model_.byte_ids[byte];
  }

  const BpeModel& model_;
  const MergeTable& merges_;
  std::vector<Entry> cache_ = std::vector<Entry>(std::size_t{1} << kCacheBits);
  std::vector<Symbol> symbols_;
  std::vector<std::uint64_t> queue_;  // pairs of rank and place
};

/// Finds added tokens, the leftmost first and then the longest.
class AddedTokens {
 public:
  void add(const BpeModel::AddedToken& token) {
    auto& list = by_first_byte_[static_cast<unsigned char>(token.text[0])];
    const auto size_of = [](const BpeModel::AddedToken& each) { return each.text.size(); };
    list.insert(std::ranges::upper_bound(list, token.text.size(), std::greater(), size_of), token);
    shortest_ = std::min(shortest_, token.text.size());
    if (token.text.size() > 1) {
      second_bytes_.set(static_cast<unsigned char>(token.text[1]));
    }
  }

  /// Appends the ids of added tokens, and hands the text between them to `between`.
  template <typename Between>
  void split(std::string_view text, Ids& ids, const Between& between) const {
    std::size_t start = 0;
    for (std::size_t place = 0; text.size() - place >= shortest_;) {
      const BpeModel::AddedToken* token = match(text.substr(place));
      if (token == nullptr) {
        ++place;
        continue;
      }
      between(text.substr(start, place - start));
      ids.push_back(token->id);
      start = place += token->text.size();
    }
    between(text.substr(start));
  }

 private:
  const BpeModel::AddedToken* match(std::string_view text) const {
    if (shortest_ > 1 && !second_bytes_[static_cast<unsigned char>(text[1])]) {
      return nullptr;
    }
    for (const auto& token : by_first_byte_[static_cast<unsigned char>(text[0])]) {
      if (text.starts_with(token.text)) {
        return &token;
      }
    }
    return nullptr;
  }

  std::array<std::vector<BpeModel::AddedToken>, 256> by_first_byte_;
  std::bitset<256> second_bytes_;
  std::size_t shortest_ = std::numeric_limits<std::size_t>::max();
};

class BpeTokenizer final : public Tokenizer {
 public:
  explicit BpeTokenizer(BpeModel model) : model_(std::move(model)), merges_(model_.merges) {
    for (BpeModel::AddedToken& token : model_.added_tokens) {
      if (token.after_normalizing && model_.nfc) {
        token.text = to_nfc(token.text);
      }
      (token.after_normalizing ? in_normalized_ : in_raw_).add(token);
      for (std::size_t place = 1; place < token.text.size(); ++place) {
        inside_added_.set(junction(token.text[place - 1], token.text[place]));
      }
    }
  }

  std::string kind() const override { return "bpe"; }
  std::string saved() const override { return model_.json; }
  std::int64_t vocabulary_size() const override { return std::ssize(model_.token_texts); }
  std::optional<std::uint32_t> end_of_text() const override { return model_.end_of_text; }

  std::string_view token_text(std::uint32_t id) const override {
    return id < model_.token_texts.size() ? std::string_view(model_.token_texts[id]) : "";
  }

  void encode_into(std::string_view text, Ids& ids) const override {
    std::unique_ptr<PieceEncoder> encoder = borrow_encoder();
    in_raw_.split(text, ids, [&](std::string_view raw) {
      const std::string normalized = model_.nfc ? to_nfc(raw) : "";
      in_normalized_.split(model_.nfc ? normalized : raw, ids,
                           [&](std::string_view plain) { encode_plain(plain, 0, *encoder, ids); });
    });
    const std::scoped_lock lock(mutex_);
    idle_encoders_.push_back(std::move(encoder));
  }

  std::size_t last_safe_cut(std::string_view text) const override {
    for (std::size_t cut = text.size(); cut-- > 1;) {
      if (is_safe_cut(text, cut)) {
        return cut;
      }
    }
    return 0;
  }

 private:
  /// Normalizing may change a character beyond ASCII, so all those count as one.
  static std::size_t junction(char before, char after) {
    return (std::min<std::size_t>(static_cast<unsigned char>(before), 128) * 256) +
           std::min<std::size_t>(static_cast<unsigned char>(after), 128);
  }

  bool is_safe_cut(std::string_view text, std::size_t cut) const {
    if (is_continuation(text[cut]) || (model_.add_prefix_space && text[cut] != ' ') ||
        inside_added_[junction(text[cut - 1], text[cut])]) {
      return false;
    }
    std::size_t place = cut - 1;
    while (is_continuation(text[place])) {
      --place;
    }
    const char32_t before = next_character(text, place);
    return always_cuts(*std::ranges::find_if_not(model_.patterns, cuts_only_digits), before,
                       next_character(text, place));
  }

  void encode_plain(std::string_view text, std::size_t stage, PieceEncoder& encoder,
                    Ids& ids) const {
    const PiecePattern pattern = model_.patterns[stage];
    const bool last = stage + 1 == model_.patterns.size();
    std::string prefixed;
    if (last && model_.add_prefix_space && !text.empty() && !text.starts_with(' ')) {
      text = prefixed.append(" ").append(text);
    }
    for (std::size_t start = 0; start < text.size();) {
      const std::string_view piece = text.substr(start, piece_end(pattern, text, start) - start);
      if (last) {
        encoder.encode(piece, ids);
      } else {
        encode_plain(piece, stage + 1, encoder, ids);
      }
      start += piece.size();
    }
  }

  std::unique_ptr<PieceEncoder> borrow_encoder() const {
    const std::scoped_lock lock(mutex_);
    if (idle_encoders_.empty()) {
      return std::make_unique<PieceEncoder>(model_, merges_);
    }
    std::unique_ptr<PieceEncoder> encoder = std::move(idle_encoders_.back());
    idle_encoders_.pop_back();
    return encoder;
  }

  BpeModel model_;
  MergeTable merges_;
  AddedTokens in_raw_;
  AddedTokens in_normalized_;
  std::bitset<std::size_t{129} * 256> inside_added_;  // by junction()
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<PieceEncoder>> idle_encoders_;
};

}  // namespace

std::shared_ptr<const Tokenizer> bpe_tokenizer(BpeModel model) {
  return std::make_shared<BpeTokenizer>(std::move(model));
}

}  // namespace posweep
