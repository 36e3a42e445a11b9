import { clip, type ErrorCode, type Phase, RootswapError } from './errors.js';

function unfit(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === 'object' && value !== null) {
    const kind = value instanceof Error ? 'Error' : Object.prototype.toString.call(value).slice(8, -1);
    return kind === 'Object' || kind === 'Array' ? undefined : `a value of type ${kind}`;
  }
  return ['bigint', 'function', 'symbol'].includes(typeof value) ? `a ${typeof value}` : undefined;
}

/** About how much memory plain data holds. */
export function roughBytes(value: unknown): number {
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null) return 8;
  return Object.values(value).reduce<number>((sum, inner) => sum + roughBytes(inner), 16);
}

interface PlainOptions {
  subject: string;
  depth: number;
  /** The largest size as JSON, and what to say of a larger value. Default: any size. */
  most?: { bytes: number; message: string };
  code: ErrorCode;
  phase: Phase;
}

/**
 * A copy of `value` as JSON carries it, with `toJSON` honoured. What JSON would drop or distort without a word
 * is refused. The message says where the value is, never what it holds.
 */
export function toPlain(value: unknown, { subject, depth, most, code, phase }: PlainOptions): unknown {
  const path: string[] = [];
  // The size is counted on the way, because a whole copy of a huge value could exhaust the heap.
  let room = most?.bytes ?? Infinity;
  const need = (bytes: number): void => {
    if (bytes <= room) return;
    throw new RootswapError('limit-exceeded', phase, most!.message);
  };
  const spend = (bytes: number): void => {
    need(bytes);
    room -= bytes;
  };
  const spendOn = (leaf: unknown): void => {
    if (!most) return;
    if (typeof leaf === 'string') need(leaf.length);
    spend(Buffer.byteLength(JSON.stringify(leaf ?? null)));
  };
  const copy = (given: unknown): unknown => {
    // A Buffer's `toJSON` makes an array with a number for each byte.
    if (Buffer.isBuffer(given)) need(given.length * 2);
    const { toJSON } = (given ?? {}) as { toJSON?: unknown };
    const item: unknown = typeof toJSON === 'function' ? toJSON.call(given) : given;
    const problem = unfit(item);
    if (problem) {
      const where = path.length > 0 ? ` at ${clip(path.join('.'), 200)}` : '';
      throw new RootswapError(code, phase, `${subject} cannot travel as JSON: it has ${problem}${where}.`);
    }
    if (typeof item !== 'object' || item === null) {
      spendOn(item);
      return item;
    }
    if (path.length >= depth) {
      const message = `${subject} nests deeper than ${depth} levels, or contains itself.`;
      throw new RootswapError('limit-exceeded', phase, message);
    }
    const child = (key: string | number, inner: unknown): unknown => {
      // JSON leaves out a property that is undefined.
      if (typeof key === 'string' && inner === undefined) return undefined;
      if (typeof key === 'string') spendOn(key);
      // A colon after a key, and a comma or the closing bracket after the value.
      spend(typeof key === 'string' ? 2 : 1);
      path.push(String(key));
      const result = copy(inner);
      path.pop();
      return result;
    };
    spend(1);
    if (Array.isArray(item)) need(item.length * 2);
    return Array.isArray(item)
      ? Array.from(item, (inner, index) => child(index, inner))
      : Object.fromEntries(Object.entries(item).map(([key, inner]) => [key, child(key, inner)]));
  };
  return copy(value);
}
