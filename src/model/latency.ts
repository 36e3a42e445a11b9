// A histogram of durations. Its buckets are the same everywhere, so the histograms of targets add up.

/** Pairs of a bucket and how many durations fell in it. Empty buckets are left out. */
export type Latency = [bucket: number, count: number][];

const perDoubling = 8;
const leastMs = 1 / 64;
/** The last bucket takes all that is longer than about 16 minutes. */
export const latencyBuckets = 26 * perDoubling + 1;

export const bucketOf = (ms: number): number =>
  ms > leastMs ? Math.min(latencyBuckets - 1, Math.ceil(Math.log2(ms / leastMs) * perDoubling)) : 0;

/** The longest duration in a bucket. It is 9% above that of the bucket before. */
const boundOf = (bucket: number): number => leastMs * 2 ** (bucket / perDoubling);

export class Histogram {
  readonly #counts = new Map<number, number>();
  count = 0;

  record(ms: number): void {
    this.#add(bucketOf(ms), 1);
  }

  add(latency: Latency): void {
    for (const [bucket, count] of latency) this.#add(bucket, count);
  }

  /** The duration that this fraction did not exceed, rounded up to its bucket. Null if nothing was timed. */
  quantile(fraction: number): number | null {
    let seen = 0;
    for (const [bucket, count] of this.toJSON()) {
      if ((seen += count) >= fraction * this.count) return Number(boundOf(bucket).toPrecision(3));
    }
    return null;
  }

  /** How many durations lie in buckets that end at or below `ms`. */
  atMost(ms: number): number {
    return this.toJSON().reduce((sum, [bucket, count]) => sum + (boundOf(bucket) <= ms ? count : 0), 0);
  }

  toJSON(): Latency {
    return [...this.#counts].sort(([a], [b]) => a - b);
  }

  #add(bucket: number, count: number): void {
    if (count === 0) return;
    this.#counts.set(bucket, (this.#counts.get(bucket) ?? 0) + count);
    this.count += count;
  }
}
