#include "datasets/formats/dataset_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "datasets/formats/read.h"
#include "datasets/warn_once.h"
#include "support/errors.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

enum class Mark : std::uint8_t { none, train, held_out };

/// The runs of letters, in lower case.
std::vector<std::string> words_of(const fs::path& name) {
  std::string letters = lowercase(name.native());
  std::ranges::replace_if(letters, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  std::vector<std::string> words = split(letters, ' ');
  std::erase(words, "");
  return words;
}

bool is_held_out_word(const std::string& word) {
  static const std::set<std::string> kHeldOut = {"dev",     "eval",      "evaluation", "heldout",
                                                 "holdout", "test",      "testing",    "val",
                                                 "valid",   "validation"};
  return kHeldOut.contains(word);
}

/// Which split a path belongs to, by whole words such as "train" or "val". The last folder or file
/// name that tells decides, so test/train.txt is for training.
Mark mark_of(const fs::path& name) {
  Mark mark = Mark::none;
  for (const fs::path& part : name) {
    const std::vector<std::string> words = words_of(part);
    const bool train = std::ranges::any_of(
        words, [](const std::string& word) { return word == "train" || word == "training"; });
    if (train != std::ranges::any_of(words, is_held_out_word)) {
      mark = train ? Mark::train : Mark::held_out;
    }
  }
  return mark;
}

/// Whether the held-out word in a path is likely to mean a split. It does in test/a.py,
/// val-01.md, wiki.test.txt and eval_news.jsonl, but not in test_parser.py or the_test_of_time.txt.
bool may_name_a_split(const fs::path& name, bool beside_training_file) {
  static const std::set<std::string> kFillers = {"data", "of", "part", "set", "shard", "split"};
  static const std::set<std::string> kProse = {"", ".raw", ".text", ".tokens", ".txt"};
  const std::string extension = content_extension(name);
  fs::path bare = fs::path(name).replace_extension();
  if (lowercase(name.extension().native()) != extension) {  // It is compressed.
    bare.replace_extension();
  }
  const bool prose = kProse.contains(extension) || is_zip_name(name);
  const auto is_split = [&](const fs::path& part) {
    std::vector<std::string> words = words_of(part);
    std::erase_if(words, [](const std::string& word) { return kFillers.contains(word); });
    return !words.empty() && (words.size() == 1 || prose) &&
           (is_held_out_word(words.back()) || is_held_out_word(words.front()));
  };
  const std::string file = lowercase(name.filename().native());
  return !format_by_name(name).empty() || (prose && beside_training_file) ||
         is_held_out_word(file.substr(0, file.find('.'))) ||               // as in valid.de-en.en
         is_held_out_word(extension.substr(extension.empty() ? 0 : 1)) ||  // as in corpus.valid
         std::ranges::any_of(bare, is_split);
}

/// Whether a file or folder has a name such as held-out or testset, in which no one word tells.
bool spells_a_split(const fs::path& name) {
  static const std::set<std::string> kNames = {"devset",   "evalset",  "heldout", "holdout",
                                               "testset",  "validset", "valset",  "devdata",
                                               "evaldata", "testdata", "valdata", "validdata"};
  return std::ranges::any_of(name, [](const fs::path& part) {
    return kNames.contains(join(words_of(part.native().substr(0, part.native().find('.'))), ""));
  });
}

/// What the Hub, `save_to_disk`, nanoGPT and datatrove put beside the data. The caches of
/// `datasets` repeat its rows.
bool is_metadata(const fs::path& name) {
  static const std::set<std::string> kNames = {"dataset_dict.json", "dataset_info.json",
                                               "dataset_infos.json", "meta.pkl", "state.json"};
  const std::string file = lowercase(name.filename().native());
  const std::string stem = file.substr(0, file.find('.'));
  return kNames.contains(file) || (file.starts_with("cache-") && file.ends_with(".arrow")) ||
         file.ends_with(".ds.index") || file.ends_with(".ds.metadata") ||
         file.ends_with(".ds.loss") ||
         ((stem == "readme" || stem == "license" || stem == "licence") &&
          format_by_name(name).empty());
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kMaxListed = 4;
  const std::ptrdiff_t more = std::max<std::ptrdiff_t>(0, std::ssize(names) - kMaxListed);
  return join({names.begin(), names.end() - more}, ", ") +
         (more > 0 ? fmt::format(" and {} more", more) : "");
}

}  // namespace

fs::path part_below(const fs::path& path, const fs::path& pattern) {
  return std::accumulate(
      std::mismatch(path.begin(), path.end(), pattern.begin(), pattern.end()).first, path.end(),
      fs::path(), std::divides());
}

std::set<std::string> files_to_leave_out(const std::vector<fs::path>& names,
                                         const std::string& origin, bool for_training,
                                         const ReadOptions& options) {
  std::map<std::string, std::set<Mark>> marks;  // by extension
  bool is_dataset = false;                      // as opposed to a folder of plain texts
  for (const fs::path& name : names) {
    if (!is_metadata(name)) {
      marks[content_extension(name)].insert(mark_of(name));
      is_dataset |= !format_by_name(name).empty();
    }
  }
  // Among books or source code, "test" is just a word. It names a split only if every file of
  // that extension is named after a split, and one after "train".
  const auto are_splits = [](const std::set<Mark>& found) {
    return found.contains(Mark::train) && !found.contains(Mark::none);
  };
  is_dataset |= !marks.empty() && std::ranges::all_of(std::views::values(marks), are_splits);
  const bool asked_for = mark_of(fs::path(origin).filename()) == Mark::held_out;

  std::set<std::string> left_out;
  std::vector<std::string> splits;
  std::vector<std::string> doubtful;
  for (const fs::path& name : names) {
    if (is_metadata(name)) {
      if (is_dataset) {
        left_out.insert(name);
      }
    } else if (for_training && mark_of(name) == Mark::held_out) {
      const std::set<Mark>& alike = marks.at(content_extension(name));
      if (!asked_for && are_splits(alike)) {
        splits.push_back(quote(name.native()));
        left_out.insert(name);
      } else if ((!asked_for || alike.contains(Mark::train)) &&
                 may_name_a_split(name, alike.contains(Mark::train))) {
        doubtful.push_back(quote(name.native()));
      }
    } else if (for_training && mark_of(name) == Mark::none && spells_a_split(name)) {
      doubtful.push_back(quote(name.native()));
    }
  }
  if (!doubtful.empty() && options.check_split_names) {
    throw InputError(
        Location{origin},
        fmt::format("files that are named as a held-out split would be trained on: {}; "
                    "name them in valid_files or test_files, or narrow files, or if "
                    "they are no split, set split_names: none",
                    listed(doubtful)));
  }
  if (!splits.empty()) {
    warn_once(
        fmt::format("{}: held-out splits are left out of training: {}; name them in valid_files or "
                    "test_files to score them, or in files to train on them",
                    origin, listed(splits)));
  }
  return left_out;
}

}  // namespace posweep
