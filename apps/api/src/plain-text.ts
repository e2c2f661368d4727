// Like the client, this brings no server code with it.
import stripAnsi from "strip-ansi";

/** Control characters but for tab and newline, and the marks that reorder text. */
export const unsafeCharacters = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/** What a terminal would show of a container's text, without colours. It can drive neither a terminal nor a page. */
export const plainText = (text: string): string =>
  stripAnsi(text).replaceAll(/\r\n?/g, "\n").replaceAll(unsafeCharacters, "");
