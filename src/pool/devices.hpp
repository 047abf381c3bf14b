#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fanfold::detail {

inline constexpr const char* devices_variable = "CUDA_VISIBLE_DEVICES";

/// GPUs, by the names that CUDA takes.
using Devices = std::vector<std::string>;

/// Those of `CUDA_VISIBLE_DEVICES`, or without that variable the host's.
Devices visible_devices();

/// Equal for processes to which a device's name means the same: a batch job may see only its own, from 0.
std::string device_scope();

/// Keeps the ranks or workers of one host from taking the same devices.
class DeviceRegister {
 public:
  /// Up to `max_count` of those that are free, in whole multiples of `each`.
  Devices claim(std::uint64_t holder, const std::string& scope, const Devices& visible, std::size_t max_count,
                std::size_t each);
  void release(std::uint64_t holder);

 private:
  std::map<std::pair<std::string, std::string>, std::uint64_t> holders_;
};

}  // namespace fanfold::detail
