#include "weft/base/format.h"
#include "weft/completion/sampling.h"
#include "weft/data/template_files.h"
#include "weft/export/gguf/tokenizer_conversion.h"

namespace weft::gguf {
namespace {

/// llama.cpp stops at these, whatever the file says.
constexpr std::string_view built_in_stops =
    "<|eot_id|> <|eom_id|> <|im_end|> <|end|> <|return|> <|call|> <end_of_turn> <|endoftext|> </s> "
    "<|end_of_text|> <eos> <turn|> <|tool_response>";

/// llama.cpp gives a template only the file's BOS and EOS, and those even if the tokenizer has
/// none.
std::string with_token_variables(const std::string& source, const ModelText& text) {
  Mapping roles = text.tokenizer().named_tokens();
  for (const char* role : {"bos_token", "eos_token"}) {
    if (roles.erase(role) == 0) roles[role] = "";
  }
  std::string prefix;
  for (const auto& [role, token] : roles) {
    if (text.chat_template().mentions(role))
      prefix += fmt::format("{{% set {} = {} %}}", role, Json(token).dump());
  }
  // trim_blocks removes this newline, and so not the template's own first one.
  return prefix.empty() ? source : prefix + '\n' + source;
}

Json sample_messages() {
  return Json::array({message("user", "a"), message("assistant", "b"), message("user", "c")});
}

/// llama-server sets enable_thinking unless it is told otherwise. Returns Jinja that undoes this
/// for a model that was trained without.
std::string thinking_default(const ModelText& text, Names& notes) {
  const ChatTemplate& chat_template = text.chat_template();
  if (chat_template.render_prompt({sample_messages(), {}, {{"enable_thinking", true}}}).text ==
      sample_prompt(text))
    return "";
  if (chat_template.text().find(template_default("enable_thinking", false)) == std::string::npos) {
    notes.emplace_back(
        "this chat template has thinking off by default, and llama-server turns it on unless it "
        "gets --reasoning off.");
    return "";
  }
  notes.emplace_back(
      "the model was trained with enable_thinking false, so the GGUF's chat template keeps "
      "thinking off.");
  return "{% set enable_thinking = false %}";
}

std::optional<TokenId> id_for_role(const ModelInput& model, const std::string& role) {
  const Tokenizer& tokenizer = model.text().tokenizer();
  const auto named = tokenizer.named_tokens().find(role);
  const auto id =
      named != tokenizer.named_tokens().end() ? tokenizer.id_of(named->second) : std::nullopt;
  return id < model.architecture().vocabulary ? id : std::nullopt;
}

/// Returns EOS.
TokenId add_stop_tokens(const ModelInput& model, ConvertedTokenizer& converted) {
  const ModelText& text = model.text();
  std::vector<TokenId> stops =
      stop_tokens_of(model, /*has_tokenizer=*/true, text.has_chat_template());
  std::erase_if(stops, [&](TokenId id) {
    return id >= model.architecture().vocabulary || text.tokenizer().token_of(id) == nullptr;
  });
  if (stops.empty())
    reject(
        "{} has no EOS token, and llama.cpp would take another token for it.\nSet eos_token in its "
        "tokenizer_config.json.",
        text.source().name);
  const TokenId eos = id_for_role(model, "eos_token").value_or(stops.front());
  converted.metadata["tokenizer.ggml.eos_token_id"] = eos;
  const std::optional<TokenId> end_of_turn =
      text.has_chat_template() ? text.end_of_turn() : std::nullopt;
  Names free_keys{"tokenizer.ggml.eom_token_id", "tokenizer.ggml.eot_token_id"};
  std::ranges::stable_partition(stops, [&](TokenId id) { return id == end_of_turn; });
  for (const TokenId id : stops) {
    const std::string& token = *text.tokenizer().token_of(id);
    if (std::ranges::count(converted.stop_tokens, token) > 0) continue;
    converted.stop_tokens.push_back(token);
    if (id == eos || (id != end_of_turn && is_among(token, built_in_stops))) continue;
    if (free_keys.empty())
      reject(
          "llama.cpp would not stop at {}, since it takes only three stop tokens.\nRemove one from "
          "eos_token_id in generation_config.json.",
          excerpt(token));
    converted.metadata[free_keys.back()] = id;
    free_keys.pop_back();
  }
  return eos;
}

/// llama.cpp adds BOS to chats and plain text alike, after taking it off a chat that starts with
/// it.
void add_bos_token(const ModelInput& model, TokenId eos, ConvertedTokenizer& converted) {
  const Tokenizer& tokenizer = model.text().tokenizer();
  const std::vector<TokenId> before_text = tokenizer.frame().first;
  const std::string start = tokenizer.decode(before_text);
  const TokenId bos =
      id_for_role(model, "bos_token").value_or(before_text.empty() ? eos : before_text.front());
  const std::string chat = sample_prompt(model.text());
  const bool adds_bos =
      before_text == std::vector{bos} && (chat.empty() || chat.starts_with(start));
  if (adds_bos) converted.added_bos = start;
  if (!adds_bos && !before_text.empty())
    converted.notes.push_back(
        fmt::format("llama.cpp will not put {} before plain text, as this tokenizer does{}. Start "
                    "a plain prompt with it.",
                    excerpt(start), chat.empty() ? "" : ", since chats must not get it"));
  converted.metadata["tokenizer.ggml.bos_token_id"] = bos;
  converted.metadata["tokenizer.ggml.add_bos_token"] = adds_bos;
  converted.metadata["tokenizer.ggml.add_eos_token"] = false;
}

}  // namespace

std::string sample_prompt(const ModelText& text) {
  if (!text.has_chat_template()) return "";
  return text.chat_template().render_prompt({sample_messages()}).text;
}

void add_chat_fields(const ModelInput& model, ConvertedTokenizer& converted) {
  add_bos_token(model, add_stop_tokens(model, converted), converted);
  if (const auto id = id_for_role(model, "unk_token"))
    converted.metadata["tokenizer.ggml.unknown_token_id"] = *id;
  if (const auto id = id_for_role(model, "pad_token"))
    converted.metadata["tokenizer.ggml.padding_token_id"] = *id;
  const ModelText& text = model.text();
  if (!text.has_chat_template()) return;
  const std::string thinking = thinking_default(text, converted.notes);
  converted.metadata["tokenizer.chat_template"] =
      thinking + with_token_variables(text.chat_template().text(), text);
  if (const auto tool_use = text.chat_template().tool_use_text())
    converted.metadata["tokenizer.chat_template.tool_use"] =
        thinking + with_token_variables(*tool_use, text);
}

}  // namespace weft::gguf
