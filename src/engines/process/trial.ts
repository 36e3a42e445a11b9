// A canary's trial between two generations' processes. The active ones keep the ports and every idle connection,
// and lend the candidate a connection for one request at a time.
import { hashKey, type TrialSide } from '../../model/trial-side.js';
import type { EngineTrial, TrialOperation } from '../engine.js';
import type { AppProcess } from './app-process.js';
import type { KeyRule, Offer, Outcome } from './messages.js';
import type { AppRoot } from './root.js';

const pingEveryMs = 50;
/** Of failed keys, and of sessions. The one that was added first is forgotten first. */
const maxRemembered = 100_000;

function remember<T>(set: Set<T>, value: T): void {
  if (set.add(value).size > maxRemembered) set.delete(set.values().next().value!);
}

export class ProcessTrial {
  readonly #roots: Record<TrialSide, AppRoot>;
  readonly #key: KeyRule | undefined;
  #trial: EngineTrial;
  /** Each process in the trial, with how long its ping has gone unanswered. */
  readonly #members = new Map<AppProcess, { side: TrialSide; silentMs?: number | undefined }>();
  /** Hashes of the keys that have failed on the candidate, and so stay with the active code. */
  readonly #failedKeys = new Set<number>();
  /** Routes the requests of sessions that the candidate may be about to claim. */
  readonly #unplaced = new Set<() => void>();
  readonly #pinger = setInterval(() => this.#ping(), pingEveryMs).unref();
  #over = false;

  constructor(roots: Record<TrialSide, AppRoot>, key: KeyRule | undefined, trial: EngineTrial) {
    this.#roots = roots;
    this.#key = key;
    this.#trial = trial;
  }

  /** Tells every process the terms, including one that has been started again since the last time. */
  update(trial = this.#trial): void {
    this.#trial = trial;
    const { share, salt, secret, slowMs } = trial;
    for (const side of ['candidate', 'active'] as const) {
      for (const { app } of this.#roots[side].instances) {
        if (!this.#members.has(app)) this.#join(app, side);
        app.link.setTrial({ side, share, salt, secret, slowMs, key: this.#key });
      }
    }
  }

  end(): void {
    this.#over = true;
    clearInterval(this.#pinger);
    for (const { link } of this.#members.keys()) link.setTrial(undefined);
    for (const route of this.#unplaced) route();
    this.#unplaced.clear();
  }

  #join(app: AppProcess, side: TrialSide): void {
    this.#members.set(app, { side });
    const overdue = new Map<number, TrialOperation>();
    const sessions = new Set<string>();
    app.link.trial = {
      admits: (offer) => (offer.session ? sessions.has(offer.session) : this.#admits(offer)),
      opened: (session) => remember(sessions, session),
      whenPlaced: (route) => void this.#whenPlaced(route),
      outcomes: (outcomes) => outcomes.forEach((outcome) => this.#count(app, side, outcome, overdue)),
    };
    void app.ended.then(() => {
      this.#members.delete(app);
      if (this.#over) return;
      const error = app.errorFor(`The app ${app.end}`);
      for (const operation of overdue.values()) operation.end({ error });
      if (side === 'candidate') this.#trial.died(error);
    });
  }

  /** A process claims a session before it answers the client, so the claim arrives before the answer to a ping. */
  async #whenPlaced(route: () => void): Promise<void> {
    this.#unplaced.add(route);
    await Promise.all(this.#roots.candidate.instances.map(({ app }) => app.link.ping()));
    if (this.#unplaced.delete(route)) route();
  }

  /** The active process chose by the terms that it last heard, which a pause may have overtaken. */
  #admits({ forced, key }: Offer): boolean {
    if (this.#roots.candidate.instances.some(({ app }) => app.end !== undefined)) return false;
    const { share, salt } = this.#trial;
    return forced ?? (share > 0 && (key === undefined || !this.#failedKeys.has(hashKey(key, salt))));
  }

  #count(app: AppProcess, side: TrialSide, outcome: Outcome, overdue: Map<number, TrialOperation>): void {
    if (this.#over) return;
    const { id, key, ms, failure, stack } = outcome;
    const operation = overdue.get(id) ?? this.#trial.begin({ key, side });
    if (ms === undefined) return void overdue.set(id, operation);
    overdue.delete(id);
    if (failure === undefined) return operation.end({ ms });
    if (side === 'candidate' && key !== undefined) remember(this.#failedKeys, hashKey(key, this.#trial.salt));
    operation.end({ ms, error: (stack !== undefined && app.errorIn(stack)) || { message: failure } });
  }

  /** A blocked process cannot say so. Silence is counted in ticks, so a stall of the supervisor adds none. */
  #ping(): void {
    for (const [app, member] of this.#members) {
      if (member.silentMs === undefined) {
        member.silentMs = 0;
        void app.link.ping().then(() => (member.silentMs = undefined));
      } else if (!this.#over) this.#trial.stalled(member.side, (member.silentMs += pingEveryMs));
    }
  }
}
