// Words for what the YAML library finds wrong. Its own use the specification's terms, and may quote a secret.
import type { YAMLError } from "yaml";

const byMessage: [RegExp, string][] = [
  [/^Missing closing/, "a quote is not closed"],
  [/end with a \]/, 'a "[" is not closed, or a line within it is not indented enough'],
  [/end with a \}/, 'a "{" is not closed, or a line within it is not indented enough'],
  [/^Missing ,/, "two items have no comma between them"],
  [/^Unexpected (,|empty item)/, "a comma has no item before it"],
  [/^Comments must be separated/, 'put a space before the "#" of a comment'],
  [/^Sequence item without/, 'an item of a list has no "- " before it; check the indentation'],
  [/^Implicit map keys need|^Missing space after :/, 'a key has no ": " after it'],
  [/^Block scalar header/, 'text after "|" or ">" begins on the next line; else put the value in quotes'],
];

const anchorAdvice = 'an anchor or a tag is out of place; put a value that starts with "&", "*" or "!" in quotes';

const byCode: Partial<Record<YAMLError["code"], string>> = {
  TAB_AS_INDENT: "the line is indented with a tab; indent with spaces",
  BAD_INDENT: "the line is not aligned with those beside it; check the indentation",
  BLOCK_AS_IMPLICIT_KEY: 'a value runs into a key; check the indentation, and put a value that holds ": " in quotes',
  MULTILINE_IMPLICIT_KEY: 'a key runs over several lines; check the indentation, and that each key has ": " after it',
  BLOCK_IN_FLOW: 'within "[ ]" or "{ }", put commas between items, and quotes around one that holds ": " or "- "',
  BAD_DQ_ESCAPE: "a backslash in double quotes begins an escape; double it, or use single quotes",
  BAD_SCALAR_START: "a value starts with a character that YAML reserves; put it in quotes",
  BAD_DIRECTIVE: 'a line starts with "%"; put the text in quotes',
  KEY_OVER_1024_CHARS: "a key has more than 1024 characters",
  ALIAS_PROPS: anchorAdvice,
  BAD_ALIAS: anchorAdvice,
  BAD_PROP_ORDER: anchorAdvice,
  MULTIPLE_ANCHORS: anchorAdvice,
  MULTIPLE_TAGS: anchorAdvice,
  TAG_RESOLVE_FAILED: anchorAdvice,
};

/** `line` is the text of the line that the error is on. */
export function describeYamlError({ code, message }: YAMLError, line = ""): string {
  if (line.includes("\u00a0")) return "the line has a no-break space; replace it with a plain one";
  return (
    byMessage.find(([pattern]) => pattern.test(message))?.[1] ??
    byCode[code] ??
    // Such as an unquoted cron expression, which YAML reads as an alias.
    (/[:-] +\*\S* +[^\s#]/.test(line) ? 'put a value that starts with "*" in quotes' : undefined) ??
    "something here is out of place; check the indentation, quotes and brackets"
  );
}
