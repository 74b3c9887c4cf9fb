// Puts values in little room while they are not needed, and takes them out again in the same order.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace dnstrace {

struct Packed {
  std::string bytes;
  std::vector<std::shared_ptr<const void>> shared;

  size_t size() const { return sizeof(Packed) + bytes.capacity() + shared.capacity() * sizeof(shared[0]); }
};

// A value is plain bytes, one of the containers below, or a class whose members() ties such values. Plain
// values are stored as the words in which they differ from zero or, in a list, from the item before.
template <bool kUnpacks>
class Packing {
 public:
  using Store = std::conditional_t<kUnpacks, const Packed, Packed>;

  explicit Packing(Store& store) : store_(store) {}

  template <typename T>
  void transfer(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      transfer_difference(value, static_cast<const T*>(nullptr));
    } else {
      std::apply([&](auto&... each) { (transfer(each), ...); }, value.members());
    }
  }

  template <typename First, typename Second>
  void transfer(std::pair<First, Second>& pair) {
    transfer(pair.first);
    transfer(pair.second);
  }

  void transfer(std::string& text) {
    text.resize(transferred(static_cast<uint16_t>(text.size())));
    transfer_bytes(text.data(), text.size());
  }

  template <typename T>
  void transfer(std::optional<T>& value) {
    if (!transferred(value.has_value())) return;
    if (!value) value.emplace(T());
    transfer(*value);
  }

  template <typename T>
  void transfer(std::vector<T>& list) {
    list.resize(transferred(static_cast<uint16_t>(list.size())));
    for (size_t i = 0; i < list.size(); i++) {
      if constexpr (std::is_trivially_copyable_v<T>) {
        transfer_difference(list[i], i > 0 ? &list[i - 1] : nullptr);
      } else {
        transfer(list[i]);
      }
    }
  }

  template <typename T>
  void transfer(std::shared_ptr<const T>& pointer) {
    if (!transferred(pointer != nullptr)) return;
    if constexpr (kUnpacks) {
      pointer = std::static_pointer_cast<const T>(store_.shared[next_shared_++]);
    } else {
      store_.shared.push_back(pointer);
    }
  }

 private:
  void transfer_bytes(void* bytes, size_t size) {
    if constexpr (kUnpacks) {
      std::memcpy(bytes, store_.bytes.data() + next_byte_, size);
      next_byte_ += size;
    } else {
      store_.bytes.append(static_cast<const char*>(bytes), size);
    }
  }

  template <typename T>
  T transferred(T value) {
    transfer_bytes(&value, sizeof(value));
    return value;
  }

  template <typename T>
  void transfer_difference(T& value, const T* before) {
    constexpr size_t kWords = (sizeof(T) + 3) / 4;
    static_assert(kWords <= 64);
    std::array<uint32_t, kWords> words{};
    std::array<uint32_t, kWords> old{};
    if (before != nullptr) std::memcpy(old.data(), before, sizeof(T));
    std::memcpy(words.data(), kUnpacks ? static_cast<const void*>(old.data()) : &value, sizeof(T));
    std::array<uint8_t, (kWords + 7) / 8> differs{};
    for (size_t i = 0; i < kWords; i++) differs[i / 8] |= (words[i] != old[i] ? 1 : 0) << i % 8;
    differs = transferred(differs);
    for (size_t i = 0; i < kWords; i++) {
      if ((differs[i / 8] >> i % 8 & 1) != 0) words[i] = transferred(words[i]);
    }
    if constexpr (kUnpacks) std::memcpy(static_cast<void*>(&value), words.data(), sizeof(T));
  }

  Store& store_;
  size_t next_byte_ = 0;
  size_t next_shared_ = 0;
};

template <typename T>
Packed pack(T& value) {
  Packed packed;
  Packing<false>(packed).transfer(value);
  packed.bytes.shrink_to_fit();
  return packed;
}

// `value` must be empty.
template <typename T>
void unpack(const Packed& packed, T& value) {
  Packing<true>(packed).transfer(value);
}

}  // namespace dnstrace
