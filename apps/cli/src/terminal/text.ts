import { plainText, unsafeCharacters } from "@baton/api/client";

/** Text from containers, files and users must not be able to drive the terminal. */
export const clean = plainText;

export const oneLine = (text: string): string => clean(text).trim().replaceAll(/\s+/g, " ");

/** JSON keeps such characters, as escapes. */
export const safeJson = (value: unknown, indent: number): string =>
  JSON.stringify(value, undefined, indent).replaceAll(
    unsafeCharacters,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const shorten = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length - 1).replace(/\p{Surrogate}$/u, "")}…` : text;

export const prefixed = (prefix: string, text: string): string[] =>
  clean(text)
    .trimEnd()
    .split("\n")
    .map((line) => `${prefix}${line}`.trimEnd());
