import { type Alias, type Document, isAlias, isMap, isScalar, isSeq, LineCounter, type Node } from "yaml";
import { parseAllDocuments, type Scalar, visit, type YAMLError, type YAMLMap } from "yaml";
import { type Budget, limits } from "../limits.ts";
import { type Path, type SourceLocation, quote, type Report } from "../problems.ts";
import { isMapping } from "../records.ts";
import { plainScalar } from "./scalars.ts";
import { suggestion } from "./suggest.ts";
import { describeYamlError } from "./yaml-errors.ts";
import { asStandardYaml, firstExceededLimit, tooDeep } from "./yaml-tokens.ts";

export interface YamlDocument {
  value: unknown;
  location: SourceLocation;
  /** The keys tagged `!reset` or `!override`: what earlier files gave them is dropped. */
  cleared: Path[];
}

interface Expanded extends YamlDocument {
  /** Tagged `!reset`, so it has no value of its own either. */
  absent?: boolean;
}

interface Source {
  file: string;
  lines: LineCounter;
  budget: Budget;
  report: Report;
}

const standardTag = "tag:yaml.org,2002:";
const knownTags = /^(!|!reset|!override|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge|timestamp|binary))$/;

/** Turns one document into plain values, with aliases and merge keys expanded. */
class Expander {
  readonly #source: Source;
  readonly #targets = new Map<Alias, Node | undefined>();
  readonly #open = new Set<Node>();

  constructor(document: Document, source: Source) {
    this.#source = source;
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_key, node, ancestors) => {
        // A mapping's level is two ancestors: itself and a pair.
        if (ancestors.length > 2 * limits.nesting + 2) this.#report(node).fail(tooDeep);
        if (isAlias(node)) this.#targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
  }

