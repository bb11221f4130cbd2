// The input is a tokenizer.json, and perhaps a NUL byte and a text.

#include "weft/tokenizer/tokenizer.h"

#include <random>

#include "fuzzing.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own mutator.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace weft::fuzz {
namespace {

constexpr std::string_view usual_text = " ab<s>Ab  né 12,漢字\u0301\n ﬁ😀";

/// One character at a time, so that the encoder cuts wherever it believes that it can.
std::vector<TokenId> encode_in_parts(const Tokenizer& tokenizer, std::string_view text) {
  StreamEncoder encoder(tokenizer, 1);
  std::vector<TokenId> ids;
  while (!text.empty()) {
    size_t size = 1;
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    std::ranges::copy(encoder.push(text.substr(0, size)), std::back_inserter(ids));
    text.remove_prefix(size);
  }
  std::ranges::copy(encoder.finish(), std::back_inserter(ids));
  return ids;
}

void decode(const Tokenizer& tokenizer, std::vector<TokenId> ids) {
  ids.resize(std::min<size_t>(ids.size(), 64));
  for (TokenId id = 0; id < 16; ++id) ids.push_back(id * 7 % 16);
  StreamDecoder decoder(tokenizer, std::span(ids).first(2));
  std::string text = tokenizer.decode(ids, true);
  for (const TokenId id : std::span(ids).subspan(2)) text += decoder.push(id);
  require_utf8(text + decoder.finish());
}

std::string mutated(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

Json& random_part(Json& root, std::minstd_rand& random) {
  Json* part = &root;
  while (part->is_structured() && !part->empty() && (part == &root || random() % 8 != 0)) {
    part = &*std::next(part->begin(), static_cast<int64_t>(random() % part->size()));
  }
  return *part;
}

/// Changes one value of the file, or the text.
std::string with_one_change(Json file, std::string text, std::minstd_rand& random) {
  Json& part = random_part(file, random);
  if (random() % 4 == 0) {
    text = Json::parse(Json(mutated(text)).dump(-1, ' ', false, Json::error_handler_t::ignore));
  } else if (part.is_string()) {
    part = mutated(part);
  } else if (part.is_boolean()) {
    part = !part.get<bool>();
  } else if (part.is_array() && !part.empty()) {
    part.push_back(Json(part[random() % part.size()]));
  } else {
    part =
        (int64_t{1} << (random() % 3 == 0 ? random() % 63 : random() % 4)) - int64_t(random() % 3);
  }
  return file.dump(-1, ' ', false, Json::error_handler_t::ignore) + '\0' + text;
}

}  // namespace

void try_input(std::string_view bytes) {
  const auto [file, given] = split_at_nul(bytes);
  const std::string_view text = given.empty() ? usual_text : given;
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  const auto [ids, offsets] = tokenizer.encode(text, true);
  require(ids.size() == offsets.size());
  for (const TokenId id : ids) require(id >= 0 && id < tokenizer.size());
  for (const auto& [begin, end] : offsets) {
    require(0 <= begin && begin <= end && end <= std::ssize(text));
  }
  require(ids == tokenizer.encode_ids(text, true));
  require(encode_in_parts(tokenizer, text) == tokenizer.encode_ids(text, false));
  decode(tokenizer, ids);
}

}  // namespace weft::fuzz

/// Most changes of bytes only break the JSON, so three in four keep it whole.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace weft::fuzz;
  std::minstd_rand random(seed);
  const auto [file, text] = split_at_nul({reinterpret_cast<const char*>(data), size});
  weft::Json parsed;
  if (random() % 4 == 0 || !accepts([&] { parsed = weft::parse_json(file, ""); })) {
    return LLVMFuzzerMutate(data, size, most);
  }
  return with_one_change(parsed, std::string(text), random)
      .copy(reinterpret_cast<char*>(data), most);
}
