// The longer operations that instructions.py calls.
#include "kernel.h"

// Registers hold bits, which these turn into floats and back.
#define REINTERPRET(From, To, value) ((union { From from; To to; }){value}.to)
#define as_f16(bits) REINTERPRET(u16, f16, bits)
#define as_f32(bits) REINTERPRET(u32, f32, bits)
#define as_f64(bits) REINTERPRET(u64, f64, bits)
#define bits_of_f16(value) REINTERPRET(f16, u16, value)
#define bits_of_f32(value) REINTERPRET(f32, u32, value)
#define bits_of_f64(value) REINTERPRET(f64, u64, value)
#define f16 _Float16

#define FLOAT_MIN(a, b) (a != a ? b : b != b ? a : MIN(a, b))
#define FLOAT_MAX(a, b) (a != a ? b : b != b ? a : MAX(a, b))

// `expression` of x, y and z in another rounding mode. Volatile keeps it between the two switches.
int fesetround(int);
enum { ROUND_rn = 0, ROUND_rm = 0x400, ROUND_rp = 0x800, ROUND_rz = 0xc00 };
#define ROUNDED(mode, Result, Operand, first, second, third, expression) \
  ({                                                                     \
    volatile Operand x = first, y = second, z = third;                   \
    fesetround(ROUND_##mode);                                            \
    volatile Result rounded = expression;                                \
    fesetround(ROUND_rn);                                                \
    rounded;                                                             \
  })

static inline u64 reverse_bits(u64 value) {
  u64 reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (value >> bit & 1);
  return reversed;
}

INLINE u64 low_bits(int count) { return count >= 64 ? ~0ul : (1ul << count) - 1; }

INLINE u64 extract_field(u64 value, int start, int length, int is_signed) {
  if (!length) return 0;
  value = is_signed ? (u64)((s64)value >> start) : value >> start;
  return is_signed && length < 64 ? (u64)((s64)(value << (64 - length)) >> (64 - length)) : value & low_bits(length);
}

INLINE u64 insert_field(u64 field, u64 into, int start, int length) {
  u64 mask = low_bits(length) << start;
  return (into & ~mask) | (field << start & mask);
}

static inline u32 permute_bytes(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int place = 0; place < 4; place++) {
    int selector = selectors >> 4 * place & 15;
    u8 byte = ((u64)high << 32 | low) >> 8 * (selector & 7);
    if (selector & 8) byte = byte & 128 ? 255 : 0;
    result |= (u32)byte << 8 * place;
  }
  return result;
}

static inline u32 look_up_logic(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}
