#include "weft/completion/completer.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"

namespace weft {

Json Completion::fields() const {
  Json numbers = Json::array();
  // The shortest digits that give the same float32.
  for (const float value : log_probs) numbers.push_back(std::stod(fmt::format("{}", value)));
  Json all = {{"completion_ids", ids},
              {"logprobs", numbers},
              {"finish_reason", finish == Finish::stop ? "stop" : "length"}};
  if (!messages.is_null())
    all.update({{"completion_messages", messages}, {"tool_mask", tool_mask}});
  return all;
}

Completer::Completer(Decoder& decoder, const EngineLimits& limits,
                     const GenerationSettings& settings, const ModelInput& model,
                     const RandomKey& key)
    : settings_(settings),
      model_(model),
      key_(key),
      has_tokenizer_(model.text().has_tokenizer()),
      engine_(decoder, limits, usable_tokens_of(model)) {
  if (!settings.tools.empty()) tools_.emplace(model.text(), settings.tool_timeout.seconds);
}

void Completer::add(Prompt prompt) {
  const int64_t samples = samples_per_prompt(settings_);
  Open& open = open_.emplace_back(Completed{std::move(prompt), std::vector<Completion>(samples)});
  open.texts.resize(samples);
  open.unfinished = samples;
  request({&open, 0, 0}, open.result.prompt.ids, samples, key_.bits(open.result.prompt.row));
}

void Completer::request(const Turn& turn, const std::vector<TokenId>& tokens, int64_t samples,
                        uint64_t random_key) {
  engine_.add(
      {.id = next_id_,
       .prompt = tokens,
       .samples = samples,
       .max_new_tokens = new_token_limit(settings_) - static_cast<int64_t>(turn.start),
       .stop_tokens = stop_tokens_of(model_, has_tokenizer_, turn.open->result.prompt.is_chat),
       .cuts = cuts_of(settings_),
       .repetition_penalty = static_cast<float>(settings_.repetition_penalty),
       .random_key = random_key});
  for (int64_t sample = 0; has_tokenizer_ && sample < samples; ++sample)
    turn.open->texts[turn.first_sample + sample].emplace(model_.text().tokenizer(), tokens,
                                                         settings_.stop);
  turn.open->requests.push_back(next_id_);
  turns_.emplace(next_id_++, turn);
}

void Completer::step() {
  constexpr double seconds_between_steps = 0.2;
  unshown_.clear();
  for (const NewToken& next : engine_.step()) take_token(next);
  if (!tools_) return;
  for (const ToolResults& results : tools_->collect(engine_.is_idle() ? seconds_between_steps : 0))
    continue_after(results);
}

void Completer::take_token(const NewToken& next) {
  const Turn& turn = turns_.at(next.request);
  const int64_t index = turn.first_sample + next.sample;
  Completion& sample = turn.open->result.samples[index];
  if (sample.finish != Finish::none) return;  // A stop string has ended it.
  ++tokens_;
  sample.ids.push_back(next.token);
  sample.log_probs.push_back(next.log_prob);
  sample.entropy += next.entropy;
  if (tools_) sample.tool_mask.push_back(1);
  Finish finish = next.finish;
  bool has_stop_token = finish == Finish::stop;
  if (std::optional<CompletionText>& text = turn.open->texts[index]) {
    std::string added = has_stop_token ? "" : text->push(next.token);
    if (finish != Finish::none) added += text->finish();
    if (text->is_stopped()) {
      finish = Finish::stop;
      has_stop_token = false;
      engine_.cancel(next.request, next.sample);
    }
    sample.text += added;
    if (turn.open == &open_.front() && index == 0) unshown_ += added;
  }
  if (finish == Finish::none || (tools_ && start_tools(turn, index, has_stop_token))) return;
  sample.finish = finish;
  --turn.open->unfinished;
}

bool Completer::start_tools(const Turn& turn, int64_t index, bool has_stop_token) {
  Completion& sample = turn.open->result.samples[index];
  const Json calls =
      has_stop_token
          ? tools_->calls_in(std::span(sample.ids).first(sample.ids.size() - 1).subspan(turn.start))
          : Json();
  const int64_t earlier_turns = std::ranges::count_if(sample.messages, is_answer);
  sample.messages.push_back(calls.is_null() ? message("assistant", sample.text) : calls);
  if (calls.is_null()) return false;
  // What is left of the turn is its answer, so that a call's arguments earn no reward.
  sample.text = calls.value("content", Json()).is_string() ? calls["content"] : "";
  if (earlier_turns == settings_.max_tool_calling_iterations) return false;
  sample.tool_calls += std::ssize(calls["tool_calls"]);
  tools_->start(next_id_, calls);
  turns_.emplace(next_id_++, Turn{turn.open, index, sample.ids.size()});
  return true;
}

// The sampled ids stay as they are, and the results' ids are appended.
void Completer::continue_after(const ToolResults& results) {
  const auto [open, index, start] = turns_.extract(results.id).mapped();
  const Prompt& prompt = open->result.prompt;
  Completion& sample = open->result.samples[index];
  sample.tool_failures += results.failures;
  const auto added = tools_->encode(results.messages, prompt.template_variables);
  const int64_t room =
      std::min(new_token_limit(settings_), engine_.limits().longest - std::ssize(prompt.ids));
  if (!added || std::ssize(sample.ids) + std::ssize(*added) >= room) {
    sample.finish = added ? Finish::length : Finish::stop;
    --open->unfinished;
    return;
  }
  for (const Json& each : results.messages) {
    sample.messages.push_back(each);
    if (open == &open_.front() && index == 0)
      unshown_ += fmt::format("\n[{}: {}]\n", as_shown(each["name"]), as_shown(each["content"]));
  }
  sample.text.clear();
  sample.ids.insert(sample.ids.end(), added->begin(), added->end());
  sample.log_probs.resize(sample.ids.size());
  sample.tool_mask.resize(sample.ids.size());
  std::vector<TokenId> tokens = prompt.ids;
  tokens.insert(tokens.end(), sample.ids.begin(), sample.ids.end());
  request({open, index, sample.ids.size()}, tokens, 1,
          key_.fold(prompt.row).fold(index).bits(start));
}

Completed Completer::take_first() {
  for (const int64_t id : open_.front().requests) turns_.erase(id);
  Completed first = std::move(open_.front().result);
  open_.pop_front();
  return first;
}

bool Completer::complete_all(int64_t count, const std::function<Prompt()>& next,
                             const std::function<void(Completed)>& take,
                             const std::function<bool()>& is_stopped) {
  for (int64_t taken = 0, added = 0; taken < count;) {
    if (is_stopped()) return false;
    for (; added < count && engine_.has_room(); ++added) add(next());
    step();
    for (; !open_.empty() && open_.front().unfinished == 0; ++taken) take(take_first());
  }
  return true;
}

bool Completer::complete_all(PromptFile& prompts, const std::function<void(Completed)>& take,
                             const std::function<bool()>& is_stopped) {
  log::Activity activity("generating");
  const Stopwatch stopwatch;
  const int64_t total = prompts.size() * samples_per_prompt(settings_);
  const int64_t earlier_tokens = tokens_;
  int64_t added = 0;
  const auto next = [&] {
    ++added;
    return *prompts.next();
  };
  const auto between_steps = [&] {
    if (tokens_ > earlier_tokens)
      activity.update(
          describe_progress(added, total, tokens_ - earlier_tokens, stopwatch.seconds()));
    return is_stopped && is_stopped();
  };
  prompts.rewind();
  return complete_all(prompts.size(), next, take, between_steps);
}

std::string Completer::describe_progress(int64_t added, int64_t total, int64_t tokens,
                                         double seconds) const {
  int64_t finished = added * samples_per_prompt(settings_);
  double begun = 0;
  for (const Open& open : open_) {
    finished -= open.unfinished;
    for (const Completion& sample : open.result.samples)
      begun +=
          sample.finish == Finish::none ? 1.0 * sample.ids.size() / new_token_limit(settings_) : 0;
  }
  const double done = (finished + begun) / total;
  return fmt::format(
      "generating {}{}/{}  {} tokens/s{}", log::is_terminal() ? log::bar(done, 20) + ' ' : "",
      format_count(finished), format_count(total), format_count(std::llround(tokens / seconds)),
      finished > 0 ? fmt::format("  {} left", format_duration(seconds * (1 - done) / done)) : "");
}

Completed Completer::complete(Prompt prompt, const std::function<void(const std::string&)>& show,
                              const std::function<bool()>& is_stopped) {
  const int64_t id = next_id_;
  add(std::move(prompt));
  std::optional<log::Activity> activity(std::in_place, "reading the prompt");
  while (open_.front().unfinished > 0 && !(is_stopped && is_stopped())) {
    step();
    if (!open_.front().result.samples.front().ids.empty()) activity.reset();
    if (!unshown_.empty()) show(unshown_);
  }
  engine_.cancel(id, 0);
  return take_first();
}

}  // namespace weft
