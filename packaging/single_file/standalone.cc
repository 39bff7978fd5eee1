// Keeps the single file from using the machine's libraries and their settings, which are for other versions
// of glibc and OpenSSL than the ones inside it.
#include <nss.h>

#include <initializer_list>

namespace {

// These two services are part of glibc itself. The others that nsswitch.conf may name are shared libraries.
[[gnu::constructor]] void use_built_in_name_services() {
  __nss_configure_lookup("hosts", "files dns");
  for (const char* database : {"passwd", "group", "initgroups", "services", "protocols"})
    __nss_configure_lookup(database, "files");
}

}  // namespace

// The linker sends calls through these (--wrap).
extern "C" {

void* __wrap_dlopen(const char* /*path*/, int /*flags*/) { return nullptr; }

// OpenSSL reads openssl.cnf through this, and the file may name providers to load.
int __wrap_ossl_config_int(const void* /*settings*/) { return 1; }
}
