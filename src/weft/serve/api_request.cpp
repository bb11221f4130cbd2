#include "weft/serve/api_request.h"

#include <charconv>
#include <cmath>

#include "weft/base/format.h"
#include "weft/data/messages.h"
#include "weft/data/tools.h"
#include "weft/serve/api_error.h"

namespace weft {
namespace {

constexpr int64_t most_body_keys = 30'000;
constexpr int64_t most_choices = 1024;
constexpr int64_t most_top_log_probs = 20;
constexpr size_t most_stops = 64;
constexpr size_t most_stop_bytes = 1024;
constexpr size_t most_biases = 1024;

/// A body's parameters. Each is read once, so that those left over are unknown. Null is absent.
class Parameters {
 public:
  explicit Parameters(Json body) : body_(std::move(body)) {}

  [[noreturn]] static void refuse(const std::string& name, const Json& value,
                                  std::string_view expected) {
    throw ApiError(400, fmt::format("\"{}\" is {}; expected {}.", name, describe(value), expected),
                   name);
  }

  Json take(const std::string& name) {
    known_.push_back(name);
    const auto found = body_.find(name);
    return found == body_.end() ? Json() : std::exchange(*found, Json());
  }

  std::optional<double> number(const std::string& name, double least, double most) {
    const Json value = take(name);
    if (value.is_null()) return std::nullopt;
    if (!value.is_number() || value.get<double>() < least || value.get<double>() > most)
      refuse(name, value, fmt::format("a number from {} to {}", least, most));
    return value.get<double>();
  }

  std::optional<int64_t> count(const std::string& name, int64_t least, int64_t most) {
    const Json value = take(name);
    if (value.is_null()) return std::nullopt;
    const double own = value.is_number() ? value.get<double>() : NAN;
    if (own != std::floor(own) || own < static_cast<double>(least) ||
        own > static_cast<double>(most))
      refuse(name, value, fmt::format("a whole number from {} to {}", least, most));
    return static_cast<int64_t>(own);
  }

  bool flag(const std::string& name, bool fallback) {
    const Json value = take(name);
    if (!value.is_null() && !value.is_boolean()) refuse(name, value, "true or false");
    return value.is_null() ? fallback : value.get<bool>();
  }

  /// For what weft can honour only at the value that changes nothing.
  void allow_only(const std::string& name, const Json& neutral) {
    const Json value = take(name);
    if (value.is_null() || value == neutral) return;
    throw ApiError(400,
                   fmt::format("weft cannot honour this \"{}\". Leave it out{}.", name,
                               neutral.is_null() ? "" : ", or send " + neutral.dump()),
                   name, "unsupported_parameter");
  }

  void refuse_the_rest() const {
    for (const auto& [name, value] : body_.items()) {
      if (value.is_null()) continue;
      throw ApiError(400,
                     fmt::format("{} is not a parameter of this endpoint. The nearest is \"{}\".",
                                 excerpt(name), *nearest(name.substr(0, 100), known_)),
                     name.substr(0, 100), "unknown_parameter");
    }
  }

