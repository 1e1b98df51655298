#include "datasets/prepare/prepared.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <set>
#include <system_error>

#include "datasets/appended_file.h"
#include "datasets/tokenizer.h"
#include "support/files.h"
#include "support/format_version.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr const char* kManifest = "manifest.json";
constexpr std::int64_t kLargestHashedSplit = std::int64_t{16} << 20U;  // bytes

fs::path tokenizer_path(const fs::path& folder, std::string_view kind) {
  return folder / (kind == "bpe" ? "tokenizer.json" : "vocabulary.txt");
}

fs::path checksums_path(const fs::path& folder, Split stream) {
  return folder / fmt::format("{}.checksums", split_name(stream));
}

std::string damage_message(const fs::path& folder, std::string_view cause) {
  return fmt::format(
      "the prepared data in {} is damaged ({}); delete that folder and it will be prepared again",
      folder.string(), cause);
}

bool is_small(const Corpus& corpus, Split split) {
  return corpus.splits[split].count * token_width(corpus.vocabulary_size) <= kLargestHashedSplit;
}

Split stream_of(const Corpus& corpus, Split split) {
  return corpus.splits[split].first > 0 ? Split::train : split;
}

/// Hashing takes seconds per gigabyte. So a large split is hashed only if a file was written after
/// the manifest, and is otherwise checked as it is read, if it has checksums.
void check_tokens(const fs::path& folder, Corpus& corpus) {
  const auto checked_at = fs::last_write_time(folder / kManifest);
  bool renew = false;
  for (const Split split : kSplits) {
    CorpusSplit& part = corpus.splits[split];
    const Split stream = stream_of(corpus, split);
    const fs::path tokens = tokens_path(folder, stream);
    const bool small = is_small(corpus, split);
    const bool written =
        !small && (fs::last_write_time(tokens) > checked_at ||
                   (!corpus.subset_names.empty() &&
                    fs::last_write_time(subsets_path(folder, stream)) > checked_at));
    if ((small || written) && corpus.fingerprint_of(split) != part.fingerprint) {
      throw InputError(fmt::format("the {} split, in {}, no longer has its fingerprint",
                                   split_name(split), tokens.filename().string()));
    }
    renew |= written;
    if (const fs::path sums = checksums_path(folder, stream); !small && fs::exists(sums)) {
      part.checksums = {SharedBytes::map(sums), damage_message(folder, tokens.filename().string() +
                                                                           " fails its checksums")};
    }
  }
  // The files were only copied. A newer manifest spares the next hashing, if we may write here.
  if (renew) {
    ::utimensat(AT_FDCWD, (folder / kManifest).c_str(), nullptr, 0);
  }
}

void write_checksums(const fs::path& folder, const Corpus& corpus) {
  std::set<Split> done;
  for (const Split split : kSplits) {
    if (const Split stream = stream_of(corpus, split);
        !is_small(corpus, split) && done.insert(stream).second) {
      AppendedFile file(checksums_path(folder, stream), 0);
      Checksums::compute(corpus.splits[split].tokens,
                         [&](std::string_view sums) { file.append(sums); });
      sync_to_disk(file.path());
    }
  }
}

CorpusSplit open_split(const fs::path& folder, Split split, const Config& entry,
                       const Corpus& corpus) {
  const Split stream = entry.at("stream").as_text("stream") == "train" ? Split::train : split;
  CorpusSplit part{.tokens = SharedBytes::map(tokens_path(folder, stream)),
                   .first = entry.at("first").as_integer("first"),
                   .count = entry.at("tokens").as_integer("tokens"),
                   .fingerprint = entry.at("fingerprint").as_text("fingerprint")};
  if (!corpus.subset_names.empty()) {
    part.subset_marks = SharedBytes::map(subsets_path(folder, stream));
  }
  const std::int64_t held = std::ssize(part.tokens.view()) / token_width(corpus.vocabulary_size);
  if (part.first < 0 || part.count < 0 || part.count > held - part.first) {
    throw InputError(fmt::format("{} is too short", tokens_path(folder, stream).string()));
  }
  return part;
}

