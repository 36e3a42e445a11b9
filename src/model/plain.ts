import { clip, type ErrorCode, type Phase, RootswapError } from './errors.js';

function unfit(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === 'object' && value !== null) {
    const kind = value instanceof Error ? 'Error' : Object.prototype.toString.call(value).slice(8, -1);
    return kind === 'Object' || kind === 'Array' ? undefined : `a value of type ${kind}`;
  }
  return ['bigint', 'function', 'symbol'].includes(typeof value) ? `a ${typeof value}` : undefined;
}

/**
 * A copy of `value` as JSON carries it, with `toJSON` honoured. What JSON would drop or distort without a word
 * is refused. The message says where the value is, never what it holds.
 */
export function toPlain(
  value: unknown,
  { subject, depth, code, phase }: { subject: string; depth: number; code: ErrorCode; phase: Phase },
): unknown {
  const path: string[] = [];
  const copy = (given: unknown): unknown => {
    const { toJSON } = (given ?? {}) as { toJSON?: unknown };
    const item: unknown = typeof toJSON === 'function' ? toJSON.call(given) : given;
    const problem = unfit(item);
    if (problem) {
      const where = path.length > 0 ? ` at ${clip(path.join('.'), 200)}` : '';
      throw new RootswapError(code, phase, `${subject} cannot travel as JSON: it has ${problem}${where}.`);
    }
    if (typeof item !== 'object' || item === null) return item;
    if (path.length >= depth) {
      const message = `${subject} nests deeper than ${depth} levels, or contains itself.`;
      throw new RootswapError('limit-exceeded', phase, message);
    }
    const child = (key: string | number, inner: unknown): unknown => {
      path.push(String(key));
      const result = copy(inner);
      path.pop();
      return result;
    };
    return Array.isArray(item)
      ? Array.from(item, (inner, index) => child(index, inner))
      : Object.fromEntries(Object.entries(item).map(([key, inner]) => [key, child(key, inner)]));
  };
  return copy(value);
}
