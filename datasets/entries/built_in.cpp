#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "datasets/entries/corpus_entry.h"
#include "datasets/prepare/file_patterns.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// Where a built-in dataset's files come from: the keys `folder` and `verify`.
struct Origin {
  explicit Origin(CorpusEntry& entry) {
    if (const Config* given = entry.options.take("folder", "holds the files; nothing is fetched")) {
      folder = user_path(given->as_text("datasets.folder"), entry.base);
      entry.options.record("folder", Config::text(folder.string()), {});
    }
    verify = entry.options.flag("verify", true, "that the files are the published ones");
  }

  /// The first of `names` that the folder holds.
  std::optional<SourceFile> local(const std::vector<std::string>& names,
                                  const std::vector<std::string>& hashes = {}) const {
    for (const std::string& name : names) {
      if (fs::is_regular_file(folder / name)) {
        SourceFile file = SourceFile::local(folder / name);
        file.sha256 = verify ? hashes : std::vector<std::string>();
        return file;
      }
    }
    return std::nullopt;
  }

  /// The download, or its copy in the folder: at `name`, or at the last part of it.
  std::optional<SourceFile> find(SourceFile download, const std::string& name) const {
    if (!folder.empty()) {
      return local({name, download.path.string()}, download.sha256);
    }
    if (!verify) {
      download.sha256.clear();
      download.identity = "unverified " + download.url;
    }
    return download;
  }

  [[noreturn]] void reject_missing(const CorpusSpec& spec, const std::string& names) const {
    spec.reject(fmt::format("needs {} in {}; put it there, or remove folder to download it", names,
                            folder.string()));
  }

  fs::path folder;
  bool verify = true;
};

struct Published {
  const char* name;
  std::int64_t bytes;
  const char* sha256;
};

// Merity et al. 2016, CC BY-SA. WikiText-2 and WikiText-103 share their raw held-out files.
constexpr const char* kWikiTextHost =
    "https://huggingface.co/datasets/Salesforce/wikitext/resolve/"
    "b08601e04326c79dfdd32d625aee71d232d685c3/";
constexpr const char* kRawValid =
    "204929b7ff9d6184953f867dedb860e40aa69c078fc1e54b3baaa8fb28511c4c";
