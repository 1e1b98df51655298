#include "datasets/formats/parquet.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "datasets/formats/parquet_module.h"
#include "datasets/utf8.h"
#include "support/errors.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

struct Module {
  decltype(&posweep_read_parquet) read = nullptr;
  std::string why_not;
};

Module load_module() {
#ifdef POSWEEP_BUILT_MODULE
  std::error_code ignored;
  const fs::path installed =
      fs::read_symlink("/proc/self/exe", ignored).parent_path() / "../lib/libposweep_parquet.so";
  void* library = ::dlopen(fs::exists(installed) ? installed.c_str() : POSWEEP_BUILT_MODULE,
                           RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, "posweep_read_parquet");
  if (entry == nullptr) {
    return {.why_not = fmt::format("posweep's Parquet module does not load ({})", ::dlerror())};
  }
  return {.read = reinterpret_cast<decltype(Module::read)>(entry)};
#else
  return {.why_not = "this posweep was built without Arrow's Parquet library (libparquet)"};
#endif
}

const Module& parquet_module() {
  static const Module loaded = load_module();
  return loaded;
}

void for_each_row(const fs::path& path, const ReadOptions& options,
                  decltype(ParquetRequest::visit) visit) {
  if (parquet_module().read == nullptr) {
    throw InputError(
        Location{path.string()},
        parquet_module().why_not + "; build it again with that, or use text or JSON Lines");
  }
  const bool named = !options.subset_field.empty();
  ParquetRequest request{.path = path.string(),
                         .text_column = options.text_field,
                         .subset_column = named ? options.subset_field : kPileSubsetField,
                         .subset_required = named,
                         .visit = std::move(visit)};
  parquet_module().read(request);
  if (!request.problem.empty()) {
    throw InputError(Location{path.string()}, "cannot read it as Parquet: " + request.problem);
  }
}

/// WikiText's lines start and end with a space, and its blank lines are stored as empty rows.
bool looks_like_wikitext(const fs::path& path, const ReadOptions& options) {
  constexpr int kSample = 1000;
  int lines = 0;
  int others = 0;
  for_each_row(path, options, [&](std::string_view text, std::string_view /*subset*/) {
    const bool line =
        text.starts_with(' ') && text.ends_with(" \n") && text.find('\n') == text.size() - 1;
    lines += line ? 1 : 0;
    others += line || text.empty() ? 0 : 1;
    return others == 0 && lines < kSample;
  });
  return lines > 0 && others == 0;
}

}  // namespace

bool parquet_available() { return parquet_module().read != nullptr; }

void read_parquet(const fs::path& path, const ReadOptions& options, DocumentSink& sink) {
  const bool wikitext = options.records == "wikitext" ||
                        (options.records == "auto" && looks_like_wikitext(path, options));
  std::string text;
  std::string subset;
  for_each_row(path, options, [&](std::string_view row_text, std::string_view row_subset) {
    sink.count_replaced(repair_utf8(text = row_text) + repair_utf8(subset = row_subset));
    if (wikitext) {
      sink.add_text(text.empty() ? std::string_view(" \n") : text, {});
    } else {
      add_document(text, subset, options, sink);
    }
    return !sink.full();
  });
}

}  // namespace posweep
