/**
 * The numbers from 0 to `count - 1`, in a stable order by `compare`. It is a merge sort on typed arrays, since the
 * built-in sort copies its items onto the heap twice, and a request can hold millions.
 */
export function sortedOrder(count: number, compare: (one: number, other: number) => number): Uint32Array {
  let from = new Uint32Array(count).map((_, index) => index);
  let to = new Uint32Array(count);
  for (let width = 1; width < count; width *= 2) {
    for (let start = 0; start < count; start += 2 * width) {
      const middle = Math.min(start + width, count);
      const end = Math.min(middle + width, count);
      const isInOrder = middle === end || compare(from[middle - 1] as number, from[middle] as number) <= 0;
      for (let left = start, right = middle, next = start; next < end; next++) {
        const takesLeft =
          left < middle && (isInOrder || right === end || compare(from[left] as number, from[right] as number) <= 0);
        to[next] = from[takesLeft ? left++ : right++] as number;
      }
    }
    [from, to] = [to, from];
  }
  return from;
}
