// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the OCaml runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_ocaml_tag = 0x6c6d6163 };

struct ocaml_plan {
  __s64 tls_offset;  // Of the pointer to the domain's state, from the TLS base. 0 in a shared library.
  __u64 fiber;       // The offset of current_stack in that state.
  __u64 link;        // The offset of c_stack.
};

// A fiber starts with the stack pointer at which it was left. Its stack ends where its handler lies.
enum { OCAML_FIBER_HANDLER = 16, OCAML_FIBER_ID = 48, OCAML_HANDLER_PARENT = 24, OCAML_HANDLER_SIZE = 32 };

// Each call of OCaml from C leaves a link on the C stack. It starts with the fiber that called C again.
enum { OCAML_LINK_SP = 8, OCAML_LINK_OLDER = 16 };

// So that no effect passes through C, a callback takes away its fiber's parent, and keeps it in a
// continuation. That is the one local root of its caller, whose record lies within so many words above the
// link: two counts that are 1, and the address of the variable.
enum { OCAML_ROOT_WORDS = 56, OCAML_CONTINUATION_TAG = 245 };
