#include "capture/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <span>

#include "base/log.h"
#include "dnstrace/slots.h"
#include "dnstrace/standby.h"

// After the types that it names.
#include <dnstrace_bpf.skel.h>

namespace dnstrace {
namespace {

__attribute__((format(printf, 2, 0))) int print_libbpf_message(libbpf_print_level level, const char* format,
                                                               va_list arguments) {
  char* text = nullptr;
  if (level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, void (*)(void*)> owner(text, free);
  log::debug(text);
  return 0;
}

// libbpf finds an fentry program's function by searching all of the kernel's types again for each module,
// which takes seconds. Sections with names of our own let the program be told where its function is.
struct Loading {
  const BpfObject::Plan& plan;
  std::map<std::string, UniqueFd> modules;
};
thread_local Loading* loading = nullptr;

int aim_at_function(bpf_program* program, bpf_prog_load_opts* options, long) {
  const std::string_view section = bpf_program__section_name(program);
  const auto function = loading->plan.functions.find(section.substr(section.find('/') + 1));
  if (function == loading->plan.functions.end()) return -ESRCH;
  options->attach_btf_id = function->second.type_id;
  const std::string& module = function->second.module;
  if (module.empty()) return 0;
  if (!loading->modules.contains(module)) {
    auto types = open_module_types(module);
    if (!types) return -ESRCH;
    loading->modules[module] = std::move(*types);
  }
  options->attach_btf_obj_fd = loading->modules[module].get();
  return 0;
}

int attach_to_function(const bpf_program* program, long, bpf_link** link) {
  *link = bpf_program__attach_trace(program);
  return *link != nullptr ? 0 : -errno;
}

void register_sections() {
  const libbpf_prog_handler_opts handler{
      .sz = sizeof(handler), .prog_prepare_load_fn = aim_at_function, .prog_attach_fn = attach_to_function};
  libbpf_register_prog_handler("dt_entry/", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, &handler);
  libbpf_register_prog_handler("dt_exit/", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, &handler);
}

Status share_maps(const dnstrace_bpf& from, dnstrace_bpf& to) {
  for (bpf_map* map = bpf_object__next_map(to.obj, nullptr); map != nullptr;
       map = bpf_object__next_map(to.obj, map)) {
    if (map == to.maps.rodata) continue;
    const int error = bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(from.obj, bpf_map__name(map)));
    if (error != 0) return system_error("cannot share a BPF map", -error);
  }
  // The first object has the variables mapped already, and each mapping counts as resident.
  for (bpf_map_skeleton& each : std::span(to.skeleton->maps, to.skeleton->map_cnt)) {
    if (*each.map == to.maps.bss) each.mmaped = nullptr;
  }
  return {};
}

// For constants in the program's own file, which are read from there again if they are needed.
void release_pages(const void* constants, size_t size) {
  auto* start = const_cast<void*>(constants);
  const auto page = static_cast<size_t>(getpagesize());
  if (std::align(page, page, start, size) != nullptr) madvise(start, size / page * page, MADV_DONTNEED);
}

// An array of one large value.
UniqueFd make_hop_table(uint32_t size) {
  const bpf_map_create_opts options{.sz = sizeof(options), .map_flags = BPF_F_MMAPABLE};
  return UniqueFd(bpf_map_create(BPF_MAP_TYPE_ARRAY, "hop_table", sizeof(uint32_t),
                                 size * sizeof(dt_table_hop), 1, &options));
}

// Fills in the placeholders of bpf/lib/memory.h and hop_table.h.
void adapt(bpf_insn& instruction, const BpfObject::Plan& plan, int hop_table) {
  if (instruction.imm == DT_TYPE_PLACEHOLDER && instruction.code == (BPF_ALU64 | BPF_MOV | BPF_K)) {
    instruction.imm = static_cast<int32_t>(plan.bytes_type);
  } else if (instruction.imm == DT_STANDBY_TYPE_PLACEHOLDER &&
             instruction.code == (BPF_ALU64 | BPF_MOV | BPF_K)) {
    instruction.imm = plan.has_standby_tick ? static_cast<int32_t>(plan.bytes_type) : 0;
  } else if (instruction.imm == DT_CAST_PLACEHOLDER && instruction.code == (BPF_JMP | BPF_CALL) &&
             plan.bytes_type != 0) {
    instruction.src_reg = BPF_PSEUDO_KFUNC_CALL;
    instruction.imm = static_cast<int32_t>(plan.cast_function);
  } else if (instruction.imm == DT_HOP_TABLE_PLACEHOLDER && instruction.code == (BPF_LD | BPF_IMM | BPF_DW)) {
    instruction.src_reg = BPF_PSEUDO_MAP_VALUE;
    instruction.imm = hop_table;
  } else if (instruction.code == (BPF_STX | BPF_ATOMIC | BPF_DW) &&
             (instruction.imm == BPF_XCHG || instruction.imm == BPF_CMPXCHG) && plan.bytes_type == 0) {
    // Linux 5.10 refuses the hop table's exchanges even where they cannot be reached.
    instruction.imm = BPF_ADD;
  }
}

// The embedded object, whose instructions are aligned.
std::vector<bpf_insn> object_for(const BpfObject::Plan& plan, int hop_table) {
  size_t size = 0;
  const auto* embedded = static_cast<const char*>(dnstrace_bpf__elf_bytes(&size));
  std::vector<bpf_insn> object(size / sizeof(bpf_insn) + 1);
  std::memcpy(object.data(), embedded, size);
  Elf64_Ehdr header;
  std::memcpy(&header, embedded, sizeof(header));
  for (size_t i = 0; i < header.e_shnum; i++) {
    Elf64_Shdr section;
    std::memcpy(&section, embedded + header.e_shoff + i * sizeof(section), sizeof(section));
    if ((section.sh_flags & SHF_EXECINSTR) == 0) continue;
    for (bpf_insn& each :
         std::span(object).subspan(section.sh_offset / sizeof(bpf_insn), section.sh_size / sizeof(bpf_insn)))
      adapt(each, plan, hop_table);
  }
  release_pages(embedded, size);
  return object;
}

}  // namespace

void DetachLink::operator()(bpf_link* link) const {
  bpf_link__destroy(link);
}

void route_libbpf_messages() {
  libbpf_set_print(print_libbpf_message);
}

BpfObject::BpfObject() : skeleton_(nullptr, dnstrace_bpf__destroy) {}

Result<BpfObject> BpfObject::load(const Plan& plan, const std::set<std::string>& programs,
                                  const BpfObject* shared) {
  static std::once_flag registered;
  std::call_once(registered, register_sections);
  bpf_object_open_opts options{.sz = sizeof(options)};
  if (!plan.btf_file.empty()) options.btf_custom_path = plan.btf_file.c_str();
  BpfObject object;
  object.skeleton_.reset(static_cast<dnstrace_bpf*>(std::calloc(1, sizeof(dnstrace_bpf))));
  if (!object.skeleton_ || dnstrace_bpf__create_skeleton(object.skeleton_.get()) != 0)
    return system_error("cannot open the BPF programs", ENOMEM);
  dnstrace_bpf& skeleton = *object.skeleton_;
  if (shared == nullptr) {
    object.hop_table_ = make_hop_table(plan.hop_table_size());
    if (!object.hop_table_) return system_error("the kernel refused to load the BPF programs", errno);
  }
  std::vector<bpf_insn> bytes = object_for(plan, (shared != nullptr ? *shared : object).hop_table_fd());
  skeleton.skeleton->data = bytes.data();
  if (const int error = bpf_object__open_skeleton(skeleton.skeleton, &options); error != 0)
    return system_error("cannot open the BPF programs", -error);

  // libbpf has copied what it needs, and memory peaks during the load.
  bytes = std::vector<bpf_insn>();
  skeleton.rodata->settings = plan.config;
  bpf_map__set_max_entries(skeleton.maps.records, plan.ring_bytes);
  if (plan.config.pairs_queries != 0) {
    bpf_map__set_max_entries(skeleton.maps.query_sets, 1 << DT_QUERY_SET_BITS);
    bpf_map__set_max_entries(skeleton.maps.tallies, 1 << DT_TALLY_BITS);
  }
  for (bpf_program* program = bpf_object__next_program(skeleton.obj, nullptr); program != nullptr;
       program = bpf_object__next_program(skeleton.obj, program)) {
    bpf_program__set_autoload(program, programs.contains(bpf_program__name(program)));
  }
  if (shared != nullptr) {
    if (const Status status = share_maps(*shared->skeleton_, skeleton); !status) return status.error();
  }
  Loading under_way{plan};
  loading = &under_way;
  const int error = dnstrace_bpf__load(&skeleton);
  loading = nullptr;
  if (error != 0) return system_error("the kernel refused to load the BPF programs", -error);
  return object;
}

bool BpfObject::has_loaded(const std::set<std::string>& programs) const {
  return std::all_of(programs.begin(), programs.end(),
                     [this](const std::string& program) { return program_fd(program) >= 0; });
}

Result<Attachment> BpfObject::attach(const std::string& program) const {
  Attachment link(bpf_program__attach(bpf_object__find_program_by_name(skeleton_->obj, program.c_str())));
  if (!link) return system_error("the kernel refused to attach it", errno);
  return link;
}

Result<Attachment> BpfObject::attach_kprobe(const std::string& program, const std::string& function) const {
  Attachment link(bpf_program__attach_kprobe(
      bpf_object__find_program_by_name(skeleton_->obj, program.c_str()), false, function.c_str()));
  if (!link) return system_error("the kernel refused a kprobe on it", errno);
  return link;
}

int BpfObject::program_fd(const std::string& program) const {
  return bpf_program__fd(bpf_object__find_program_by_name(skeleton_->obj, program.c_str()));
}

int BpfObject::ring_fd() const {
  return bpf_map__fd(skeleton_->maps.records);
}

int BpfObject::query_sets_fd() const {
  return bpf_map__fd(skeleton_->maps.query_sets);
}

int BpfObject::tallies_fd() const {
  return bpf_map__fd(skeleton_->maps.tallies);
}

dt_control& BpfObject::control() const {
  return skeleton_->bss->control;
}

bool is_locked_down() {
  const auto load = [](std::span<const bpf_insn> program) {
    return UniqueFd(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "dnstrace_test", "Dual MIT/GPL",
                                  program.data(), program.size(), nullptr));
  };
  const auto set = [](uint8_t target, int32_t value) {
    return bpf_insn{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = target, .imm = value};
  };
  // bpf_probe_read_kernel(stack - 8, 8, NULL); return 0;
  const std::array reading{bpf_insn{.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = 1, .src_reg = 10},
                           bpf_insn{.code = BPF_ALU64 | BPF_ADD, .dst_reg = 1, .imm = -8},
                           set(2, 8),
                           set(3, 0),
                           bpf_insn{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
                           set(0, 0),
                           bpf_insn{.code = BPF_JMP | BPF_EXIT}};
  return !load(reading) && load(std::span(reading).last(2));
}

uint64_t recursion_misses(int program_fd) {
  bpf_prog_info info{};
  uint32_t size = sizeof(info);
  return bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0 ? info.recursion_misses : 0;
}

}  // namespace dnstrace
