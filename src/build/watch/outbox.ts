import type { Digest } from '../../model/digest.js';
import type { RootswapError } from '../../model/errors.js';
import type { Bundle } from '../../model/manifest.js';
import type { WatchSink } from '../options.js';

/** One push under way and one behind it keep a registry busy. More would be stale before their turn. */
const eagerPushes = 2;
/** Pushes that last longer than this are waiting for something, and a newer one does not wait for them. */
const patienceMs = 250;
const maxPushes = 32;

/** Hands outcomes to the sink: in order, none twice in a row, and only the newest when the sink is behind. */
export class Outbox {
  readonly #sink: WatchSink;
  readonly #pushing: () => () => void;
  #next: { bundle: Bundle; buildMs: number } | undefined;
  /** What the sink was last told: a manifest's digest or a failure's message. */
  #last: { told: Digest | string; rejected: boolean } | undefined;
  #unsettled = 0;
  #pushedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `pushing` is called as a push begins, and what it returns as that push ends. */
  constructor(sink: WatchSink, pushing: () => () => void) {
    this.#pushing = pushing;
    this.#sink = sink;
  }

  /** `retry` is for a save: it asks for another try at a push that was rejected, which a poll does not. */
  push(bundle: Bundle, buildMs: number, retry: boolean): void {
    const repeats = this.#last?.told === bundle.manifest.digest && !(retry && this.#last.rejected);
    this.#next = repeats ? undefined : { bundle, buildMs };
    this.#flush();
  }

  warn(warning: RootswapError): void {
    try {
      this.#sink.warn?.(warning);
    } catch {
      // There is nobody else to tell, and watching must go on.
    }
  }

  fail(error: RootswapError): void {
    if (this.#last?.told === error.message) return;
    this.#last = { told: error.message, rejected: false };
    try {
      this.#sink.failed(error);
    } catch {
      // There is nobody else to tell, and watching must go on.
    }
  }

  close(): void {
    this.#next = undefined;
    clearTimeout(this.#timer);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    if (!this.#next || this.#unsettled >= maxPushes) return;
    const waitMs = this.#unsettled < eagerPushes ? 0 : this.#pushedAt + patienceMs - performance.now();
    if (waitMs > 0) {
      this.#timer = setTimeout(() => this.#flush(), waitMs);
      return;
    }
    const { bundle, buildMs } = this.#next;
    const last = (this.#last = { told: bundle.manifest.digest, rejected: false as boolean });
    this.#next = undefined;
    this.#unsettled++;
    this.#pushedAt = performance.now();
    const ended = this.#pushing();
    // The sink reports its own failures.
    void new Promise((resolve) => resolve(this.#sink.push(bundle, buildMs)))
      .catch(() => (last.rejected = true))
      .then(() => {
        ended();
        this.#unsettled--;
        this.#flush();
      });
  }
}
