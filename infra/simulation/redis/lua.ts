// Translates the part of Lua that the store's scripts use into JavaScript, so that the real scripts run
// in the simulation. Whatever it does not know, it refuses.
import luaparse, { type Expression, type Identifier, type Statement } from "luaparse";
import { luaRuntime } from "./lua-runtime.ts";

export type RedisCall = (command: string, ...args: unknown[]) => unknown;
export type LuaScript = (call: RedisCall, argv: string[]) => unknown;

const comparisons: Record<string, string> = { "==": "===", "~=": "!==", "<": "<", "<=": "<=", ">": ">", ">=": ">=" };

function unknown({ type }: { type: string }): never {
  throw new Error(`The simulation cannot run Lua's ${type}. Add it to infra/simulation/redis/lua.ts.`);
}

const nameOf = (node: Expression | Identifier): string =>
  node.type === "Identifier" ? `$${node.name}` : unknown(node);

const isUnpack = (node: Expression): boolean =>
  node.type === "CallExpression" && node.base.type === "Identifier" && node.base.name === "unpack";

const list = (nodes: Expression[]): string =>
  nodes.map((node) => (isUnpack(node) ? `...${expression(node)}` : expression(node))).join(", ");

const condition = (node: Expression): string => `isTrue(${expression(node)})`;

function binary(operator: string, left: string, right: string): string {
  if (operator === "..") return `(text(${left}) + text(${right}))`;
  if (operator === "==" || operator === "~=") return `(${left} ${comparisons[operator]} ${right})`;
  if (operator in comparisons) return `(ordered(${left}) ${operator} ordered(${right}))`;
  return `(number(${left}) ${operator === "^" ? "**" : operator} number(${right}))`;
}

function expression(node: Expression): string {
  switch (node.type) {
    case "Identifier":
      return nameOf(node);
    case "NilLiteral":
      return "undefined";
    case "StringLiteral":
    case "NumericLiteral":
    case "BooleanLiteral":
      return JSON.stringify(node.value);
    case "BinaryExpression":
      return binary(node.operator, expression(node.left), expression(node.right));
    case "LogicalExpression": {
      const [ifTrue, ifFalse] =
        node.operator === "and" ? [expression(node.right), "last"] : ["last", expression(node.right)];
      return `(isTrue(last = ${expression(node.left)}) ? ${ifTrue} : ${ifFalse})`;
    }
    case "UnaryExpression":
      if (node.operator === "not") return `!${condition(node.argument)}`;
      return node.operator === "#" ? `${expression(node.argument)}.length` : `(-number(${expression(node.argument)}))`;
    case "MemberExpression":
      return node.indexer === "." ? `${expression(node.base)}.${node.identifier.name}` : unknown(node);
    case "IndexExpression":
      return `${expression(node.base)}[key(${expression(node.index)})]`;
    case "CallExpression":
      return `${expression(node.base)}(${list(node.arguments)})`;
    case "FunctionDeclaration":
      return `((${node.parameters.map(nameOf).join(", ")}) => { let last; ${block(node.body)} })`;
    case "TableConstructorExpression": {
      const named = node.fields.flatMap((field) =>
        field.type === "TableKeyString" ? `${field.key.name}: ${expression(field.value)}` : [],
      );
      if (named.length > 0) return named.length === node.fields.length ? `({ ${named.join(", ")} })` : unknown(node);
      return `[${list(node.fields.map((field) => (field.type === "TableValue" ? field.value : unknown(field))))}]`;
    }
    default:
      return unknown(node);
  }
}

function assignment(targets: string[], values: Expression[]): string {
  if (targets.length === values.length && targets.length === 1) return `${targets[0]} = ${expression(values[0]!)};`;
  const assignments = targets.map((target, i) => `${target} = all[${i}];`);
  return `{ const all = [${list(values)}]; ${assignments.join(" ")} }`;
}

function statement(node: Statement): string {
  switch (node.type) {
    case "LocalStatement": {
      const names = node.variables.map(nameOf);
      return `let ${names.join(", ")}; ${assignment(names, node.init)}`;
    }
    case "AssignmentStatement":
      return assignment(node.variables.map(expression), node.init);
    case "CallStatement":
      return `${expression(node.expression)};`;
    case "FunctionDeclaration":
      return `const ${nameOf(node.identifier!)} = ${expression(node)};`;
    case "ReturnStatement":
      return node.arguments.length > 1 ? unknown(node) : `return ${list(node.arguments)};`;
    case "BreakStatement":
      return "break;";
    case "IfStatement":
      return node.clauses
        .map(
          (clause) => `${"condition" in clause ? `if (${condition(clause.condition)})` : ""} { ${block(clause.body)} }`,
        )
        .join(" else ");
    case "ForNumericStatement": {
      const [name, step] = [nameOf(node.variable), node.step ? expression(node.step) : "1"];
      const start = `${name} = ${expression(node.start)}, end = ${expression(node.end)}, step = ${step}`;
      return `for (let ${start}; step > 0 ? ${name} <= end : ${name} >= end; ${name} += step) { ${block(node.body)} }`;
    }
    case "ForGenericStatement":
      return `for (let [${node.variables.map(nameOf).join(", ")}] of ${list(node.iterators)}) { ${block(node.body)} }`;
    default:
      return unknown(node);
  }
}

const block = (body: Statement[]): string => body.map(statement).join("\n");

export function compileLua(source: string): LuaScript {
  const { body } = luaparse.parse(source, { encodingMode: "pseudo-latin1" });
  const code = `const { ${Object.keys(luaRuntime).join(", ")} } = runtime;
    return (call, $ARGV) => { const $redis = { call }; let last; ${block(body)} };`;
  // oxlint-disable-next-line typescript/no-implied-eval
  const link = new Function("runtime", code) as (runtime: typeof luaRuntime) => LuaScript;
  return link(luaRuntime);
}