 private:
  Json body_;
  Names known_;
};

Names read_stops(const Json& value) {
  const Json list = value.is_array() ? value : Json::array({value});
  const auto is_valid = [](const Json& stop) {
    return stop.is_string() && stop.get_ref<const std::string&>().size() <= most_stop_bytes;
  };
  if (list.size() > most_stops || !std::ranges::all_of(list, is_valid))
    Parameters::refuse(
        "stop", value,
        fmt::format("at most {} strings, each of at most {} bytes", most_stops, most_stop_bytes));
  Names stops = list;
  std::erase(stops, "");
  return stops;
}

std::vector<std::pair<int32_t, float>> read_logit_bias(const Json& value) {
  const auto refuse = [&] {
    Parameters::refuse(
        "logit_bias", value,
        fmt::format("an object with at most {} token ids, each with a number from -100 to 100",
                    most_biases));
  };
  if (!value.is_null() && (!value.is_object() || value.size() > most_biases)) refuse();
  std::vector<std::pair<int32_t, float>> biases;
  for (const auto& [key, bias] : value.items()) {
    int32_t token = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0 || !bias.is_number() ||
        std::abs(bias.get<double>()) > 100)
      refuse();
    biases.emplace_back(token, bias);
  }
  return biases;
}

void read_sampling(Parameters& given, ApiRequest& request) {
  GenerationSettings& sampling = request.sampling;
  sampling.temperature =
      given.number("temperature", 0, 1e6).value_or(sampling.temperature.value_or(1));
  sampling.top_p = given.number("top_p", 0, 1).value_or(sampling.top_p);
  sampling.min_p = given.number("min_p", 0, 1).value_or(sampling.min_p);
  sampling.top_k =
      std::max<int64_t>(0, given.count("top_k", -1, INT32_MAX).value_or(sampling.top_k));
  sampling.repetition_penalty =
      given.number("repetition_penalty", 1e-3, 1e3).value_or(sampling.repetition_penalty);
  sampling.num_generations = given.count("n", 1, most_choices).value_or(1);
  if (const Json stop = given.take("stop"); !stop.is_null()) sampling.stop = read_stops(stop);
  request.presence_penalty = given.number("presence_penalty", -2, 2).value_or(0);
  request.frequency_penalty = given.number("frequency_penalty", -2, 2).value_or(0);
  request.logit_bias = read_logit_bias(given.take("logit_bias"));
  request.ignores_eos = given.flag("ignore_eos", false);
  const Json seed = given.take("seed");
  if (!seed.is_null() && !seed.is_number_integer())
    Parameters::refuse("seed", seed, "a whole number");
  if (!seed.is_null()) request.seed = seed.get<uint64_t>();
}

void read_streaming(Parameters& given, ApiRequest& request) {
  request.streams = given.flag("stream", false);
  const Json options = given.take("stream_options");
  if (options.is_null()) return;
  if (!options.is_object() || !request.streams)
    Parameters::refuse("stream_options", options, "an object, and only with \"stream\"");
  Parameters own(options);
  request.streams_usage = own.flag("include_usage", false);
  own.allow_only("include_obfuscation", false);
  own.refuse_the_rest();
}

Json read_offered_tools(Parameters& given) {
  const Json value = given.take("tools");
  const Json tools =
      value.is_null() ? Json() : blaming("tools", [&] { return read_tools(&value, "tools"); });
  for (const Json& tool : tools) {
    const Json function = tool.value("function", Json());
    if (tool.value("type", Json()) != "function" || !function.is_object() ||
        !function.value("name", Json()).is_string())
      throw ApiError(400,
                     R"(each of "tools" must be {"type": "function", "function": {"name": …}}.)",
                     "tools");
    if (function.value("strict", Json()) == true)
      throw ApiError(400,
                     R"(weft cannot hold a call to its schema. Leave out the tool's "strict".)",
                     "tools", "unsupported_parameter");
  }
  const Json choice = given.take("tool_choice");
  if (!choice.is_null() && choice != "auto" && choice != "none")
    throw ApiError(400,
                   R"(weft cannot force a tool call. Send a "tool_choice" of "auto" or "none".)",
                   "tool_choice", "unsupported_parameter");
  return choice == "none" ? Json() : tools;
}

void read_chat_parameters(Parameters& given, ApiRequest& request) {
  Chat& chat = request.chat;
  const Json messages = given.take("messages");
  if (!messages.is_array()) Parameters::refuse("messages", messages, "a list of messages");
  chat.messages = blaming("messages", [&] { return read_messages(messages, "messages"); });
  name_tool_results(chat.messages);
  chat.tools = read_offered_tools(given);
  request.allows_parallel_calls = given.flag("parallel_tool_calls", true);
  chat.variables = given.take("chat_template_kwargs");
  if (!chat.variables.is_null() && !chat.variables.is_object())
    Parameters::refuse("chat_template_kwargs", chat.variables, "an object");
  if (const Json effort = given.take("reasoning_effort"); !effort.is_null()) {
    if (!effort.is_string()) Parameters::refuse("reasoning_effort", effort, "a string");
    chat.variables["reasoning_effort"] = effort;
  }
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    if (const auto limit = given.count(name, 1, INT32_MAX)) request.sampling.max_new_tokens = limit;
  }
  const std::optional<int64_t> top = given.count("top_logprobs", 0, most_top_log_probs);
  if (given.flag("logprobs", false)) request.top_log_probs = top.value_or(0);
  if (top > 0 && !request.top_log_probs)
    throw ApiError(400, R"("top_logprobs" needs "logprobs" to be true.)", "top_logprobs");
  given.allow_only("response_format", {{"type", "text"}});
  given.allow_only("modalities", Json::array({"text"}));
  given.allow_only("store", false);
  given.allow_only("service_tier", "auto");
  for (const char* name :
       {"audio", "function_call", "functions", "prediction", "verbosity", "web_search_options"})
    given.allow_only(name, {});
}

