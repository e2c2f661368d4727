// Allocating memory for a large body costs more than sending it, so one buffer is reused once it has been written.

let spare: Buffer | undefined;
let lent: { whole: Buffer; copy: Buffer } | undefined;

/** The caller owns the copy until it passes it to `reuse`. */
export function copyOf(data: Buffer): Buffer {
  const whole = spare && spare.length >= data.length ? spare : Buffer.allocUnsafeSlow(data.length);
  spare = undefined;
  lent = { whole, copy: whole.subarray(0, data.copy(whole)) };
  return lent.copy;
}

/** Call with a chunk that nothing will read again. Only the latest copy is reused. */
export function reuse(chunk: Buffer): void {
  if (chunk !== lent?.copy) return;
  spare = lent.whole;
  lent = undefined;
}
