#include "datasets/prepare/corpus_spec.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <limits>

#include "datasets/formats/read.h"
#include "datasets/formats/token_files.h"
#include "datasets/prepare/prepared.h"
#include "support/hash.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr double kDefaultValidFraction = 0.1;
constexpr std::int64_t kDefaultValidCap = 5'000'000;
constexpr std::int64_t kLargestHashedSource = std::int64_t{64} << 20U;

/// A file's share of the cache's key. A local file counts by its content, or by its size and times.
std::string describe(const SourceFile& file, bool by_content) {
  const std::string name =
      fmt::format("{} {} {} {}", file.path.filename().string(), file.members.pattern,
                  join(file.members.except, ","), join(file.sha256, ","));
  if (!file.url.empty()) {
    return name + file.identity;
  }
  const auto state = [&](const std::filesystem::path& path) {
    if (by_content) {
      return sha256_of_file(path);
    }
    // The change time catches a file replaced by one with the same size and modification time.
    struct stat status{};
    ::stat(path.c_str(), &status);
    return fmt::format("{} {} {}.{} {}.{}", path.string(), status.st_size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  };
  const auto index = megatron_index(file.path);
  return name + state(file.path) + (index ? state(*index) : "");
}

/// Caches may hold what release 0.1 made of these: CSV and Arrow as plain text, and an archive with
/// its test split. They get a key of their own.
bool was_read_otherwise(const SourceFile& file) {
  const bool zip = is_zip_name(file.path);
  const std::filesystem::path name = zip ? file.members.pattern : file.path.string();
  const bool several =
      !name.has_extension() || name.native().find_first_of("*?[") != std::string::npos;
  return format_by_name(name) == "csv" || format_by_name(name) == "arrow" || (zip && several);
}

/// An estimate from the file's name, with ratios that are typical of English prose.
double tokens_per_byte(const SourceFile& file, const std::string& tokenizer) {
  const std::string extension = content_extension(file.path);
  if (format_by_name(file.path) == "tokens") {
    return 0.5;
  }
  double text = extension == ".parquet" ? 1.7 : 1;
  if (extension == ".zip" || extension != lowercase(file.path.extension().string())) {
    text = 2.8;
  }
  if (tokenizer == "bpe") {
    return text / 4.2;
  }
  return tokenizer == "word" ? text / 5.2 : text;
}

}  // namespace

std::int64_t CorpusSpec::token_limit(Split split) const {
  const std::int64_t limit = max_tokens.value_or(std::numeric_limits<std::int64_t>::max());
  return split == Split::train ? limit : valid_tokens.value_or(limit);
}

std::int64_t CorpusSpec::held_out(std::int64_t tokens) const {
  if (!files[Split::valid].empty()) {
    return 0;
  }
  if (valid_tokens) {
    return std::min(tokens, *valid_tokens);
  }
  const double kept = 1 - valid_fraction.value_or(kDefaultValidFraction);
  // The small term keeps an exact product, such as 0.7 x 10, from being rounded down.
  const auto train = static_cast<std::int64_t>((kept * static_cast<double>(tokens)) + 1e-6);
  return valid_fraction ? tokens - train : std::min(tokens - train, kDefaultValidCap);
}

std::int64_t CorpusSpec::source_bytes() const {
  std::int64_t total = 0;
  for (const auto& list : files.values) {
    for (const SourceFile& file : list) {
      total += file.bytes;
    }
  }
  return total;
}

bool CorpusSpec::streams(const SourceFile& file, Split split) const {
  const bool limited = token_limit(split) < std::numeric_limits<std::int64_t>::max();
  return limited && !file.url.empty() && !file.on_disk() &&
         !needs_random_access(file.path, reading);
}

std::int64_t CorpusSpec::estimated_tokens(Split split) const {
  double tokens = 0;
  for (const SourceFile& file : files[split]) {
    tokens += static_cast<double>(file.bytes) * tokens_per_byte(file, tokenizer.kind);
  }
  return std::min(static_cast<std::int64_t>(tokens), token_limit(split));
}

std::int64_t CorpusSpec::estimated_bytes(std::int64_t vocabulary) const {
  std::int64_t tokens = 0;
  std::int64_t downloads = 0;
  for (const Split split : kSplits) {
    tokens += estimated_tokens(split);
    // Files beyond the token limit are never fetched, and a Hub dataset may have terabytes of them.
    auto tokens_left = static_cast<double>(token_limit(split));
    for (const SourceFile& file : files[split]) {
      if (tokens_left > 0 && !file.url.empty() && !file.on_disk() && !streams(file, split)) {
        downloads = keep_downloads ? downloads + file.bytes : std::max(downloads, file.bytes);
      }
      tokens_left -= static_cast<double>(file.bytes) * tokens_per_byte(file, tokenizer.kind);
    }
  }
  return downloads + (tokens * token_width(vocabulary));
}

std::string CorpusSpec::key() const {
  Sha256 hash;
  const auto add = [&](std::string_view part) {
    hash.update(fmt::format("{}:{}", part.size(), part));
  };
  add(fmt::format("{} {} {} {} {} {}", kPreparedVersion, tokenizer.kind, valid_fraction.value_or(0),
                  valid_tokens.value_or(0), max_tokens.value_or(0), vocabulary_size.value_or(0)));
  for (const std::string& part : {reading.format, reading.records, reading.text_field,
                                  reading.subset_field, join(reading.exclude_subsets, "\n")}) {
    add(part);
  }
  for (const SourceFile& file : tokenizer.files) {
    add(file.url.empty() ? sha256_of_file(file.path) : file.identity);
  }
  // These count only where they are used, so that other corpora keep their folders.
  for (const auto& [used, part] : {std::pair{drops_copies, "drop copies"},
                                   {!reading.check_split_names, "any names"},
                                   {!reading.check_padding, "no padding"}}) {
    if (used) {
      add(part);
    }
  }
  if (const std::string end = tokenizer.named_end_of_text(); !end.empty()) {
    add(fmt::format("end of text {} {}", tokenizer.end_of_text.scalar(), end));
  }
  const bool by_content = source_bytes() <= kLargestHashedSource;
  for (const Split split : kSplits) {
    add(fmt::format("{} {}", split_name(split), expected_lines[split]));
    for (const SourceFile& file : files[split]) {
      add(describe(file, by_content));
      if (reading.format == "auto" && was_read_otherwise(file)) {
        add("records");
      }
    }
  }
  return hash.finish().substr(0, 24);
}

void CorpusSpec::reject(const std::string& problem) const {
  throw InputError(where, fmt::format("dataset {} {}", quote(name), problem));
}

}  // namespace posweep
