#include "datasets/formats/dataset_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "datasets/formats/read.h"
#include "datasets/warn_once.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

enum class Mark : std::uint8_t { none, train, held_out };

/// Which split a path belongs to, by whole words such as "train" or "val". The last folder or file
/// name that tells decides, so test/train.txt is for training.
Mark mark_of(const fs::path& name) {
  static const std::set<std::string> kHeldOut = {"dev",     "eval",      "evaluation", "heldout",
                                                 "holdout", "test",      "testing",    "val",
                                                 "valid",   "validation"};
  Mark mark = Mark::none;
  for (const fs::path& part : name) {
    std::string letters = lowercase(part.native());
    std::ranges::replace_if(letters, [](char c) { return c < 'a' || c > 'z'; }, ' ');
    bool train = false;
    bool held_out = false;
    for (const std::string& word : split(letters, ' ')) {
      train |= word == "train" || word == "training";
      held_out |= kHeldOut.contains(word);
    }
    if (train != held_out) {
      mark = train ? Mark::train : Mark::held_out;
    }
  }
  return mark;
}

/// What the Hub, `save_to_disk` and nanoGPT put beside the data. The caches of `datasets` repeat
/// its rows.
bool is_metadata(const fs::path& name) {
  static const std::set<std::string> kNames = {"dataset_dict.json", "dataset_info.json",
                                               "dataset_infos.json", "meta.pkl", "state.json"};
  const std::string file = lowercase(name.filename().native());
  const std::string stem = file.substr(0, file.find('.'));
  return kNames.contains(file) || (file.starts_with("cache-") && file.ends_with(".arrow")) ||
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
                                         const std::string& origin, bool for_training) {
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
    } else if (for_training && !asked_for && mark_of(name) == Mark::held_out) {
      const bool certain = are_splits(marks.at(content_extension(name)));
      (certain ? splits : doubtful).push_back(quote(name.native()));
      if (certain) {
        left_out.insert(name);
      }
    }
  }
  if (!splits.empty()) {
    warn_once(
        fmt::format("{}: held-out splits are left out of training: {}; name them in valid_files or "
                    "test_files to score them, or in files to train on them",
                    origin, listed(splits)));
  }
  if (!doubtful.empty()) {
    warn_once(
        fmt::format("{}: files that are named like a held-out split are trained on: {}; if they "
                    "are one, name them in valid_files or test_files",
                    origin, listed(doubtful)));
  }
  return left_out;
}

}  // namespace posweep
