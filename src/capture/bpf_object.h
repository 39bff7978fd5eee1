// Loading one of the embedded BPF objects.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "capture/probe_program.h"

struct bpf_object;

namespace rootward {

class BpfObject {
 public:
  static Result<BpfObject> open(std::string_view image);

  // Before load(). `section` is such as ".rodata.own", and must have exactly the size of `value`.
  template <class T>
  Result<> set_constants(const char* section, const T& value) {
    return set_constant_bytes(section, &value, sizeof value);
  }

  // Before load().
  void set_map_size(const char* name, u32 entries);
  void share_map(const char* name, int descriptor);

  void load_only(const std::vector<std::string>& programs);

  // 0, or the errno. After a failure, complaint() has the verifier's or libbpf's last words.
  int load();
  static std::string complaint();

  // After load(); -1 if there is none of that name.
  int map(const char* name) const;
  int program(const char* name) const;
  ProbeProgram probe_program(const char* name) const;

  // The program runs for as long as the descriptor is open. Only a raw_tp program needs `tracepoint`.
  Result<UniqueFd> attach(const std::string& program, const char* tracepoint = nullptr) const;

  // The kernel runs no tracing program inside another on the same CPU.
  u64 skipped_runs() const;

  bpf_object* get() const { return object_.get(); }

 private:
  struct Close {
    void operator()(bpf_object* object) const;
  };

  Result<> set_constant_bytes(const char* section, const void* value, std::size_t size);
  int make_jump_tables();

  std::unique_ptr<bpf_object, Close> object_;
  UniqueFd kernel_types_;                        // Until load(), which fills it for libbpf.
  std::map<std::string, UniqueFd> jump_tables_;  // By program.
};

}  // namespace rootward
