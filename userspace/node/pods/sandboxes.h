// Everything that the node's files say about pods, of which some may be long gone.
#pragma once

#include <map>

#include "base/time.h"
#include "kernel/root.h"
#include "node/pods/runtime_files.h"

namespace dnstrace {

class Sandboxes {
 public:
  // `host` must outlive it.
  explicit Sandboxes(const Root& host) : host_(host) {}

  // The newest first. It reads the files that have changed, unless it last did so after `since`.
  const std::vector<Sandbox>& all(Time since);
  // The name of the pod with that UID or container id; empty if no file has it.
  std::string name_of(const Sandbox& owner, Time since);

 private:
  struct File {
    Duration changed{};  // since the Unix epoch
    int64_t size = 0;
    Result<Sandbox> sandbox;
  };
  using Files = std::map<std::string, File>;

  void read(const std::string& path, Result<Sandbox> (*parse)(std::string_view), Files& before);

  const Root& host_;
  Files files_;
  std::vector<Sandbox> all_;
  Time read_at_ = Time::min();
};

}  // namespace dnstrace
