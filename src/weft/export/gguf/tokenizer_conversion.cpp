#include "weft/export/gguf/tokenizer_conversion.h"

#include <set>
#include <unordered_set>

#include "weft/base/format.h"
#include "weft/export/gguf/pre_tokenizers.h"
#include "weft/tokenizer/added_tokens.h"
#include "weft/tokenizer/metaspace.h"
#include "weft/tokenizer/tokenizer_file.h"
#include "weft/tokenizer/unicode.h"

namespace weft::gguf {
namespace {

using tokenizer::AddedToken;
using tokenizer::Field;
using tokenizer::space_mark;

/// GGUF's numbers.
enum TokenType : int {
  normal_token = 1,
  control_token = 3,
  user_token = 4,
  unused_token = 5,
  byte_token = 6
};

/// Where a tokenizer with "▁" for spaces puts one in front.
enum class Prefix { never, before_text, before_each_part, before_each_part_once };

bool has_only_space_marks(std::string_view token) {
  while (token.starts_with(space_mark)) token.remove_prefix(space_mark.size());
  return token.empty();
}

class TokenizerConverter {
 public:
  explicit TokenizerConverter(const ModelInput& model)
      : model_(model),
        tokenizer_(model.text().tokenizer()),
        file_(tokenizer_.file_text(), "tokenizer.json"),
        root_(file_.root()),
        added_(tokenizer_.added_tokens()),
        sample_(sample_prompt(model.text())) {}

  ConvertedTokenizer convert() && {
    const Field bpe = root_["model"];
    require(bpe["type"].text_or("BPE") == "BPE" && !bpe["merges"].is_missing(), "it is not BPE");
    require(bpe["continuing_subword_prefix"].text_or("").empty() &&
                bpe["end_of_word_suffix"].text_or("").empty(),
            "it marks the starts or ends of words");
    is_byte_level_ =
        std::ranges::any_of(root_["pre_tokenizer"].steps("pretokenizers"),
                            [](const Field& step) { return step["type"].text() == "ByteLevel"; });
    is_byte_level_ ? convert_byte_level() : convert_sentencepiece();
    check_added_tokens();
    list_tokens();
    return std::move(result_);
  }

 private:
  void require(bool holds, std::string_view difference) const {
    if (holds) return;
    reject(
        "llama.cpp would split text differently from the tokenizer of {}: {}.\nExport a folder, "
        "and run it with `weft serve`.",
        model_.text().source().name, difference);
  }

  void set(const char* key, Json value) {
    result_.metadata[fmt::format("tokenizer.ggml.{}", key)] = std::move(value);
  }

  void list_merges() {
    Json merges = Json::array();
    for (const auto& [left, right] : file_.merges())
      merges.push_back(fmt::format("{} {}", left, right));
    set("merges", std::move(merges));
  }

  /// Whether merging gives each word of the vocabulary its own token, as `ignore_merges` does.
  bool merges_reach_all_words() const {
    auto changed = nlohmann::json::parse(tokenizer_.file_text());  // `Json` would take minutes
    changed["model"]["ignore_merges"] = !root_["model"]["ignore_merges"].flag_or(false);
    const Tokenizer other = Tokenizer::from_json(changed.dump());
    for (TokenId id = 0; id < other.size(); ++id) {
      const std::string word = other.decode({&id, 1});
      if (other.encode_ids(word, false) != tokenizer_.encode_ids(word, false) &&
          std::ranges::count(added_, id, &AddedToken::id) == 0)
        return false;
    }
    return true;
  }

  void convert_byte_level() {
    for (const Field& step : root_["normalizer"].steps("normalizers")) {
      require(step["type"].text() == "NFC", "it has the normalizer " + step["type"].text());
      result_.notes.emplace_back(
          "llama.cpp does not normalize text to NFC, as this tokenizer does. Nearly all text is "
          "NFC already.");
    }
    const bool ignores_merges = root_["model"]["ignore_merges"].flag_or(false);
    const PreTokenizer* known = find_pre_tokenizer(root_["pre_tokenizer"], ignores_merges);
    require(known != nullptr, "its pre-tokenizer is none of those that llama.cpp has");
    require(known->ignores_merges == ignores_merges || merges_reach_all_words(),
            "it differs in ignore_merges");
    if (known->knows_only_ascii_case)
      result_.notes.emplace_back(
          "llama.cpp knows the case of ASCII letters only, and no combining marks, so it splits "
          "some words of other scripts differently.");
    set("model", "gpt2");
    set("pre", known->name);
    list_merges();
  }

