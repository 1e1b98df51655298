#include "datasets/download/http.h"
#include "support/errors.h"

namespace posweep {

std::unique_ptr<HttpSource> open_url(const HttpRequest& request) {
  throw InputError("this posweep was built without libcurl and cannot download " + request.url +
                   "; download it yourself and name it with the key folder, files or tokenizer");
}

}  // namespace posweep
