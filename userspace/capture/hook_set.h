// Loads and attaches the hooks, each in the best form that the kernel takes.
#pragma once

#include <list>

#include "capture/bpf_object.h"
#include "capture/hooks.h"
#include "kernel/btf.h"
#include "kernel/symbols.h"
#include "model/event.h"
#include "model/settings.h"

namespace dnstrace {

struct HookStatus {
  enum class State : uint8_t { awaiting_feature, awaiting_module, typed, plain, missing, not_needed };

  const Hook* hook = nullptr;
  State state = State::awaiting_module;
  std::string problem;  // why it is missing

  // "fentry", "kprobe", "raw tracepoint"
  std::string_view mechanism() const;
  bool uses_trampoline() const { return state == State::typed && hook->type != Hook::Type::tracepoint; }
};

class HookSet {
 public:
  // What programs are loaded with. `first` holds the maps, and may hold the programs already.
  struct Loader {
    const BpfObject::Plan& plan;
    const BpfObject& first;
  };

  explicit HookSet(CaptureSettings settings);

  // Chooses a form for every hook that has not been tried and whose function is there, and notes in `plan`
  // where that is. Returns the programs of those that are to be attached at once.
  std::set<std::string> choose_forms(const KernelTypes& types, const KernelSymbols& symbols,
                                     const std::set<std::string>& modules, BpfObject::Plan& plan);
  // Follows each call of that. With --standby, the hooks on the packets' path are only loaded.
  void attach_chosen(const Loader& loader);
  // The functions that the user named.
  Status attach_extra_hooks(const Loader& loader, const KernelTypes& types, const KernelSymbols& symbols);
  // True if any hooks awaited that, and are now due.
  bool notice(Feature feature);
  // The same for the kinds of program that have been loaded since the last call.
  bool notice_programs();
  bool awaits_any_of(const std::set<std::string>& modules) const;
  // The kernel takes a tenth of a second over each hook. A child process waits for those that miss the
  // deadline.
  void detach_by(Time deadline);

  // These two work on the path's hooks until the deadline, and return whether they are done.
  bool attach_path(Time deadline);
  bool detach_path(Time deadline);
  // After their detaching, an old kernel needs them loaded again.
  bool has_path_loaded() const { return !path_.objects.empty(); }
  // In place of choose_forms(), when nothing can be loaded. The hooks that are due then count as missing.
  void give_up_due(const std::set<std::string>& modules, const std::string& problem);

  const std::vector<HookStatus>& statuses() const { return statuses_; }
  Coverage coverage() const;
  // The roles of the hooks that the kernel has skipped since the last call.
  std::set<HookRole> take_skipped();

 private:
  struct Watched {
    int program = -1;
    HookRole role = HookRole::none;
    uint64_t misses = 0;
  };

  struct Group {
    std::list<BpfObject> objects;
    std::vector<Attachment> attachments;
    std::vector<Watched> watched;
  };

  bool is_on_path(const HookStatus& status) const { return settings_.standby && !status.hook->on_standby; }
  bool can_attach_again();
  void attach(HookStatus& status, const BpfObject& object);
  void attach_best(const Loader& loader, std::span<HookStatus* const> hooks);
  bool can_be_typed(const Hook& hook, const KernelTypes& types, BpfObject::Plan& plan) const;
  void attach_all(const Loader& loader, std::span<HookStatus* const> hooks);

  CaptureSettings settings_;
  std::vector<HookStatus> statuses_;
  std::vector<HookStatus*> chosen_;
  Group lasting_;
  Group path_;
  // The hooks that `path_` has loaded.
  std::vector<std::pair<HookStatus*, const BpfObject*>> detached_;
  std::vector<std::pair<HookStatus*, const BpfObject*>> attached_;
  std::optional<bool> attaches_again_;
  uint32_t newest_program_ = 0;
};

}  // namespace dnstrace
