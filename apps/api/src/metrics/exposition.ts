// Prometheus's text format. The figures come from Redis already summed, which client libraries have no way to take in.
type Labels = Record<string, string>;

export type Sample = [labels: Labels, value: number];

export interface Distribution {
  labels: Labels;
  /** One for each bound, and one for all beyond. */
  buckets: number[];
  sumMs: number;
}

function line(name: string, [labels, value]: Sample): string {
  const escape = (text: string): string => text.replaceAll(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
  const pairs = Object.entries(labels).map(([key, text]) => `${key}="${escape(text)}"`);
  return `${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
}

const head = (name: string, type: string, help: string): string => `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;

type Family = (name: string, help: string, samples: Sample[] | number) => string;

function family(type: "gauge" | "counter"): Family {
  return (name, help, samples) => {
    const all: Sample[] = typeof samples === "number" ? [[{}, samples]] : samples;
    return head(name, type, help) + all.map((sample) => line(name, sample)).join("");
  };
}

export const gauge = family("gauge");
export const counter = family("counter");

export function histogram(name: string, help: string, boundsMs: number[], all: Distribution[]): string {
  const lines = all.flatMap(({ labels, buckets, sumMs }) => {
    let count = 0;
    const cumulative = buckets.map((size, i) => {
      const le = i < boundsMs.length ? `${boundsMs[i]! / 1000}` : "+Inf";
      return line(`${name}_bucket`, [{ ...labels, le }, (count += size)]);
    });
    return [...cumulative, line(`${name}_sum`, [labels, sumMs / 1000]), line(`${name}_count`, [labels, count])];
  });
  return head(name, "histogram", help) + lines.join("");
}
