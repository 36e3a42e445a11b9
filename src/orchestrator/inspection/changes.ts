import type { RegistryStatus, TargetStatus } from '../../model/api.js';
import { timelineOf, withTimeline } from '../../feed/samples.js';
import type { StatusEntry, Summary } from '../../feed/types.js';
import type { InspectedSession } from './inspected.js';

/** Heartbeats and a trial's reports are summed up no more often than this, and less often for a large fleet. */
const leastReportMs = 500;
const reportMsPerTarget = 5;

/** Differs when a target's status is worth sending. Snapshots tell its state, so only `broken` counts of that. */
const markOf = ({ state, ...rest }: TargetStatus): string => JSON.stringify([state === 'broken', rest]);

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
  #trialMoved = false;
  /** The timeline that readers have, each sample as JSON. */
  #samples: string[] = [];
  #reportedAt = -Infinity;

  noteSummary(): void {
    this.#summaryMoved = true;
  }

  noteTrial(): void {
    this.#trialMoved = true;
  }

  noteTarget(name: string, heartbeat: boolean): void {
    (heartbeat ? this.#beating : this.#moved).add(name);
  }

  /** Called at a sync, which gives its reader newer values than were last sent: comparing with those would hide changes. */
  forget(): void {
    this.#marks.clear();
    this.#summary = '';
    this.#samples = [];
  }

  take(session: InspectedSession | undefined, at: number): StatusEntry[] {
    const entries = [this.#entry(session, at, this.#moved)];
    if (this.#summaryMoved && session) this.#addSummary(entries[0]!, session.summary());
    this.#summaryMoved = false;
    const pauseMs = Math.max(leastReportMs, this.#beating.size * reportMsPerTarget);
    if ((this.#beating.size > 0 || this.#trialMoved) && Math.abs(at - this.#reportedAt) >= pauseMs) {
      this.#reportedAt = at;
      entries.push(this.#entry(session, at, this.#beating));
      if (this.#trialMoved && session) this.#addSummary(entries[1]!, session.summary());
      this.#trialMoved = false;
    }
    return entries.filter(({ summary, targets, left }) => summary || targets.length + left.length > 0);
  }

  #addSummary(entry: StatusEntry, summary: Summary): void {
    const mark = JSON.stringify(summary);
    if (mark === this.#summary) return;
    const timeline = timelineOf(summary);
    const samples = timeline.map((sample) => JSON.stringify(sample));
    let kept = 0;
    while (kept < samples.length && samples[kept] === this.#samples[kept]) kept++;
    [this.#summary, this.#samples] = [mark, samples];
    entry.summary = withTimeline(summary, timeline.slice(kept));
    if (kept > 0) entry.keptSamples = kept;
  }

  #entry(session: InspectedSession | undefined, at: number, names: Set<string>): StatusEntry {
    const periodic = names === this.#beating;
    const entry: StatusEntry = { type: 'rootswap.status', at, targets: [], left: [], periodic };
    for (const name of names) {
      const status = session?.fleet.find(name)?.status();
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
