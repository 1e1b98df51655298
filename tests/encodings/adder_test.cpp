// The one-layer adder that Cho et al. (2024) construct by hand, on our `coupled` and attention().

#include <ATen/ops/eye.h>
#include <fmt/format.h>

#include <cmath>

#include "tests/encodings/fixture.h"
#include "trainer/kernels/cpu/kernels.h"

namespace posweep::testing {
namespace {

constexpr std::int64_t kBits = 8;  // for operands of up to 2^8 - 2 digits

// The features of a token, then of its position id p.
constexpr std::int64_t kNumber = 0;
constexpr std::int64_t kIsStart = 1;
constexpr std::int64_t kOne = 2;
constexpr std::int64_t kCode = 3;                  // the bits of p - 1, as +1 and -1
constexpr std::int64_t kNextCode = kCode + kBits;  // those of p
constexpr std::int64_t kWidth = kNextCode + kBits;

/// With one digit more than the operands, lowest first.
std::string reversed_sum(const std::string& a, const std::string& b) {
  std::string sum;
  int carry = 0;
  for (std::size_t i = a.size(); i-- > 0;) {
    const int column = (a[i] - '0') + (b[i] - '0') + carry;
    sum += static_cast<char>('0' + (column % 10));
    carry = column / 10;
  }
  return sum + static_cast<char>('0' + carry);
}

/// For "$a+b=" and the reversed sum: digits of one weight share an id.
at::Tensor coupled_ids(std::int64_t digits, std::int64_t start) {
  std::vector<std::int64_t> ids = {0};
  for (std::int64_t i = 0; i < 2 * (digits + 1); ++i) {
    ids.push_back(start + 1 + (i % (digits + 1)));
  }
  for (std::int64_t weight = 0; weight <= digits; ++weight) {
    ids.push_back(start + digits - weight);
  }
  return at::tensor(ids, at::kLong).view({1, 1, -1});
}

class Adder {
 public:
  Adder() {
    auto table = coupled_.parameters[0]->tensor.accessor<float, 3>()[0];
    for (std::int64_t id = 1; id < table.size(0); ++id) {
      for (std::int64_t bit = 0; bit < kBits; ++bit) {
        table[id][kCode + bit] = (((id - 1) >> bit) & 1) == 1 ? 1 : -1;
        table[id][kNextCode + bit] = ((id >> bit) & 1) == 1 ? 1 : -1;
      }
    }
    // Head 0 finds the next column and head 1 the token's own. Both also find the start, whose
    // value is 0, so that they average a known number of digits.
    for (const std::int64_t head : {0, 1}) {
      const at::Tensor query = weights_[0][head];
      const at::Tensor key = weights_[1][head];
      query.slice(0, 0, kBits).narrow(1, kCode, kBits).copy_(at::eye(kBits));
      key.slice(0, 0, kBits).narrow(1, head == 0 ? kNextCode : kCode, kBits).copy_(at::eye(kBits));
      query[kBits][kOne] = 1;
      key[kBits][kIsStart] = kBits;
      weights_[2][head][0][kNumber] = 3 + head;
    }
    weights_[2][1][1][kIsStart] = 2;
  }

  /// What it predicts after "=" and after each later token of `text`.
  std::string predict(const Kernels& kernels, const std::string& text,
                      const at::Tensor& ids) const {
    const at::Tensor tokens = at::zeros({1, std::ssize(text), kWidth});
    auto features = tokens.accessor<float, 3>()[0];
    for (std::int64_t i = 0; i < std::ssize(text); ++i) {
      features[i][kNumber] =
          text[i] >= '0' && text[i] <= '9' ? static_cast<float>(text[i] - '0') : 0;
      features[i][kIsStart] = text[i] == '$' ? 1 : 0;
      features[i][kOne] = 1;
    }
    const at::Tensor x =
        coupled_.encoding->embed(tokens, {.position_ids = ids, .random = RandomKey()});
    const at::Tensor qkv = x.matmul(weights_.flatten(0, 2).t()).unflatten(2, {3, 2, kBits + 1});
    const at::Tensor heads =
        kernels.attention({.qkv = qkv, .scale = (0.5 * std::log(text.size())) + 4}).contiguous();
    const auto found = heads.accessor<float, 3>()[0];

    // The feed-forward layer, as the thresholds that its ReLUs form.
    std::string answer;
    for (auto i = static_cast<std::int64_t>(text.find('=')); i < std::ssize(text); ++i) {
      const std::int64_t next_column = std::lround(found[i][0]);
      const bool carry = found[i][kBits + 1] - (2 * features[i][kNumber]) > 8.5;
      const bool last = found[i][kBits + 2] > 5.0 / 6;
      answer += last ? '$' : static_cast<char>('0' + ((next_column + (carry ? 1 : 0)) % 10));
    }
    return answer;
  }

 private:
  Alone coupled_{"{type: coupled, max_position: 256, init_std: 0}", {.width = kWidth, .heads = 1}};
  at::Tensor weights_ = at::zeros({3, 2, kBits + 1, kWidth});
};

TEST(HandMadeAdder, NumbersThePapersExample) {
  EXPECT_EQ(reversed_sum("653", "049"), "2070");
  EXPECT_TRUE(
      near(coupled_ids(3, 5).flatten(), numbers({0, 6, 7, 8, 9, 6, 7, 8, 9, 8, 7, 6, 5}), 0));
  EXPECT_EQ(Adder().predict(CpuKernels(), "$653+049=2070", coupled_ids(3, 5)), "2070$");
}

// Under the causal mask, being right at every place of the true answer is greedy decoding.
TEST(HandMadeAdder, Adds200DigitNumbers) {
  const std::string nines(200, '9');
  std::vector<std::pair<std::string, std::string>> problems = {
      {nines, std::string(199, '0') + "1"}, {nines, nines}, {std::string(200, '0'), nines}};
  const auto operand = [](std::int64_t seed) {
    std::string digits;
    for (std::int64_t place = 0; place < 200; ++place) {
      digits += static_cast<char>('0' + RandomKey(seed).below(10, place));
    }
    return digits;
  };
  for (std::int64_t seed = 0; seed < 50; seed += 2) {
    problems.emplace_back(operand(seed), operand(seed + 1));
  }
  const Adder adder;
  std::int64_t start = 0;
  for (const auto& [a, b] : problems) {
    const std::string sum = reversed_sum(a, b);
    const std::string text = fmt::format("${}+{}={}", a, b, sum);
    const at::Tensor ids = coupled_ids(200, ++start);
    EXPECT_EQ(adder.predict(CpuKernels(), text, ids), sum + "$");
    EXPECT_EQ(adder.predict(Kernels(), text, ids), sum + "$");
    EXPECT_NE(adder.predict(CpuKernels(), text, at::arange(ids.size(2)).view_as(ids) % 256),
              sum + "$");
  }
}

}  // namespace
}  // namespace posweep::testing
