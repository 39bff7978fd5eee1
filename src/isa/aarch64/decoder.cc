#include "isa/aarch64/decoder.h"

#include <bit>

namespace rootward::aarch64 {
namespace {

// What register 31 means depends on the operand.
enum class Top : u8 { is_zero, is_sp };

class Decoder {
 public:
  explicit Decoder(Instruction& instruction) : out_(instruction), word_(instruction.word) {}

  void decode() {
    if (word_ >> 16 == 0)
      trap();
    else if (is(0x1c000000, 0x10000000))
      immediate_arithmetic();
    else if (is(0x1c000000, 0x14000000))
      branch_or_system();
    else if (is(0x0a000000, 0x08000000))
      memory();
    else if (is(0x0e000000, 0x0a000000))
      register_arithmetic();
    else if (is(0x0e000000, 0x0e000000))
      floating_point();
    else
      scalable_vector();
  }

 private:
  bool is(u32 mask, u32 value) const { return (word_ & mask) == value; }
  bool bit(int at) const { return (word_ >> at & 1) != 0; }
  u32 field(int at, int width) const { return word_ >> at & ((1U << width) - 1); }
  i64 signed_field(int at, int width) const {
    return static_cast<i32>(word_ << (32 - at - width)) >> (32 - width);
  }

  u8 name(int at, Top top = Top::is_zero) const {
    return field(at, 5) == sp && top == Top::is_zero ? Instruction::kNoRegister : field(at, 5);
  }

  u8 write(u8 number) {
    if (number != Instruction::kNoRegister) out_.written |= 1U << number;
    return number;
  }

  void set(Instruction::Kind kind, u8 base, i64 immediate) {
    out_.kind = kind;
    out_.base = base;
    out_.immediate = immediate;
  }

  void branch(Flow flow, u8 base, i64 distance) {
    out_.flow = flow;
    set(Instruction::other, base, distance);
  }

  void trap() {
    out_.flow = Flow::system_call;
    out_.kind = Instruction::trap;
  }

  void immediate_arithmetic() {
    const u32 group = field(23, 3);
    const bool is_sum = group == 2;
    const bool may_name_sp =
        (is_sum && !bit(29)) || (group == 3 && !bit(22)) || (group == 4 && field(29, 2) != 3);
    out_.first = write(name(0, may_name_sp ? Top::is_sp : Top::is_zero));
    if (is_sum && bit(31)) {
      const i64 amount = i64{field(10, 12)} << (bit(22) ? 12 : 0);
      set(Instruction::add, name(5, Top::is_sp), bit(30) ? -amount : amount);
    } else if (group == 5 && !bit(29)) {
      const u64 shifted = u64{field(5, 16)} << (16 * field(21, 2));
      const u64 value = bit(30) ? shifted : ~shifted;
      set(Instruction::constant, Instruction::kNoRegister,
          static_cast<i64>(bit(31) ? value : value & 0xffffffff));
    } else if (group < 2) {  // adr and adrp.
      const i64 distance = signed_field(5, 19) * 4 + field(29, 2);
      set(bit(31) ? Instruction::page : Instruction::address, Instruction::kNoRegister,
          distance * (bit(31) ? 4096 : 1));
    } else if (is(0xdfc00000, 0x92400000)) {  // and or orr of a whole register with one run of ones.
      const auto ones =
          static_cast<i64>(std::rotr(~u64{0} >> (63 - field(10, 6)), static_cast<int>(field(16, 6))));
      if (!bit(29))
        set(Instruction::mask, name(5), ones);
      else if (name(5) == Instruction::kNoRegister)
        set(Instruction::constant, Instruction::kNoRegister, ones);
    }
  }