  expand(written: Node | null, path: Path): Expanded {
    const location = this.#locationOf(written);
    const report = this.#source.report.on(location).at(...path);
    const node = written && this.#resolve(written);
    if (path.length > limits.nesting || this.#open.size > 2 * limits.nesting) this.#report(written).fail(tooDeep);
    this.#source.budget.spend(1, isScalar(node) ? String(node.value).length : 0, report);
    if (!node) return { value: null, location, cleared: [] };
    if (this.#open.has(node)) report.fail("this alias is inside its own anchor");
    if (node.tag && !knownTags.test(node.tag)) {
      const meant = suggestion(node.tag, ["!reset", "!override"]);
      if (meant) report.fail(`unknown tag${meant}`);
      report.warn('YAML reads the first word as a tag, which is ignored; put a value that starts with "!" in quotes');
    }
    if (node.tag === "!reset") return { value: null, location, cleared: [path], absent: true };

    this.#open.add(node);
    const expanded = this.#contents(node, path, location);
    this.#open.delete(node);
    return node.tag === "!override" ? { ...expanded, cleared: [path] } : expanded;
  }

  #contents(node: Node, path: Path, location: SourceLocation): Expanded {
    if (isMap(node)) {
      const entries = [...this.#entries(node, path)];
      const present = entries.filter(([, { absent }]) => !absent);
      return {
        value: Object.fromEntries(present.map(([key, { value }]) => [key, value])),
        location: { ...location, children: new Map(present.map(([key, item]) => [key, item.location])) },
        cleared: entries.flatMap(([, { cleared }]) => cleared),
      };
    }
    if (isSeq(node)) {
      const items = node.items.map((item, i) => this.expand(item as Node, [...path, i])).filter((item) => !item.absent);
      return {
        value: items.map(({ value }) => value),
        location: { ...location, children: new Map(items.map((item, i) => [i, item.location])) },
        cleared: [],
      };
    }
    return { value: this.#scalar(node as Scalar, path, location), location, cleared: [] };
  }

  #scalar(node: Scalar, path: Path, location: SourceLocation): unknown {
    const text = node.source ?? "";
    if (node.tag === `${standardTag}binary`) return Buffer.from(text, "base64").toString();
    if (node.type !== "PLAIN" || node.tag === `${standardTag}str`) return text;
    if (node.tag && !knownTags.test(node.tag)) return text;
    const value = plainScalar(text);
    if (typeof value === "number" && String(value) !== text && /^(environment|labels)$/.test(String(path.at(-2))))
      this.#source.report
        .on(location)
        .at(...path)
        .warn("YAML reads this as a number and spells it another way; put it in quotes to keep it as written");
    return value;
  }

  #entries(map: YAMLMap, path: Path): Map<string, Expanded> {
    const entries = new Map<string, Expanded>();
    const merged: Node[] = [];
    for (const pair of map.items) {
      const [keyNode, valueNode] = [pair.key as Node, pair.value as Node | null];
      const key = this.#key(keyNode);
      if (key === "<<" && isScalar(keyNode) && keyNode.type === "PLAIN") {
        const value = valueNode ? this.#resolve(valueNode) : keyNode;
        for (const item of isSeq(value) ? value.items : [value]) merged.push(item as Node);
        continue;
      }
      const earlier = entries.get(key);
      if (earlier)
        this.#report(keyNode)
          .at(...path, key)
          .fail(`this key is already on line ${earlier.location.line}`);
      this.#source.budget.spend(0, key.length, this.#report(keyNode));
      const item = this.expand(valueNode, [...path, key]);
      entries.set(key, { ...item, location: { ...item.location, ...this.#locationOf(keyNode) } });
    }
    for (const node of merged) {
      const { value, location, cleared } = this.expand(node, path);
      if (!isMapping(value))
        return this.#report(node)
          .at(...path, "<<")
          .fail("expected a mapping, or a list of them");
      const clearedUnder = (key: string): Path[] => cleared.filter((tagged) => tagged[path.length] === key);
      const resets = cleared.flatMap((tagged) => tagged[path.length] ?? []).map(String);
      for (const key of [...Object.keys(value), ...resets].filter((name) => !entries.has(name))) {
        const absent = !Object.hasOwn(value, key);
        entries.set(key, {
          value: value[key],
          location: location.children?.get(key) ?? location,
          cleared: clearedUnder(key),
          absent,
        });
      }
    }
    return entries;
  }

  #key(written: Node): string {
    const node = this.#resolve(written);
    if (!isScalar(node))
      return this.#report(written).fail('expected a plain key; put a value that starts with "{" or "[" in quotes');
    if (node.source === "__proto__") this.#report(written).fail("__proto__ cannot be a key");
    return node.source ?? "";
  }

  #resolve(node: Node): Node {
    if (!isAlias(node)) return node;
    const target = this.#targets.get(node);
    return target ?? this.#report(node).fail(`no anchor ${quote(`&${node.source}`)} comes before this alias`);
  }

  #locationOf(node: Node | null): SourceLocation {
    return { file: this.#source.file, line: this.#source.lines.linePos(node?.range?.[0] ?? 0).line };
  }

  #report(node: Node | null): Report {
    return this.#source.report.on(this.#locationOf(node));
  }
}

function parse(text: string): { documents: Document.Parsed[]; lines: LineCounter; error?: YAMLError } {
  const lines = new LineCounter();
  // The library's check for repeated keys takes quadratic time.
  const options = { schema: "failsafe", lineCounter: lines, uniqueKeys: false, prettyErrors: false } as const;
  const documents = [...parseAllDocuments(text, options)];
  return { documents, lines, error: documents.find(({ errors }) => errors.length > 0)?.errors[0] };
}

/** The documents of a YAML file that are not empty. */
export function parseYaml(text: string, file: string, budget: Budget, report: Report): YamlDocument[] {
  const excess = firstExceededLimit(text);
  if (excess) report.on({ file, line: excess.line }).fail(excess.message);
  const strict = parse(text);
  const repaired = strict.error ? asStandardYaml(text) : text;
  const { documents, lines, error } = repaired === text ? strict : parse(repaired);
  if (error && strict.error) {
    // Report the first parse's error, which points closest to an unclosed quote or bracket.
    const { line } = strict.lines.linePos(strict.error.pos[0]);
    const problem = describeYamlError(strict.error, text.split("\n")[line - 1]);
    report
      .on({ file, line })
      .fail(strict.error.code === "RESOURCE_EXHAUSTION" ? tooDeep : `not valid YAML: ${problem}`);
  }
  return documents
    .map((document, i) => {
      if (i > 0) budget.spendOnFile(report.on({ file, line: lines.linePos(document.range[0]).line }));
      return new Expander(document, { file, lines, budget, report }).expand(document.contents, []);
    })
    .filter(({ value }) => value !== null);
}
