#include "datasets/download/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <stdexcept>

#include "support/numbers.h"
#include "support/periodic.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace {

// Pauses double, and are summed since the last new byte. A host that never answered is soon given
// up. One that did gets two of the Hub's five-minute windows of rate limits.
constexpr double kFirstPause = 0.25;
constexpr double kLongestPause = 60;
constexpr double kPausesForSilentHost = 8;
constexpr double kPausesForKnownHost = 600;
constexpr long kPatienceSeconds = 30;

/// The number after the last `mark` of a header; 0 where there is none.
std::int64_t number_after(std::string_view header, std::string_view mark) {
  const std::size_t place = header.rfind(mark);
  const std::string_view rest =
      place == std::string::npos ? "" : header.substr(place + mark.size());
  return parse_integer(rest.substr(0, rest.find_first_not_of("0123456789"))).value_or(0);
}

class CurlSource final : public HttpSource {
 public:
  explicit CurlSource(const HttpRequest& request) : request_(request), received_(request.offset) {
    if (!multi_ || !easy_) {
      throw std::runtime_error("libcurl could not start");
    }
    set(CURLOPT_URL, request.url.c_str());
    if (!request.token.empty()) {  // libcurl keeps it from the hosts that a redirect leads to
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    set(CURLOPT_PROTOCOLS_STR, "http,https");
#else
    set(CURLOPT_PROTOCOLS, static_cast<long>(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    set(CURLOPT_USERAGENT, "posweep");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);  // a proxy's answer is not the host's
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_WRITEFUNCTION, on_data);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const char* certificates = std::getenv(variable)) {
        set(CURLOPT_CAINFO, certificates);
      }
    }
    start();
  }
  CurlSource(const CurlSource&) = delete;
  CurlSource& operator=(const CurlSource&) = delete;
  ~CurlSource() override { curl_multi_remove_handle(multi_.get(), easy_.get()); }

  std::int64_t total_bytes() const override { return total_; }
  std::string version() const override { return request_.version; }
  std::string announced_sha256() const override { return announced_; }

  std::size_t read(char* data, std::size_t capacity) override {
    while (arrived_.empty() && !finished_) {
      advance();
    }
    const std::size_t count = arrived_.copy(data, capacity);
    arrived_.erase(0, count);
    return count;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void start() {
    const std::string range = fmt::format("{}-", received_);
    set(CURLOPT_RANGE, received_ > 0 ? range.c_str() : nullptr);
    server_place_ = -1;
    headers_.clear();
    error_[0] = '\0';
    curl_multi_add_handle(multi_.get(), easy_.get());
  }

  void advance() {
    int running = 0;
    if (const CURLMcode code = curl_multi_perform(multi_.get(), &running); code != CURLM_OK) {
      fail(curl_multi_strerror(code));
    }
    if (rejection_) {
      std::rethrow_exception(rejection_);
    }
    int more = 0;
    if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &more)) {
      const CURLcode result = done->data.result;
      if (result == CURLE_OK && server_place_ < 0) {
        begin_body();
      }
      // A server may send less of a range than was asked for.
      finished_ = result == CURLE_OK && received_ >= total_;
      if (finished_ && server_place_ < received_) {
        reject_change();
      }
      if (!finished_) {
        retry(result == CURLE_OK ? CURLE_PARTIAL_FILE : result);
      }
    } else if (arrived_.empty()) {
      curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr);
    }
  }

  void retry(CURLcode result) {
    const std::string cause = error_[0] == '\0' ? curl_easy_strerror(result) : error_.data();
    const long code = result == CURLE_HTTP_RETURNED_ERROR ? status() : 0;
    if (code == 416 && received_ > 0) {
      reject_change();
    }
    if (code == 401 || code == 403) {
      fail(cause, request_.token.empty()
                      ? "It needs a login. For gated or private data on the Hugging Face Hub, set "
                        "HF_TOKEN; else download it yourself"
                      : "Check that HF_TOKEN is valid, and that its owner has been granted access");
    }
    if ((code >= 400 && code < 500 && code != 408 && code != 429) ||
        result == CURLE_TOO_MANY_REDIRECTS || result == CURLE_UNSUPPORTED_PROTOCOL ||
        result == CURLE_URL_MALFORMAT) {
      fail(cause, "Check the address");
    }
    curl_off_t retry_after = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &retry_after);
    // The Hub's is as "resolvers";r=0;t=55, and comes with every response.
    const std::int64_t reset = code == 429 ? number_after(headers_["ratelimit"], "t=") : 0;
    const double pause = std::max({std::min(paused_ + kFirstPause, kLongestPause),
                                   static_cast<double>(retry_after), static_cast<double>(reset)});
    paused_ += pause;
    if (result == CURLE_PEER_FAILED_VERIFICATION ||
        (!answered_ && paused_ > kPausesForSilentHost)) {
      fail(cause,
           "On a machine that is offline, run `posweep data prepare` elsewhere with the same "
           "POSWEEP_CACHE, or name local files");
    }
    if (paused_ > kPausesForKnownHost) {
      fail(cause, fmt::format("Run this again in {}, and it resumes", human_duration(pause)));
    }
    warn(fmt::format("{}: {}; trying again from byte {} in {}", request_.url, cause, received_,
                     human_duration(pause)));
    curl_multi_remove_handle(multi_.get(), easy_.get());
    sleep_seconds(pause);
    start();
  }

  [[noreturn]] void fail(std::string_view cause,
                         std::string_view advice = "Running this again resumes") const {
    throw std::runtime_error(
        fmt::format("cannot download {}: {}. {}", request_.url, cause, advice));
  }

  [[noreturn]] void reject_change() const {
    throw FileChanged(Location{request_.url},
                      "the file changed on the server while it was read; run this again");
  }

  void begin_body() {
    if (!request_.may_be_web_page && lowercase(headers_["content-type"]).starts_with("text/html")) {
      throw InputError(Location{request_.url},
                       "the server sent a web page, not a file; use the raw address (on the Hub, "
                       "resolve/ in place of blob/), or log in to your proxy. If this is what you "
                       "want, give its sha256 or set format: text");
    }
    // A server that ignores ranges sends the file from its start.
    const bool part = status() == 206;
    server_place_ = part ? number_after(headers_["content-range"], "bytes ") : 0;
    total_ = part ? number_after(headers_["content-range"], "/")
                  : number_after(" " + headers_["content-length"], " ");
    // Comparing here also serves where a server ignores If-Range, or has only weak tags.
    const std::string version = headers_["etag"].empty()
                                    ? fmt::format("{} {}", headers_["last-modified"], total_)
                                    : headers_["etag"];
    if (server_place_ > received_ || (received_ > 0 && version != request_.version)) {
      reject_change();
    }
    request_.version = version;
  }

  static std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* source) {
    auto& self = *static_cast<CurlSource*>(source);
    try {
      if (self.server_place_ < 0) {
        self.begin_body();
      }
    } catch (const InputError&) {
      self.rejection_ = std::current_exception();
      return 0;
    }
    const std::size_t known = std::min<std::size_t>(size, self.received_ - self.server_place_);
    self.arrived_.append(data + known, size - known);
    self.server_place_ += static_cast<std::int64_t>(size);
    self.received_ += static_cast<std::int64_t>(size - known);
    self.paused_ = size > known ? 0 : self.paused_;
    return size;
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* source) {
    auto& self = *static_cast<CurlSource*>(source);
    const std::string_view line(data, size);
    if (line.starts_with("HTTP/")) {
      self.headers_.clear();
      self.answered_ = true;
    } else if (const std::size_t colon = line.find(':'); colon != std::string::npos) {
      const std::string name = lowercase(line.substr(0, colon));
      self.headers_[name] = trim(line.substr(colon + 1));
      // For a small file the Hub's tag is a shorter Git hash.
      const std::vector<std::string> parts = split(lowercase(line), '"');
      if (name == "x-linked-etag" && parts.size() == 3 && parts[1].size() == 64) {
        self.announced_ = parts[1];
      }
    }
    return size;
  }

  HttpRequest request_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::string arrived_;
  std::int64_t received_;           // the place in the file after what has arrived
  std::int64_t server_place_ = -1;  // of the next byte of this response; -1 before its first
  std::int64_t total_ = 0;
  std::string announced_;
  std::map<std::string, std::string> headers_;  // of the latest response, by names in lower case
  std::exception_ptr rejection_;                // which may not pass through libcurl
  double paused_ = 0;
  bool answered_ = false;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<HttpSource> open_url(const HttpRequest& request) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  return std::make_unique<CurlSource>(request);
}

}  // namespace posweep
