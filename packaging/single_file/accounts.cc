// Accounts from LDAP, SSSD and the like, for --user. Only the machine's own C library can load the modules
// that know them, so its getent is asked, where there is one. The linker sends our calls through these
// (--wrap).
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

// They are looked up with the account. initgroups() is called in the process that is about to be recorded,
// which must not run another program.
std::optional<std::vector<gid_t>> groups_of_last_account;

std::string getent(std::string database, std::string key) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return "";
  const UniqueFd reading(ends[0]);
  UniqueFd writing(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);
  std::string program = "/usr/bin/getent";
  char* const words[] = {program.data(), database.data(), key.data(), nullptr};
  char* const no_environment[] = {nullptr};
  pid_t pid = 0;
  const int failure = ::posix_spawn(&pid, program.c_str(), &actions, nullptr, words, no_environment);
  ::posix_spawn_file_actions_destroy(&actions);
  writing.reset();
  if (failure != 0) return "";
  std::string answer;
  char piece[4096];
  for (ssize_t size = 0; (size = ::read(reading.get(), piece, sizeof piece)) > 0;) answer.append(piece, size);
  ::waitpid(pid, nullptr, 0);
  return answer;
}

passwd* ask_for_account(const std::string& key) {
  groups_of_last_account.reset();
  std::string line = key.starts_with('-') ? "" : getent("passwd", key);
  if (line.empty()) return nullptr;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> text(::fmemopen(line.data(), line.size(), "r"),
                                                             std::fclose);
  passwd* account = text ? ::fgetpwent(text.get()) : nullptr;
  if (account == nullptr) return nullptr;

  // The name, and then numbers. musl's getent does not know this database.
  const std::string answer = getent("initgroups", account->pw_name);
  if (std::string_view rest = answer; rest.starts_with(account->pw_name)) {
    rest.remove_prefix(std::string_view(account->pw_name).size());
    groups_of_last_account = std::vector<gid_t>{account->pw_gid};
    while (const std::optional<u64> group = parse_unsigned(take_word(rest)))
      if (*group != account->pw_gid) groups_of_last_account->push_back(static_cast<gid_t>(*group));
  }
  return account;
}

}  // namespace

extern "C" {

passwd* __real_getpwnam(const char* name);
passwd* __wrap_getpwnam(const char* name) {
  passwd* account = ask_for_account(name);
  return account != nullptr ? account : __real_getpwnam(name);
}

passwd* __real_getpwuid(uid_t uid);
passwd* __wrap_getpwuid(uid_t uid) {
  passwd* account = ask_for_account(std::to_string(uid));
  return account != nullptr ? account : __real_getpwuid(uid);
}

int __real_initgroups(const char* name, gid_t group);
int __wrap_initgroups(const char* name, gid_t group) {
  return groups_of_last_account ? ::setgroups(groups_of_last_account->size(), groups_of_last_account->data())
                                : __real_initgroups(name, group);
}
}

}  // namespace rootward
