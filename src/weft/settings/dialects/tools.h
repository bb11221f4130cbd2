#pragma once

#include "weft/settings/dialects/sources.h"

namespace weft::dialects {

void translate_trl(Translation& job);
void translate_axolotl(Translation& job);
void translate_llama_factory(Translation& job);
void translate_easydel(Translation& job);

/// The arguments of transformers' Trainer that the first three share, once they have weft's names.
void settle_trainer_arguments(Translation& job);

/// In TRL's and EasyDeL's SFT, a `text` column wins over Alpaca's columns.
void prefer_text_column(Translation& job);

/// Sets `dataset` and `eval_dataset`. Returns whether any rows are chats.
bool translate_axolotl_datasets(Translation& job, const std::string& objective);
ForeignTable axolotl_foreign_keys();

/// Sets `dataset` and `eval_dataset` from dataset_info.json.
void translate_llama_factory_datasets(Translation& job, const std::string& stage);

}  // namespace weft::dialects
