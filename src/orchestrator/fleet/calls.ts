import type { AbortOptions, CallOptions } from '../../model/api.js';
import type { Clock } from '../../model/clock.js';
import { RootswapError } from '../../model/errors.js';
import type { FromAgent, FromOrchestrator } from '../../protocol/messages.js';
import type { Settings } from '../settings.js';
import type { Target } from './target.js';

type Request = Omit<FromOrchestrator<'call'>, 'id'> | Omit<FromOrchestrator<'abort'>, 'id'>;

interface Pending {
  timer: unknown;
  resolve(value: unknown): void;
  reject(error: RootswapError): void;
}

interface CallsNeeds {
  clock: Clock;
  settings: Pick<Settings, 'heartbeatMs' | 'leaseMs'>;
  fleet: { readonly connected: ReadonlySet<Target>; require(name: string): Target; choose(): Target };
}

const defaultCallTimeoutMs = 30_000;

/** Requests that a target answers with one result. */
export class Calls {
  readonly #needs: CallsNeeds;
  readonly #pending = new Map<Target, Map<number, Pending>>();
  #lastId = 0;

  constructor(needs: CallsNeeds) {
    this.#needs = needs;
  }

  call(module: string, name: string, args: unknown[], options: CallOptions): Promise<unknown> {
    const { fleet } = this.#needs;
    const target = options.target === undefined ? fleet.choose() : this.#connected(options.target);
    return this.#ask(target, { type: 'call', module, export: name, args }, options.timeoutMs);
  }

  /** Resolves to how many operations were asked to stop. */
  async abort({ target, generation, pin }: AbortOptions): Promise<number> {
    const request = { type: 'abort', generation, pin } as const;
    if (target !== undefined) return Number(await this.#ask(this.#connected(target), request));
    const { fleet, settings } = this.#needs;
    const { heartbeatMs, leaseMs } = settings;
    const counts = await Promise.all(
      [...fleet.connected].map((one) => this.#ask(one, request, leaseMs + heartbeatMs).catch(() => 0)),
    );
    return counts.reduce<number>((sum, count) => sum + Number(count), 0);
  }

  answered(target: Target, { id, value, failure }: FromAgent<'result'>): void {
    const pending = this.#take(target, id);
    if (failure) pending?.reject(RootswapError.from({ ...failure, target: target.name }));
    else pending?.resolve(value);
  }

  lost(target: Target): void {
    for (const id of [...(this.#pending.get(target)?.keys() ?? [])]) {
      this.#giveUp(target, id, 'was lost before it answered');
    }
  }

  #connected(name: string): Target {
    const { fleet } = this.#needs;
    const target = fleet.require(name);
    if (fleet.connected.has(target)) return target;
    throw new RootswapError('target-lost', 'call', `The target ${name} is not connected.`, { target: name });
  }

  #ask(target: Target, request: Request, timeoutMs = defaultCallTimeoutMs): Promise<unknown> {
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      const giveUp = (): void => this.#timeOut(target, id, timeoutMs);
      const timer = this.#needs.clock.setTimeout(giveUp, timeoutMs);
      if (!this.#pending.has(target)) this.#pending.set(target, new Map());
      this.#pending.get(target)!.set(id, { timer, resolve, reject });
      target.send({ ...request, id });
    });
  }

  #timeOut(target: Target, id: number, timeoutMs: number): void {
    if (!target.withdrawCall(id)) return this.#giveUp(target, id, `did not answer within ${timeoutMs} ms`);
    const message = `The call did not run: its ${timeoutMs} ms were spent on the transfer of earlier calls to ${target.name}.`;
    this.#take(target, id)?.reject(new RootswapError('timeout', 'call', message, { target: target.name }));
  }

  #giveUp(target: Target, id: number, why: string): void {
    const message = `The target ${target.name} ${why}. Whether the call ran is not known.`;
    this.#take(target, id)?.reject(
      new RootswapError('outcome-unknown', 'call', message, { target: target.name }),
    );
  }

  #take(target: Target, id: number): Pending | undefined {
    const ofTarget = this.#pending.get(target);
    const pending = ofTarget?.get(id);
    if (!pending) return undefined;
    ofTarget!.delete(id);
    if (ofTarget!.size === 0) this.#pending.delete(target);
    this.#needs.clock.clearTimeout(pending.timer);
    return pending;
  }
}
