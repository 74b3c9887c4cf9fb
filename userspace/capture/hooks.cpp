#include "capture/hooks.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

constexpr KernelModule kIpv6{"ipv6", "ipv6_rcv"};
constexpr KernelModule kConntrack{"nf_conntrack", "nf_conntrack_in"};
constexpr KernelModule kNftables{"nf_tables", "nft_register_expr"};
constexpr KernelModule kNftNat{"nft_nat", "nft_nat_dump"};

}  // namespace

constexpr std::array<Hook, DT_SITE_COUNT> kHopHooks = [] {
  using enum Hook::Type;
  return std::array{
#define DT_HOP(site, ...) Hook{__VA_ARGS__},
#define DT_HOOK(...)
#include "dnstrace/hooks.def"
#undef DT_HOOK
  };
}();

std::span<const Hook> all_hooks() {
  static const std::vector<Hook> kHooks = [] {
    using enum Hook::Type;
    std::vector<Hook> hooks{
#define DT_HOOK(...) Hook{__VA_ARGS__},
#include "dnstrace/hooks.def"
#undef DT_HOOK
#undef DT_HOP
    };
    std::erase_if(hooks, [](const Hook& hook) { return hook.type == attached_elsewhere; });
    return hooks;
  }();
  return kHooks;
}

std::vector<std::string> removable_hooks() {
  std::vector<std::string> names{std::string(kPageReading), std::string(kDirectReading),
                                 std::string(kSymbolLookup)};
  for (const Hook& hook : all_hooks()) add_once(names, std::string(hook.name));
  return names;
}

}  // namespace dnstrace
