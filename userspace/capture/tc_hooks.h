// Keeps the tc programs on a changing set of devices, and takes them off again.
#pragma once

#include <map>

#include "capture/clsact.h"
#include "model/node_state.h"
#include "model/settings.h"

namespace dnstrace {

class TcHooks {
 public:
  struct Programs {
    int ingress = -1;
    int egress = -1;
  };

  // `mode` is tcx, clsact, or automatic for a kernel without tcx, which adds no qdisc.
  TcHooks(const Netns& netns, Clsact clsact, TcMode mode, Programs programs);
  TcHooks(const TcHooks&) = delete;
  TcHooks& operator=(const TcHooks&) = delete;
  ~TcHooks();  // NOLINT(bugprone-exception-escape)

  // The kernel takes some 30 ms over each device, so those that miss the deadline are left for the next call.
  void update(const std::vector<Link>& links, Time deadline);
  bool is_behind() const { return is_behind_; }
  std::string_view mechanism() const { return mode_ == TcMode::tcx ? "tcx" : "clsact"; }
  // Whether it leaves out the devices that have no clsact qdisc.
  bool needs_qdiscs() const { return mode_ == TcMode::automatic; }
  size_t attached_count() const;
  // The names of the devices whose programs miss packets, by the reason. One without a qdisc has no crossing
  // to miss, so it is named only if `for_payloads`.
  std::map<std::string, std::vector<std::string>> skipped(bool for_payloads) const;

 private:
  struct Device {
    std::string name;
    Clsact::Qdisc qdisc = Clsact::Qdisc::none;
    bool attached = false;
    bool was_displaced = false;
    bool is_due = true;
    std::string problem = "they are still being hooked";
    std::vector<UniqueFd> tcx_links;
  };

  Status attach_tcx(uint32_t ifindex, Device& device);
  Status attach_clsact(uint32_t ifindex, const Device& device);
  void check_place(uint32_t ifindex, Device& device);
  void follow_plugins();

  const Netns& netns_;
  Clsact clsact_;
  TcMode mode_;
  Programs programs_;
  std::map<uint32_t, Device> devices_;
  bool is_behind_ = false;
};

}  // namespace dnstrace
