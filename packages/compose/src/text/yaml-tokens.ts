import { CST, Lexer } from "yaml";
import { limits } from "../limits.ts";

interface Token {
  type: CST.TokenType | "plain" | null;
  start: number;
  end: number;
  /** Where the outermost `[` or `{` around it is, if it is in one. A closing bracket is outside. */
  flowStart?: number;
  flowDepth: number;
}

function* tokensOf(text: string): Generator<Token> {
  const opened: number[] = [];
  let [start, isScalar] = [0, false];
  for (const source of new Lexer().lex(text)) {
    const type: Token["type"] = isScalar ? "plain" : CST.tokenType(source);
    isScalar = type === "scalar";
    // These three are the lexer's own marks, and not in the text.
    const length = type === "scalar" || type === "doc-mode" || type === "flow-error-end" ? 0 : source.length;
    if (type === "flow-seq-start" || type === "flow-map-start") opened.push(start);
    if (type === "flow-seq-end" || type === "flow-map-end") opened.pop();
    yield { type, start, end: start + length, flowStart: opened[0], flowDepth: opened.length };
    if (type === "flow-error-end") opened.length = 0;
    start += length;
  }
}

export const tooDeep = `nested deeper than the limit of ${limits.nesting} levels`;

const isLayout = ({ type }: Token): boolean =>
  type === "space" || type === "newline" || type === "comment" || type === "scalar";

/** Finds a file that is past a limit before the parser does, which would take far longer. */
export function firstExceededLimit(text: string): { line: number; message: string } | undefined {
  let [count, openedOnLine] = [0, 0];
  for (const token of tokensOf(text)) {
    const { type, start, flowDepth } = token;
    if (type === "newline") openedOnLine = 0;
    else if (flowDepth === 0 && (type === "seq-item-ind" || type === "explicit-key-ind" || type === "map-value-ind"))
      openedOnLine++;
    if (!isLayout(token)) count++;
    const message =
      count > limits.tokens
        ? `more than the limit of ${limits.tokens} keys, values and punctuation marks`
        : flowDepth + openedOnLine > limits.nesting && tooDeep;
    if (message) return { line: text.slice(0, start).split("\n").length, message };
  }
  return undefined;
}

/** Indents the later lines of the quoted text or the brackets at `start`. Indentation means nothing in either. */
function indented(text: string, start: number): string | undefined {
  const rest = text.slice(start);
  const indent = start - text.lastIndexOf("\n", start);
  for (const { end, flowStart } of tokensOf(rest)) {
    if (end === 0 || flowStart !== undefined) continue;
    const lines = rest.slice(0, end).split("\n");
    if (lines.length === 1 || lines.length * indent > limits.fileBytes) return undefined;
    return text.slice(0, start) + lines.join(`\n${" ".repeat(indent)}`) + rest.slice(end);
  }
  return undefined;
}

const isOpenQuote = (source: string): boolean => !/^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')$/s.test(source);

function repairFirst(text: string): string | undefined {
  for (const { type, start, end, flowStart } of tokensOf(text)) {
    if (type === "flow-error-end" || (type?.endsWith("quoted-scalar") && isOpenQuote(text.slice(start, end))))
      return indented(text, flowStart ?? start);
    if (type === "alias" && text[end - 1] === ":") return `${text.slice(0, end - 1)} ${text.slice(end - 1)}`;
    if (type === "double-quoted-scalar") {
      const quoted = text.slice(start, end).replace(/\\./gs, (escape) => (escape === "\\'" ? "'" : escape));
      if (quoted.length < end - start) return text.slice(0, start) + quoted + text.slice(end);
    }
    if (type === "comment" && /\S/.test(text.charAt(start - 1))) return `${text.slice(0, start)} ${text.slice(start)}`;
    if (flowStart !== undefined && /^-[,\]}]/.test(text.slice(start, start + 2)) && end === start + 1)
      return `${text.slice(0, start)}"-"${text.slice(end)}`;
  }
  return undefined;
}

/**
 * Docker's YAML parser accepts what the standard forbids: lines in quotes or brackets that are indented too little,
 * a comment with no space before it, a bare `-` in brackets, `\'` in double quotes, `*alias:` as a key.
 * This rewrites them, and keeps each line's number.
 */
export function asStandardYaml(text: string): string {
  let repaired = text;
  // Each repair scans the text from the start, so the total work is limited.
  for (let work = 0; work < 4 * limits.fileBytes; work += repaired.length) {
    const next = repairFirst(repaired);
    if (next === undefined) break;
    repaired = next;
  }
  return repaired;
}
