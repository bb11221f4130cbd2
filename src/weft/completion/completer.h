#pragma once

#include "weft/completion/completion_text.h"
#include "weft/completion/sampling.h"
#include "weft/completion/tool_runner.h"
#include "weft/data/prompt_file.h"
#include "weft/generate/mesh_engine.h"
#include "weft/job/model_input.h"

namespace weft {

struct Completion {
  std::string text;          ///< without the stop token or stop string; empty without a tokenizer
  std::vector<TokenId> ids;  ///< with them
  std::vector<float> log_probs;
  Finish finish = Finish::none;
  double entropy = 0;  ///< summed over the sampled tokens

  // With tools, `text` is the last turn's, and `ids` has all turns with the tools' results.
  Json messages;
  std::vector<uint8_t> tool_mask;  ///< 1 for each id that was sampled; the others' log_probs are 0
  int64_t tool_calls = 0;
  int64_t tool_failures = 0;

  int64_t sampled_tokens() const { return std::ssize(ids) - std::ranges::count(tool_mask, 0); }
  /// As a reward function gets it for a chat.
  Json turns() const {
    return messages.is_null() ? Json::array({message("assistant", text)}) : messages;
  }
  /// The ids, their log-probabilities and how it ended, for a JSON line.
  Json fields() const;
};

/// A prompt with all its samples.
struct Completed {
  Prompt prompt;
  std::vector<Completion> samples;
};

/// Turns prompts into completions by the settings, on rank 0, while the other ranks are in
/// `follow_engine`.
class Completer {
 public:
  /// Collective.
  Completer(Decoder& decoder, const EngineLimits& limits, const GenerationSettings& settings,
            const ModelInput& model, const RandomKey& key);

  /// Calls `take` for each of `count` prompts in order. Returns false as soon as `is_stopped`
  /// returns true.
  bool complete_all(int64_t count, const std::function<Prompt()>& next,
                    const std::function<void(Completed)>& take,
                    const std::function<bool()>& is_stopped);
  /// The same for a file, and shows the progress.
  bool complete_all(PromptFile& prompts, const std::function<void(Completed)>& take,
                    const std::function<bool()>& is_stopped = {});

  /// Calls `show` with the first sample's text as it comes. If `is_stopped` returns true, which it
  /// may only for a single sample, that ends where it is, with `Finish::none`.
  Completed complete(Prompt prompt, const std::function<void(const std::string&)>& show,
                     const std::function<bool()>& is_stopped = {});

  /// See `MeshEngine::finish`.
  void finish(const Json& outcome = {}) { engine_.finish(outcome); }

  /// In all samples so far.
  int64_t tokens() const { return tokens_; }

 private:
  struct Open {
    Completed result;
    std::vector<std::optional<CompletionText>> texts;  ///< of each sample's turn, with a tokenizer
    int64_t unfinished;
    std::vector<int64_t> requests;
  };

  /// An engine's request: all samples of a prompt, or a later turn of one.
  struct Turn {
    Open* open;
    int64_t first_sample;
    size_t start;  ///< in the sample's ids
  };

  void add(Prompt prompt);
  void request(const Turn& turn, const std::vector<TokenId>& tokens, int64_t samples,
               uint64_t random_key);
  void step();
  void take_token(const NewToken& next);
  /// Returns whether the turn calls tools, which then start.
  bool start_tools(const Turn& turn, int64_t index, bool has_stop_token);
  void continue_after(const ToolResults& results);
  Completed take_first();
  /// `added` counts prompts, and `total` samples.
  std::string describe_progress(int64_t added, int64_t total, int64_t tokens, double seconds) const;

  GenerationSettings settings_;
  const ModelInput& model_;
  RandomKey key_;
  bool has_tokenizer_;
  std::optional<ToolRunner> tools_;
  MeshEngine engine_;
  std::deque<Open> open_;
  std::map<int64_t, Turn> turns_;  ///< by the request's id, or that of the tool calls before it
  int64_t next_id_ = 0;
  int64_t tokens_ = 0;
  std::string unshown_;  ///< the new text of the first open prompt's first sample
};

}  // namespace weft
