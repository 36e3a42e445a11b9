import type { RegistryStatus, TargetStatus } from '../../model/api.js';
import type { RegistrySession } from '../session.js';
import type { StatusEntry, Summary } from '../../feed/types.js';

/** Heartbeats are summed up no more often than this, and less often for a large fleet. */
const leastReportMs = 500;
const reportMsPerTarget = 5;

/** What a snapshot does not tell, and the changes of state that last. */
const markOf = ({ state, ...rest }: TargetStatus): string => JSON.stringify([state === 'broken', rest]);

function summaryOf({ name, generations, attempt, term, queue }: RegistrySession): Summary {
  return {
    name,
    state: generations.state,
    generation: generations.committed?.generation ?? null,
    digest: generations.committed?.digest ?? null,
    epoch: term.epoch,
    generations: generations.status(),
    candidate: attempt ? { key: attempt.job.key, generation: attempt.number, state: attempt.state } : null,
    queued: queue.size,
  };
}

export function emptyStatus(name: string, epoch: number | null): RegistryStatus {
  const nothing = { generation: null, digest: null, candidate: null, queued: 0 };
  return { name, state: 'empty', epoch, ...nothing, targets: [], generations: [] };
}

/** Finds what changed in a registry's status, looking only at the targets that something happened to. */
export class Changes {
  readonly #moved = new Set<string>();
  readonly #beating = new Set<string>();
  readonly #marks = new Map<string, string>();
  #summaryMoved = false;
  #summary = '';
  #reportedAt = -Infinity;

  noteSummary(): void {
    this.#summaryMoved = true;
  }

  noteTarget(name: string, heartbeat: boolean): void {
    (heartbeat ? this.#beating : this.#moved).add(name);
  }

  /** A new reader knows newer values than were last sent, so a return to those is news. */
  forget(): void {
    this.#marks.clear();
    this.#summary = '';
  }

  take(live: RegistrySession | undefined, at: number): StatusEntry[] {
    const entries = [this.#entry(live, at, this.#moved)];
    if (this.#summaryMoved && live) {
      const summary = summaryOf(live);
      const mark = JSON.stringify(summary);
      if (mark !== this.#summary) entries[0]!.summary = summary;
      this.#summary = mark;
    }
    this.#summaryMoved = false;
    const pauseMs = Math.max(leastReportMs, this.#beating.size * reportMsPerTarget);
    if (this.#beating.size > 0 && Math.abs(at - this.#reportedAt) >= pauseMs) {
      this.#reportedAt = at;
      entries.push(this.#entry(live, at, this.#beating));
    }
    return entries.filter(({ summary, targets, left }) => summary || targets.length + left.length > 0);
  }

  #entry(live: RegistrySession | undefined, at: number, names: Set<string>): StatusEntry {
    const periodic = names === this.#beating;
    const entry: StatusEntry = { type: 'rootswap.status', at, targets: [], left: [], periodic };
    for (const name of names) {
      const status = live?.fleet.find(name)?.status();
      if (!status) {
        this.#marks.delete(name);
        entry.left.push(name);
        continue;
      }
      const mark = markOf(status);
      if (mark !== this.#marks.get(name)) entry.targets.push(status);
      this.#marks.set(name, mark);
    }
    names.clear();
    return entry;
  }
}
