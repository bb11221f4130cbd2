#pragma once

#include "weft/train/method.h"

/// One function for each value of `objective`.
namespace weft::methods {

std::unique_ptr<Method> classify(const Job& job);
std::unique_ptr<Method> distill(const Job& job);
std::unique_ptr<Method> dpo(const Job& job);
std::unique_ptr<Method> grpo(const Job& job);
std::unique_ptr<Method> kto(const Job& job);
std::unique_ptr<Method> orpo(const Job& job);
std::unique_ptr<Method> reward(const Job& job);
std::unique_ptr<Method> sft(const Job& job);
std::unique_ptr<Method> simpo(const Job& job);

}  // namespace weft::methods
