// Prometheus's text format. Its maintained client for Node needs Node 22.

export type Labels = Record<string, string | number>;

const escape = (value: string | number): string =>
  String(value).replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n');

function braces(labels: Labels): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}="${escape(value)}"`);
  return pairs.length > 0 ? `{${pairs.join()}}` : '';
}

/** One metric and its series. */
export class Family {
  readonly #name: string;
  readonly #head: string;
  readonly #series = new Map<string, number>();

  constructor(name: string, type: 'counter' | 'gauge' | 'histogram', help: string) {
    this.#name = name;
    this.#head = `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
  }

  add(labels: Labels, amount = 1, suffix = ''): void {
    const key = this.#name + suffix + braces(labels);
    this.#series.set(key, (this.#series.get(key) ?? 0) + amount);
  }

  /** `buckets` has each finite bound, rising, and how many values are at or below it. */
  addHistogram(labels: Labels, buckets: (readonly [number, number])[], sum: number, count: number): void {
    for (const [le, atMost] of [...buckets, ['+Inf', count] as const])
      this.add({ ...labels, le }, atMost, '_bucket');
    this.add(labels, sum, '_sum');
    this.add(labels, count, '_count');
  }

  toString(): string {
    return this.#head + [...this.#series].map(([key, value]) => `${key} ${value}\n`).join('');
  }
}

/** One series of a histogram. It only counts, since pushes pay for `observe` and scrapes for `addTo`. */
export class Histogram {
  readonly #bounds: readonly number[];
  readonly #counts: number[];
  #sum = 0;

  /** `bounds` rise. */
  constructor(bounds: readonly number[]) {
    this.#bounds = [...bounds, Infinity];
    this.#counts = this.#bounds.map(() => 0);
  }

  observe(value: number): void {
    this.#counts[this.#bounds.findIndex((bound) => value <= bound)]!++;
    this.#sum += value;
  }

  addTo(family: Family, labels: Labels): void {
    let count = 0;
    const buckets = this.#bounds.map((bound, at) => [bound, (count += this.#counts[at]!)] as const);
    family.addHistogram(labels, buckets.slice(0, -1), this.#sum, count);
  }
}
