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

  /** For a histogram. `bounds` rise. */
  observe(labels: Labels, value: number, bounds: readonly number[]): void {
    for (const le of bounds) this.add({ ...labels, le }, Number(value <= le), '_bucket');
    this.add({ ...labels, le: '+Inf' }, 1, '_bucket');
    this.add(labels, value, '_sum');
    this.add(labels, 1, '_count');
  }

  toString(): string {
    return this.#head + [...this.#series].map(([key, value]) => `${key} ${value}\n`).join('');
  }
}
