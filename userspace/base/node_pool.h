// Memory for the nodes of hash tables that gain and lose entries with every packet.
#pragma once

#include <array>
#include <memory_resource>

namespace dnstrace {

// It keeps what is freed for the next of that size. The standard pools cost more than malloc.
class NodePool final : public std::pmr::memory_resource {
 private:
  struct Free {
    Free* next;
  };
  static constexpr size_t kStep = sizeof(Free);
  static constexpr size_t kLargest = 128;

  static bool is_node(size_t size, size_t alignment) {
    return size <= kLargest && size % kStep == 0 && alignment == alignof(Free);
  }

  void* do_allocate(size_t size, size_t alignment) override {
    if (!is_node(size, alignment)) return std::pmr::new_delete_resource()->allocate(size, alignment);
    Free*& first = free_[size / kStep];
    if (first == nullptr) return store_.allocate(size, alignment);
    Free* taken = first;
    first = taken->next;
    return taken;
  }

  void do_deallocate(void* memory, size_t size, size_t alignment) override {
    if (!is_node(size, alignment))
      return std::pmr::new_delete_resource()->deallocate(memory, size, alignment);
    free_[size / kStep] = new (memory) Free{free_[size / kStep]};
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::monotonic_buffer_resource store_;
  std::array<Free*, kLargest / kStep + 1> free_{};
};

}  // namespace dnstrace
