// Fresh memory for a large body costs more than sending it, so one buffer is used again whenever a write has let go of it.

let spare: Buffer | undefined;
let lent: { whole: Buffer; copy: Buffer } | undefined;

/** The copy is the caller's for good, unless it is handed to `reuse`. */
export function copyOf(data: Buffer): Buffer {
  const whole = spare && spare.length >= data.length ? spare : Buffer.allocUnsafeSlow(data.length);
  spare = undefined;
  lent = { whole, copy: whole.subarray(0, data.copy(whole)) };
  return lent.copy;
}

/** For a chunk that nothing will read again. Any but the latest copy is ignored. */
export function reuse(chunk: Buffer): void {
  if (chunk !== lent?.copy) return;
  spare = lent.whole;
  lent = undefined;
}
