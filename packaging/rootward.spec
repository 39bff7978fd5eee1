# The single file with its manual. scripts/package_single_file.py defines the macros that start with rootward_.
Name: rootward
Version: %{rootward_version}
Release: 1
Summary: Profiler and tracer that records every call stack whole
License: MIT AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND Apache-2.0 AND BSD-2-Clause AND BSD-3-Clause AND MPL-2.0 AND Zlib AND bzip2-1.0.6
AutoReqProv: no

# The program is finished, and may be for another processor.
%global __os_install_post %{nil}
%global _build_id_links none
%global debug_package %{nil}
%global _buildhost localhost
# Every release of rpm reads this.
%global _binary_payload w6.gzdio

%description
Rootward walks stacks of any depth, on binaries without frame pointers, and
through Java, Python, Node and Go. A stack that it could not finish is always
marked, with the reason. It also reads perf.data and pprof files, draws flame
graphs, and traces system calls and functions.

The program is linked statically, and needs no other package.

%install
cp -a "%{rootward_files}/." "%{buildroot}"
gzip -9n "%{buildroot}"/usr/share/man/man1/*.1

%files
%defattr(644, root, root, 755)
%attr(755, root, root) /usr/bin/rootward
%doc /usr/share/doc/rootward
%dir /usr/share/licenses/rootward
%license /usr/share/licenses/rootward/notices
/usr/share/man/man1/*
/usr/share/bash-completion/completions/rootward
/usr/share/fish/vendor_completions.d/rootward.fish
/usr/share/zsh/site-functions/_rootward