std::vector<ApiRequest::TextOrIds> read_prompts(const Json& value) {
  const auto is_id = [](const Json& id) {
    return id.is_number_unsigned() && id <= uint64_t{INT32_MAX};
  };
  const bool is_list = value.is_array() && !value.empty() && !value.front().is_number();
  std::vector<ApiRequest::TextOrIds> prompts;
  for (const Json& prompt : is_list ? value : Json::array({value})) {
    if (prompt.is_string()) {
      prompts.emplace_back(prompt.get<std::string>());
    } else if (prompt.is_array() && !prompt.empty() && std::ranges::all_of(prompt, is_id)) {
      prompts.emplace_back(prompt.get<std::vector<int32_t>>());
    } else {
      Parameters::refuse("prompt", prompt, "a string, a list of token ids, or a list of either");
    }
  }
  return prompts;
}

void read_completion_parameters(Parameters& given, ApiRequest& request) {
  constexpr int64_t usual_max_tokens = 16;
  GenerationSettings& sampling = request.sampling;
  request.prompts = read_prompts(given.take("prompt"));
  if (std::ssize(request.prompts) * samples_per_prompt(sampling) > most_choices)
    throw ApiError(400,
                   fmt::format("the prompts times \"n\" are more than {}. Send several requests.",
                               most_choices),
                   "prompt");
  request.echoes = given.flag("echo", false);
  sampling.max_new_tokens = given.count("max_tokens", request.echoes ? 0 : 1, INT32_MAX)
                                .value_or(sampling.max_new_tokens.value_or(usual_max_tokens));
  request.top_log_probs = given.count("logprobs", 0, most_top_log_probs);
  if (const auto best_of = given.count("best_of", 1, most_choices);
      best_of && best_of != sampling.num_generations)
    throw ApiError(400, R"(weft cannot honour a "best_of" other than "n". Leave it out.)",
                   "best_of", "unsupported_parameter");
  given.allow_only("suffix", "");
}

}  // namespace

ApiRequest parse_api_request(std::string_view body, bool is_chat,
                             const GenerationSettings& defaults) {
  Json parsed = parse_json(body, "the request", most_body_keys);
  if (!parsed.is_object()) reject("the request is {}; expected a JSON object.", describe(parsed));
  Parameters given(std::move(parsed));
  ApiRequest request{.sampling = defaults};
  const Json model = given.take("model");
  if (!model.is_null() && !model.is_string()) Parameters::refuse("model", model, "a string");
  if (!model.is_null()) request.model = model;
  read_sampling(given, request);
  read_streaming(given, request);
  is_chat ? read_chat_parameters(given, request) : read_completion_parameters(given, request);
  // These only label a request.
  for (const char* name : {"user", "metadata", "safety_identifier", "prompt_cache_key"})
    given.take(name);
  given.refuse_the_rest();
  return request;
}

}  // namespace weft
