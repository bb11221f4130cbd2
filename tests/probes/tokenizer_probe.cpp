// Answers lines of {"folder" or "json", "requests"} with lines of {"results"} or {"refusal"}. One
// process serves many tokenizers, since loading libtorch takes far longer than any request.

#include <ctime>
#include <future>
#include <iostream>

#include "weft/base/error.h"
#include "weft/base/json.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {
namespace {

using Ids = std::vector<TokenId>;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

Json encode(const Tokenizer& tokenizer, const std::string& text, bool add_special_tokens) {
  const Encoding encoding = tokenizer.encode(text, add_special_tokens);
  std::vector<int64_t> begins;
  std::vector<int64_t> ends;
  for (const Range offsets : encoding.offsets) {
    begins.push_back(offsets.begin);
    ends.push_back(offsets.end);
  }
  return {{"ids", encoding.ids},
          {"begins", begins},
          {"ends", ends},
          {"ids_alone", tokenizer.encode_ids(text, add_special_tokens)}};
}

/// Parts of `size` bytes, or a few more. "most_held" is the most bytes that gave no ids in a row.
Json encode_in_parts(const Tokenizer& tokenizer, std::string_view text, size_t size, int threads) {
  StreamEncoder encoder(tokenizer, threads);
  Ids ids;
  size_t held = 0;
  size_t most_held = 0;
  while (!text.empty()) {
    size_t end = std::min(size, text.size());
    while (end < text.size() && (text[end] & 0xC0) == 0x80) ++end;
    const Ids certain = encoder.push(text.substr(0, end));
    ids.insert(ids.end(), certain.begin(), certain.end());
    held = certain.empty() ? held + end : 0;
    most_held = std::max(most_held, held);
    text.remove_prefix(end);
  }
  for (const TokenId id : encoder.finish()) ids.push_back(id);
  return {{"ids", ids}, {"most_held", most_held}};
}

double time_encoding(const Tokenizer& tokenizer, const std::vector<std::string>& texts,
                     bool with_offsets) {
  const double start = cpu_seconds();
  for (const std::string& text : texts) {
    if (with_offsets) {
      tokenizer.encode(text, true);
    } else {
      tokenizer.encode_ids(text, true);
    }
  }
  return cpu_seconds() - start;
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
  if (request.contains("encode_in_parts")) {
    return encode_in_parts(tokenizer, request["encode_in_parts"].get<std::string>(),
                           request.value("size", 1), request.value("threads", 1));
  }
  if (request.contains("time")) {
    return time_encoding(tokenizer, request["time"], request.value("offsets", false));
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
          {"special", tokenizer.special_tokens()},
          {"frame", tokenizer.frame()},
          {"changed_files", tokenizer.changed_files()}};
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

Tokenizer load(const Json& job) {
  const Tokenizer tokenizer = job.contains("json")
                                  ? Tokenizer::from_json(job["json"].get<std::string>())
                                  : Tokenizer::load(job["folder"].get<std::string>());
  return job.contains("plain") ? tokenizer.with_tokens(job["plain"], job["special"]) : tokenizer;
}

Json serve(const Json& job) {
  try {
    const double start = cpu_seconds();
    const Tokenizer tokenizer = load(job);
    const double load_seconds = cpu_seconds() - start;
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
