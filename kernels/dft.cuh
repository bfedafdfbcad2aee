// A discrete Fourier transform of up to 32 points in one thread's registers.
#ifndef GPUFP_DFT
#define GPUFP_DFT
#include "common.cuh"

// cos(pi k / 16), for k from 0 to 16. It folds to a constant once its caller is unrolled.
INLINE constexpr float cosine_of_sixteenths(int k) {
  constexpr float QUADRANT[] = {1.f,          .98078528040f, .92387953251f, .83146961230f, .70710678119f,
                                .55557023302f, .38268343237f, .19509032202f, 0.f};
  return k <= 8 ? QUADRANT[k] : -QUADRANT[16 - k];
}

// x[k] becomes the sum over n of x[n] exp(SIGN 2 pi i n k / N). N is a power of two.
template <int SIGN, int N> INLINE void dft(float2 (&x)[N]) {
  if constexpr (N > 1) {
    float2 even[N / 2], odd[N / 2];
#pragma unroll
    for (int n = 0; n < N / 2; n++) even[n] = x[2 * n], odd[n] = x[2 * n + 1];
    dft<SIGN>(even), dft<SIGN>(odd);
#pragma unroll
    for (int k = 0; k < N / 2; k++) {
      const int angle = 32 * k / N;
      const float2 e = even[k], o = odd[k];
      if (angle % 8 == 0) {
        const float2 turned = angle ? make_float2(-SIGN * o.y, SIGN * o.x) : o;
        x[k] = e + turned, x[k + N / 2] = e - turned;
      } else {
        // Six fused multiply-adds, where the product and two sums would take eight instructions.
        const float c = cosine_of_sixteenths(angle), s = SIGN * cosine_of_sixteenths(angle < 8 ? 8 - angle : angle - 8);
        x[k] = make_float2(e.x + c * o.x - s * o.y, e.y + c * o.y + s * o.x);
        x[k + N / 2] = make_float2(fmaf(2, e.x, -x[k].x), fmaf(2, e.y, -x[k].y));
      }
    }
  }
}

#endif