  void register_arithmetic() {
    // Conditional comparisons and the like have flags where others name a register.
    if (is(0x1fe00000, 0x1a400000) || (is(0x3fe00000, 0x3a000000) && field(10, 6) != 0)) return;
    const bool is_extended_sum = is(0x1f200000, 0x0b200000);
    const bool may_name_sp = (is_extended_sum && !bit(29)) || is(0xffe0fc00, 0x9ac01000);
    out_.first = write(name(0, may_name_sp ? Top::is_sp : Top::is_zero));
    if (is(0xffe0ffe0, 0xaa0003e0)) {
      set(name(16) == Instruction::kNoRegister ? Instruction::constant : Instruction::add, name(16), 0);
    } else if (is(0xbfe0fc00, 0x8b206000) || is(0xbfe0fc00, 0x8b000000)) {
      set(Instruction::add_register, name(5, is_extended_sum ? Top::is_sp : Top::is_zero), bit(30) ? -1 : 1);
      out_.second = name(16);
    } else if (is(0xffff8000, 0xdac10000)) {  // Signing and authenticating leave the address as it was.
      set(Instruction::add, out_.first, 0);
    }
  }

  void branch_or_system() {
    if (is(0x7c000000, 0x14000000)) {
      branch(bit(31) ? Flow::call : Flow::jump, Instruction::kNoRegister, signed_field(0, 26) * 4);
    } else if (is(0x7e000000, 0x34000000)) {
      branch(Flow::conditional, name(0), signed_field(5, 19) * 4);
    } else if (is(0x7e000000, 0x36000000)) {
      branch(Flow::conditional, name(0), signed_field(5, 14) * 4);
    } else if (is(0xff000000, 0x54000000)) {
      branch(field(1, 3) == 7 ? Flow::jump : Flow::conditional, Instruction::kNoRegister,
             signed_field(5, 19) * 4);
    } else if (is(0xfe000000, 0xd6000000) && field(21, 3) < 3) {
      constexpr Flow kFlows[] = {Flow::indirect_jump, Flow::indirect_call, Flow::ret};
      // retaa and retab name no register.
      branch(kFlows[field(21, 3)], field(21, 4) == 2 && bit(11) ? u8{lr} : name(5), 0);
    } else if (is(0xffe0001f, 0xd4000001)) {
      out_.flow = Flow::system_call;
      write(0);
    } else if (is(0xff000000, 0xd4000000) || is(0xfe000000, 0xd6000000)) {
      trap();
    } else if (is(0xfffff01f, 0xd503201f)) {
      out_.kind = Instruction::hint;
      // pacia1716, autia1716 and those for the other key.
      if (is(0xffffff3f, 0xd503211f)) write(17);
    } else if (is(0xffe00000, 0xd5200000)) {
      write(name(0));
    }
    if (out_.is_call()) write(lr);
  }

  // `indexing` is 1 if the base moves after the access, and 3 if before.
  void transfer(bool loads, u8 size, bool is_whole_register, i64 offset, u32 indexing) {
    set(loads ? Instruction::load : Instruction::store, name(5, Top::is_sp), indexing == 1 ? 0 : offset);
    out_.size = size;
    if (is_whole_register) out_.first = name(0);
    if (is_whole_register && out_.is_pair) out_.second = name(10);
    if (loads && !bit(26)) write(name(0));
    if (loads && !bit(26) && out_.is_pair) write(name(10));
    if (indexing % 2 == 0) return;
    out_.writeback = static_cast<i32>(offset);
    out_.updated = write(out_.base);
  }

  void memory() {
    const bool is_vector = bit(26);
    if (is(0xfffffc1f, 0xb940001f)) return set(Instruction::touch, name(5, Top::is_sp), 0);  // ldr wzr, [Xn]
    if (is(0x38000000, 0x28000000)) {
      const bool stores_tag = !is_vector && field(30, 2) == 1 && !bit(22);
      const u8 size = is_vector ? 4 << field(30, 2) : bit(31) || stores_tag ? 8 : 4;
      out_.is_pair = true;
      return transfer(bit(22), size, !is_vector && size == 8, signed_field(15, 7) * (stores_tag ? 16 : size),
                      field(23, 2));
    }
    if (!is(0x38000000, 0x38000000)) return other_memory();
    const bool is_prefetch = !is_vector && field(30, 2) == 3 && field(22, 2) == 2;
    const bool loads = is_vector ? bit(22) : field(22, 2) != 0;
    const u8 size = is_vector && bit(23) ? 16 : 1 << field(30, 2);
    if (bit(24) || !bit(21)) {
      if (!is_prefetch)
        transfer(loads, size, !is_vector && size == 8,
                 bit(24) ? i64{field(10, 12)} * size : signed_field(12, 9), bit(24) ? 0 : field(10, 2));
    } else if (field(10, 2) != 2) {  // An atomic operation, or a load through a signed pointer.
      write(name(0));
      if (field(10, 2) == 3) write(name(5, Top::is_sp));
    } else if (loads && !is_vector && !is_prefetch) {
      write(name(0));
    }
  }

