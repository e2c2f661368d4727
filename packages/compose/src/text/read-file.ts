import { isUtf8 } from "node:buffer";
import { closeSync, openSync, readSync } from "node:fs";
import { relative } from "node:path";
import { limits, MiB } from "../limits.ts";
import type { Report } from "../problems.ts";

const reasons: Record<string, string> = {
  ENOENT: "there is no such file",
  ENOTDIR: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission denied",
};

/** The path relative to `cwd` if it is inside it, for messages. */
export function shownPath(path: string, cwd: string): string {
  const short = relative(cwd, path);
  return short === "" || short.startsWith("..") ? path : short;
}

/** Reads at most one byte past `maxBytes`: the size of a pipe or device is not known in advance. */
function readBounded(path: string, maxBytes: number): Buffer {
  const descriptor = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(maxBytes + 1);
    let length = 0;
    for (let count = 1; count > 0 && length < buffer.length; length += count)
      count = readSync(descriptor, buffer, length, buffer.length - length, null);
    return Buffer.from(buffer.subarray(0, length));
  } finally {
    closeSync(descriptor);
  }
}

export function readBytes(path: string, report: Report, maxBytes: number = limits.fileBytes): Buffer {
  let bytes: Buffer;
  try {
    bytes = readBounded(path, maxBytes);
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    return report.fail(`cannot read ${path}: ${reasons[code] ?? message}`);
  }
  if (bytes.length > maxBytes) report.fail(`${path} is larger than the limit of ${maxBytes / MiB} MiB`);
  return bytes;
}

/** As the YAML specification detects it: by a byte order mark, or a zero byte in the first character. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return "utf-16be";
  return "utf-8";
}

/** UTF-8 or UTF-16 to text with plain line ends. Any other encoding would be a guess, and might change a password. */
export function decodeText(bytes: Uint8Array, file: string, report: Report): string {
  const text = new TextDecoder(encodingOf(bytes)).decode(bytes).replace(/\r\n?/g, "\n");
  // The decoder replaces invalid bytes with U+FFFD, which valid UTF-8 may also contain.
  const damage = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (damage < 0) return text;
  const line = text.slice(0, damage).split("\n").length;
  return report.on({ file, line }).fail("this is not UTF-8 or UTF-16 text; save the file as UTF-8");
}
