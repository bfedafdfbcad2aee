// Sums the words of each page of a capture, for its checksum.
// words: [count], of which the first lies `lead` words into a page. sums: [pages]. A block owns a page.
#include "common.cuh"

constexpr int PAGE = 4096;  // gpufp.jobs.checksums._PAGE_WORDS

extern "C" __global__ void page_sums(const unsigned* __restrict__ words, int count, int lead, unsigned long long* sums) {
  const int first = blockIdx.x * PAGE - lead, end = min(first + PAGE, count);
  // A page's half words cannot overflow a word.
  unsigned low = 0, high = 0;
  for (int i = max(first, 0) + threadIdx.x; i < end; i += blockDim.x) low += words[i] & 0xffffu, high += words[i] >> 16;
  low = block_reduce(low, Sum());
  high = block_reduce(high, Sum());
  if (threadIdx.x == 0) sums[blockIdx.x] = low + ((unsigned long long)high << 16);
}
