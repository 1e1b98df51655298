#pragma once

#include <functional>
#include <memory>

#include "datasets/prepare/recipe.h"
#include "datasets/source.h"

namespace posweep {

/// `find_files` completes `recipe` with the files that are there when it is called.
std::shared_ptr<const DatasetSource> corpus_source(Recipe recipe, Config resolved,
                                                   std::function<void(Recipe&)> find_files);

}  // namespace posweep