constexpr const char* kRawTest = "5f1bea067869d04849c0f975a2b29c4ff47d867f484f5010ea5e861eab246d91";
constexpr auto kWikiTextFiles = std::to_array<Published>({
    {"wikitext-103-raw-v1/train-00000-of-00002.parquet", 156'987'808,
     "74da360f23826045b3e6ac6375411fdb15f003030aa74f2596ed08b857cb9212"},
    {"wikitext-103-raw-v1/train-00001-of-00002.parquet", 157'088'770,
     "ba090ac30dbf5461e8dcbdd1a1b8e6f3cf9c2c756d64f0c1220450acd514f720"},
    {"wikitext-103-raw-v1/validation-00000-of-00001.parquet", 657'209, kRawValid},
    {"wikitext-103-raw-v1/test-00000-of-00001.parquet", 732'610, kRawTest},
    {"wikitext-103-v1/train-00000-of-00002.parquet", 155'788'327,
     "c2ecca8c3250e79518e45d125f3a9a757d8014f6b2d8435c602be87c1f79ec3b"},
    {"wikitext-103-v1/train-00001-of-00002.parquet", 155'928'670,
     "720f2503551f33c25bb822aad74d699fee4d5331a7373d0c262f1bfb01354fcf"},
    {"wikitext-103-v1/validation-00000-of-00001.parquet", 655'106,
     "a586125adab06f115018c43507ac267ea70850ce6218cbb96e08bb3b4db0899b"},
    {"wikitext-103-v1/test-00000-of-00001.parquet", 721'735,
     "abdfc9f83b1103b502924072460d4c92f277c9b49c313cef3e48cfcf7428e125"},
    {"wikitext-2-raw-v1/train-00000-of-00001.parquet", 6'357'543,
     "e83889baabc497075506f91975be5fac0d45c5290b6b20582c8cd1e853d0c9f7"},
    {"wikitext-2-raw-v1/validation-00000-of-00001.parquet", 657'209, kRawValid},
    {"wikitext-2-raw-v1/test-00000-of-00001.parquet", 732'610, kRawTest},
    {"wikitext-2-v1/train-00000-of-00001.parquet", 6'068'114,
     "dfc27e4360c639dc1fba1e403bfffd53af4a5c75d5363b5724d49bf12d07cce6"},
    {"wikitext-2-v1/validation-00000-of-00001.parquet", 617'738,
     "717de9a0c1c0b0b1dfdd8f1e6ad8a30ece618bbde81f5da8207277547d324215"},
    {"wikitext-2-v1/test-00000-of-00001.parquet", 685'430,
     "e6b3913da714b63a60a571698b20ff15441fb015783ea1b5285f707d4f2f00a9"},
});

struct WikiText {
  bool large;
  bool words;
  Origin origin;

  std::string variant() const {
    return fmt::format("wikitext-{}{}", large ? 103 : 2, words ? "" : "-raw");
  }

  /// The Hub's Parquet files; none if the folder lacks one.
  std::vector<SourceFile> parquet_files(Split split) const {
    std::vector<SourceFile> files;
    for (const auto& [name, bytes, hash] : kWikiTextFiles) {
      if (std::string_view(name).starts_with(variant() + "-v1/" + split_name(split))) {
        const auto file =
            origin.find(SourceFile::built_in(kWikiTextHost + std::string(name),
                                             "wikitext/" + std::string(name), bytes, hash),
                        name);
        if (!file) {
          return {};
        }
        files.push_back(*file);
      }
    }
    return files;
  }

  std::vector<SourceFile> files(const CorpusSpec& spec, Split split) const {
    if (origin.folder.empty()) {
      return parquet_files(split);
    }
    const std::string text = fmt::format("wiki.{}.{}", split_name(split), words ? "tokens" : "raw");
    const std::string member = variant() + "/" + text;
    if (const auto file = origin.local(
            {member, member + ".zst", member + ".gz", text, text + ".zst", text + ".gz"})) {
      return {*file};
    }
    if (auto file = origin.local({variant() + "-v1.zip"})) {
      file->members.pattern = member;
      constexpr std::int64_t kZippedHeldOutBytes = 400'000;  // keeps estimates near the truth
      file->bytes = split == Split::train ? file->bytes : kZippedHeldOutBytes;
      return {*file};
    }
    std::vector<SourceFile> parquet = parquet_files(split);
    if (parquet.empty()) {
      origin.reject_missing(
          spec, fmt::format("{0}, {1}-v1.zip or the Parquet files of {1}-v1", text, variant()));
    }
    return parquet;
  }
};

// Gao et al. 2020, in the copy without the copyrighted subsets.
constexpr const char* kPileHost =
    "https://huggingface.co/datasets/monology/pile-uncopyrighted/"
    "resolve/3be90335b66f24456a5d6659d9c8d208c0357119/";
constexpr std::int64_t kPileShards = 30;
constexpr std::int64_t kPileShardBytes = 11'000'000'000;  // 1/30 of about 1000 validation files
constexpr Published kPileValid{"val.jsonl.zst", 338'045'152,
                               "db5e5d1532bf8dc33a6589b50ecba1a8c96f7b4b9cb343d168e603c393007c26"};
constexpr Published kPileTest{"test.jsonl.zst", 337'771'483, ""};
constexpr const char* kOriginalPileValid =
    "264c875d8bbd355d8daa9d032b75fd8fb91606218bb84dd1155b203fcd5fab92";

void check_pile_subset(const Config& name) {
  const std::vector<std::string> known = split(
      "ArXiv,BookCorpus2,Books3,DM Mathematics,Enron Emails,EuroParl,FreeLaw,Github,"
      "Gutenberg (PG-19),HackerNews,NIH ExPorter,OpenSubtitles,OpenWebText2,PhilPapers,Pile-CC,"
      "PubMed Abstracts,PubMed Central,StackExchange,USPTO Backgrounds,Ubuntu IRC,Wikipedia (en),"
      "YoutubeSubtitles",
      ',');
  if (std::ranges::find(known, name.scalar()) == known.end()) {
    throw InputError(name.where(),
                     fmt::format("The Pile has no subset {}; {}", quote(name.scalar()),
                                 suggest(name.scalar(), known)));
  }
}

std::vector<std::int64_t> read_pile_shards(const Config& map, Options& options) {
  const Config* given = map.find("shards");
  if (given != nullptr && lowercase(given->scalar()) == "all") {
    options.text("shards", "", "which training files");
    std::vector<std::int64_t> all(kPileShards);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::vector<std::int64_t> shards =
      options.integers("shards", Range::between(0, kPileShards - 1), "which training files");
  if (given == nullptr) {
    options.record("shards", Config::list({Config::integer(0)}), {});
    return {0};
  }
  std::ranges::sort(shards);
  if (shards.empty() || std::ranges::adjacent_find(shards) != shards.end()) {
    options.reject("shards", "must be all, or list shards once each, as in [0, 1]");
  }
  return shards;
}

}  // namespace

std::shared_ptr<const DatasetSource> read_tiny_shakespeare(const Config& map,
                                                           const fs::path& base) {
  CorpusEntry entry(map, base, "char");
  entry.read_holdout();
  entry.spec.expected_vocabulary = entry.tokenizer.scalar() == "char" ? 65 : 0;
  const Origin origin(entry);
  const auto find_files = [origin](CorpusSpec& spec) {
    const std::string name = "tinyshakespeare/input.txt";
    const auto file = origin.find(
        SourceFile::built_in(
            "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/" + name, name,
            1'115'394, "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"),
        name);
    if (!file) {
      origin.reject_missing(spec, "input.txt");
    }
    spec.files[Split::train] = {*file};
  };
  return entry.finish(find_files, origin.folder);
}

std::shared_ptr<const DatasetSource> read_wikitext(const Config& map, const fs::path& base) {
  const std::string type = map.at("type").scalar();
  CorpusEntry entry(map, base, type.ends_with("-word") ? "word" : "gpt2");
  const WikiText wikitext{.large = type.starts_with("wikitext-103"),
                          .words = type.ends_with("-word") || entry.tokenizer.scalar() == "word",
                          .origin = Origin(entry)};
  entry.spec.reading.records = "wikitext";
  if (wikitext.origin.verify) {
    entry.spec.expected_lines = {{wikitext.large ? 1'801'350 : 36'718, 3'760, 4'358}};
  }
  if (entry.tokenizer.scalar() == "word") {
    entry.spec.expected_vocabulary = wikitext.large ? 267'735 : 33'278;
  }
  const auto find_files = [wikitext](CorpusSpec& spec) {
    for (const Split split : kSplits) {
      spec.files[split] = wikitext.files(spec, split);
    }
  };
  return entry.finish(find_files, wikitext.origin.folder);
}

std::shared_ptr<const DatasetSource> read_pile(const Config& map, const fs::path& base) {
  CorpusEntry entry(map, base, "gpt2");
  const Origin origin(entry);
  const std::vector<std::int64_t> shards = read_pile_shards(map, entry.options);
  std::ranges::for_each(entry.read_excluded_subsets(), check_pile_subset);
  entry.spec.subsets_known = true;
  const auto find_files = [origin, shards](CorpusSpec& spec) {
    const auto add = [&](Split split, const Published& published) {
      const std::string name = published.name;
      SourceFile download =
          SourceFile::built_in(kPileHost + name, "pile/" + name, published.bytes, published.sha256);
      if (split == Split::valid && !origin.folder.empty()) {
        download.sha256.emplace_back(kOriginalPileValid);
      }
      if (const auto file = origin.find(download, name)) {
        spec.files[split].push_back(*file);
      } else if (split != Split::test) {
        origin.reject_missing(spec, name);
      }
    };
    for (const std::int64_t shard : shards) {
      add(Split::train, {fmt::format("train/{:02}.jsonl.zst", shard).c_str(), kPileShardBytes, ""});
    }
    add(Split::valid, kPileValid);
    add(Split::test, kPileTest);
  };
  return entry.finish(find_files, origin.folder);
}

}  // namespace posweep