  Prefix read_space_handling() {
    Prefix prefix = Prefix::never;
    bool marks_spaces = false;
    for (const Field& step : root_["normalizer"].steps("normalizers")) {
      const std::string type = step["type"].text();
      const bool prepends = type == "Prepend" && step["prepend"].text() == space_mark;
      const bool replaces = type == "Replace" && step["pattern"]["String"].text_or("") == " " &&
                            step["content"].text() == space_mark;
      require(prepends || replaces, "it has the normalizer " + type);
      if (prepends) prefix = Prefix::before_each_part;
      marks_spaces |= replaces;
    }
    normalizes_spaces_ = marks_spaces;
    normalizer_prepends_ = prefix != Prefix::never;
    for (const Field& step : root_["pre_tokenizer"].steps("pretokenizers")) {
      const std::string type = step["type"].text();
      // Gemma's splits at spaces, after they have all been replaced.
      if (type == "Split" && marks_spaces && step["pattern"]["String"].text_or("") == " ") continue;
      require(type == "Metaspace" && step["replacement"].text() == space_mark &&
                  !step["split"].flag_or(true) && !marks_spaces,
              "its pre-tokenizer is none of those that llama.cpp has");
      const std::string scheme = step["prepend_scheme"].text_or(
          step["add_prefix_space"].flag_or(true) ? "always" : "never");
      if (scheme != "never")
        prefix = scheme == "first" ? Prefix::before_text : Prefix::before_each_part_once;
      marks_spaces = true;
    }
    require(marks_spaces, "it is neither byte-level nor like SentencePiece");
    return prefix;
  }

  /// llama.cpp puts a space before each part between added tokens, or before none. Where the
  /// tokenizer does neither, chats get the right tokens.
  bool adds_space(Prefix prefix) {
    const auto in_sample = [&](const auto& matches) {
      return std::ranges::any_of(added_, matches);
    };
    if (prefix == Prefix::before_text && !sample_.empty()) {
      require(
          in_sample([&](const AddedToken& token) { return sample_.starts_with(token.content); }),
          "it puts a space before a chat, and not after its special tokens");
      result_.notes.emplace_back(
          "this tokenizer puts a space before plain text, and llama.cpp will not, so that chats "
          "get the right tokens. Start a plain prompt with a space.");
      return false;
    }
    if (prefix == Prefix::before_text || prefix == Prefix::before_each_part_once) {
      require(!in_sample([&](const AddedToken& token) {
        return sample_.find(token.content + ' ') != std::string::npos;
      }),
              "it keeps one space after a special token of the chat template, and llama.cpp would "
              "have two");
      result_.notes.emplace_back(
          "llama.cpp puts a space before every text and after every added token, even where this "
          "tokenizer does not.");
    }
    return prefix != Prefix::never;
  }

  /// llama.cpp joins any two neighbours that make a token, the token with the highest score first.
  void score_by_merges() {
    const tokenizer::Vocabulary vocabulary = file_.vocabulary();
    const auto merges = file_.merges();
    const std::set known(merges.begin(), merges.end());
    std::vector<float> scores(std::max(model_.architecture().vocabulary, vocabulary.id_limit()));
    for (int64_t rank = std::ssize(merges); rank-- > 0;) {
      if (const auto id =
              vocabulary.id_of(fmt::format("{}{}", merges[rank].first, merges[rank].second)))
        scores[*id] = -1.0F - rank;
    }
    std::unordered_set<TokenId> added;
    for (const AddedToken& token : added_) added.insert(token.id);
    for (TokenId id = 0; id < vocabulary.id_limit(); ++id) {
      if (vocabulary.token_of(id) == nullptr || added.contains(id)) continue;
      const std::string_view token = *vocabulary.token_of(id);
      for (size_t cut = 1; cut < token.size(); ++cut) {
        const std::pair halves(token.substr(0, cut), token.substr(cut));
        if (vocabulary.id_of(halves.first) && vocabulary.id_of(halves.second) &&
            !known.contains(halves))
          require(false, fmt::format("it does not merge {} and {}", excerpt(halves.first),
                                     excerpt(halves.second)));
      }
    }
    scores.resize(model_.architecture().vocabulary);
    set("scores", scores);
  }

  void convert_sentencepiece() {
    const Prefix prefix = read_space_handling();
    bool has_bytes = root_["model"]["byte_fallback"].flag_or(false);
    for (int byte = 0; byte < 256; ++byte) {
      // Gemma has a token for the tab itself in place of its byte's.
      has_bytes &= tokenizer_.id_of(fmt::format("<0x{:02X}>", byte)) ||
                   tokenizer_.id_of(std::string(1, static_cast<char>(byte)));
    }
    require(has_bytes, "it has no tokens for single bytes");
    require(!root_["model"]["ignore_merges"].flag_or(false), "it differs in ignore_merges");
    // This one follows the merges themselves, but always adds BOS.
    const bool is_gemma4 = model_.architecture().family.starts_with("gemma4") &&
                           prefix == Prefix::never && sample_.starts_with("<bos>");
    set("model", is_gemma4 ? "gemma4" : "llama");
    set("add_space_prefix", adds_space(prefix));
    is_gemma4 ? list_merges() : score_by_merges();
  }

