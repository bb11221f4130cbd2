#include "weft/serve/api.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/completion/sampling.h"
#include "weft/data/prompt_encoder.h"
#include "weft/serve/choice_writer.h"

namespace weft {
namespace {

/// Limits the memory of a response that repeats its prompts.
constexpr int64_t most_echoed_values = 2'000'000;

Settings for_plain_text(Settings settings) {
  settings.system_prompt.clear();
  settings.apply_chat_template = false;
  return settings;
}

}  // namespace

struct Api::Parts {
  Parts(MeshEngine& engine, const Settings& given, const ModelInput& input)
      : settings(given),
        plain_settings(for_plain_text(given)),
        model(input),
        chat_encoder(model.text(), settings, model.architecture()),
        text_encoder(model.text(), plain_settings, model.architecture()),
        longest(engine.limits().longest),
        scheduler(engine, given.max_queued_requests) {}

  void check_name(const std::string& name) const {
    if (name == settings.served_model_name) return;
    throw ApiError(404,
                   fmt::format("there is no model {}. This server has {}.", excerpt(name),
                               Json(settings.served_model_name).dump()),
                   "model", "model_not_found");
  }

  void check_token(int32_t token, const char* parameter) const {
    if (const int64_t rows = model.architecture().vocabulary; token >= rows)
      throw ApiError(400,
                     fmt::format("\"{}\" has the token id {}, and the model's ids are below {}.",
                                 parameter, token, rows),
                     parameter);
  }

  void check_template_variables(const Json& variables) const {
    if (!model.text().has_chat_template()) return;
    for (const auto& [name, value] : variables.items()) {
      // Clients send this to any model, and one that never thinks honours it.
      if (is_among(name, "enable_thinking thinking") && value == false) continue;
      if (model.text().chat_template().mentions(name)) continue;
      throw ApiError(400, fmt::format("this model's chat template never reads {}.", excerpt(name)),
                     name == "reasoning_effort" ? name : "chat_template_kwargs");
    }
  }

  std::vector<std::vector<TokenId>> encode(const ApiRequest& request) const {
    std::vector<std::vector<TokenId>> prompts;
    if (request.is_chat() && !model.text().has_chat_template())
      reject("this model has no chat template. Use /v1/completions.");
    if (request.is_chat()) prompts.push_back(chat_encoder.from_chat(request.chat).ids);
    for (const ApiRequest::TextOrIds& prompt : request.prompts) {
      const auto* text = std::get_if<std::string>(&prompt);
      prompts.push_back(text != nullptr ? text_encoder.from_text(*text, /*is_chat=*/false).ids
                                        : std::get<1>(prompt));
      check_token(std::ranges::max(prompts.back()), "prompt");
    }
    for (const std::vector<TokenId>& prompt : prompts) {
      if (std::ssize(prompt) < longest) continue;
      throw ApiError(400,
                     fmt::format("the prompt has {}, and this server's context length is {} with "
                                 "the answer. Shorten it.",
                                 counted(std::ssize(prompt), "token"), format_count(longest)),
                     request.is_chat() ? "messages" : "prompt", "context_length_exceeded");
    }
    return prompts;
  }

  /// With a seed, prompt i gets the random numbers of row i in `weft generate`.
  std::vector<Request> engine_requests(const ApiRequest& request,
                                       const std::vector<std::vector<TokenId>>& prompts) const {
    for (const auto& [token, bias] : request.logit_bias) check_token(token, "logit_bias");
    const RandomKey key = request.seed ? sampling_key(*request.seed)
                                       : sampling_key(settings.seed).fold(++unseeded_requests);
    std::vector<Request> requests;
    requests.reserve(prompts.size());
    for (const std::vector<TokenId>& prompt : prompts) {
      requests.push_back(
          {.prompt = prompt,
           .samples = samples_per_prompt(request.sampling),
           .max_new_tokens =
               std::max<int64_t>(1, request.sampling.max_new_tokens.value_or(longest)),
           .stop_tokens = request.ignores_eos
                              ? std::vector<int32_t>()
                              : stop_tokens_of(model, /*has_tokenizer=*/true, request.is_chat()),
           .cuts = cuts_of(request.sampling),
           .repetition_penalty = static_cast<float>(request.sampling.repetition_penalty),
           .presence_penalty = static_cast<float>(request.presence_penalty),
           .frequency_penalty = static_cast<float>(request.frequency_penalty),
           .logit_bias = request.logit_bias,
           .top_log_probs = request.top_log_probs.value_or(-1),
           .scores_prompt = request.echoes && request.top_log_probs,
           .random_key = key.bits(requests.size())});
    }
    return requests;
  }

  const Settings& settings;
  Settings plain_settings;
  const ModelInput& model;
  PromptEncoder chat_encoder;
  PromptEncoder text_encoder;
  int64_t longest;
  std::time_t started = std::time(nullptr);
  mutable std::atomic<uint64_t> unseeded_requests = 0;
  Scheduler scheduler;
};

class Api::Response final : public ApiResponse {
 public:
  Response(Parts& server, ApiRequest request) : server_(server), request_(std::move(request)) {
    if (request_.model) server.check_name(*request_.model);
    server.check_template_variables(request_.chat.variables);
    make_tool_call_parser();
    prompts_ = blaming(request_.is_chat() ? "messages" : "prompt",
                       [&] { return server.encode(request_); });
    for (const std::vector<TokenId>& prompt : prompts_) prompt_tokens_ += std::ssize(prompt);
    make_choice_writers();
    samples_ =
        std::make_shared<PendingSamples>(server.engine_requests(request_, prompts_), tokenizer(),
                                         request_.sampling.stop, request_.streams);
    server.scheduler.open(samples_);
  }