Corpus open_version_1(const fs::path& folder, const Config& manifest) {
  Corpus corpus{.vocabulary_size = manifest.at("vocabulary_size").as_integer("vocabulary_size")};
  if (const Config* tokenizer = manifest.find("tokenizer")) {
    const std::string kind = tokenizer->as_text("tokenizer");
    corpus.tokenizer = load_tokenizer(kind, read_file(tokenizer_path(folder, kind)));
  }
  if (const Config* id = manifest.find("end_of_text")) {
    corpus.name_end_of_text(static_cast<std::uint32_t>(id->as_integer("end_of_text")));
  }
  for (const Config& name : manifest.at("subsets").items()) {
    corpus.subset_names.push_back(name.as_text("subsets"));
  }
  for (const Split split : kSplits) {
    corpus.splits[split] =
        open_split(folder, split, manifest.at("splits").at(split_name(split)), corpus);
  }
  check_tokens(folder, corpus);
  return corpus;
}

[[noreturn]] void reject_damaged(const fs::path& folder, const std::exception& cause) {
  throw InputError(damage_message(folder, cause.what()));
}

}  // namespace

fs::path prepared_root() { return cache_folder() / "prepared"; }

fs::path tokens_path(const fs::path& folder, Split stream) {
  return folder / fmt::format("{}.tokens", split_name(stream));
}

fs::path subsets_path(const fs::path& folder, Split stream) {
  return folder / fmt::format("{}.subsets", split_name(stream));
}

fs::path documents_path(const fs::path& folder, Split stream) {
  return folder / fmt::format("{}.documents", split_name(stream));
}

Config text_list(const std::vector<std::string>& texts) {
  std::vector<Config> items;
  items.reserve(texts.size());
  for (const std::string& text : texts) {
    items.push_back(Config::text(text));
  }
  return Config::list(std::move(items));
}

void write_manifest(const fs::path& folder, const Corpus& corpus, const Config& notes) {
  write_checksums(folder, corpus);
  Config manifest;
  manifest.set("format_version", Config::integer(kPreparedVersion));
  manifest.set("vocabulary_size", Config::integer(corpus.vocabulary_size));
  manifest.set("token_bytes", Config::integer(token_width(corpus.vocabulary_size)));
  if (corpus.tokenizer) {
    manifest.set("tokenizer", Config::text(corpus.tokenizer->kind()));
    write_file(tokenizer_path(folder, corpus.tokenizer->kind()), corpus.tokenizer->saved());
  }
  if (corpus.named_end_of_text) {
    manifest.set("end_of_text", Config::integer(*corpus.named_end_of_text));
  }
  manifest.set("subsets", text_list(corpus.subset_names));
  Config splits;
  for (const Split split : kSplits) {
    const CorpusSplit& part = corpus.splits[split];
    Config entry;
    entry.set("stream", Config::text(split_name(stream_of(corpus, split))));
    entry.set("first", Config::integer(part.first));
    entry.set("tokens", Config::integer(part.count));
    entry.set("fingerprint", Config::text(part.fingerprint));
    splits.set(split_name(split), entry);
  }
  manifest.set("splits", splits);
  manifest.set("notes", notes);
  write_file(folder / kManifest, manifest.json());
}

Config read_manifest(const fs::path& folder) {
  Config manifest;
  std::int64_t version = 0;
  try {
    manifest = load_yaml(folder / kManifest);
    version = manifest.at("format_version").as_integer("format_version");
  } catch (const std::runtime_error& error) {
    reject_damaged(folder, error);
  }
  reject_newer_format({folder.string()}, version, kPreparedVersion);
  return manifest;
}

Corpus open_prepared(const fs::path& folder) {
  const Config manifest = read_manifest(folder);
  try {
    return open_version_1(folder, manifest);
  } catch (const InputError& error) {
    reject_damaged(folder, error);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory) {
      reject_damaged(folder, error);
    }
    throw;
  }
}

}  // namespace posweep