  bool has_phi3_stripping() const {
    const auto agrees = [](const AddedToken& token) {
      return !token.lstrip && token.rstrip != is_among(token.content, "<unk> <s> <|endoftext|>");
    };
    const auto exists = [&](const char* token) { return tokenizer_.id_of(token).has_value(); };
    return std::ranges::all_of(added_, agrees) &&
           std::ranges::all_of(std::array{"<unk>", "<s>", "</s>", "<|endoftext|>"}, exists);
  }

  bool has_space_to_strip(const AddedToken& token) const {
    return std::ranges::any_of(std::string_view(" \n"), [&](char space) {
      return (token.lstrip && sample_.find(space + token.content) != std::string::npos) ||
             (token.rstrip && sample_.find(token.content + space) != std::string::npos);
    });
  }

  void check_added_tokens() {
    result_.needs_phi3_name = has_phi3_stripping();
    bool strips = false;
    for (const AddedToken& token : added_) {
      const std::string name = "the added token " + excerpt(token.content);
      require(!token.single_word, name + " matches only as a whole word");
      require(!token.normalized || !normalizer_prepends_,
              name + " matches only after a space, which a special token would not");
      if (result_.needs_phi3_name || (!token.lstrip && !token.rstrip)) continue;
      // Phi-4's special tokens strip, but its template has no white space beside them.
      require(model_.architecture().family == "phi3" && token.special && !has_space_to_strip(token),
              name + " takes the white space beside it");
      strips = true;
    }
    if (strips)
      result_.notes.emplace_back(
          "llama.cpp keeps the white space at the ends of a message, which this tokenizer drops.");
  }

  std::pair<std::string, TokenType> entry_for(const AddedToken& token) const {
    if (token.special) return {token.content, control_token};
    if (is_byte_level_) return {token.content, user_token};
    if (token.normalized && normalizes_spaces_) return {tokenizer_.bytes_of(token.id), user_token};
    // Gemma's runs of spaces come from merges.
    return {token.content, has_only_space_marks(token.content) ? normal_token : user_token};
  }

  void list_tokens() {
    std::map<TokenId, const AddedToken*> added;
    for (const AddedToken& token : added_) added[token.id] = &token;
    // Gemma 3's text models lack a row for their image token.
    const int64_t rows = model_.architecture().vocabulary;
    for (auto id = static_cast<TokenId>(rows); id < tokenizer_.size(); ++id) {
      if (added.contains(id) && added[id]->special &&
          sample_.find(added[id]->content) == std::string::npos)
        continue;
      reject(
          "the tokenizer of {} has {}, and the model's vocabulary has {}.\nCheck that the "
          "tokenizer is this model's.",
          model_.text().source().name, counted(tokenizer_.size(), "token"), format_count(rows));
    }
    Json tokens;
    Json types;
    std::unordered_set<std::string> seen;
    for (TokenId id = 0; id < rows; ++id) {
      const std::string* own = tokenizer_.token_of(id);
      auto [text, type] = added.contains(id) ? entry_for(*added[id])
                                             : std::pair(own != nullptr ? *own : "", normal_token);
      if (!is_byte_level_ && text.size() == 6 && text.starts_with("<0x") &&
          tokenizer_.bytes_of(id).size() == 1)
        type = byte_token;
      // llama.cpp needs a different C string for each row.
      if (text.empty() || text.find('\0') != std::string::npos || !seen.insert(text).second) {
        text = fmt::format("[PAD{}]", id);
        type = unused_token;
      }
      tokens.push_back(std::move(text));
      types.push_back(static_cast<int>(type));
    }
    set("tokens", std::move(tokens));
    set("token_type", std::move(types));
  }

  const ModelInput& model_;
  const Tokenizer& tokenizer_;
  tokenizer::TokenizerFile file_;
  Field root_;
  std::vector<AddedToken> added_;
  std::string sample_;
  bool is_byte_level_ = false;
  bool normalizes_spaces_ = false;
  bool normalizer_prepends_ = false;
  ConvertedTokenizer result_;
};

}  // namespace

ConvertedTokenizer convert_tokenizer(const ModelInput& model) {
  return TokenizerConverter(model).convert();
}

}  // namespace weft::gguf
