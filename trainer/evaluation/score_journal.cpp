#include "trainer/evaluation/score_journal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/hash.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {

std::string ScoreJournal::text(const std::string& key) const {
  std::string lines;
  for (const Entry& entry : entries) {
    lines += fmt::format("{} {}\n", entry.rows, fmt::join(entry.sums, " "));
  }
  return lines + sha256(key + lines);
}

void ScoreJournal::read(const std::string& text, const std::string& key) {
  const std::string lines = text.substr(0, text.rfind('\n') + 1);
  if (lines.empty() || text != lines + sha256(key + lines)) {
    return;
  }
  for (const std::string& line : split(trim(lines), '\n')) {
    const std::vector<std::string> numbers = split(line, ' ');
    Entry& entry = entries.emplace_back(parse_integer(numbers[0]).value());
    for (std::size_t i = 1; i < numbers.size(); ++i) {
      entry.sums.push_back(parse_exact(numbers[i]).value());
    }
  }
}

std::int64_t ScoreJournal::rows() const {
  std::int64_t rows = 0;
  for (const Entry& entry : entries) {
    rows += entry.rows;
  }
  return rows;
}

}  // namespace posweep
