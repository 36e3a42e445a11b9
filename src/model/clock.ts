import { randomBytes } from 'node:crypto';

/** Time, as the machines and the code around them see it. The simulator supplies its own. */
export interface Clock {
  /** Milliseconds on a clock that never steps back. */
  now(): number;
  /** Milliseconds since 1970, for records that people read. */
  wall(): number;
  setTimeout(run: () => void, ms: number): unknown;
  clearTimeout(timer: unknown): void;
}

export type Random = (length: number) => Buffer;

/** Node fires a longer timer at once. */
export const maxDelayMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  wall: () => Date.now(),
  setTimeout: (run, ms) => setTimeout(run, Math.min(ms, maxDelayMs)),
  clearTimeout: (timer) => clearTimeout(timer as NodeJS.Timeout),
};

export const systemRandom: Random = (length) => randomBytes(length);

/** Settles as `work` does, or as `late` does once `ms` have passed. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>, late: () => T): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = clock.setTimeout(() => {
      try {
        resolve(late());
      } catch (error) {
        reject(error);
      }
    }, ms);
    work.then(
      (value) => (clock.clearTimeout(timer), resolve(value)),
      (error: unknown) => (clock.clearTimeout(timer), reject(error)),
    );
  });
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(reason: unknown): void;
}

/** A promise settled from outside. Nobody has to be waiting when it rejects. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => Object.assign(result, { resolve, reject }));
  result.promise.catch(() => {});
  return result;
}
