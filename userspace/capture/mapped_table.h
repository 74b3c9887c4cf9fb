// A BPF array that user space reads as shared memory.
#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <memory>
#include <span>

#include "base/result.h"

namespace dnstrace {

template <typename Entry>
class MappedTable {
 public:
  static Result<MappedTable> map(int fd, size_t count) {
    void* memory = mmap(nullptr, count * sizeof(Entry), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) return system_error("cannot map a BPF table", errno);
    return MappedTable({static_cast<Entry*>(memory), Unmap{count}});
  }

  std::span<Entry> entries() const { return {first_.get(), first_.get_deleter().count}; }

 private:
  struct Unmap {
    size_t count;
    void operator()(Entry* first) const { munmap(first, count * sizeof(Entry)); }
  };

  explicit MappedTable(std::unique_ptr<Entry, Unmap> first) : first_(std::move(first)) {}

  std::unique_ptr<Entry, Unmap> first_;
};

}  // namespace dnstrace
