// Answers lines of {"folder", "requests"} with lines of {"results"} or {"refusal"}. One process
// serves many tokenizers, since loading libtorch takes far longer than any request.

#include <chrono>
#include <future>
#include <iostream>

#include "weft/base/error.h"
#include "weft/base/json.h"
#include "weft/text/tokenizer.h"

namespace weft {
namespace {

using Ids = std::vector<TokenId>;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Json encode(const Tokenizer& tokenizer, const std::string& text, bool add_special_tokens) {
  const auto start = std::chrono::steady_clock::now();
  const Encoding encoding = tokenizer.encode(text, add_special_tokens);
  const double seconds = seconds_since(start);
  std::vector<int64_t> begins;
  std::vector<int64_t> ends;
  for (const Range offsets : encoding.offsets) {
    begins.push_back(offsets.begin);
    ends.push_back(offsets.end);
  }
  return {{"ids", encoding.ids}, {"begins", begins}, {"ends", ends}, {"seconds", seconds}};
}

Json stream(const Tokenizer& tokenizer, const Ids& context, const Ids& ids) {
  StreamDecoder decoder(tokenizer, context);
  Json pieces = Json::array();
  for (const TokenId id : ids) pieces.push_back(decoder.push(id));
  pieces.push_back(decoder.finish());
  return pieces;
}

Json answer(const Tokenizer& tokenizer, const Json& request) {
  if (request.contains("encode")) {
    return encode(tokenizer, request["encode"], request.value("add_special_tokens", false));
  }
  if (request.contains("encode_file")) {
    return encode(tokenizer, read_file(request["encode_file"].get<std::string>()), false);
  }
  if (request.contains("decode")) {
    return tokenizer.decode(request["decode"].get<Ids>(), request.value("skip_special", false));
  }
  if (request.contains("stream")) return stream(tokenizer, request["context"], request["stream"]);
  if (request.contains("id_of")) {
    const auto id = tokenizer.id_of(request["id_of"].get<std::string>());
    return id ? Json(*id) : Json();
  }
  return {{"size", tokenizer.size()},
          {"named", tokenizer.named_tokens()},
          {"special", tokenizer.special_tokens()}};
}

/// Two threads share the requests and the tokenizer.
std::vector<Json> answer_all(const Tokenizer& tokenizer, const Json& requests) {
  constexpr int threads = 2;
  std::vector<Json> results(requests.size());
  const auto answer_part = [&](int part) {
    const Range share = even_part(std::ssize(results), threads, part);
    for (int64_t index = share.begin; index < share.end; ++index) {
      results[index] = answer(tokenizer, requests[index]);
    }
  };
  std::future<void> other = std::async(std::launch::async, answer_part, 1);
  answer_part(0);
  other.get();
  return results;
}

Json serve(const Json& job) {
  try {
    const auto start = std::chrono::steady_clock::now();
    const Tokenizer tokenizer = Tokenizer::load(job["folder"].get<std::string>());
    const double load_seconds = seconds_since(start);
    return {{"results", answer_all(tokenizer, job["requests"])}, {"load_seconds", load_seconds}};
  } catch (const InputError& error) {
    return {{"refusal", error.what()}};
  }
}

}  // namespace
}  // namespace weft

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << weft::serve(weft::parse_json(line, "the job")).dump() << '\n' << std::flush;
  }
}
