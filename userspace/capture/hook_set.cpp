#include "capture/hook_set.h"

#include <bpf/libbpf.h>
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/lists.h"
#include "base/log.h"
#include "kernel/bpf_programs.h"
#include "kernel/processes.h"

namespace dnstrace {
namespace {

using State = HookStatus::State;

// The names that the macros in bpf/lib/hook.h give.
std::vector<std::string> programs_of(const Hook& hook, State form) {
  const std::string name = (hook.awaits == Feature::encryption ? "outer_" : "") + std::string(hook.name);
  if (form == State::typed) return {"typed_" + name};
  if (hook.type == Hook::Type::exit) return {"return_" + name, "plain_" + name};
  return {"plain_" + name};
}

// Each status has the form to load as its state.
std::set<std::string> programs_of(std::span<HookStatus* const> hooks) {
  std::set<std::string> programs;
  for (const HookStatus* status : hooks) {
    for (std::string& program : programs_of(*status->hook, status->state))
      programs.insert(std::move(program));
  }
  return programs;
}

}  // namespace

std::string_view HookStatus::mechanism() const {
  if (hook->type == Hook::Type::tracepoint)
    return state == State::typed ? "BTF tracepoint" : "raw tracepoint";
  if (hook->type == Hook::Type::exit) return state == State::typed ? "fexit" : "kretprobe";
  return state == State::typed ? "fentry" : "kprobe";
}

HookSet::HookSet(CaptureSettings settings) : settings_(std::move(settings)) {
  for (const Hook& hook : all_hooks()) {
    HookStatus& status = statuses_.emplace_back(HookStatus{&hook});
    if (hook.awaits) status.state = State::awaiting_feature;
    if (settings_.without.contains(std::string(hook.name)))
      status = {&hook, State::missing, "--without leaves it out"};
  }
}

void HookSet::detach_by(Time deadline) {
  std::vector<Attachment> left = std::exchange(lasting_.attachments, {});
  std::move(path_.attachments.begin(), path_.attachments.end(), std::back_inserter(left));
  path_.attachments.clear();
  while (!left.empty() && monotonic_now() < deadline) left.pop_back();
  if (left.empty()) return;
  std::vector<int> links;
  links.reserve(left.size());
  for (const Attachment& each : left) links.push_back(bpf_link__fd(each.get()));
  const UniqueFd release = hold_in_child(links);
  left.clear();
}

bool HookSet::attach_path(Time deadline) {
  for (; !detached_.empty() && monotonic_now() < deadline; detached_.pop_back()) {
    const auto [status, object] = detached_.back();
    attach(*status, *object);
    if (status->state != State::missing) attached_.emplace_back(status, object);
  }
  return detached_.empty();
}

bool HookSet::detach_path(Time deadline) {
  while (!path_.attachments.empty() && monotonic_now() < deadline) path_.attachments.pop_back();
  if (!path_.attachments.empty()) return false;
  path_.watched.clear();
  const bool are_spent = !can_attach_again();
  for (; !attached_.empty(); attached_.pop_back()) detached_.push_back(attached_.back());
  if (!are_spent) return true;
  for (const auto& [status, object] : std::exchange(detached_, {})) status->state = State::awaiting_module;
  path_ = {};
  return true;
}

// Before Linux 5.13, an fentry program can be attached only once.
bool HookSet::can_attach_again() {
  const auto* used = first_of(attached_, [](const auto& hook) { return hook.first->uses_trampoline(); });
  if (used != nullptr && !attaches_again_) {
    const auto [status, object] = *used;
    attaches_again_ = static_cast<bool>(object->attach(programs_of(*status->hook, State::typed).front()));
  }
  return attaches_again_.value_or(true);
}

void HookSet::give_up_due(const std::set<std::string>& modules, const std::string& problem) {
  for (HookStatus& status : statuses_) {
    const std::string module(status.hook->module.name);
    if (status.state == State::awaiting_module && (module.empty() || modules.contains(module)))
      status = {status.hook, State::missing, problem};
  }
}

void HookSet::attach(HookStatus& status, const BpfObject& object) {
  Group& group = is_on_path(status) ? path_ : lasting_;
  for (const std::string& program : programs_of(*status.hook, status.state)) {
    auto attachment = object.attach(program);
    if (!attachment) {
      status = {status.hook, State::missing, attachment.error().message};
      return;
    }
    group.attachments.push_back(std::move(*attachment));
    if (const int fd = object.program_fd(program); status.hook->role != HookRole::none)
      group.watched.push_back({fd, status.hook->role, recursion_misses(fd)});
  }
}

// Typed programs are checked against the kernel's own BTF, which a file cannot stand in for.
bool HookSet::can_be_typed(const Hook& hook, const KernelTypes& types, BpfObject::Plan& plan) const {
  if (settings_.attach == AttachMode::kprobe || !settings_.btf_file.empty()) return false;
  if (hook.type == Hook::Type::tracepoint) return types.tracepoint_arity(std::string(hook.name)).has_value();
  const auto function = types.function(std::string(hook.name), std::string(hook.module.name));
  if (!function) return false;
  plan.functions[std::string(hook.name)] = *function;
  // Trampolines took only arguments in registers until Linux 6.6.
  constexpr unsigned kMostArguments = 6;
  return function->arity <= kMostArguments &&
         (hook.type == Hook::Type::entry || function->arity == hook.arity);
}

void HookSet::attach_all(const Loader& loader, std::span<HookStatus* const> hooks) {
  const std::set<std::string> programs = programs_of(hooks);
  if (loader.first.has_loaded(programs)) {
    for (HookStatus* status : hooks) attach(*status, loader.first);
    return;
  }
  const Time started = monotonic_now();
  auto loaded = BpfObject::load(loader.plan, programs, &loader.first);
  log::debug(fmt::format("loading {} programs took {}", programs.size(),
                         format_duration(monotonic_now() - started)));
  if (!loaded) {
    // One program that the verifier refuses fails them all.
    if (hooks.size() > 1) {
      attach_all(loader, hooks.first(hooks.size() / 2));
      attach_all(loader, hooks.subspan(hooks.size() / 2));
    } else {
      *hooks[0] = {hooks[0]->hook, State::missing, loaded.error().message};
    }
    return;
  }

  const bool on_path = is_on_path(*hooks[0]);
  const BpfObject& object = (on_path ? path_ : lasting_).objects.emplace_back(std::move(*loaded));
  for (HookStatus* status : hooks)
    on_path ? static_cast<void>(detached_.emplace_back(status, &object)) : attach(*status, object);
}

void HookSet::attach_best(const Loader& loader, std::span<HookStatus* const> hooks) {
  std::vector<HookStatus*> may_fall_back;
  std::copy_if(hooks.begin(), hooks.end(), std::back_inserter(may_fall_back),
               [this](const HookStatus* status) {
                 return status->state == State::typed && settings_.attach != AttachMode::fentry;
               });
  attach_all(loader, hooks);
  std::erase_if(may_fall_back, [](const HookStatus* status) { return status->state != State::missing; });
  for (HookStatus* status : may_fall_back) *status = {status->hook, State::plain};
  attach_all(loader, may_fall_back);
}

std::set<std::string> HookSet::choose_forms(const KernelTypes& types, const KernelSymbols& symbols,
                                            const std::set<std::string>& modules, BpfObject::Plan& plan) {
  std::vector<HookStatus*> lasting;
  for (HookStatus& status : statuses_) {
    const Hook& hook = *status.hook;
    if (status.state != State::awaiting_module) continue;
    // This comes first, since a module may load between two questions.
    const bool is_due = hook.module.name.empty() || modules.contains(std::string(hook.module.name)) ||
                        symbols.has(hook.module.symbol);
    // Without a symbol table the only way to know is to try.
    if (hook.type == Hook::Type::tracepoint || symbols.has(hook.name) || (!symbols.readable() && is_due)) {
      status.state = can_be_typed(hook, types, plan) ? State::typed : State::plain;
      chosen_.push_back(&status);
      if (!is_on_path(status)) lasting.push_back(&status);
    } else if (is_due) {
      status = {&hook, hook.optional ? State::not_needed : State::missing,
                "this kernel has no such function"};
    }
  }
  return programs_of(lasting);
}

void HookSet::attach_chosen(const Loader& loader) {
  std::vector<HookStatus*> lasting;
  std::vector<HookStatus*> on_path;
  for (HookStatus* status : std::exchange(chosen_, {}))
    (is_on_path(*status) ? on_path : lasting).push_back(status);
  attach_best(loader, lasting);
  // Some kernels load fentry programs and then refuse to attach them, which must not show only at a waking.
  const bool takes_fentry = any_of(statuses_, [](const HookStatus& status) {
    return status.hook->on_standby && status.uses_trampoline();
  });
  for (HookStatus* status : on_path) status->state = takes_fentry ? status->state : State::plain;
  attach_best(loader, on_path);
}

Status HookSet::attach_extra_hooks(const Loader& loader, const KernelTypes& types,
                                   const KernelSymbols& symbols) {
  // The others are passed on the stack, or in a register that libbpf 1.1 has no name for.
  constexpr unsigned kMostArguments = 5;
  const auto refusal = [](const std::string& function, const std::string& why) {
    return Error{fmt::format("--hook {}: {}", function, why), 0, true};
  };
  std::map<std::string, std::string> program_of;
  std::set<std::string> programs;
  for (const std::string& function : settings_.extra_hooks) {
    if (!symbols.has_addresses())
      return refusal(function, "/proc/kallsyms hides addresses (kernel.kptr_restrict)");
    const Result<unsigned> argument = types.packet_argument_of(function);
    if (!argument) return refusal(function, argument.error().message);
    if (*argument > kMostArguments)
      return refusal(function, "its sk_buff is not among its first five arguments");
    programs.insert(program_of[function] = fmt::format("extra_hook_{}", *argument));
  }
  if (programs.empty()) return {};
  auto loaded = BpfObject::load(loader.plan, programs, &loader.first);
  if (!loaded) return loaded.error();
  const BpfObject& object = lasting_.objects.emplace_back(std::move(*loaded));
  for (const auto& [function, program] : program_of) {
    auto attachment = object.attach_kprobe(program, function);
    if (!attachment) return refusal(function, attachment.error().message);
    lasting_.attachments.push_back(std::move(*attachment));
  }
  return {};
}

bool HookSet::notice(Feature feature) {
  bool any_due = false;
  for (HookStatus& status : statuses_) {
    if (status.state != State::awaiting_feature || status.hook->awaits != feature) continue;
    status.state = State::awaiting_module;
    any_due = true;
  }
  return any_due;
}

bool HookSet::notice_programs() {
  bool any_due = false;
  for (const uint32_t type : bpf_newer_program_types(newest_program_)) {
    if (type == BPF_PROG_TYPE_CGROUP_SOCK_ADDR) any_due |= notice(Feature::socket_program);
    if (type == BPF_PROG_TYPE_SCHED_CLS || type == BPF_PROG_TYPE_SCHED_ACT)
      any_due |= notice(Feature::tc_program);
    if (type == BPF_PROG_TYPE_XDP) any_due |= notice(Feature::xdp_program);
  }
  return any_due;
}

bool HookSet::awaits_any_of(const std::set<std::string>& modules) const {
  return std::any_of(statuses_.begin(), statuses_.end(), [&](const HookStatus& status) {
    return status.state == State::awaiting_module && modules.contains(std::string(status.hook->module.name));
  });
}

Coverage HookSet::coverage() const {
  using enum HookRole;
  const auto has_all = [&](std::initializer_list<HookRole> roles) {
    return !any_of(statuses_, [&](const HookStatus& status) {
      return holds(roles, status.hook->role) && status.state == State::missing;
    });
  };
  return {has_all({receive, transmit, deliver, drop}), has_all({nft_verdict}), has_all({new_entry}),
          any_of(statuses_, [](const HookStatus& status) {
            return status.hook->role == deliver && status.state == State::plain;
          })};
}

std::set<HookRole> HookSet::take_skipped() {
  std::set<HookRole> roles;
  for (Group* group : {&lasting_, &path_}) {
    for (Watched& each : group->watched) {
      if (const uint64_t misses = recursion_misses(each.program);
          std::exchange(each.misses, misses) != misses)
        roles.insert(each.role);
    }
  }
  return roles;
}

}  // namespace dnstrace