  ~Response() override {
    log::info("{}  {} in, {} out, {}{}", request_.is_chat() ? "chat" : "completion",
              counted(prompt_tokens_, "token"), format_count(generated_tokens()),
              format_duration(stopwatch_.seconds()), is_complete() ? "" : "; the client left");
    server_.scheduler.close(samples_);
  }

  Response(const Response&) = delete;
  Response& operator=(const Response&) = delete;

  bool streams() const override { return request_.streams; }
  bool is_complete() const override { return finished_ == writers_.size(); }

  std::vector<Json> next() override {
    Json choices = Json::array();
    for (auto writer = writers_.begin(); SampleProgress& progress : samples_->read()) {
      finished_ += progress.finish != Finish::none ? 1 : 0;
      if (Json choice = (writer++)->write(std::move(progress)); !choice.is_null())
        choices.push_back(std::move(choice));
    }
    std::vector<Json> bodies;
    if (!streams()) {
      if (is_complete()) bodies.push_back(body_with(std::move(choices), usage()));
      return bodies;
    }
    for (Json& choice : choices)
      bodies.push_back(body_with(Json::array({std::move(choice)}), nullptr));
    if (is_complete() && request_.streams_usage)
      bodies.push_back(body_with(Json::array(), usage()));
    return bodies;
  }

 private:
  const Tokenizer& tokenizer() const { return server_.model.text().tokenizer(); }

  void make_tool_call_parser() {
    const ModelText& text = server_.model.text();
    if (request_.chat.tools.is_null() || !text.has_chat_template()) return;
    try {
      parser_.emplace(text.chat_template(), request_.chat.tools);
    } catch (const InputError& error) {
      throw ApiError(
          400,
          fmt::format("tools cannot be used with this model's chat template: {}", error.what()),
          "tools");
    }
  }

  void make_choice_writers() {
    const int64_t samples = samples_per_prompt(request_.sampling);
    if (request_.echoes &&
        prompt_tokens_ * samples * (request_.top_log_probs.value_or(0) + 1) > most_echoed_values) {
      throw ApiError(
          400,
          fmt::format(
              R"(the echoed tokens, times "n" and one more than "logprobs", are more than {}. Send several requests.)",
              format_count(most_echoed_values)),
          "echo");
    }
    echoed_.resize(prompts_.size());
    for (size_t index = 0; index < prompts_.size(); ++index) {
      if (request_.echoes) {
        const auto* text = std::get_if<std::string>(&request_.prompts[index]);
        echoed_[index] = text != nullptr ? *text : tokenizer().decode(prompts_[index]);
      }
      for (int64_t sample = 0; sample < samples; ++sample)
        writers_.emplace_back(request_, tokenizer(), parser_ ? &*parser_ : nullptr, prompts_[index],
                              echoed_[index], std::ssize(writers_));
    }
  }

  int64_t generated_tokens() const {
    int64_t total = 0;
    for (const ChoiceWriter& writer : writers_) total += writer.generated_tokens();
    return total;
  }

  Json usage() const {
    return {{"prompt_tokens", prompt_tokens_},
            {"completion_tokens", generated_tokens()},
            {"total_tokens", prompt_tokens_ + generated_tokens()}};
  }

  Json body_with(Json choices, Json usage) const {
    const char* chat_kind = streams() ? "chat.completion.chunk" : "chat.completion";
    return {{"id", id_},
            {"object", request_.is_chat() ? chat_kind : "text_completion"},
            {"created", created_},
            {"model", server_.settings.served_model_name},
            {"choices", std::move(choices)},
            {"usage", std::move(usage)}};
  }

  Parts& server_;
  ApiRequest request_;
  std::string id_ = random_id(request_.is_chat() ? "chatcmpl-" : "cmpl-");
  std::time_t created_ = std::time(nullptr);
  Stopwatch stopwatch_;
  std::optional<ToolCallParser> parser_;
  std::vector<std::vector<TokenId>> prompts_;
  Names echoed_;
  int64_t prompt_tokens_ = 0;
  std::vector<ChoiceWriter> writers_;
  size_t finished_ = 0;
  std::shared_ptr<PendingSamples> samples_;
};

Api::Api(MeshEngine& engine, const Settings& settings, const ModelInput& model)
    : parts_(std::make_unique<Parts>(engine, settings, model)) {}

Api::~Api() = default;

Json Api::models() const {
  return {{"object", "list"}, {"data", Json::array({model(parts_->settings.served_model_name)})}};
}

Json Api::model(const std::string& name) const {
  parts_->check_name(name);
  return {{"id", name},
          {"object", "model"},
          {"created", parts_->started},
          {"owned_by", "weft"},
          {"max_model_len", parts_->longest}};
}

std::shared_ptr<ApiResponse> Api::complete(std::string_view body, bool is_chat) const {
  return std::make_shared<Response>(*parts_, parse_api_request(body, is_chat, parts_->settings));
}

int64_t Api::most_open_requests() const { return parts_->scheduler.most_open(); }

void Api::run() { parts_->scheduler.run(); }

}  // namespace weft
