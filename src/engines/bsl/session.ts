import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { systemClock, within } from '../../model/clock.js';
import { clip, messageOf } from '../../model/errors.js';
import { findMarker, type Marked, redact } from './diagnostics.js';
import { settleInstruction } from './instructions.js';
import { readSettled, type Settled } from './receipts.js';
import { markers, type Stamp } from './wire.js';

/**
 * Runs statement text in the 1C session and gives the value of `Результат`, or throws the platform's error
 * text. The signal fires when the engine stops waiting.
 */
export type Execute = (text: string, options: { signal: AbortSignal }) => Promise<string> | string;

/** An instruction that brought no receipt. Unless it is marked, it may or may not have run. */
export class NoReceipt extends Error {
  readonly marked: Marked | undefined;
  /** What the executor threw, whole. It may hold session URLs. */
  readonly #text: string;

  constructor(text: string) {
    super(clip(redact(text).trim(), 2000));
    this.marked = findMarker(text);
    this.#text = text;
  }

  get text(): string {
    return this.#text;
  }

  /** Why the session turned the instruction away before running any of it. */
  get refusal(): string | undefined {
    return this.marked?.marker === markers.session ? this.marked.value : undefined;
  }
}

export interface Exchange<Receipt> {
  write(stamp: Stamp): string;
  read(reply: string, stamp: Stamp): Receipt;
  timeoutMs?: number;
  /** Names it to those who time out in the queue behind it. */
  what?: string;
}

export interface SessionOptions {
  execute: Execute;
  context: string;
  timeoutMs: number;
  /** The roots that the engine had are gone, or are no longer its own. */
  onLost(why: string): void;
}

/** One 1C session behind an executor: instructions go one at a time, and this is what is known of it. */
export class Session {
  /** Rises whenever the roots are lost. What was begun in an earlier life must not go on. */
  life = 0;
  active: Settled['active'];
  /** Identities by registration name. */
  registrations = new Map<string, string>();
  /** Folded names of originals that are known to exist. */
  readonly originals = new Set<string>();
  readonly urls = new Set<string>();
  /** Transactions whose roots 1C must keep. The next `settle` clears away any other. */
  readonly kept = new Set<string>();
  /** What is active if the swap under way has happened. */
  swapping: Settled['active'];
  /** Instructions queued or running. */
  waiting = 0;
  /** The `what` of the instruction that is running. */
  busyWith: string | undefined;

  readonly #options: SessionOptions;
  readonly #owner = randomUUID();
  #claim: 'always' | 'vacant' | 'never' = 'always';
  #registrationsAre: 'known' | 'unknown' | 'void' = 'unknown';
  #seanceId: string | undefined;
  #turn = 0;
  #queue: Promise<unknown> = Promise.resolve();
  #running: AbortController | undefined;
  #closed = false;

  constructor(options: SessionOptions) {
    this.#options = options;
  }

  /** Rejects with NoReceipt, or with what `write` throws. The next instruction waits for `read`. */
  run<Receipt>(exchange: Exchange<Receipt>): Promise<Receipt> {
    return this.after(() => this.#exchange(exchange));
  }

  /** Does `work` once all that is queued has ended. */
  after<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    this.waiting++;
    const result = this.#queue.then(work).finally(() => this.waiting--);
    this.#queue = result.catch(() => {});
    return result;
  }

  async #exchange<Receipt>({ write, read, timeoutMs, what }: Exchange<Receipt>): Promise<Receipt> {
    if (this.#closed) throw new NoReceipt('the engine is closed');
    const { execute, context } = this.#options;
    const limitMs = timeoutMs ?? this.#options.timeoutMs;
    const stamp = { context, owner: this.#owner, turn: ++this.#turn };
    const text = write(stamp);
    const running = (this.#running = new AbortController());
    const { signal } = running;
    this.busyWith = what;
    try {
      const answer = new Promise<unknown>((resolve, reject) => {
        signal.addEventListener('abort', () => reject(signal.reason));
        Promise.resolve(execute(text, { signal })).then(resolve, reject);
      });
      const reply = await within(systemClock, limitMs, answer, () => {
        running.abort(new Error(`1C did not answer within ${limitMs} ms`));
        throw signal.reason;
      });
      if (typeof reply !== 'string') throw new Error(`the executor returned ${typeof reply}, not a string`);
      return read(reply, stamp);
    } catch (error) {
      const failure = new NoReceipt(messageOf(error));
      if (this.#claim === 'never' && failure.refusal === 'new') this.#lose('The 1C session has restarted.');
      if (this.#claim === 'never' && failure.refusal === 'taken') {
        this.#lose('Another agent has taken the 1C session.');
      }
      throw failure;
    } finally {
      this.#running = this.busyWith = undefined;
    }
  }

  #lose(why: string): void {
    this.life++;
    // Taking the session back from a live agent would start a tug of war.
    this.#claim = 'vacant';
    this.#seanceId = undefined;
    this.doubtRegistrations();
    for (const known of [this.registrations, this.originals, this.urls, this.kept]) known.clear();
    this.#options.onLost(why);
  }

  /** Has the next `settle` read them from the session, which records each as it is made. */
  doubtRegistrations(): void {
    if (this.#registrationsAre === 'known') this.#registrationsAre = 'unknown';
  }

  /** Registrations belong to 1C's own session, which can change even though the context lives on. */
  noteSeance(seanceId: string | undefined): void {
    this.#seanceId ??= seanceId;
    if (seanceId === undefined || seanceId === this.#seanceId) return;
    this.#registrationsAre = 'void';
    this.#lose('The executor has moved to another 1C session.');
  }

  /** Learns which root is active, and lets 1C forget what is no longer kept. */
  settle({ leave = false, timeoutMs = this.#options.timeoutMs } = {}): Promise<void> {
    return this.run({
      timeoutMs,
      write: (stamp) =>
        settleInstruction(stamp, {
          claim: leave ? 'never' : this.#claim,
          keep: [...this.kept],
          registrations: ({ known: 'leave', unknown: 'list', void: 'forget' } as const)[
            this.#registrationsAre
          ],
          leave,
        }),
      read: (reply, stamp) => {
        const { active, registrations } = readSettled(reply, stamp);
        const expected =
          this.#claim !== 'never' ||
          isDeepStrictEqual(active, this.active) ||
          (active !== undefined && isDeepStrictEqual(active, this.swapping));
        if (this.#registrationsAre !== 'known') this.registrations = registrations;
        this.#registrationsAre = 'known';
        this.#claim = 'never';
        this.active = active;
        if (!expected) this.#lose('Something other than this agent has changed the active root in 1C.');
      },
    });
  }

  /** Leaves the active root serving, clears the others if 1C answers in time, and stops waiting for it. */
  async close(graceMs: number): Promise<void> {
    this.kept.clear();
    if (this.#claim === 'never' && !this.#closed) {
      const left = this.settle({ leave: true }).catch(() => {});
      await within(systemClock, graceMs, left, () => {});
    }
    this.#closed = true;
    this.#running?.abort(new Error('the engine is closed'));
  }
}