  // ld1, st1 and the like, which move their base on by the list's size or by a register.
  void vector_list() {
    constexpr u8 kRegisters[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    const u8 size = kRegisters[field(12, 4)] * (bit(30) ? 16 : 8);
    if (name(16) == Instruction::kNoRegister) return transfer(bit(22), size, false, size, 1);
    out_.first = write(name(5, Top::is_sp));
    out_.second = name(16);
    set(Instruction::add_register, out_.first, 1);
  }

  void other_memory() {
    if (is(0x3f000000, 0x08000000)) {  // Exclusive or ordered, or a compare and swap.
      const bool swaps = bit(21) && (bit(23) || !bit(31));
      if (swaps || (!bit(22) && !bit(23))) write(name(16));
      if (swaps && !bit(23) && field(16, 5) < lr) write(name(16) + 1);
      if (!swaps && bit(22)) write(name(0));
      if (!swaps && bit(22) && bit(21)) write(name(10));
    } else if (is(0xbfa00000, 0x0c800000)) {
      vector_list();
    } else if (is(0xbe000000, 0x0c000000)) {  // Other transfers of vector structures.
      if (bit(23)) write(name(5, Top::is_sp));
    } else if (is(0x3f000000, 0x18000000)) {  // A literal.
      if (field(30, 2) != 3) write(name(0));
    } else if (is(0xff200000, 0xd9200000)) {  // Of memory tags.
      if (bit(10)) write(name(5, Top::is_sp));
      if (field(10, 2) == 0 && bit(22)) write(name(0));
    } else if (is(0x3f200c00, 0x19000000)) {
      if (field(22, 2) != 0) write(name(0));
    } else if (is(0x3b200c00, 0x19000400)) {  // The steps of memcpy and memset.
      for (const int at : {0, 5, 16}) write(name(at));
    }
  }

  // Only conversions and moves of an element have a general register as their result.
  void floating_point() {
    const bool converts = is(0x5f20fc00, 0x1e200000) || is(0x5f200000, 0x1e000000);
    const u32 operation = field(16, 3);
    if ((converts && operation != 2 && operation != 3 && operation != 7) || is(0xbfe0ec00, 0x0e002c00))
      write(name(0));
  }

  void scalable_vector() {
    if (is(0xffa0f000, 0x04205000))  // addvl and addpl.
      write(name(0, Top::is_sp));
    else if (is(0xfffff000, 0x04bf5000) || is(0xff20e000, 0x0420e000) || is(0xff3fc000, 0x25208000) ||
             is(0xff388800, 0x25288800) || is(0xff2ee000, 0x0520a000))  // Lengths, counts and last elements.
      write(name(0));
  }

  Instruction& out_;
  const u32 word_;
};

}  // namespace

Instruction decode_word(u32 word) {
  Instruction instruction{
      .flow = Flow::none, .kind = Instruction::other, .length = kInstructionSize, .word = word};
  Decoder(instruction).decode();
  return instruction;
}

Instruction decode(Bytes code) {
  return code.size() >= kInstructionSize ? decode_word(load<u32>(code.data())) : Instruction{};
}

bool ends_with_call(Bytes code) {
  return code.size() >= kInstructionSize && decode(code.last(kInstructionSize)).is_call();
}

}  // namespace rootward::aarch64
