// Text passes through: added tokens, the normalizer, normalized added tokens, the pre-tokenizer,
// the model, and the post-processor.

#include "weft/text/tokenizer.h"

#include "weft/base/error.h"
#include "weft/text/tokenizer/added_tokens.h"
#include "weft/text/tokenizer/decoder.h"
#include "weft/text/tokenizer/model.h"
#include "weft/text/tokenizer/post_processor.h"
#include "weft/text/tokenizer/pre_tokenizer.h"
#include "weft/text/tokenizer/token_config.h"

namespace weft {

using namespace tokenizer;

namespace {

Path find_tokenizer_file(const Path& folder) {
  Path file = folder / "tokenizer.json";
  std::error_code ignored;
  if (std::filesystem::exists(file, ignored)) return file;
  for (const std::string_view other : {"tokenizer.model", "vocab.json"}) {
    if (!std::filesystem::exists(folder / other, ignored)) continue;
    reject(
        "{} has {} but no tokenizer.json, the only form that weft reads.\n"
        "Load it with transformers' AutoTokenizer and call save_pretrained, which writes one.",
        folder.string(), other);
  }
  reject("{} has no tokenizer.json.\nPass --tokenizer with a folder or a Hub id that has one.",
         folder.string());
}

std::unique_ptr<Model> read_model(const TokenizerFile& file) {
  const Field model = file.root()["model"];
  // The oldest files give no type.
  if (model["type"] || !model["merges"]) model["type"].one_of({"BPE"});
  return read_bpe(file);
}

void add_token(Encoding& encoding, TokenId id, Range offsets) {
  encoding.ids.push_back(id);
  encoding.offsets.push_back(offsets);
}

/// Encodes the added tokens in `text`, and leaves what lies between them to `encode_rest`.
template <typename EncodeRest>
void encode_around(const AddedTokenFinder& finder, AlignedView text, Encoding& encoding,
                   EncodeRest encode_rest) {
  AddedTokenFinder::Match last;
  while (const auto match = finder.next(text.text(), last)) {
    const Range between{last.bytes.end, match->bytes.begin};
    if (!between.empty()) encode_rest(text.slice(between));
    add_token(encoding, match->id, text.origin(match->bytes));
    last = *match;
  }
  if (last.bytes.end < text.size()) encode_rest(text.slice({last.bytes.end, text.size()}));
}

}  // namespace

struct Tokenizer::Parts {
  std::unique_ptr<Model> model;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Decoder decoder;
  AddedTokens tokens;
  std::map<std::string, std::string> named_tokens;
  AddedTokenFinder raw_finder;
  AddedTokenFinder normalized_finder;
  PostProcessor post_processor;
  std::vector<std::string> special_tokens;
  std::vector<bool> is_special;  ///< by id

  Parts(const Path& folder, const TokenizerFile& file, const Field& root)
      : model(read_model(file)),
        normalizer(root["normalizer"]),
        pre_tokenizer(root["pre_tokenizer"]),
        decoder(root["decoder"]),
        tokens(model->vocabulary()),
        named_tokens(add_declared_tokens(folder, root, tokens)),
        raw_finder(AddedTokenFinder::before_normalizing(tokens.all())),
        normalized_finder(AddedTokenFinder::after_normalizing(tokens.all(), normalizer)),
        post_processor(read_post_processor(root["post_processor"], tokens.id_limit())),
        is_special(tokens.id_limit()) {
    for (const AddedToken& token : tokens.all()) {
      is_special[token.id] = token.special;
      if (token.special) special_tokens.push_back(token.content);
    }
  }

  void encode(std::string_view text, Encoding& encoding) const {
    std::vector<Token> word_tokens;
    const WordSink encode_word = [&](AlignedView word) {
      model->tokenize(word.text(), word_tokens);
      for (const Token& token : word_tokens)
        add_token(encoding, token.id, word.origin(token.bytes));
    };
    encode_around(raw_finder, AlignedView(text), encoding, [&](AlignedView raw) {
      AlignedText storage;
      encode_around(normalized_finder, normalizer.normalize(raw, storage), encoding,
                    [&](AlignedView plain) { pre_tokenizer.split(plain, encode_word); });
    });
  }
};

Tokenizer::Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

Tokenizer Tokenizer::load(const Path& folder) {
  const TokenizerFile file(find_tokenizer_file(folder));
  return Tokenizer(std::make_shared<Parts>(folder, file, file.root()));
}

Encoding Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  if (const size_t valid = valid_utf8_size(text); valid < text.size()) {
    reject("the text is not UTF-8: byte {} is 0x{:02X}. Save it as UTF-8.", valid + 1,
           static_cast<uint8_t>(text[valid]));
  }
  Encoding encoding;
  const auto add_markers = [&](const std::vector<TokenId>& ids, int64_t at) {
    if (!add_special_tokens) return;
    for (const TokenId id : ids) add_token(encoding, id, {at, at});
  };
  add_markers(parts_->post_processor.before, 0);
  parts_->encode(text, encoding);
  add_markers(parts_->post_processor.after, std::ssize(text));
  return encoding;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
  Decoder::Pieces pieces;
  for (const TokenId id : ids) {
    const std::string* token = parts_->tokens.token_of(id);
    if (token && !(skip_special_tokens && parts_->is_special[id])) pieces.push_back(*token);
  }
  return parts_->decoder.decode(std::move(pieces));
}

std::optional<TokenId> Tokenizer::id_of(std::string_view token) const {
  return parts_->tokens.id_of(token);
}

int64_t Tokenizer::size() const { return parts_->tokens.id_limit(); }

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return parts_->named_tokens;
}

const std::vector<std::string>& Tokenizer::special_tokens() const { return parts_->special_tokens; }

}  // namespace weft
