// _start > outer > leaf, for x86-64 and aarch64, with no frame pointers. Its stack is made by hand:
// outer takes 64 bytes, with its return address in the last 8.
#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

#if defined(__x86_64__)
FUNCTION(_start)
  .cfi_undefined rip
  call outer
  hlt
END(_start)
FUNCTION(outer)
  sub $56, %rsp
  .cfi_def_cfa_offset 64
  call leaf
  hlt
END(outer)
#else
FUNCTION(_start)
  .cfi_undefined x30
  bl outer
  brk #0
END(_start)
FUNCTION(outer)
  sub sp, sp, #64
  .cfi_def_cfa_offset 64
  str x30, [sp, #56]
  .cfi_offset x30, -8
  bl leaf
  brk #0
END(outer)
#endif
FUNCTION(leaf)
  ret
END(leaf)
