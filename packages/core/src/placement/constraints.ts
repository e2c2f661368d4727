import type { NodeSummary } from "../model/node.ts";
import type { Constraint } from "../model/spec.ts";
import { isInRange, parseBlock } from "./addresses.ts";
import { architectureOf } from "./platform.ts";

function labelOf(labels: Record<string, string>, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

export function attributeOf(node: NodeSummary, attribute: string): string | undefined {
  const [, owner, key] = /^(node|engine)\.labels\.(.+)$/i.exec(attribute) ?? [];
  if (owner && key) return labelOf(owner.toLowerCase() === "node" ? node.labels : node.engine.labels, key);
  const values: Record<string, string | undefined> = {
    "node.id": node.id,
    "node.hostname": node.name,
    "node.role": node.role,
    "node.ip": node.address,
    "node.platform.os": node.engine.os,
    "node.platform.arch": node.engine.arch,
  };
  return values[attribute.toLowerCase()];
}

/** As in Swarm, case does not matter, and a missing label equals nothing. */
function matches(node: NodeSummary, { attribute, value }: Constraint): boolean {
  const actual = attributeOf(node, attribute)?.toLowerCase();
  const wanted = value.toLowerCase();
  if (actual === undefined) return false;
  const block = /^node\.ip$/i.test(attribute) && parseBlock(wanted);
  if (block) return isInRange(actual, block);
  if (/^node\.platform\.arch$/i.test(attribute)) {
    const [has, asked] = [architectureOf(actual), architectureOf(wanted)];
    return has.name === asked.name && (wanted === "arm" || has.variant === asked.variant);
  }
  return actual === wanted;
}

export const unmetConstraint = (node: NodeSummary, constraints: Constraint[]): Constraint | undefined =>
  constraints.find((constraint) => matches(node, constraint) !== constraint.equals);

export const describeConstraint = ({ attribute, equals, value }: Constraint): string =>
  `${attribute}${equals ? "==" : "!="}${value}`;
