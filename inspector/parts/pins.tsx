import { useState } from 'preact/hooks';
import type { DrainingStatus, TargetStatus } from '../../src/model/api.js';
import { useSession } from '../session.js';
import { count, duration } from '../words.js';
import { Name } from './basics.js';
import { Rows } from './rows.js';
import { type Pinned, StopDialog } from './stop.js';

export interface Drain extends DrainingStatus {
  target: string;
}

export const drainsOf = (targets: Iterable<TargetStatus>): Drain[] =>
  [...targets].flatMap(({ name, draining }) => draining.map((drain) => ({ ...drain, target: name })));

export const pinCount = (drains: readonly Drain[]): number =>
  drains.reduce((sum, drain) => sum + drain.count, 0);

const rowHeight = 30;

/** The operations that keep replaced generations alive, oldest first. */
export function Pins({ drains }: { drains: readonly Drain[] }) {
  const session = useSession();
  const [asking, setAsking] = useState<Pinned>();
  const rows = drains.flatMap(({ target, generation, pins, count: all, ageMs }) => {
    const listed = pins.map(({ id, label, ageMs }) => ({ target, generation, pin: id, label, ageMs }));
    const rest = `${count(all - pins.length, 'operation')} not listed`;
    return all > pins.length
      ? [...listed, { target, generation, pin: undefined, label: rest, ageMs }]
      : listed;
  });
  rows.sort((a, b) => b.ageMs - a.ageMs);
  return (
    <section
      class="pins"
      aria-label="Pins"
      style={{ height: `${(Math.min(rows.length, 4.5) + 1) * rowHeight}px` }}
    >
      <div class="row head">
        <span>Pinned by</span>
        <span>Target</span>
        <span class="number">
          Gen<span class="wordy">eration</span>
        </span>
        <span class="number">Age</span>
      </div>
      <Rows
        items={rows}
        rowHeight={rowHeight}
        row={({ target, generation, pin, label, ageMs }) => {
          return (
            <div class="row" key={`${target} ${generation} ${pin}`}>
              <span class={`clip ${pin === undefined ? 'dim' : 'mono'}`} title={label}>
                {label}
              </span>
              <a class="clip" href={session.href({ target })}>
                <Name name={target} />
              </a>
              <span class="number">{generation}</span>
              <span class="number">
                {pin === undefined && '≥ '}
                {duration(ageMs)}
              </span>
              {session.operates && (
                <button class="small" onClick={() => setAsking({ target, generation, pin, label })}>
                  Ask to stop…
                </button>
              )}
            </div>
          );
        }}
      />
      {asking && <StopDialog pinned={asking} onClose={() => setAsking(undefined)} />}
    </section>
  );
}
