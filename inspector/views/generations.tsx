import { useState } from 'preact/hooks';
import type { GenerationStatus } from '../../src/model/api.js';
import { describeOrigin } from '../../src/model/origin.js';
import { lineageOf, pushOf } from '../lineage.js';
import { Empty, Mark, Missing, Panel } from '../parts/basics.js';
import { Code } from '../parts/code.js';
import { OriginFacts } from '../parts/origin.js';
import { type Drain, drainsOf, pinCount, Pins } from '../parts/pins.js';
import { Rollback } from '../parts/rollback.js';
import { Rows } from '../parts/rows.js';
import { useSession } from '../session.js';
import { count, someOf, timeOf } from '../words.js';

/** A target may still drain a generation that the registry has let go. */
interface Listed {
  generation: number;
  status: GenerationStatus | undefined;
  drains: Drain[];
}

function Standing({ listed: { status, drains } }: { listed: Listed }) {
  return (
    <span class="standings">
      {status?.active && <Mark tone="good">active</Mark>}
      {status?.quarantined && <Mark tone="bad">quarantined</Mark>}
      {drains.length > 0 && <Mark tone="warn">draining</Mark>}
      {!status?.active && <Mark tone="idle">{status?.retained ? 'retained' : 'released'}</Mark>}
    </span>
  );
}

function Generation({ listed, all }: { listed: Listed; all: GenerationStatus[] }) {
  const { generation, status, drains } = listed;
  const [chosen, setChosen] = useState<number>();
  const others = all.map((each) => each.generation).filter((each) => each !== generation);
  const other =
    chosen === 0
      ? undefined
      : (others.find((each) => each === chosen) ?? others.find((each) => each < generation));
  const push = pushOf(useSession().feed, generation);
  const first = push ? push.previous === null : generation === 1;
  const { changed = [], added = [], removed = [] } = push?.changes ?? {};
  const touched = someOf([...changed, ...added, ...removed], 10);
  const tools = (
    <>
      <Standing listed={listed} />
      <span class="mono dim grow" title={status?.digest}>
        {status?.digest.slice(0, 12)}
      </span>
      {status && others.length > 0 && (
        <label class="dim">
          Compare with
          <select value={other ?? 0} onChange={({ currentTarget }) => setChosen(Number(currentTarget.value))}>
            {others.map((each) => (
              <option key={each} value={each}>
                generation {each}
              </option>
            ))}
            {!others.some((each) => each < generation) && <option value={0}>nothing</option>}
          </select>
        </label>
      )}
      {status && <Rollback to={status} />}
    </>
  );
  return (
    <div class="column">
      <Panel title={`Generation ${generation}`} class="heading" tools={tools}>
        <OriginFacts origin={status?.origin} />
        {status && other === undefined && !first && (
          <p class="remark">
            The generation before it is no longer retained, so there is no diff.
            {touched && ` Its push changed ${touched}.`}
          </p>
        )}
        {drains.length > 0 && <Pins drains={drains} />}
      </Panel>
      {/* A diff always runs from the earlier generation to the later. */}
      <Code
        generation={Math.max(generation, other ?? 0)}
        base={other === undefined ? (first ? null : 'unknown') : Math.min(generation, other)}
      />
    </div>
  );
}

export function Generations() {
  const session = useSession();
  const { feed, route } = session;
  const { generations } = feed.summary!;
  const drains = drainsOf(feed.targets.values());
  const numbers = new Set([...generations, ...drains].map(({ generation }) => generation));
  const all = [...numbers]
    .sort((a, b) => b - a)
    .map((generation) => ({
      generation,
      status: generations.find((each) => each.generation === generation),
      drains: drains.filter((each) => each.generation === generation),
    }));
  const selected = route.generation
    ? all.find(({ generation }) => String(generation) === route.generation)
    : all[0];
  if (!selected && !route.generation)
    return <Empty title="No generation yet">The first committed push makes one.</Empty>;

  const row = (listed: Listed) => {
    const { generation, status, drains } = listed;
    const notes = [
      ...(status ? [...lineageOf(feed, status), count(status.modules, 'module')] : []),
      drains.length > 0 && `${count(pinCount(drains), 'pin')} on ${count(drains.length, 'target')}`,
      status?.pins && `${count(status.pins, 'pin')} in the orchestrator`,
      describeOrigin(status?.origin),
    ];
    const href = session.href({ view: 'generations', generation: String(generation) });
    return (
      <a key={generation} class="row" href={href} aria-current={listed === selected}>
        <b>{generation}</b>
        <Standing listed={listed} />
        <time class="dim">{status && timeOf(status.at, feed.at)}</time>
        <small class="dim clip">{notes.filter(Boolean).join(' · ')}</small>
      </a>
    );
  };
  return (
    <>
      <Panel title="Generations" class="cards">
        <Rows items={all} rowHeight={54} row={row} />
      </Panel>
      {selected ? (
        <Generation key={selected.generation} listed={selected} all={generations} />
      ) : (
        <Missing what={`generation ${route.generation}`}>
          It was released, refused or not made yet. The list has those that are kept.
        </Missing>
      )}
    </>
  );
}
