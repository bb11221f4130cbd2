#pragma once

#include "weft/train/method.h"

/// One function for each value of `objective`.
namespace weft::methods {

std::unique_ptr<Method> dpo(const Job& job);
std::unique_ptr<Method> sft(const Job& job);
std::unique_ptr<Method> simpo(const Job& job);

}  // namespace weft::methods
