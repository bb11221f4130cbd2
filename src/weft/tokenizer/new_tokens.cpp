#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/parts.h"

namespace weft {

using namespace tokenizer;

namespace {

/// Returns whether `tokens` changed.
bool add_token(AddedTokens& tokens, const std::string& content, bool special) {
  if (content.empty() || valid_utf8_size(content) < content.size()) {
    reject("cannot add the token {}; expected UTF-8 text that is not empty.",
           excerpt(repair_utf8(content)));
  }
  const AddedToken* known = tokens.find(content);
  if (known && (known->special || !special)) return false;
  const bool is_new = !tokens.id_of(content);
  const int64_t next_id = tokens.id_limit();
  if (const TokenId id = tokens.add({content, special, !special}); is_new && id != next_id) {
    reject(
        "cannot add the token {}: the vocabulary's ids have gaps, so transformers would give it "
        "the id {} and not {}.\nFill the gaps in the tokenizer's vocabulary with unused tokens.",
        excerpt(content), id, next_id);
  }
  return true;
}

Json template_of(const PostProcessor& frame, const AddedTokens& tokens) {
  Json processor{{"type", "TemplateProcessing"}, {"special_tokens", Json::object()}};
  const auto add_text = [&](const char* key, const char* text, int type) {
    const auto add_special_tokens = [&](const std::vector<TokenId>& ids) {
      for (const TokenId id : ids) {
        const std::string& token = *tokens.token_of(id);
        processor[key].push_back({{"SpecialToken", {{"id", token}, {"type_id", type}}}});
        processor["special_tokens"][token] = {
            {"id", token}, {"ids", Json::array({id})}, {"tokens", Json::array({token})}};
      }
    };
    add_special_tokens(frame.before);
    processor[key].push_back({{"Sequence", {{"id", text}, {"type_id", type}}}});
    add_special_tokens(frame.after);
  };
  add_text("single", "A", 0);
  add_text("pair", "A", 0);
  add_text("pair", "B", 1);
  return processor;
}

bool is_generic(const std::string& tokenizer_class) {
  return tokenizer_class == "PreTrainedTokenizer" || tokenizer_class == "TokenizersBackend";
}

/// transformers' model-specific tokenizer classes rebuild the pipeline in their own way. The
/// generic class follows tokenizer.json but lacks their defaults, so this config states the
/// defaults.
Json generic_config(const TokenizerFolder& folder, const DeclaredTokens& declared) {
  Json config = folder.config_json();
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config.erase("auto_map");
  if (config.value("split_special_tokens", Json()) == true) config["split_special_tokens"] = false;
  config.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));
  const std::string& old_class = folder.tokenizer_class();
  if (old_class == "LlamaTokenizer" || old_class == "GemmaTokenizer") {
    config.emplace("padding_side", "left");
  }
  for (const auto& [role, token] : declared.roles) config[role] = token;
  config.erase("extra_special_tokens");
  config["additional_special_tokens"] = declared.extras;
  return config;
}

}  // namespace

Tokenizer Tokenizer::with_tokens(const std::vector<std::string>& plain,
                                 const std::vector<std::string>& special) const {
  const auto parts = std::make_shared<Parts>(*parts_);
  for (const std::string& token : plain)
    parts->is_changed |= add_token(parts->tokens, token, false);
  for (const std::string& token : special) {
    if (!add_token(parts->tokens, token, true)) continue;
    parts->is_changed = true;
    parts->declared.extras.push_back(token);
  }
  parts->index_tokens();
  return Tokenizer(parts);
}

Tokenizer Tokenizer::with_eos_token(const std::string& token) const {
  if (!id_of(token)) {
    reject(
        "eos_token is {}, which is not in the vocabulary.\nCheck its spelling, or add it with "
        "--add_special_tokens.",
        excerpt(token));
  }
  const auto parts = std::make_shared<Parts>(*with_tokens({}, {token}).parts_);
  parts->is_changed |= std::exchange(parts->declared.roles["eos_token"], token) != token;
  return Tokenizer(parts);
}

std::map<std::string, std::string> Tokenizer::changed_files() const {
  if (!parts_->is_changed) {
    // The legacy formats were converted to match their tokenizer class.
    const bool is_converted = parts_->source->adds_bos_by_default.has_value();
    const bool splits = parts_->folder.config()["split_special_tokens"].flag_or(false);
    if (!splits && (is_converted || is_generic(parts_->folder.tokenizer_class()))) return {};
    if (!is_converted) {
      const Json config = generic_config(parts_->folder, parts_->declared);
      return {{"tokenizer_config.json", config.dump(2) + '\n'}};
    }
  }
  Json members = Json::object();
  Json::object_t listed;
  const auto& added = parts_->tokens.all();
  for (const AddedToken& token : in_order_of_id({added.begin(), added.end()})) {
    members["added_tokens"].push_back(to_json(token, true));
    listed.emplace_back(std::to_string(token.id), to_json(token, false));
  }
  if (parts_->source->adds_bos_by_default) {
    members["post_processor"] = template_of(parts_->post_processor, parts_->tokens);
  }
  // With this list, special_tokens_map.json and added_tokens.json are ignored.
  Json config = generic_config(parts_->folder, parts_->declared);
  config["added_tokens_decoder"] = std::move(listed);
  return {{"tokenizer.json", with_members(parts_->source->json, members)},
          {"tokenizer_config.json", config.dump(2) + '\n'}};
}

}  // namespace weft
