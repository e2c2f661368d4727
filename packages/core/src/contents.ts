import type { Content } from "./model/basics.ts";
import type { ServiceSpec } from "./model/spec.ts";

const isContent = (value: object): value is Content => {
  const [key, ...others] = Object.keys(value);
  return others.length === 0 && (key === "data" || key === "secret" || key === "blob");
};

/** Copies `value` with each `Content` in it replaced. It must hold no map with keys of the user's choice. */
function mapWithin<Value>(value: Value, replace: (content: Content) => Content): Value {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item: unknown) => mapWithin(item, replace)) as Value;
  if (isContent(value)) return replace(value) as Value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapWithin(item, replace)])) as Value;
}

/** The two parts of a service or a task that can hold secret bytes. */
type Holder = Pick<ServiceSpec, "template" | "ingress">;

export function mapContents<Spec extends Holder>(spec: Spec, replace: (content: Content) => Content): Spec {
  const template = { ...spec.template, files: mapWithin(spec.template.files, replace) };
  return { ...spec, template, ingress: mapWithin(spec.ingress, replace) };
}

export function contentsOf(spec: Holder): Content[] {
  const contents: Content[] = [];
  mapContents(spec, (content) => {
    contents.push(content);
    return content;
  });
  return contents;
}
