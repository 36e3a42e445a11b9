/** Times the requests of a trial, in the same way on both sides, and tells the supervisor how each ended. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { closedByClient } from '../../../model/http-failures.js';
import { spy } from '../../../model/spy.js';
import type { Outcome, TrialTerms } from '../messages.js';
import type { Connection } from './connection.js';
import { carriesSecret, headerIn, keyOf } from './head.js';
import { sessionOf } from './sessions.js';
import { tell } from './supervisor.js';
import { stackFor } from './thrown.js';

const flushEveryMs = 25;
/** A new process compiles its code and fills its pools during its first requests, so these may take longer. */
const warmUp = { requests: 20, graceMs: 1000 };
let lastId = 0;

interface Running {
  id: number;
  key: string | undefined;
  began: number;
  request: IncomingMessage;
  /** Such as `GET /cart`. Routers rewrite `request.url`, and its query may hold secrets. */
  label: string;
  /** It is slow after `slowMs`, but is left out if it succeeds within this much more. */
  graceMs: number;
  /** Cleared once the supervisor has been told that it is overdue. */
  timer?: NodeJS.Timeout | undefined;
}

export class Meter {
  readonly #running = new Set<Running>();
  readonly #timer = setInterval(() => this.flush(), flushEveryMs).unref();
  #outcomes: Outcome[] = [];
  #stopped = false;
  #flushing = false;

  constructor(public terms: TrialTerms) {}

  /** Without `response`, the request is an upgrade, which is timed until the app answers it. */
  begin(connection: Connection, request: IncomingMessage, response?: ServerResponse): void {
    const { socket } = connection;
    const header = headerIn(request.rawHeaders);
    // What cannot be shared has no counterpart on the candidate.
    if (!connection.movable || carriesSecret(this.terms, header)) return;
    // A long poll lasts until there is news, which says nothing of the code.
    if (sessionOf(request.url!)) return;
    const { side, slowMs } = this.terms;
    const running: Running = {
      id: ++lastId,
      graceMs: side === 'candidate' && lastId <= warmUp.requests ? warmUp.graceMs : 0,
      key: keyOf(this.terms, header, socket.remoteAddress),
      began: performance.now(),
      request,
      label: `${request.method} ${request.url!.split('?', 1)[0]!.slice(0, 200)}`,
    };
    this.#running.add(running);
    if (slowMs !== null) {
      const limitMs = Math.min(slowMs + running.graceMs, 2 ** 30);
      running.timer = setTimeout(() => this.#overdue(running), limitMs).unref();
    }
    const answered = (status: number): void =>
      this.#end(running, status >= 500 ? `answered ${status}` : undefined);
    const closed = (): void =>
      this.#end(running, closedByClient(socket) ? undefined : 'was cut off by the app');
    if (response) {
      response.prependOnceListener('finish', () => answered(response.statusCode)).once('close', closed);
      return;
    }
    const undo = ['write', 'end'].map((name) =>
      spy(socket, name, (chunk) => {
        for (const step of undo) step();
        answered(Number(/^HTTP\/1\.\d (\d+)/.exec(String(chunk))?.[1]));
      }),
    );
    socket.once('close', closed);
  }

  stop(): void {
    this.#stopped = true;
    clearInterval(this.#timer);
    for (const { timer } of this.#running) clearTimeout(timer);
    this.#running.clear();
  }

  flush(): void {
    if (this.#outcomes.length > 0 && !this.#stopped) tell({ type: 'outcomes', outcomes: this.#outcomes });
    this.#outcomes = [];
  }

  #end(running: Running, failure: string | undefined): void {
    if (!this.#running.delete(running)) return;
    const { id, key, began, request, label, graceMs, timer } = running;
    clearTimeout(timer);
    const ms = performance.now() - began;
    const lateMs = ms - (this.terms.slowMs ?? Infinity);
    if (failure) {
      // Express prints an error in the turn after it has answered.
      setImmediate(() => {
        this.#outcomes.push({ id, key, ms, failure: `${label} ${failure}`, stack: stackFor(request, began) });
        this.flush();
      });
    } else if (lateMs <= 0) {
      this.#outcomes.push({ id, key, ms });
    } else if (lateMs > graceMs || !timer) {
      this.#urgent({ id, key, ms });
    }
  }

  #overdue(running: Running): void {
    running.timer = undefined;
    this.#urgent({ id: running.id, key: running.key });
  }

  /** Both sides tell of bad requests at once. In an outage, a side that told sooner would seem the worse. */
  #urgent(outcome: Outcome): void {
    this.#outcomes.push(outcome);
    if (this.#flushing) return;
    this.#flushing = true;
    setImmediate(() => {
      this.#flushing = false;
      this.flush();
    });
  }
}
