import { checkNumber, checkOptions, invalidOption } from '../model/options.js';

export interface Slowness {
  /** Added to each message, one way, or to each call to the store. Default 0. */
  latencyMs?: number | undefined;
  /** What is sent or written waits behind what came before it. Default: no limit. */
  bytesPerSecond?: number | undefined;
}

/** A fault that goes on until it is ended. Without `on`, it befalls every target or orchestrator. */
export type LastingFault =
  | ({ fault: 'slow-link' | 'slow-store'; on?: string | undefined } & Slowness)
  | { fault: 'full-store' }
  | { fault: 'hanging-probe'; on?: string | undefined }
  | { fault: 'frozen'; on: string }
  /** The target crashes. Copies of it start in turn as `on.1`, `on.2` and so on, and each crashes after `upMs`. */
  | { fault: 'crash-loop'; on: string; upMs: number }
  /** `count` copies of `order` are dispatched at once, as `id-1`, `id-2` and so on. */
  | {
      fault: 'order-burst';
      count: number;
      order: { id: string; module: string; export: string; args?: unknown[] };
    };

const slowness = ['on', 'latencyMs', 'bytesPerSecond'];

/** The options of each lasting fault. */
const lastingFaults: Record<LastingFault['fault'], { required: string[]; optional: string[] }> = {
  'slow-link': { required: [], optional: slowness },
  'slow-store': { required: [], optional: slowness },
  'full-store': { required: [], optional: [] },
  'hanging-probe': { required: [], optional: ['on'] },
  frozen: { required: ['on'], optional: [] },
  'crash-loop': { required: ['on', 'upMs'], optional: [] },
  'order-burst': { required: ['count', 'order'], optional: [] },
};

const least = { latencyMs: 0, bytesPerSecond: 1, upMs: 1, count: 1 };

export function checkLasting(lasting: LastingFault): void {
  const given: Record<string, unknown> = { ...lasting };
  if (!Object.hasOwn(lastingFaults, String(given.fault))) {
    const known = Object.keys(lastingFaults).join(', ');
    throw invalidOption(`${JSON.stringify(given.fault)} is no lasting fault. There are: ${known}.`, 'start');
  }
  const { required, optional } = lastingFaults[lasting.fault];
  checkOptions(lasting.fault, lasting, ['fault', ...required, ...optional], 'start');
  const missing = required.find((name) => given[name] === undefined);
  if (missing) throw invalidOption(`${lasting.fault} needs the option ${missing}.`, 'start');
  for (const [name, from] of Object.entries(least)) {
    if (given[name] !== undefined) checkNumber(name, given[name] as number, from, 'start');
  }
}

/** A wire or a disk, which takes bytes in order and at a limited rate. */
export class Bottleneck {
  /** What has not yet passed, oldest first. */
  readonly #queue: { bytes: number; passesAt: number }[] = [];
  #bytes = 0;

  /** How long from `now` until these bytes have passed. */
  add(now: number, bytes: number, bytesPerSecond = Infinity): number {
    const freeAt = this.waiting(now) > 0 ? this.#queue.at(-1)!.passesAt : now;
    const passesAt = freeAt + (bytes * 1000) / bytesPerSecond;
    if (passesAt === now) return 0;
    this.#queue.push({ bytes, passesAt });
    this.#bytes += bytes;
    return Math.ceil(passesAt - now);
  }

  waiting(now: number): number {
    while (this.#queue.length > 0 && this.#queue[0]!.passesAt <= now)
      this.#bytes -= this.#queue.shift()!.bytes;
    return this.#bytes;
  }
}
