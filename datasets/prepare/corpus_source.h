#pragma once

#include <functional>
#include <memory>

#include "datasets/prepare/corpus_spec.h"
#include "datasets/source.h"

namespace posweep {

/// `find_files` completes `spec` with the files that are there when it is called.
std::shared_ptr<const DatasetSource> corpus_source(CorpusSpec spec, Config resolved,
                                                   std::function<void(CorpusSpec&)> find_files);

}  // namespace posweep
