#include "weft/reward/reward_model.h"

#include <cmath>

#include "weft/data/row_encoder.h"
#include "weft/job/batch_loader.h"
#include "weft/job/frozen_models.h"
#include "weft/objective/classification.h"

namespace weft {

RewardModel::RewardModel(const std::string& spec, const Job& job, const Backend& backend,
                         const ModelText& policy)
    : job_(job),
      backend_(backend),
      policy_(policy),
      model_(open_reward_model(spec)),
      files_(model_.files()) {
  files_.weights = model_.fetch_weights(Command::eval);
}

std::vector<TokenId> RewardModel::encode(const Prompt& prompt, const Completion& completion) const {
  const RowEncoder encoder(model_.text(), model_.architecture().vocabulary, {});
  try {
    std::vector<TokenId> ids;
    if (prompt.is_chat) {
      Chat chat{prompt.input, policy_.source().tools, prompt.template_variables};
      for (const Json& turn : completion.turns()) chat.messages.push_back(turn);
      ids = encoder.with_answer(chat, chat.messages.size() - 1).ids;
    } else {
      const std::string text =
          prompt.input.is_string()
              ? prompt.input.get<std::string>()
              : policy_.tokenizer().decode(prompt.ids, /*skip_special_tokens=*/true);
      ids = encoder.with_answer(text, completion.text).ids;
    }
    check_vocabulary(ids, encoder.tokenizer(), encoder.vocabulary());
    if (std::ssize(ids) > model_.architecture().context_length()) ids.clear();
    return ids;
  } catch (const TextSetupError& error) {
    reject("the reward model cannot read the samples: {}", error.what());
  } catch (const InputError&) {
    return {};
  }
}

std::vector<std::optional<double>> RewardModel::score(std::span<const Completed> batch) {
  if (!decoder_) decoder_ = load_reward_model(files_, job_, backend_);
  std::vector<std::vector<TokenId>> texts;
  Rows readable;
  for (const auto& [prompt, completions] : batch) {
    for (const Completion& completion : completions) {
      if (!texts.emplace_back(encode(prompt, completion)).empty())
        readable.push_back(std::ssize(texts) - 1);
    }
  }
  std::vector<ExampleView> views;
  views.reserve(texts.size());
  for (const std::vector<TokenId>& ids : texts) views.push_back({ids, ids});
  const Examples examples = Examples::in_memory(views);
  const BatchLoader loader(job_, examples, *decoder_, pooling_for(decoder_->architecture()));
  const RankShare share = loader.distribute_rows(readable);
  std::vector<std::optional<double>> rewards(texts.size());
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    const Tensor outputs = classify(*decoder_, loader.batch(share, index)).cpu();
    for (int64_t place = 0; const int64_t row : share.micro_batches[index]) {
      if (const auto value = outputs[place++].item<double>(); std::isfinite(value))
        rewards[row] = value;
    }
  }
  return rewards;
}

}  // namespace weft
