const integer = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const decimal = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/**
 * An unquoted YAML scalar, typed as Docker Compose types it, which is between YAML 1.1 and 1.2:
 * `0440` is octal, but `no` and `22:22` are text.
 */
export function plainScalar(text: string): string | number | boolean | null {
  if (/^(~|null|Null|NULL|)$/.test(text)) return null;
  if (/^(true|True|TRUE)$/.test(text)) return true;
  if (/^(false|False|FALSE)$/.test(text)) return false;
  if (!/^[-+.\d]/.test(text) || text.length > 100) return text;

  const digits = text.replaceAll("_", "");
  const [, sign, magnitude] = integer.exec(digits) ?? [];
  if (magnitude !== undefined) {
    const whole = BigInt(magnitude.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1n : 1n);
    // A long id would lose digits as a number.
    return Number.isSafeInteger(Number(whole)) ? Number(whole) : whole.toString();
  }
  return decimal.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
