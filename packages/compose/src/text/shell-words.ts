export interface Words {
  words: string[];
  /** The shell operator at which reading stopped. */
  stoppedAt?: string;
}

const escapes: Record<string, string> = { n: "\n", t: "\t" };

/**
 * Splits a `command` as Docker Compose does, which is not as a POSIX shell does: a backslash escapes any
 * character in double quotes, and an unquoted operator ends the command. Undefined if a quote stays open.
 */
export function splitWords(text: string): Words | undefined {
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  const endWord = (): void => {
    if (word !== undefined) words.push(word);
    word = undefined;
  };

  for (let i = 0; i < text.length; i++) {
    const char = text.charAt(i);
    if (char === "\\" && quote !== "'") {
      if (++i === text.length) return undefined;
      word = (word ?? "") + (escapes[text.charAt(i)] ?? text.charAt(i));
    } else if (char === quote) {
      quote = undefined;
      if (char === "`" || char === ")") word += char;
    } else if (quote) word += char;
    else if ("\"'`".includes(char)) {
      quote = char;
      word = (word ?? "") + (char === "`" ? char : "");
    } else if (" \t\r\n".includes(char)) endWord();
    else if (char === "(" && word?.endsWith("$")) {
      quote = ")";
      word += char;
    } else if (";&|<>".includes(char)) {
      // In `2>file` the digit belongs to the operator.
      if (char !== ">" || !/^\d+$/.test(word ?? "")) endWord();
      return { words, stoppedAt: char };
    } else word = (word ?? "") + char;
  }
  endWord();
  return quote ? undefined : { words };
}
